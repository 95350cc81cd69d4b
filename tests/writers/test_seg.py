from dataclasses import replace

import highdicom
import nibabel as nib
import numpy as np
import pydicom
import pytest
import torch
from highdicom.sr import CodedConcept

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.dicom.seg import seg_labels
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.writers import unwritten_files, write_dicom, write_seg, write_shifts
from tests.reading import exports
from tests.writers.conftest import names, read_with_shifts
from tests.writers.test_dicom import LAYOUTS, errors, needs_dciodvfy

PATIENT = dict.fromkeys(["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"], "")


@pytest.fixture(scope="module")
def labels(simulated):
    """(planes, frames, X, Y), with a right ventricle beside the left in the stack."""
    labels = np.stack([plane.labels.pixels for plane in simulated.study.planes])
    labels[:6][(labels[:6] == 0) & (np.roll(labels[:6], 9, axis=2) > 0)] = 3
    return labels


def in_order_of(study, simulated, per_plane):
    """What holds for each simulated plane, for each plane of ``study``, which may have moved a little."""
    origins = np.array([plane.affine[:3, 3] for plane in simulated.study.planes])
    return [per_plane[np.linalg.norm(origins - plane.affine[:3, 3], axis=1).argmin()] for plane in study.planes]


@pytest.fixture
def labelled(simulated, labels, tmp_path):
    def result(layout):
        files = LAYOUTS[layout](exports.by_series(exports.as_dicom(simulated.study)))
        aligned = read_with_shifts(
            exports.write_dicom(files, tmp_path / "dicom"), np.full((9, 3), 0.4) * np.arange(9)[:, None]
        )
        own = in_order_of(aligned.study, simulated, labels)
        cines = [replace(each, labels=torch.tensor(frames)) for each, frames in zip(aligned.sections, own, strict=True)]
        return replace(aligned, cines=cines, end_diastole=1)

    return result


@pytest.mark.parametrize(("layout", "all_frames"), [("classic", False), ("enhanced", True)])
def test_our_seg_labels_the_corrected_images(labelled, out, layout, all_frames):
    result = labelled(layout)
    write_dicom(result, out / "dicom")
    write_seg(result, out / "seg", all_frames)

    position = len(result.study.of_view("sa")) // 2
    seg = highdicom.seg.segread(out / f"seg/sa_{position:02}/0002.dcm")
    image = pydicom.dcmread(out / f"dicom/sa_{position:02}/{'0002' if layout == 'classic' else '0001'}.dcm")
    groups = seg.PerFrameFunctionalGroupsSequence[0]
    (source,) = groups.DerivationImageSequence[0].SourceImageSequence
    assert (source.ReferencedSOPInstanceUID, source.ReferencedSOPClassUID) == (image.SOPInstanceUID, image.SOPClassUID)
    assert source.get("ReferencedFrameNumber") == (None if layout == "classic" else 2)
    for keyword in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert seg.get(keyword) == image.get(keyword)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == image.SeriesInstanceUID
    expected = (result.study.planes[position].affine[:3, 3] + 0.4 * position) * exports.LPS
    np.testing.assert_allclose(groups.PlanePositionSequence[0].ImagePositionPatient, expected, atol=1e-4)
    masks = [value == result.cines[position].labels[1].T for value in (1, 2, 3)]
    np.testing.assert_array_equal(seg.pixel_array, masks)

    corrected = read_with_shifts(out / "dicom").study
    found = seg_labels([StudyFile.at(path) for path in (out / "seg").rglob("*.dcm")], corrected.planes)
    for cine, section in zip(found, result.cines, strict=True):
        shown = np.array([all_frames, True, all_frames])[:, None, None]
        np.testing.assert_array_equal(cine.read(range(3)), section.labels.numpy() * shown)


@needs_dciodvfy
@pytest.mark.filterwarnings("error::UserWarning")  # which may quote the patient's name
@pytest.mark.parametrize("layout", ["classic", "enhanced", "real"])
def test_our_seg_passes_dciodvfy(labelled, out, layout, request):
    if layout == "real":
        result = read_with_shifts(request.getfixturevalue("data") / "studies/siemens_full")
        for section in result.sections[:2]:
            section.labels[0, 90:120, 90:120], section.labels[0, 95:115, 95:115] = 2, 1
    else:
        result = labelled(layout)
    write_seg(result, out)
    assert not errors(out / names(out)[0]) | errors(out / names(out)[-1])


def users_seg(images, masks, segment_names, kind="BINARY"):
    """A SEG of a stack at one frame, as other tools write it. ``masks`` are (slices, rows, columns, segments)."""
    tissue = CodedConcept("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(segment_names, start=1)
    ]
    return highdicom.seg.Segmentation(images, masks, kind, segments, "2.25.8", 80, "2.25.9", 1, "a", "b", "1", "1")


