"""Worker processes, so that a study that hangs or kills its process costs that study only.

They are plain subprocesses. Unlike those of ``multiprocessing``, they need no ``__main__`` guard in the user's
script, may be started by a Dask worker, and can be killed one at a time.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from itertools import count
from threading import Event, Lock, Timer
from typing import IO, cast

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.results import Results
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary

_STARTUP_SECONDS = 600  # importing torch from a busy network drive takes minutes
# Otherwise glibc hands the networks' buffers back after each image, and they have to be faulted in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}


class Worker:
    """One process that corrects a study at a time. ``number`` spreads workers over the GPUs."""

    def __init__(self, number: int, threads: int) -> None:
        self._ready = False
        imports = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}  # just what this process sees
        self._process = subprocess.Popen(
            [sys.executable, "-m", "monai_cmr_moco.cohort.serve", str(number)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_KEEP_FREED_MEMORY | os.environ | imports | {"OMP_NUM_THREADS": str(threads)},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        self._requests, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: object, timeout: float) -> object:
        """The reply to ``request``. Raises ``TimeoutError``, or ``ChildProcessError`` if the process dies."""
        try:
            if not self._ready:
                self._receive(_STARTUP_SECONDS)
                self._ready = True
            pickle.dump(request, self._requests)
            self._requests.flush()
            return self._receive(timeout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise ChildProcessError from error

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self._process:  # leaving closes the pipes and reaps the process
            pass

    def _receive(self, timeout: float) -> object:
        late = Event()

        def give_up() -> None:
            late.set()
            self.kill()

        timer = Timer(timeout, give_up)
        timer.daemon = True
        timer.start()
        try:
            return pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            if late.is_set():
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()


class WorkerPool:
    """Gives each calling thread a warm worker of its own, and replaces those that die."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._numbers = count()
        self._lock = Lock()
        self._stopped = False

    def correct_study(self, location: StudyLocation, results: Results, settings: Settings, timeout: float) -> Summary:
        """:func:`monai_cmr_moco.pipeline.job.correct_study`, in a worker."""
        worker = self._take()
        try:
            reply = worker.ask((location, results, settings), timeout)
        except (TimeoutError, ChildProcessError) as error:
            worker.close()
            self._raise_if_stopped()
            if isinstance(error, TimeoutError):
                message = f"{location.name} was stopped after {timeout:g} s; --timeout allows more."
                return results.note_failure(location.name, message, "timed out")
            return note_lost_worker(location, results)
        finally:
            self._give_back(worker)
        if isinstance(reply, Exception):
            raise reply
        return cast(Summary, reply)

    def release_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def stop(self) -> None:
        """End every worker now. The studies in hand count as neither done nor failed."""
        with self._lock:
            self._stopped = True
            for worker in self._busy:
                worker.kill()
        self.release_idle()

    def _take(self) -> Worker:
        with self._lock:
            self._raise_if_stopped()
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Worker(next(self._numbers), self._threads)
            self._busy.add(worker)
            return worker

    def _give_back(self, worker: Worker) -> None:
        with self._lock:
            self._busy.remove(worker)
            if worker.alive and not self._stopped:
                self._idle.append(worker)
            else:
                worker.close()

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise MocoError("The run was stopped.")


def note_lost_worker(location: StudyLocation, results: Results) -> Summary:
    message = f"The process for {location.name} died, perhaps for lack of memory; the same command tries it again."
    return results.note_failure(location.name, message, "worker died")
