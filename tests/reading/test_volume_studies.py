"""Studies of volumes whose names, phases or axes are not the usual ones."""

import json
import pickle
from itertools import product

import nibabel as nib
import nrrd
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import LPS_TO_RAS
from monai_cmr_moco.io.volumes.labels import holds_labels
from monai_cmr_moco.io.writers import apply_shifts, write_shifts, write_user_labels
from monai_cmr_moco.selection import known_labels, read_sections
from tests.reading.exports import as_volume, write_nifti
from tests.reading.results import aligned, assert_same_shifts, read
from tests.reading.test_notices import notable


@pytest.fixture
def write(simulated, tmp_path):
    def write(name, view, change=lambda pixels: pixels, labels=False):
        pixels, affine = as_volume(simulated.study.of_view(view), labels)
        return write_nifti(tmp_path / f"{name}.nii.gz", change(pixels), affine)

    return write


def many_classes(labels):
    x, y = np.indices(labels.shape[:2]) // 6
    return np.where(labels > 0, (1 + x + 7 * y)[..., None, None] % 90 + labels, 0).astype(np.uint8)


@pytest.mark.parametrize("names", [("sa", "la_4ch", "2ch"), ("001_SA_CINE", "001_LA_CINE", "001_2CH_CINE")])
def test_other_names_fill_in_the_views_that_standard_names_lack(write, names, tmp_path):
    for name, view in zip((*names, "another"), ("sa", "4ch", "2ch", "4ch"), strict=True):
        write(name, view)
    study = read(tmp_path)
    assert [plane.view for plane in study.planes[6:]] == ["2ch", "4ch"]
    assert notable(study) == {"another.nii.gz"}


def test_two_stacks_of_one_place_are_refused(write, tmp_path):
    for name, view in {"a": "sa", "b": "sa", "c": "4ch"}.items():
        write(name, view)
    with pytest.raises(StudyError, match=r"a\.nii\.gz and b\.nii\.gz are two short-axis stacks.*--leave-out"):
        read(tmp_path)
    assert len(read(tmp_path, leave_out=("a",)).planes) == 7


