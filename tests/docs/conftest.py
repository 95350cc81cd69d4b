import shutil

import pytest

from monai_cmr_moco.segmentation.weights import shipped_bundles
from monai_cmr_moco.simulation import simulate_study


@pytest.fixture(scope="package")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for seed in (1, 2):
        simulate_study(seed, frames=4).write(folder / f"studies/patient_0{seed}")
    shutil.copytree(folder / "studies/patient_01", folder / "patient_01")
    return folder


@pytest.fixture
def readers_folder(examples, tmp_path, monkeypatch):
    """A working folder with what the examples assume: ``patient_01``, ``studies`` and ``bundles``."""
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    shutil.copytree(shipped_bundles(), tmp_path / "bundles")
    monkeypatch.chdir(tmp_path)
