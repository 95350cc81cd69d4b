"""The program of a worker process: corrects the studies that arrive on standard input."""

import os
import pickle
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from monai_cmr_moco.pipeline.job import correct_study


def serve(number: int) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for a reply

    def send(reply: object) -> None:
        pickle.dump(reply, replies)
        replies.flush()

    def choose_gpu() -> None:
        if torch.cuda.device_count() > 1:
            torch.cuda.set_device(number % torch.cuda.device_count())

    def answer(job: Future) -> None:
        send(job.exception() or job.result())

    # The work runs in a second thread, so that this one sees at once when the parent is gone, even by kill -9.
    executor = ThreadPoolExecutor(1, initializer=choose_gpu)
    try:
        send("ready")
        while True:
            executor.submit(correct_study, *pickle.load(sys.stdin.buffer)).add_done_callback(answer)
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
