"""The worker processes of one machine, which read and write studies, and share its GPUs."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock

from monai_cmr_moco.cohort.gpus import GpuPool
from monai_cmr_moco.cohort.process import GpuCall, Process
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary


class WorkerPool:
    """Gives each calling thread a warm worker of its own, and replaces those that die.

    Args:
        threads: The cores for each worker.
        choose_gpus: Which of the GPUs that the settings allow are this pool's. By default, all.
    """

    def __init__(self, threads: int = 1, choose_gpus: Callable[[Sequence[str]], Sequence[str]] = tuple) -> None:
        self._threads, self._choose_gpus = threads, choose_gpus
        self._idle: list[Process] = []
        self._busy: set[Process] = set()
        self._gpus: dict[tuple[str, ...], GpuPool] = {}
        self._lock = Lock()
        self._stopped = False

    def correct_study(
        self, location: StudyLocation, output: OutputFolder, settings: Settings, timeout: float
    ) -> Summary:
        """:func:`monai_cmr_moco.pipeline.job.update_result`, in a worker."""
        worker, on_gpu = self._take(), partial(self._run_on_gpu, timeout=timeout)
        try:
            return worker.call("update_result", location, output, settings, timeout=timeout, on_gpu=on_gpu)
        except (TimeoutError, ChildProcessError) as error:
            self._raise_if_stopped()
            if isinstance(error, TimeoutError):
                message = f"{location.name} was stopped after {timeout:g} s; --timeout allows more."
                return output.note_failure(location.name, message, "timed out")
            return note_lost_worker(location, output)
        finally:
            self._give_back(worker)

    def release_idle(self) -> None:
        """End the processes that no study needs now."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            while self._gpus and (self._stopped or not self._busy):
                self._gpus.popitem()[1].stop()

    def stop(self) -> None:
        """End every process now. The studies in hand count as neither done nor failed."""
        with self._lock:
            self._stopped = True
            for worker in self._busy:
                worker.kill()
        self.release_idle()

    def _run_on_gpu(self, call: GpuCall, timeout: float) -> bytes | None:
        with self._lock:
            self._raise_if_stopped()
            if call.devices not in self._gpus:
                self._gpus[call.devices] = GpuPool(self._choose_gpus(call.devices), timeout)
            gpus = self._gpus[call.devices]
        return gpus.run(call.work)

    def _take(self) -> Process:
        with self._lock:
            self._raise_if_stopped()
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Process(self._threads)
            self._busy.add(worker)
            return worker

    def _give_back(self, worker: Process) -> None:
        with self._lock:
            self._busy.remove(worker)
            if worker.alive and not self._stopped:
                self._idle.append(worker)
            else:
                worker.close()

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise MocoError("The run was stopped.")


def note_lost_worker(location: StudyLocation, output: OutputFolder) -> Summary:
    message = f"The process for {location.name} died, perhaps for lack of memory; the same command tries it again."
    return output.note_failure(location.name, message, "worker died")
