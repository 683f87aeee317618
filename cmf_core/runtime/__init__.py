"""The process: its threads, memory, signals and optional packages."""
