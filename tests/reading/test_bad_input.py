"""Broken and oversized input gets one sentence, and never a wrong result."""

import gzip
import re
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from pydicom import uid

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io import limits
from tests.reading.exports import changed, enhanced, flat, new_series, write_dicom, zipped
from tests.reading.results import aligned, read, reasons
from tests.reading.test_dicom_pixels import ENCODERS, encode
from tests.reading.test_guide_points import write_guide_points


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


@pytest.mark.parametrize("length", [0, 100, 170, 400, 700, -9000, -2])
@pytest.mark.parametrize("name", ["0010", "0043"], ids=["first frame of a slice", "later frame of a view"])
def test_a_truncated_file_of_a_cine_in_use_is_named(series, name, length, tmp_path):
    write_dicom(flat(series), tmp_path, lambda n, _: f"IM{n:04}")
    cut(tmp_path / f"IM{name}", length)
    with pytest.raises(StudyError, match=rf"file {int(name) + 1}\)? is truncated or corrupt"):
        aligned(tmp_path)


@pytest.mark.parametrize("length", [0, 400, -9000])
def test_a_cine_is_not_silently_lost_with_its_one_file(series, length, tmp_path):
    write_dicom([enhanced(images, n) for n, images in enumerate(series)], tmp_path, lambda n, _: f"{n}.dcm")
    cut(tmp_path / "7.dcm", length)
    with pytest.raises(StudyError, match=r"file 8\)? is truncated"):
        read(tmp_path)


def test_a_frame_without_a_position_is_named(series, tmp_path):
    changed(series[1][:1], ImagePositionPatient=None)
    with pytest.raises(StudyError, match=r"series 2, image 1 \(file 6\) lacks the position"):
        read(write_dicom(flat(series), tmp_path))


def test_broken_files_of_other_series_are_only_noted(series, tmp_path):
    write_dicom(flat(series) + new_series(series[0], 20, SeriesDescription="scout"), tmp_path)
    cut(tmp_path / "series_20" / "0045.dcm", -500)
    (tmp_path / "series_1" / "junk.dcm").write_text("not an image")
    assert set(reasons(read(tmp_path))) == {"series 20", "series 20, image 1 (file 12)", "file 6"}


@pytest.mark.parametrize("fault", ["cut in a cine", "cut early", "cut in another series", "left out", "zip"])
def test_only_inspect_shows_the_paths_that_a_pacs_chose(cmr_moco, series, fault, tmp_path):
    images = flat(series) + new_series(series[0], 20, SeriesDescription="scout")
    study = write_dicom(
        images, tmp_path / "study", lambda n, image: f"FAMILY_GIVEN/19700101/{n:02}_{image.SOPInstanceUID}"
    )
    files = sorted(study.glob("*/*/*"))
    if fault.startswith("cut"):
        cut(files[-1 if "another" in fault else 7], 150 if "early" in fault else -500)
    if fault == "zip":
        files[0].with_name("FAMILY_GIVEN.zip").write_bytes(b"PK")
    try:
        found = read(study, leave_out=("*/4[5-9]_*",) * (fault == "left out"))
        said = repr((found.left_out, found.notices, [plane.source for plane in found.planes]))
    except StudyError as error:
        said = str(error)
    assert "file " in said
    assert not re.search(r"FAMILY|19700101|2\.25\.", said)
    if fault == "cut in a cine":
        assert "FAMILY_GIVEN/19700101/07_" in cmr_moco("inspect", study).text


def test_a_broken_view_does_not_stop_the_segmentation_of_another(series, tmp_path):
    cut(write_dicom(flat(series), tmp_path) / "series_1" / "0002.dcm", -500)
    assert read(tmp_path, only_view="4ch").of_view("4ch")


def test_a_truncated_archive_is_named(series, tmp_path):
    cut(zipped(write_dicom(flat(series), tmp_path / "files"), tmp_path / "study.zip"), -500)
    with pytest.raises(StudyError, match=r"study\.zip is truncated"):
        read(tmp_path / "study.zip")


def test_members_with_climbing_paths_are_read_in_place(series, tmp_path):
    files = write_dicom(flat(series), tmp_path / "files")
    with zipfile.ZipFile(tmp_path / "files" / "study.zip", "w") as archive:
        for file in files.glob("*/*"):
            archive.writestr(f"../{file.name}", file.read_bytes())
    before = sorted(tmp_path.rglob("*"))
    assert read(files / "study.zip").planes[0].cine.read([0]).any()
    assert sorted(tmp_path.rglob("*")) == before


