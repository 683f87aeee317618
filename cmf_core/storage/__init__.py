"""Model files, their migrations, and the state that goes into them."""
