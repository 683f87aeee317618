"""Settings for a process that runs one command. On a small file, nearly all of its time goes on imports."""

import atexit
import gc
import os


def shorten_startup() -> None:
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin, and hold up the reader
    # Imports make many objects and no garbage, and the collector would walk them again and again, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
