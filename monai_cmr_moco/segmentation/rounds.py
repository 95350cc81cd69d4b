"""Running many searches side by side, so that their looks fill the same batches.

A search is a generator. It yields the looks that it wants next, is sent their detections, and returns its result.
So it reads as if it called the network itself, and a round of any number of searches costs one wait for the device.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from monai_cmr_moco.segmentation.detection import Detection, Look

T = TypeVar("T")
Search = Generator[list[Look], list[Detection], T]


def together(searches: Iterable[Search[T]]) -> Search[list[T]]:
    """One search that advances all of ``searches`` in each round, and returns their results in order."""
    running = dict(enumerate(searches))
    results: dict[int, T] = {}
    answers: dict[int, list[Detection]] = {}
    while True:
        requests = {}
        for index, search in running.items():
            if index not in results:
                try:
                    requests[index] = search.send(answers[index]) if answers else next(search)
                except StopIteration as stop:
                    results[index] = stop.value
        if not requests:
            return [results[index] for index in running]
        detections = iter((yield [look for looks in requests.values() for look in looks]))
        answers = {index: list(islice(detections, len(looks))) for index, looks in requests.items()}


def run(search: Search[T], predict: Callable[[Sequence[Look]], list[Detection]]) -> T:
    """The result of ``search``, with ``predict`` answering its looks."""
    try:
        looks = next(search)
        while True:
            looks = search.send(predict(looks))
    except StopIteration as stop:
        return stop.value
