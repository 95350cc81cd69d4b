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
    use_threads(1 if pixels < _FEW_PIXELS else cores)
    try:
        yield cores
    finally:
        use_threads(cores)


def map_on_cores(work: Callable[[T], R], batches: Sequence[T], cores: int) -> list[R]:
    """``work`` on each of ``batches``, side by side. Small convolutions share cores badly."""
    workers = min(cores, len(batches))
    if workers <= 1:
        return [work(batch) for batch in batches]
    with ThreadPoolExecutor(workers, initializer=use_threads, initargs=(cores // workers,)) as pool:
        return list(pool.map(work, batches))


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory, which can take a tenth of its time.

    glibc keeps twice the largest block under 32 MiB that was ever freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