def test_a_loop_of_links_ends(simulated, tmp_path):
    (simulated.write(tmp_path) / "again").symlink_to(tmp_path)
    assert len(read(tmp_path).planes) == 9


@pytest.mark.parametrize("shape", [(30_000, 30_000, 1), (4000, 4000, 400, 1000), (8, 8, 1, 30_000), (8, 8, 600)])
def test_a_volume_over_a_limit_is_refused_from_its_header(shape, tmp_path):
    header = nib.Nifti1Image(np.zeros((1, 1, 1), np.uint8), np.diag([2, 2, 2, 1])).header
    header.set_data_shape(shape)
    (tmp_path / "sa.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2_000_000)))
    with pytest.raises(StudyError, match=r"sa\.nii\.gz is over the limit"):
        read(tmp_path)


@pytest.mark.parametrize("attributes", [{"Rows": 60_000}, {"NumberOfFrames": 2**31 - 1}])
def test_a_dicom_file_over_a_limit_is_refused_from_its_header(series, attributes, tmp_path):
    with pytest.raises(StudyError, match=r"\(file 1\) is over the limit"):
        read(write_dicom(changed(series[0], **attributes), tmp_path))


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_UNPACKED_BYTES", "MAX_PLANES"])
def test_a_study_over_a_limit_is_refused(series, limit, tmp_path, monkeypatch):
    archive = zipped(write_dicom(flat(series), tmp_path / "files"), tmp_path / "study.zip")
    monkeypatch.setattr(limits, limit, 8)
    with pytest.raises(StudyError, match="over the limit of 8"):
        read(archive)


def write_itk(simulated, folder, suffix):
    path = simulated.write(folder) / "la_4ch.nii.gz"
    SimpleITK.WriteImage(SimpleITK.ReadImage(path), folder / f"la_4ch{suffix}", useCompression=True)
    path.unlink()
    return folder / f"la_4ch{suffix}"


def victim(form, simulated, series, folder):
    """Write a small study in this form, and return one of its files."""
    series = [changed(series[n][:3], CardiacNumberOfImages=3) for n in (1, 2, 3, 8)]
    if form in (".nrrd", ".mha"):
        return write_itk(simulated, folder, form)
    if form.endswith(".txt"):
        return write_guide_points(simulated.study, folder) / form
    if form.endswith(".gz"):
        return simulated.write(folder, labels=True) / form
    if form.endswith(".nii"):
        path = simulated.write(folder, labels=True) / f"{form}.gz"
        (folder / form).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
        return folder / form
    if form == "zip":
        return zipped(write_dicom(flat(series), folder / ".files"), folder / "study.zip")
    images = [enhanced(images, n) for n, images in enumerate(series)] if form == "enhanced" else flat(series)
    if isinstance(form, uid.UID):
        encode(images[0], form)
    return write_dicom(images, folder, lambda n, _: f"{n}.dcm") / "0.dcm"


def mutated(content, rng):
    if rng.random() < 0.15:
        return content[: rng.integers(len(content))]
    content = np.frombuffer(content, np.uint8).copy()
    reach = min(len(content), rng.choice([350, 1200, 1200, len(content)]))
    places = rng.integers(reach, size=rng.choice([1, 1, 3, 10]))
    content[places if rng.random() < 0.9 else -1 - places] = rng.choice(
        [0, 255, *rng.integers(256, size=2)], len(places)
    )
    return content.tobytes()


MUTATIONS = 40
FORMS = ["classic", "enhanced", "zip", uid.RLELossless, *ENCODERS, "sa.nii", "lv_sa.nii", "sa.nii.gz", ".nrrd", ".mha"]


@pytest.mark.parametrize("form", [*FORMS, "GPFile_000.txt", "SliceInfoFile.txt"])
def test_mutated_input_is_read_or_refused_in_one_sentence(form, simulated, series, tmp_path):
    path = victim(form, simulated, series, tmp_path)
    content, rng, refusals = path.read_bytes(), np.random.default_rng(0), []
    for _ in range(MUTATIONS):
        path.write_bytes(mutated(content, rng))
        try:
            for plane in read(tmp_path, use_labels=True).planes:
                assert np.isfinite(plane.affine).all()
                for cine in filter(None, (plane.cine, plane.labels)):
                    assert cine.read([0, cine.frame_count - 1]).shape == (2, *plane.shape)
        except StudyError as error:
            refusals.append(str(error))
    assert refusals
    assert all(message.endswith(".") and "\n" not in message and "planted" not in message for message in refusals)
