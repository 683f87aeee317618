"""Plain arrays and arguments: their types, their checks, and growing them."""
