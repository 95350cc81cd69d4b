import pickle
from dataclasses import dataclass

import pydicom
import pytest

from monai_cmr_moco.core.result import Result
from monai_cmr_moco.simulation import simulate_study
from tests.reading.exports import as_dicom, by_series, write_dicom
from tests.reading.results import aligned


@dataclass
class Exam:
    """A clean DICOM study, to rewrite, and its result."""

    pickled: bytes
    result: Result

    @classmethod
    def of(cls, images, folder):
        return cls(pickle.dumps(images), aligned(write_dicom(images, folder)))

    def images(self):
        return pickle.loads(self.pickled)


@pytest.fixture(scope="session")
def simulated():
    return simulate_study(seed=3, frames=5, slices=6, shape=(96, 88), spacing=(1.8, 2.0))


@pytest.fixture(scope="session")
def simulated_exam(simulated, tmp_path_factory):
    return Exam.of(as_dicom(simulated.study), tmp_path_factory.mktemp("simulated"))


@pytest.fixture(scope="session")
def real_exam(data, tmp_path_factory):
    """Every fifth frame of the real study's nine planes of the left ventricle."""
    series = by_series(map(pydicom.dcmread, (data / "studies" / "siemens_full").glob("*/*")))
    images = [image for frames in series[:9] for image in frames[::5]]
    for image in images:
        image.CardiacNumberOfImages = 5
        image.remove_private_tags()
    return Exam.of(images, tmp_path_factory.mktemp("real"))


@pytest.fixture(params=["simulated_exam", "real_exam"])
def exam(request):
    """Six short-axis series and then three long-axis series, of five frames each."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def series(simulated_exam):
    """The simulated exam's series, numbered 1 to 9: the slices from base to apex, then 2ch, 3ch and 4ch."""
    return by_series(simulated_exam.images())
