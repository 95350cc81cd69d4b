import shutil
import subprocess
from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid

from monai_cmr_moco.core import geometry
from monai_cmr_moco.io.writers import write_cines, write_dicom, write_shifts
from monai_cmr_moco.selection import read_sections
from tests.reading import exports
from tests.reading.test_dicom_pixels import encode
from tests.writers.conftest import centres_by_itk, names, read_with_shifts

needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")


def enhanced(images, number):
    file = exports.enhanced(images, number)
    file.ImageType = ["ORIGINAL", "PRIMARY", "M", "NONE"]
    file.PulseSequenceName, file.MRAcquisitionType, file.PhaseContrast = "trufi", "2D", "NO"
    file.CardiacSynchronizationTechnique, file.IntervalsAcquired = "RETROSPECTIVE", 12
    file.SharedFunctionalGroupsSequence[0].MRImageFrameTypeSequence = exports.item(FrameType=file.ImageType)
    return file


def with_shared_position(file):
    for groups in file.PerFrameFunctionalGroupsSequence:
        file.SharedFunctionalGroupsSequence[0].add(groups.pop("PlanePositionSequence"))
    return file


def with_private_position(image):
    block = image.private_block(0x2005, "Vendor", create=True)
    block.add_new(0x0F, "SQ", exports.item(ImagePositionPatient=[1, 2, 3]))
    return image


def with_rounded_cosines(image):
    image.ImageOrientationPatient = [round(float(value), 3) for value in image.ImageOrientationPatient]
    return image


def compressed(file):
    file.compress(uid.RLELossless, generate_instance_uid=False)
    return file


def each(change):
    return lambda series: [change(image) for image in exports.flat(series)]


LAYOUTS = {
    "classic": exports.flat,
    "one series": lambda series: exports.new_series(exports.flat(series), 7),
    "enhanced": lambda series: [enhanced(exports.flat(series[:6]), 1), enhanced(exports.flat(series[6:]), 2)],
    "enhanced, compressed": lambda series: [compressed(enhanced(exports.flat(series), 1))],
    "shared position": lambda series: [with_shared_position(enhanced(one, n)) for n, one in enumerate(series)],
    "private position": each(with_private_position),
    "empty groups": lambda series: exports.changed(
        exports.flat(series), PerFrameFunctionalGroupsSequence=exports.item()
    ),
    "rounded cosines": each(with_rounded_cosines),
    "implicit": each(lambda image: encode(image, uid.ImplicitVRLittleEndian)),
    "deflated": each(lambda image: encode(image, uid.DeflatedExplicitVRLittleEndian)),
    "JPEG-LS": each(lambda image: encode(image, uid.JPEGLSLossless)),
}


@pytest.fixture
def exported(simulated, tmp_path):
    series = exports.by_series(exports.as_dicom(simulated.study))
    return lambda layout="classic": exports.write_dicom(LAYOUTS[layout](series), tmp_path / "dicom")


def sources_of(aligned):
    """The source files by their instance UIDs."""
    paths = {frame.file.path for plane in aligned.study.planes for frame in plane.cine.frames}
    return {pydicom.dcmread(path, stop_before_pixels=True).SOPInstanceUID: path for path in paths}


def source_uid(derived):
    if "NumberOfFrames" in derived:
        derived = derived.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    return derived.SourceImageSequence[0].ReferencedSOPInstanceUID


def errors(path):
    report = subprocess.run(["dciodvfy", path], capture_output=True, encoding="latin-1", check=False).stderr
    return {line for line in report.splitlines() if "Error" in line}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_derived_files_differ_in_position_and_identity_only(exported, out, layout):
    aligned = read_with_shifts(exported(layout))
    write_dicom(aligned, out)

    sources = sources_of(aligned)
    derived = [pydicom.dcmread(out / name) for name in names(out)]
    assert set(map(source_uid, derived)) == set(sources)
    assert len({*sources, *(file.SOPInstanceUID for file in derived)}) == len(sources) + len(derived)
    assert len({file.SeriesInstanceUID for file in derived}) == len({file.SeriesNumber for file in derived}) == 9
    for file in derived:
        source = pydicom.dcmread(sources[source_uid(file)])
        assert file.SeriesInstanceUID != source.SeriesInstanceUID
        if file.get("NumberOfFrames") == source.get("NumberOfFrames"):
            assert file.PixelData == source.PixelData
        assert file.file_meta.TransferSyntaxUID == source.file_meta.TransferSyntaxUID
        assert file.file_meta.MediaStorageSOPInstanceUID == file.SOPInstanceUID
        assert (file.StudyInstanceUID, file.FrameOfReferenceUID) == (
            source.StudyInstanceUID,
            source.FrameOfReferenceUID,
        )
        assert file.ImageType[0] == "DERIVED"
        assert all(
            len(str(value)) <= 16 for each in file.iterall() if each.VR == "DS" for value in np.ravel(each.value)
        )

    again = read_with_shifts(out).study.planes
    assert len(again) == 9
    for plane, shift in zip(aligned.study.planes, aligned.correction.shifts.numpy(), strict=True):
        expected = geometry.translated(plane.affine, shift)
        (found,) = (
            other for other in again if np.allclose(other.affine[:, [0, 1, 3]], expected[:, [0, 1, 3]], atol=1e-5)
        )
        np.testing.assert_array_equal(found.cine.read(range(3)), plane.cine.read(range(3)))


@needs_dciodvfy
@pytest.mark.parametrize("layout", ["classic", "enhanced", "shared position", "implicit", "JPEG-LS", "real"])
def test_dciodvfy_finds_no_new_error(exported, out, layout, request):
    folder = request.getfixturevalue("data") / "studies/siemens_full" if layout == "real" else exported(layout)
    aligned = read_with_shifts(folder)
    write_dicom(aligned, out)
    sources = sources_of(aligned)
    for path in sorted(out.glob("*/0001.dcm")):
        assert errors(path) <= errors(sources[source_uid(pydicom.dcmread(path))])


