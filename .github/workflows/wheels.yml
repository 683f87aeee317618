name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch: # builds and tests, and publishes nothing

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Make the README's links work on PyPI
        run: | # the sdist is of the last commit, and this one is never pushed
          python3 tools/absolute_links.py "$GITHUB_REPOSITORY" "$GITHUB_SHA"
          git -c user.name=release -c user.email=release@invalid commit -qam "Make the README's links absolute"
      - run: pipx run build --sdist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/cmf_core-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: dist-source
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install "cibuildwheel~=4.4"
      - run: python -m cibuildwheel --output-dir dist cmf_core-*.tar.gz
        shell: bash
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: dist/*.whl

  publish:
    # A platform whose wheel fails has uploaded nothing, and does not hold the others back.
    if: ${{ !cancelled() && github.event_name == 'push' && needs.ci.result == 'success' && needs.sdist.result == 'success' }}
    needs: [ci, sdist, wheels]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # trusted publishing
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true # so that running a failed platform again adds its wheel
