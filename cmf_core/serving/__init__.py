"""Top-k lists, for every model."""
