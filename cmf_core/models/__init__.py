"""What every public model shares: scikit-learn's protocol, `save` and `load`."""
