"""Users' files as Arrow tables, a batch at a time, and results as files. Messages name command-line options."""
