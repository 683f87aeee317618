name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        stages: [lint docs test, wheel git layout, wheel floors, wheel newest, sanitize, clang serial widest aarch64]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: | # the last is python3
            3.15
            3.14
      - run: .ci/run ${{ matrix.stages }}
