"""What the speed benchmarks share: the clock, the yardstick and the studies."""

import io
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import median
from time import perf_counter

import nibabel as nib
import numpy as np
import torch

from monai_cmr_moco.segmentation import FCN
from monai_cmr_moco.simulation import SimulatedStudy, simulate_study


def seconds(work: Callable[[], object], repeats: int = 5, scratch: Path | None = None) -> float:
    """The median time of ``work``, warm and silent. ``scratch`` is removed before each run, so that none resumes."""
    times = []
    logging.disable(logging.WARNING)
    for _ in range(1 + repeats):
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            start = perf_counter()
            work()
            times.append(perf_counter() - start)
    return median(times[1:])


def yardstick() -> float:
    """L: the literal FCN on 13 planes of 224 x 224, in float32, one at a time, on all cores, at its fastest.

    Half of its time can go on faulting in memory, so it runs in a process whose allocator keeps what it frees.
    """
    keep_memory = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**31 - 1))
    program = "from benchmarks.timing import literal_network_seconds as time; print(time())"
    return float(subprocess.check_output([sys.executable, "-c", program], env=os.environ | keep_memory))


@torch.no_grad()
def literal_network_seconds() -> float:
    network, planes = FCN(literal=True).eval(), torch.rand(13, 1, 1, 224, 224)
    return seconds(lambda: [network(plane) for plane in planes])


def biobank_study(seed: int) -> SimulatedStudy:
    return simulate_study(seed, shape=(208, 210), frames=50)


def write_as_floats(simulated: SimulatedStudy, folder: Path) -> Path:
    """Write a study in float32, as ukbb_cardiac converts UK Biobank's."""
    for path in simulated.write(folder).iterdir():
        image = nib.load(path)
        image = nib.Nifti1Image(np.asarray(image.dataobj, dtype=np.float32), image.affine, image.header)
        image.set_data_dtype(np.float32)
        nib.save(image, path)
    return folder
