"""Making the most of a CPU's cores and memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from monai_cmr_moco.core.cores import use_threads

T = TypeVar("T")
R = TypeVar("R")


def map_on_cores(work: Callable[[T], R], batches: Sequence[T]) -> list[R]:
    """``work`` on each of ``batches``, side by side on torch's threads. Small convolutions share cores badly."""
    threads = torch.get_num_threads()
    workers = min(threads, len(batches))
    if workers <= 1:
        return [work(batch) for batch in batches]
    try:
        with ThreadPoolExecutor(workers, initializer=use_threads, initargs=(threads // workers,)) as pool:
            return list(pool.map(work, batches))
    finally:
        torch.set_num_threads(threads)  # the count that was set last is also that of any later thread


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory, which can take a tenth of its time.

    glibc keeps twice the largest block under 32 MiB that was ever freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
