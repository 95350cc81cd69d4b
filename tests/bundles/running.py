"""Running a bundle's configs, in this process or as a user does."""

import csv
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import monai.bundle
import nibabel
import numpy as np
import pytest

from monai_cmr_moco.bundle.workflow import users_error
from monai_cmr_moco.segmentation.weights import shipped_bundles

BUNDLES = shipped_bundles()
QUICK_TRAINING = {"epoch_length": 2, "batch_size": 2, "crop_size": 64, "val_interval": 1}


def run(config, **overrides):
    """``config`` is a path from the shipped bundles, or an absolute one."""
    overrides = {key: str(value) if isinstance(value, os.PathLike) else value for key, value in overrides.items()}
    monai.bundle.run(config_file=str(BUNDLES / config), logging_file=False, **{"device": "cpu", **overrides})


def command(config, cwd, launcher=(), **overrides):
    options = [str(part) for key, value in overrides.items() for part in (f"--{key}", value)]
    line = [sys.executable, *launcher, "-m", "monai.bundle", "run", "--config_file", str(BUNDLES / config), *options]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600, check=False)


@contextmanager
def refused(words):
    with pytest.raises(RuntimeError) as raised:
        yield
    assert words in str(users_error(raised.value) or raised.value.__cause__)


def change_metadata(bundle, **changes):
    path = bundle / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
