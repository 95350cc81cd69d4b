"""Settings for the processes that are this package's own. A caller's process is left as it is."""

import atexit
import gc
import os
from typing import Final

YIELD_IDLE_CORES: Final = {"OMP_WAIT_POLICY": "PASSIVE"}
"""Otherwise torch's threads spin while they wait, and two runs on the same cores take twenty times as long."""


def yield_idle_cores() -> None:
    """Takes effect if torch is not imported yet, and the user has not chosen otherwise."""
    os.environ.update(YIELD_IDLE_CORES | os.environ)


def collect_garbage_rarely() -> None:
    """Importing torch makes a million lasting objects, and searching them for cycles takes a fifth of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