@pytest.mark.parametrize("layout", ["classic", "rounded cosines"])
def test_itk_finds_dicom_and_nifti_at_the_same_place(exported, out, layout):
    folder = exported(layout)
    aligned = read_with_shifts(folder)
    write_dicom(aligned, out / "dicom")
    write_cines(aligned, out)
    plane, shift = aligned.study.planes[-1], aligned.correction.shifts[-1].numpy()
    expected = centres_by_itk(plane.cine.frames[0].file.path) + shift
    np.testing.assert_allclose(centres_by_itk(out / "dicom/la_4ch/0001.dcm"), expected, atol=1e-3)
    np.testing.assert_allclose(centres_by_itk(out / "la_4ch.nii.gz"), expected, atol=0.1)
    assert SimpleITK.ReadImage(out / "sa.nii.gz").GetSize() == (84, 96, 6, 3)


@pytest.mark.parametrize("sign", [1, -1, 0.5])
def test_slice_location_follows_the_position_or_goes(simulated, tmp_path, out, sign):
    def location(image):
        return sign * np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3))) @ image.ImagePositionPatient

    images = exports.as_dicom(simulated.study)
    for image in images:
        image.SliceLocation = round(location(image), 4)
    write_dicom(read_with_shifts(exports.write_dicom(images, tmp_path / "dicom")), out)
    derived = pydicom.dcmread(out / "sa_02/0001.dcm")
    assert derived.get("SliceLocation") == (None if sign == 0.5 else pytest.approx(location(derived), abs=1e-4))


@pytest.mark.parametrize("layout", ["classic", "enhanced"])
def test_apply_corrects_dicom_once(exported, out, cmr_moco, layout):
    folder = exported(layout)
    aligned = read_with_shifts(folder)
    write_shifts(aligned, out / "shifts.csv")
    write_dicom(aligned, out / "expected")

    assert cmr_moco("apply", out / "shifts.csv", folder, "-o", out / "once").code == 0
    assert names(out / "once") == names(folder) or layout == "enhanced"
    assert {pydicom.dcmread(path).SOPInstanceUID for path in (out / "once").rglob("*.dcm")} == {
        pydicom.dcmread(path).SOPInstanceUID for path in (out / "expected").rglob("*.dcm")
    }
    found, expected = (
        [plane.affine for plane in read_with_shifts(out / one).study.planes] for one in ("once", "expected")
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert "already corrected" in cmr_moco("apply", out / "shifts.csv", out / "once", "-o", out / "twice").text


def stated_positions(paths):
    files = [pydicom.dcmread(path, stop_before_pixels=True) for path in paths]
    frames = [
        groups.PlanePositionSequence[0] for file in files for groups in file.get("PerFrameFunctionalGroupsSequence", [])
    ]
    return np.array([holder.ImagePositionPatient for holder in frames or files], dtype=float)


@pytest.fixture(params=["one series", "enhanced"])
def stack_in_one_series(simulated, tmp_path, out, request):
    """The corrected files of a stack of one frame, all in one folder."""
    series = exports.by_series(exports.as_dicom(simulated.study))
    stack = exports.changed(exports.new_series([images[0] for images in series[:6]], 7), CardiacNumberOfImages=None)
    files = stack if request.param == "one series" else [enhanced(stack, 7)]
    aligned = read_with_shifts(exports.write_dicom(files, tmp_path / "dicom"))
    write_dicom(aligned, tmp_path / "written")
    for name in names(tmp_path / "written"):
        shutil.copy(tmp_path / "written" / name, out / name.replace("/", "_"))
    return out


def test_itk_reads_each_slice_where_its_header_says(stack_in_one_series):
    reader, found = SimpleITK.ImageSeriesReader, []
    for series in reader.GetGDCMSeriesIDs(str(stack_in_one_series)):
        paths = reader.GetGDCMSeriesFileNames(str(stack_in_one_series), series)
        image = SimpleITK.ReadImage(paths if len(paths) > 1 else paths[0])
        found += [image.TransformIndexToPhysicalPoint((0, 0, k)) for k in range(image.GetDepth())]
    stated = stated_positions(stack_in_one_series.iterdir())
    np.testing.assert_allclose(sorted(found), sorted(stated.tolist()), atol=1e-3)


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is not installed")
def test_dcm2niix_reads_each_slice_where_its_header_says(stack_in_one_series, tmp_path):
    (tmp_path / "nifti").mkdir()
    subprocess.run(["dcm2niix", "-o", tmp_path / "nifti", stack_in_one_series], check=True, capture_output=True)
    images = [nib.load(path) for path in (tmp_path / "nifti").glob("*.nii")]
    # It stores the rows from the last to the first.
    found = [
        (image.affine @ [0, image.shape[1] - 1, k, 1])[:3] * exports.LPS
        for image in images
        for k in range(image.shape[2])
    ]
    stated = stated_positions(stack_in_one_series.iterdir())
    np.testing.assert_allclose(sorted(map(tuple, found)), sorted(stated.tolist()), atol=1e-2)


def test_images_that_the_result_holds_give_the_same_files_without_the_source(exported, out):
    aligned = read_with_shifts(exported())
    write_cines(aligned, out / "decoded")
    held = replace(aligned, cines=read_sections(aligned.study, None))
    for plane in aligned.study.planes:
        plane.cine.frames[-1].file.path.unlink()
    write_cines(held, out / "held")
    for name in names(out / "decoded"):
        assert (out / "held" / name).read_bytes() == (out / "decoded" / name).read_bytes()
