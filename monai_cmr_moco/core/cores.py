"""Sharing out a process's cores. It has as many as torch has threads, which a cohort sets for each worker."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

Job = Callable[[], object]


@contextmanager
def spare_core() -> Iterator[Callable[[Iterable[Job]], None]]:
    """A function that hands jobs to one core, while the block keeps the others. Jobs should release the interpreter.

    When the block ends, its thread does the jobs that have not begun, which with one core is all of them.

    Examples:
        >>> done = []
        >>> with spare_core() as hand_over:
        ...     hand_over([lambda: done.append("job")])
        >>> done
        ['job']
    """
    threads = torch.get_num_threads()
    jobs: dict[Future, Job] = {}
    pool = ThreadPoolExecutor(1, initializer=use_threads, initargs=(1,))

    def hand_over(further: Iterable[Job]) -> None:
        for job in further:
            jobs[pool.submit(job) if threads > 1 else Future()] = job
            use_threads(max(1, threads - 1))

    try:
        yield hand_over
        for future, job in jobs.items():
            if future.cancel():
                job()
        for future in jobs:
            if not future.cancelled():
                future.result()
    finally:
        pool.shutdown(cancel_futures=True)
        use_threads(threads)


def use_threads(count: int) -> None:
    """Set the calling thread's share. ``torch.set_num_threads`` would also set that of every thread to come."""
    torch.get_num_threads()  # a thread's first call takes over the process's count, which must not come later
    _openmp().limit(limits=count)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
