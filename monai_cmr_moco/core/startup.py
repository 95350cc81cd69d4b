"""A quicker start and end for the processes that are this package's own."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Importing torch makes a million lasting objects, and searching them for cycles takes a fifth of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
