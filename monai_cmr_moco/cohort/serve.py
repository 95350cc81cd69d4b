"""The program of a cohort's processes: it answers the calls that arrive on standard input."""

import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from queue import SimpleQueue
from threading import Thread
from typing import Any

import torch

from monai_cmr_moco.cohort.process import GpuCall
from monai_cmr_moco.pipeline.batches import Reply, Work, run_together
from monai_cmr_moco.pipeline.job import update_result


class _TensorPickler(pickle.Pickler):
    """Writes a tensor's own elements. Torch would write all that share its memory, which is the whole batch."""

    def reducer_override(self, obj: object) -> Any:
        return (torch.from_numpy, (obj.numpy(),)) if isinstance(obj, torch.Tensor) else NotImplemented


def pickled(value: object) -> bytes:
    _TensorPickler(stream := BytesIO()).dump(value)
    return stream.getvalue()


def run_batch(device: str, calls: Sequence[bytes]) -> list[bytes]:
    """Do the work of several studies on a GPU."""
    works: list[Work] = [pickle.loads(call) for call in calls]
    alike = defaultdict(list)
    for work in works:
        alike[work.step, work.settings].append(work)
    replies: dict[Work, Reply] = {}
    for batch in alike.values():
        try:
            replies.update(zip(batch, run_together(batch, torch.device(device)), strict=True))
        except torch.OutOfMemoryError:
            raise MemoryError from None  # which the parent can unpickle without torch
        except torch.AcceleratorError:
            os._exit(1)  # it spoils the CUDA context for good
    return [pickled(replies[work]) for work in works]


def serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for a reply
    messages: SimpleQueue[Any] = SimpleQueue()

    def ask(message: object) -> Any:
        try:
            pickle.dump(message, replies)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)
        return messages.get()

    def on_gpu(work: Work, devices: Sequence[torch.device]) -> Any:
        reply = ask(GpuCall(tuple(map(str, devices)), pickled(work)))
        return reply and pickle.loads(reply)

    def answer_calls() -> None:
        functions: dict[str, Callable] = {
            "update_result": partial(update_result, gpus=on_gpu),
            "run_batch": run_batch,
        }
        reply: object = "ready"
        while True:
            name, arguments = ask(reply)
            try:
                reply = functions[name](*arguments)
            except Exception as error:
                reply = error.with_traceback(None)  # its frames would hold on to the batch

    # The work runs in a second thread, so that this one sees at once when the parent is gone, even by kill -9.
    Thread(target=answer_calls, daemon=True).start()
    try:
        while True:
            messages.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        os._exit(0)
