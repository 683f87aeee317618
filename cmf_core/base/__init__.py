"""What every model shares: parameters, files and top-k lists."""
