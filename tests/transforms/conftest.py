import pytest
from monai.transforms import LoadImaged

from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.transforms.keys import LABEL_KEYS


@pytest.fixture(scope="package")
def simulated():
    return simulate_study(seed=11, motion_mm=4, shape=(120, 100), spacing=(1.5, 1.9), frames=2)


@pytest.fixture(scope="package")
def folder(simulated, tmp_path_factory):
    return simulated.write(tmp_path_factory.mktemp("transforms") / "study", labels=True)


@pytest.fixture(scope="package")
def label_files(simulated, tmp_path_factory):
    """End-diastolic labels, as (X, Y, Z) files."""
    study = simulate_study(seed=11, motion_mm=4, shape=(120, 100), spacing=(1.5, 1.9), labels_only=True)
    written = study.write(tmp_path_factory.mktemp("labels"))
    return {key: written / f"{key}.nii.gz" for key in LABEL_KEYS}


@pytest.fixture
def labels(label_files):
    """The labels as MONAI's own reader gives them."""
    return LoadImaged(LABEL_KEYS, ensure_channel_first=True)(label_files)
