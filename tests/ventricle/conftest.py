import pytest

from monai_cmr_moco.ventricle import fit_ventricle
from tests.ventricle.phantom import Phantom, beat


@pytest.fixture(scope="session")
def phantom():
    return Phantom(beat(20))


@pytest.fixture(scope="session")
def sections(phantom):
    return phantom.sections()


@pytest.fixture(scope="session")
def ventricle(sections):
    return fit_ventricle(sections, frame_interval_ms=45.0)
