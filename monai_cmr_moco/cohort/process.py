"""Processes that do a cohort's work, so that a study that hangs or kills its process costs that study only.

They are plain subprocesses. Unlike those of ``multiprocessing``, they need no ``__main__`` guard in the user's
script, may be started by a Dask worker, and can be killed one at a time.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Timer
from time import monotonic
from typing import IO, Any, Final, NamedTuple, cast

from monai_cmr_moco.core.startup import YIELD_IDLE_CORES

_STARTUP_SECONDS: Final = 600  # importing torch from a busy network drive takes minutes
# Otherwise glibc hands the networks' buffers back after each image, and they have to be faulted in again.
_KEEP_FREED_MEMORY: Final = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}
# The process imports from just the places that this one does, and not from the working folder.
_PROGRAM: Final = "import sys; sys.path[:] = sys.argv[1:]; from monai_cmr_moco.cohort.serve import serve; serve()"


class GpuCall(NamedTuple):
    """A worker's request to have ``work`` done on one of ``devices``. Only processes with torch unpickle it."""

    devices: tuple[str, ...]
    work: bytes


class Process:
    """One process that calls a function of :mod:`monai_cmr_moco.cohort.serve` at a time."""

    def __init__(self, threads: int) -> None:
        self._ready = False
        self._late = Event()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_KEEP_FREED_MEMORY | YIELD_IDLE_CORES | os.environ | {"OMP_NUM_THREADS": str(threads)},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        self._requests, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: str, *arguments: object, timeout: float, on_gpu: Callable[[GpuCall], object] | None = None
    ) -> Any:
        """What the function returns or raises. The wait for ``on_gpu`` to answer its calls does not count as its time.

        Raises:
            TimeoutError: If it takes longer than ``timeout`` seconds. The process is then gone.
            ChildProcessError: If the process dies.
        """
        try:
            if not self._ready:
                self._receive(_STARTUP_SECONDS)
                self._ready = True
            message: object = function, arguments
            while True:
                pickle.dump(message, self._requests)
                self._requests.flush()
                start = monotonic()
                reply = self._receive(timeout)
                timeout -= monotonic() - start
                if not (on_gpu and isinstance(reply, GpuCall)):
                    break
                message = on_gpu(reply)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            self.close()
            raise (TimeoutError if self._late.is_set() else ChildProcessError) from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self._process:  # leaving closes the pipes and reaps the process
            pass

    def _receive(self, timeout: float) -> object:
        def give_up() -> None:
            self._late.set()
            self.kill()

        timer = Timer(timeout, give_up)
        timer.daemon = True
        timer.start()
        try:
            return pickle.load(self._replies)
        finally:
            timer.cancel()
