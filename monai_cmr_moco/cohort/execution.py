"""Running studies in this process, in workers on this machine, or on a Dask cluster."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import SimpleQueue
from typing import Any, Final

import psutil

from monai_cmr_moco.cohort.workers import WorkerPool, note_lost_worker
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.results import Results
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary

WORKER_BYTES: Final = 1.5e9
_CLUSTER_BACKLOG: Final = 4096  # enough to feed a large cluster, few enough for its scheduler

Outcomes = Generator[Summary, None, None]

_dask_worker_pool = WorkerPool()


def usable_cores() -> int:
    """The cores that this process may run on, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    return max(1, min(usable_cores(), int(psutil.virtual_memory().available / WORKER_BYTES)))


def run_here(locations: Sequence[StudyLocation], results: Results, settings: Settings) -> Outcomes:
    from monai_cmr_moco.pipeline.job import correct_study  # imports torch, which a parent of workers does without

    for location in locations:
        yield correct_study(location, results, settings)


def run_in_workers(
    locations: Sequence[StudyLocation], results: Results, settings: Settings, timeout: float, workers: int
) -> Outcomes:
    workers = max(1, min(workers, len(locations)))
    pool = WorkerPool(threads=max(1, usable_cores() // workers))
    with ThreadPoolExecutor(workers) as executor:

        def submit(location: StudyLocation) -> Future:
            return executor.submit(pool.correct_study, location, results, settings, timeout)

        try:
            for _, job in _as_completed(submit, locations, backlog=2 * workers):
                yield job.result()
        finally:
            pool.stop()


def run_on_cluster(
    locations: Sequence[StudyLocation], results: Results, settings: Settings, timeout: float, scheduler: str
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
            return client.submit(_correct_on_dask_worker, location, results, settings, timeout, pure=False)

        for location, job in _as_completed(submit, locations, _CLUSTER_BACKLOG):
            if job.cancelled():
                raise MocoError(f"The scheduler at {scheduler} is gone; the same command resumes.")
            yield note_lost_worker(location, results) if isinstance(job.exception(), KilledWorker) else job.result()
        client.run(_release_dask_worker, on_error="ignore")


def _correct_on_dask_worker(location: StudyLocation, results: Results, settings: Settings, timeout: float) -> Summary:
    if not results.exists:
        raise MocoError(f"A Dask worker cannot see {results.folder}; inputs and outputs need a shared file system.")
    return _dask_worker_pool.correct_study(location, results, settings, timeout)


def _release_dask_worker() -> None:
    _dask_worker_pool.release_idle()


def _as_completed(
    submit: Callable[[StudyLocation], Future], locations: Sequence[StudyLocation], backlog: int
) -> Iterator[tuple[StudyLocation, Future]]:
    """Each study with its finished job, with at most ``backlog`` submitted at a time."""
    waiting = iter(locations)
    running: dict[Future, StudyLocation] = {}
    finished: SimpleQueue[Future] = SimpleQueue()
    for _ in locations:
        for location in islice(waiting, backlog - len(running)):
            job = submit(location)
            running[job] = location
            job.add_done_callback(finished.put)
        job = finished.get()
        yield running.pop(job), job
