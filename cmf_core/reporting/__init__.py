"""What the user sees besides results: warnings, progress bars and charts."""