@pytest.fixture
def with_seg(simulated, labels, tmp_path):
    """Writes a study whose stack is one series, with a SEG of its second frame."""

    def write(segments, kind="BINARY"):
        series = exports.by_series(
            exports.changed(exports.as_dicom(simulated.study), StudyDate="", StudyTime="", **PATIENT)
        )
        stack = exports.new_series(exports.flat(series[:6]), 20)
        masks = np.stack([np.isin(labels[:6, 1].swapaxes(1, 2), values) for values in segments.values()], -1)
        seg = users_seg(stack[1::3], masks, segments, kind)
        return exports.write_dicom([*stack, *exports.flat(series[6:]), seg], tmp_path / "study")

    return write


def seg_path(folder):
    return next((folder / "series_80").iterdir())


@pytest.mark.parametrize(
    ("segments", "kind", "values"),
    [
        ({"RV": 3, "Myocardium": 2, "LV cavity": 1}, "BINARY", None),
        ({"LV endo": 1, "LV epi": (1, 2), "RV endo": 3}, "BINARY", None),
        ({"Segment_1": 2, "Segment_2": 1, "Right ventricle": 3}, "LABELMAP", None),
        ({"a": 3, "b": 1, "c": 2}, "FRACTIONAL", (2, 3, 1)),
    ],
)
def test_a_users_seg_gives_labels_of_the_frame_that_it_refers_to(simulated, labels, with_seg, segments, kind, values):
    folder = with_seg(segments, kind)
    study = read_with_shifts(folder).study
    found = seg_labels([StudyFile.at(seg_path(folder))], study.planes, values)
    assert found[6:] == [None] * 3
    for cine, expected in zip(found[:6], in_order_of(study, simulated, labels), strict=False):
        np.testing.assert_array_equal(cine.read(range(3)), expected * np.array([0, 1, 0])[:, None, None])


def test_a_seg_of_no_ventricle_is_refused(with_seg):
    folder = with_seg({"Liver": 3})
    with pytest.raises(StudyError, match="shows no left ventricle"):
        seg_labels([StudyFile.at(seg_path(folder))], read_with_shifts(folder).study.planes)


@pytest.mark.parametrize("route", ["correct", "apply"])
def test_a_users_seg_moves_with_its_images(with_seg, out, cmr_moco, route):
    folder = with_seg({"LV": 1, "Myocardium": 2})
    result = read_with_shifts(folder)
    write_shifts(result, out / "shifts.csv")
    write_dicom(result, out / "dicom")
    path = out / "dicom/labels/0001.dcm"
    if route == "apply":
        assert cmr_moco("apply", out / "shifts.csv", seg_path(folder), "-o", out / "applied").code == 0
        (path,) = (out / "applied").iterdir()

    source, moved = pydicom.dcmread(seg_path(folder)), pydicom.dcmread(path)
    assert moved.PixelData == source.PixelData
    assert moved.SOPInstanceUID != source.SOPInstanceUID
    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, (out / "dicom").glob("sa_*/0002.dcm"))}
    for groups in moved.PerFrameFunctionalGroupsSequence:
        image = images[groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID]
        np.testing.assert_allclose(
            groups.PlanePositionSequence[0].ImagePositionPatient, image.ImagePositionPatient, atol=1e-4
        )
    for series in moved.ReferencedSeriesSequence:
        (instance,) = series.ReferencedInstanceSequence
        assert images[instance.ReferencedSOPInstanceUID].SeriesInstanceUID == series.SeriesInstanceUID
    assert "already corrected" in cmr_moco("apply", out / "shifts.csv", path, "-o", out / "twice").text


@needs_dciodvfy
def test_moving_a_seg_adds_no_error(with_seg, out):
    folder = with_seg({"LV": 1, "Myocardium": 2})
    write_dicom(read_with_shifts(folder), out)
    assert errors(out / "labels/0001.dcm") <= errors(seg_path(folder))


def test_a_seg_that_stays_behind_gets_a_note(with_seg):
    result = read_with_shifts(with_seg({"LV": 1, "Myocardium": 2}))
    assert not unwritten_files(result, dicom=True)
    (notice,) = unwritten_files(result)
    assert notice.reason == "the DICOM segmentation in series 80 is corrected only with --outputs dicom"


def test_the_command_aligns_on_a_users_seg(labels, with_seg, out, cmr_moco):
    folder = with_seg({"LV": 1, "Myocardium": 2})
    finished = cmr_moco("correct", folder, "-o", out, "--use-labels", "--frames", "1", "--outputs", "all-labels")
    assert finished.code == 0, finished.text
    assert "series 80 is corrected only with --outputs dicom" in finished.text
    written = nib.load(out / "study/lv_sa.nii.gz").get_fdata()[..., 1]
    assert (written == 2).sum() == pytest.approx((labels[:6, 1] == 2).sum(), rel=0.005)
