"""Filling GPUs with batches of the studies that the workers have read.

Each GPU has one process, and so one CUDA context, however many workers there are.
"""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Condition, Thread
from typing import Final, NamedTuple

from monai_cmr_moco.cohort.process import Process
from monai_cmr_moco.core.errors import MocoError

_BATCH_BYTES: Final = 2**29  # of pixels: 200 studies at one frame, or four whole heartbeats
_FAULTS_TO_RETIRE: Final = 3  # single studies in a row

logger = logging.getLogger(__name__)


class _Call(NamedTuple):
    work: bytes
    reply: Future[bytes | None]


class GpuPool:
    """Whenever one of ``devices`` is free, it takes all the calls that are waiting, as one batch.

    A batch that fails is tried again in halves, and later batches stay that small if memory ran out. A GPU
    that keeps failing on single studies is retired.
    """

    def __init__(self, devices: Sequence[str], timeout: float, start: Callable[[int], Process] = Process) -> None:
        self._timeout, self._start = timeout, start
        self._waiting: deque[_Call] = deque()
        self._changed = Condition()
        self._processes: dict[str, Process] = {}
        self._batch_bytes = dict.fromkeys(devices, _BATCH_BYTES)
        self._faults = dict.fromkeys(devices, 0)
        self._in_service = set(devices)
        for device in devices:
            Thread(target=self._serve, args=(device,), daemon=True).start()

    def run(self, work: bytes) -> bytes | None:
        """The reply to ``work``, or None if no GPU could do it, so that the caller should."""
        call = _Call(work, Future())
        with self._changed:
            if not self._in_service:
                return None
            self._waiting.append(call)
            self._changed.notify()
        return call.reply.result()

    def stop(self) -> None:
        for device in self._faults:
            self._retire(device)

    def _serve(self, device: str) -> None:
        while batch := self._take(device):
            self._answer(device, batch)
        if process := self._processes.get(device):
            process.close()

    def _take(self, device: str) -> list[_Call]:
        batch: list[_Call] = []
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or device not in self._in_service)
            room = self._batch_bytes[device] if device in self._in_service else None
            while room is not None and self._waiting and (not batch or len(self._waiting[0].work) <= room):
                batch.append(self._waiting.popleft())
                room -= len(batch[-1].work)
        return batch

    def _answer(self, device: str, batch: list[_Call]) -> None:
        if device not in self._in_service:
            self._hand_back(batch)
            return
        try:
            replies = self._process(device).call("run_batch", device, [c.work for c in batch], timeout=self._timeout)
        except Exception as error:
            self._recover(device, batch, error)
            return
        self._faults[device] = 0
        for call, reply in zip(batch, replies, strict=True):
            call.reply.set_result(reply)

    def _recover(self, device: str, batch: list[_Call], error: Exception) -> None:
        if len(batch) > 1:
            if isinstance(error, MemoryError):
                self._batch_bytes[device] = min(self._batch_bytes[device], sum(len(call.work) for call in batch) // 2)
            self._answer(device, batch[: len(batch) // 2])
            self._answer(device, batch[len(batch) // 2 :])
            return
        self._faults[device] += not isinstance(error, MocoError)
        if self._faults[device] >= _FAULTS_TO_RETIRE and device in self._in_service:
            logger.warning("%s keeps failing, perhaps for lack of memory, so this run goes on without it.", device)
            self._retire(device)
        batch[0].reply.set_result(None)

    def _process(self, device: str) -> Process:
        if device not in self._processes or not self._processes[device].alive:
            self._processes[device] = self._start(1)
        return self._processes[device]

    def _retire(self, device: str) -> None:
        with self._changed:
            self._in_service.discard(device)
            self._hand_back([])
        if process := self._processes.get(device):
            process.kill()

    def _hand_back(self, calls: list[_Call]) -> None:
        """Leave ``calls`` to another GPU, or all that are waiting to their callers once there is none."""
        with self._changed:
            self._waiting.extendleft(calls)
            while self._waiting and not self._in_service:
                self._waiting.pop().reply.set_result(None)
            self._changed.notify_all()
