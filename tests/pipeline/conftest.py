import pytest

from monai_cmr_moco.simulation import simulate_study


@pytest.fixture(scope="package")
def simulated():
    return simulate_study(5, motion_mm=4, frames=3, spacing=(1.6, 1.9))


@pytest.fixture
def study(simulated, tmp_path):
    return simulated.write(tmp_path / "in/patient")


@pytest.fixture
def labelled(simulated, tmp_path):
    return simulated.write(tmp_path / "in/patient", images=False)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
