import subprocess
import sys

import pytest
from pydicom import uid
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

from monai_cmr_moco.io.dicom import standard
from monai_cmr_moco.io.dicom.elements import Attributes, read_attributes
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.simulation import simulate_study
from tests.reading.exports import as_dicom, write_dicom


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_dicom(as_dicom(simulate_study(5, frames=2).study), tmp_path_factory.mktemp("study") / "dicom")


def test_our_tables_agree_with_pydicoms():
    assert {keyword: keyword_dict[keyword] for keyword in standard.TAGS} == standard.TAGS
    codes = {keyword: {"US": "H", "UL": "L", "FD": "d"}.get(dictionary_VR(keyword)) for keyword in standard.TAGS}
    assert {keyword: code for keyword, code in codes.items() if code} == standard.BINARY_FORMATS
    assert {vr.encode() for vr in EXPLICIT_VR_LENGTH_16} == standard.SHORT_VRS
    assert {vr.encode() for vr in EXPLICIT_VR_LENGTH_32} == standard.LONG_VRS
    uids = {
        uid.ImplicitVRLittleEndian: standard.IMPLICIT_LITTLE_ENDIAN,
        uid.ExplicitVRLittleEndian: standard.EXPLICIT_LITTLE_ENDIAN,
        uid.DeflatedExplicitVRLittleEndian: standard.DEFLATED,
        uid.ExplicitVRBigEndian: standard.BIG_ENDIAN,
        uid.MRImageStorage: standard.MR_CLASSES[0],
        uid.EnhancedMRImageStorage: standard.MR_CLASSES[1],
        uid.LegacyConvertedEnhancedMRImageStorage: standard.MR_CLASSES[2],
        uid.SegmentationStorage: standard.SEGMENTATION_CLASSES[0],
    }
    assert list(uids) == list(uids.values())


def test_a_header_is_the_same_whatever_length_was_expected(folder):
    file, whole = StudyFile.at(min(path for path in folder.rglob("*") if path.is_file())), Attributes()
    length = read_attributes(file, whole, file.size)
    assert length == whole["PixelData"].offset
    for expected in range(length):
        assert (read_attributes(file, found := Attributes(), expected), found) == (length, whole)


def test_a_run_from_dicom_to_shifts_imports_no_library_that_it_does_not_use(folder, tmp_path):
    program = (
        "import sys; from monai_cmr_moco import correct; [row] = correct(*sys.argv[1:], outputs='shifts'); "
        "print(row['status'], {'pydicom', 'nibabel', 'scipy', 'PIL', 'monai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, folder, tmp_path], text=True) == "ok set()\n"