@pytest.mark.parametrize("name", ["sa", "anything"])
@pytest.mark.parametrize("has_position", [True, False])
def test_a_single_file_is_a_stack_also_without_a_position(simulated, name, has_position, tmp_path):
    pixels, affine = as_volume(simulated.study.of_view("sa"))
    image = nib.Nifti1Image(pixels, affine if has_position else None)
    image.header["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)
    nib.save(image, tmp_path / f"{name}.nii")
    study = read(tmp_path / f"{name}.nii")
    assert [plane.name for plane in study.planes] == [f"sa slice {n}" for n in range(6)]
    assert np.linalg.norm(study.planes[0].affine[:3, :2], axis=0) == pytest.approx([1.8, 2.0])


@pytest.mark.parametrize("use_labels", [False, True])
@pytest.mark.parametrize("stills", [("SA", "LA"), ("SA",)])
def test_a_cine_is_aligned_at_the_frame_that_its_ed_image_shows(write, stills, use_labels, tmp_path):
    for folder, start in {"usual": 0, "late": 3}.items():
        for name, view in {"SA": "sa", "LA": "4ch"}.items():
            write(f"{folder}/001_{name}_CINE", view, lambda pixels, start=start: np.roll(pixels, start, axis=3))
            if name in stills:
                write(f"{folder}/001_{name}_ED", view, lambda pixels: 2 * pixels[..., 0].astype("f4"))
        write(f"{folder}/001_SA_ED_gt", "sa", lambda labels: labels[..., 0], labels=True)
    usual, late = (aligned(tmp_path / folder, use_labels) for folder in ("usual", "late"))
    assert_same_shifts(late, usual)
    assert all(a.labels.equal(b.labels) for a, b in zip(late.sections, usual.sections, strict=True))
    assert late.study.frames_of(late.study.planes[-1], [0, 2]) == [3, 0]
    assert "frame 3 of 001_SA_CINE.nii.gz" in late.study.notices[0].reason
    assert not usual.study.notices


def test_labels_of_a_later_frame_only_are_known_there(simulated, write, tmp_path):
    write("seg_sa", "sa", lambda labels: labels * (np.arange(5) == 2).astype("u1"), labels=True)
    with pytest.raises(StudyError, match=r"seg_sa\.nii\.gz is blank.*--frames 2"):
        read_sections(read(tmp_path), [0])
    write("sa", "sa")
    study = read(tmp_path, use_labels=True)
    assert [section.is_labelled for frame in (0, 2) for section in read_sections(study, [frame])[:1]] == [False, True]
    assert [(notice.code, notice.planes) for notice in study.notices] == [("unlabelled_frame", tuple(range(6)))]
    known = known_labels(study, None)
    assert [list(frames) for frames in known] == [[2]] * 6
    assert np.array_equal(known[3][2], simulated.study.planes[3].labels.read([2])[0])


def test_a_file_for_each_frame_is_one_cine(simulated, write, tmp_path):
    for view, frame in product(("sa", "4ch"), range(5)):
        write(f"{view}_frame{3 * frame}_0000", view, lambda pixels, frame=frame: pixels[..., frame])
        if frame in (0, 2):
            write(f"{view}_frame{3 * frame}", view, lambda labels, frame=frame: labels[..., frame], labels=True)
    study, true = read(tmp_path, use_labels=True), simulated.study.planes[-1]
    assert np.array_equal(study.planes[-1].cine.read(range(5)), true.cine.read(range(5)))
    assert [list(frames) for frames in known_labels(study, None)] == [[0, 2]] * 7
    assert np.array_equal(study.planes[-1].labels.read([2]), true.labels.read([2]))


@pytest.mark.parametrize("kinds", ["cine stills labels", "cine labels", "stills labels", "labels"])
@pytest.mark.parametrize(
    "names",
    [
        ("patient001_4d", "patient001_frame01", "patient001_frame03", "{}_gt"),
        ("001_SA_CINE", "001_SA_ED", "001_SA_ES", "{}_gt"),
        ("x_cine", "x_ED", "x_ES", "{}_label"),
    ],
    ids=["acdc", "mnms2", "other"],
)
def test_two_phases_are_both_used(simulated, write, names, kinds, tmp_path):
    cine, *stills, label_name = names
    if "cine" in kinds:
        write(cine, "sa")
    for name, frame in zip(stills, (0, 2), strict=True):
        write(label_name.format(name), "sa", lambda labels, frame=frame: labels[..., frame], labels=True)
        if "stills" in kinds:
            write(name, "sa", lambda pixels, frame=frame: pixels[..., frame])
    study, true = read(tmp_path, use_labels=True), simulated.study.planes[2]
    known = known_labels(study, None)[2]
    if kinds == "cine labels" and "patient" not in cine:  # Nothing says which frame is end-systole.
        assert (list(known), notable(study)) == ([0], {f"{label_name.format(stills[1])}.nii.gz"})
        return
    frames = [0, 2] if "cine" in kinds else [0, 1]
    assert list(known) == frames
    assert np.array_equal(list(known.values()), true.labels.read([0, 2]))
    assert len(study.image_files) == 2 * ("stills" in kinds)
    if kinds != "labels":
        assert np.array_equal(study.planes[2].cine.read(frames), true.cine.read([0, 2]))


def test_a_result_is_a_study_whose_labels_show_its_end_diastole(cmr_moco, write, tmp_path):
    for name, view in {"SA": "sa", "LA": "4ch"}.items():
        write(f"in/001_{name}_CINE", view, lambda pixels: np.roll(pixels, 3, axis=3))
        write(f"in/001_{name}_ES", view, lambda pixels: pixels[..., 2])
    cmr_moco("correct", tmp_path / "in", "-o", tmp_path / "out", "--workers", 0, "--outputs", "cines,labels,volume")
    (result,) = (tmp_path / "out").glob("*/record.json")
    frame, study = json.loads(result.read_text())["label_frame"], read(result.parent, use_labels=True)
    assert frame > 0
    assert [list(frames) for frames in known_labels(study, None)] == [[frame]] * 7


def test_acdcs_phases_without_a_position_lie_where_its_cine_does(simulated, write, tmp_path):
    pixels, affine = as_volume(simulated.study.of_view("sa"), labels=True)
    write("patient001_4d", "sa")
    image = nib.Nifti1Image(pixels[..., 2], np.eye(4))
    image.header["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)
    nib.save(image, tmp_path / "patient001_frame03_gt.nii.gz")
    assert np.array_equal(read(tmp_path, use_labels=True).planes[3].labels.read([2])[0], pixels[:, :, 3, 2])


@pytest.mark.parametrize("list_axis", [0, 3])
def test_slicers_sequences_are_cines(simulated, list_axis, tmp_path):
    pixels, affine = as_volume(simulated.study.of_view("sa"))
    lps = LPS_TO_RAS @ affine
    header = {
        "space": "left-posterior-superior",
        "kinds": np.insert(["domain"] * 3, list_axis, "list").tolist(),
        "space directions": np.insert(lps[:3, :3].T, list_axis, np.nan, axis=0),
        "space origin": lps[:3, 3],
    }
    nrrd.write(str(tmp_path / "sa.seq.nrrd"), np.moveaxis(pixels, 3, list_axis), header, compression_level=1)
    plane, true = read(tmp_path).planes[2], simulated.study.planes[2]
    assert np.allclose(plane.affine[:, [0, 1, 3]], true.affine[:, [0, 1, 3]])
    assert np.array_equal(plane.cine.read(range(5)), true.cine.read(range(5)))


@pytest.mark.parametrize(("image", "labels"), [("x_ES", "x_ED_label"), ("x", "x_frame03_label")])
def test_labels_are_not_put_on_a_frame_that_they_may_not_show(write, image, labels, tmp_path):
    write(image, "sa", lambda pixels: pixels[..., 2] if "ES" in image else pixels)
    write(labels, "sa", lambda values: values[..., 0], labels=True)
    with pytest.raises(StudyError, match="labels one phase, but no image of that phase"):
        read(tmp_path, use_labels=True)


def test_a_stack_of_one_phase_is_used_beside_cines(write, tmp_path):
    for n, view in enumerate(("sa", "2ch", "3ch", "4ch")):
        write(f"series{n}", view, lambda pixels, view=view: pixels[..., 0] if view == "sa" else pixels)
    assert [plane.frame_count for plane in read(tmp_path).planes] == [1] * 6 + [5] * 3


@pytest.mark.parametrize("order", "CF")
def test_slices_and_frames_on_one_axis_are_named_as_the_cause(write, order, tmp_path):
    write("sa", "sa", lambda pixels: pixels.reshape(*pixels.shape[:2], -1, order=order))
    with pytest.raises(StudyError, match=r"sa\.nii\.gz has slices and frames on one axis, it seems 6 slices of 5"):
        read(tmp_path)


def test_labels_are_told_from_images_by_their_pixels(simulated):
    (image, _), (labels, _) = (as_volume(simulated.study.of_view("sa"), labels) for labels in (False, True))
    bytes_ = (image * (255 / image.max())).astype(np.uint8)
    assert len(np.unique(many_classes(labels))) > 24
    for order in ((0, 1, 2, 3), (3, 2, 0, 1)):
        assert all(holds_labels(pixels.transpose(order)) for pixels in (labels, many_classes(labels), 0 * labels))
        images = (image, bytes_, bytes_ * (labels > 0), bytes_[..., [0] * 5], gaussian_filter(1.0 * labels, 1))
        assert not any(holds_labels(pixels.transpose(order)) for pixels in images)


def test_labels_of_many_classes_move_as_labels(write, tmp_path):
    write("in/lv_cine_sax", "sa", lambda image: (image * (255 / image.max())).astype(np.uint8))
    write("in/cine_4ch", "4ch")
    path = write("in/regions", "sa", many_classes, labels=True)
    write("in/seg_prob", "sa", lambda labels: gaussian_filter((labels[..., 0] == 1).astype("f4"), 1), labels=True)
    result = aligned(tmp_path / "in")
    assert (result.study.label_files, result.study.image_files) == ((path,), (path.with_name("seg_prob.nii.gz"),))
    write_shifts(result, tmp_path / "shifts.csv")
    (applied,) = apply_shifts(tmp_path / "shifts.csv", [path], tmp_path / "out")
    assert applied.content == "labels"


def test_a_third_axis_as_long_as_the_stacks_cine_is_time(simulated, write, tmp_path):
    write("in/sa", "sa")
    write("in/la_4ch", "4ch", lambda pixels: pixels[:, :, 0])
    path = write("in/lv_la_4ch", "4ch", lambda labels: labels[:, :, 0], labels=True)
    result, true = aligned(tmp_path / "in", use_labels=True), simulated.study.planes[-1]
    (plane,) = pickle.loads(pickle.dumps(result.study)).of_view("4ch")
    assert np.array_equal(plane.cine.read([0, 4]), true.cine.read([0, 4]))
    assert np.array_equal(plane.labels.read([3]), true.labels.read([3]))
    write_user_labels(result, tmp_path / "out")
    assert nib.load(tmp_path / "out" / path.name).shape == (*plane.shape, 1, 5)
