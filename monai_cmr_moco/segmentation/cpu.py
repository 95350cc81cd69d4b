"""Making the most of a CPU's cores and memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from monai_cmr_moco.core.cores import use_threads

T = TypeVar("T")
R = TypeVar("R")

_FEW_PIXELS = 2_000_000  # more than one frame of most studies


@contextmanager
def cores_for(pixels: int) -> Iterator[int]:
    """The number of torch's threads, for ``map_on_cores``. With few ``pixels``, the block's other work gets only one.

    Small operations gain nothing from more, which would then spin on the cores that the batches need.
    """
    cores = torch.get_num_threads()
    torch.set_num_threads(1 if pixels < _FEW_PIXELS else cores)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)


def map_on_cores(work: Callable[[T], R], batches: Sequence[T], cores: int) -> list[R]:
    """``work`` on each of ``batches``, side by side. Small convolutions share cores badly."""
    workers, threads = min(cores, len(batches)), torch.get_num_threads()
    if workers <= 1:
        return [work(batch) for batch in batches]
    try:
        with ThreadPoolExecutor(workers, initializer=use_threads, initargs=(cores // workers,)) as pool:
            return list(pool.map(work, batches))
    finally:
        torch.set_num_threads(threads)  # the count that was set last is also that of any later thread


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory, which can take a tenth of its time.

    glibc keeps twice the largest block under 32 MiB that was ever freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
