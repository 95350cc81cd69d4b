"""Running studies in this process, or in workers on this machine."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import SimpleQueue
from typing import Final

from monai_cmr_moco.cohort.workers import WorkerPool
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary

WORKER_BYTES: Final = 1.5e9

Outcomes = Generator[Summary, None, None]


def usable_cores() -> int:
    """The cores that this process may run on, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    import psutil  # a single study does without this import

    return max(1, min(usable_cores(), int(psutil.virtual_memory().available / WORKER_BYTES)))


def run_here(locations: Sequence[StudyLocation], folder: OutputFolder, settings: Settings) -> Outcomes:
    from monai_cmr_moco.pipeline.job import update_result  # imports torch, which a parent of workers does without

    for location in locations:
        yield update_result(location, folder, settings)


def run_in_workers(
    locations: Sequence[StudyLocation], folder: OutputFolder, settings: Settings, timeout: float, workers: int
) -> Outcomes:
    workers = max(1, min(workers, len(locations)))
    pool = WorkerPool(threads=max(1, usable_cores() // workers))
    with ThreadPoolExecutor(workers) as executor:

        def submit(location: StudyLocation) -> Future:
            return executor.submit(pool.correct_study, location, folder, settings, timeout)

        try:
            for _, job in as_completed(submit, locations, backlog=2 * workers):
                yield job.result()
        finally:
            pool.stop()


def as_completed(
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
