"""Running studies on a Dask cluster. Each Dask thread drives a worker process, as on one machine."""

import socket
from collections.abc import Sequence
from typing import Any, Final

from monai_cmr_moco.cohort.execution import Outcomes, as_completed
from monai_cmr_moco.cohort.workers import WorkerPool, note_lost_worker
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary

_BACKLOG: Final = 4096  # enough to feed a large cluster, few enough for its scheduler


def gpus_of_dask_worker(devices: Sequence[str]) -> Sequence[str]:
    """This Dask worker's share of its machine's GPUs: one in turn, or several if there are fewer workers than GPUs."""
    from distributed import get_client, get_worker

    worker, client = get_worker(), get_client()
    # The scheduler's log numbers a machine's workers in the order in which they come, however late.
    topic = f"cmr-moco-gpus-{socket.gethostname()}"
    client.log_event(topic, worker.address)
    number = list(dict.fromkeys(address for _, address in client.get_events(topic))).index(worker.address)
    neighbours = sum(other["host"] == worker.ip for other in client.scheduler_info(n_workers=-1)["workers"].values())
    return devices[number % len(devices) :: max(neighbours, number + 1)]


_pool = WorkerPool(choose_gpus=gpus_of_dask_worker)


def run_on_cluster(
    locations: Sequence[StudyLocation], folder: OutputFolder, settings: Settings, timeout: float, scheduler: str
) -> Outcomes:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise MocoError("A scheduler needs Dask; install this package with its extra [dask].") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MocoError(f"No Dask scheduler answers at {scheduler}.") from error

    with client:

        def submit(location: StudyLocation) -> Any:  # Dask's own kind of future
            return client.submit(_correct_on_dask_worker, location, folder, settings, timeout, pure=False)

        for location, job in as_completed(submit, locations, _BACKLOG):
            if job.cancelled():
                raise MocoError(f"The scheduler at {scheduler} is gone; the same command resumes.")
            yield note_lost_worker(location, folder) if isinstance(job.exception(), KilledWorker) else job.result()
        client.run(_release_dask_worker, on_error="ignore")


def _correct_on_dask_worker(
    location: StudyLocation, folder: OutputFolder, settings: Settings, timeout: float
) -> Summary:
    if not folder.exists:
        raise MocoError(f"A Dask worker cannot see {folder.path}; inputs and outputs need a shared file system.")
    return _pool.correct_study(location, folder, settings, timeout)


def _release_dask_worker() -> None:
    _pool.release_idle()
