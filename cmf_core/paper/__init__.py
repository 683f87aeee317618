"""The paper's experiment, which `cmf-core bench` runs."""
