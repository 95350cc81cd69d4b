"""The user's own labels."""

import nibabel as nib
import nrrd
import numpy as np
import pytest
import torch

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import left_ventricle
from monai_cmr_moco.core.views import VIEWS, image_name
from monai_cmr_moco.io.writers import write_user_labels
from tests.reading.exports import as_dicom, as_volume, changed, new_series, write_dicom, write_nifti, zipped
from tests.reading.results import aligned, assert_same_shifts, read, reasons
from tests.writers.test_seg import PATIENT, users_seg


@pytest.fixture
def write(simulated, tmp_path):
    """Writes a view's labels, under ``values`` for the pool, the myocardium and a right ventricle beside them."""

    def write(name, view, values=(1, 2, 3), frames=slice(None), folder=tmp_path):
        labels, affine = as_volume(simulated.study.of_view(view), labels=True)
        labels = np.where((labels == 0) & (np.roll(labels, 12, axis=0) > 0), 3, labels)
        return write_nifti(folder / f"{name}.nii.gz", np.array([0, *values], np.uint8)[labels][..., frames], affine)

    return write


def write_atria(simulated, path, view="4ch"):
    (plane,) = simulated.study.of_view(view)
    atria = np.zeros((*plane.shape, 1), np.uint8)
    atria[20:40, 20:40], atria[40:60, 20:40] = 1, 2
    write_nifti(path, atria, plane.affine)


def assert_true_labels(study, simulated, views=VIEWS):
    for plane, true in zip(study.planes, simulated.study.planes, strict=True):
        assert (
            np.array_equal(left_ventricle(torch.tensor(plane.labels.read([0]))), true.labels.read([0]))
            if plane.view in views
            else not plane.labels
        )


@pytest.mark.parametrize("values", [(1, 2, 0), (1, 2, 3), (3, 2, 1)], ids=["ours", "ukbb_cardiac", "acdc"])
def test_each_convention_is_recognised_from_the_anatomy(simulated, write, values, tmp_path):
    for view in VIEWS:
        write(f"lv_{image_name(view)}", view, values)
    study = read(tmp_path)
    assert_true_labels(study, simulated)
    stored = np.asarray(nib.load(tmp_path / "lv_sa.nii.gz").dataobj)[:, :, 2, 0]
    assert np.array_equal(study.planes[2].labels.read([0])[0] == 3, (stored == values[2]) & (stored > 0))


def test_scar_is_no_right_ventricle(simulated, tmp_path):
    labels, affine = as_volume(simulated.study.of_view("sa"), labels=True)
    scar = (labels == 2) & (np.roll(labels, 2, axis=0) == 1)
    write_nifti(tmp_path / "lv_sa.nii", np.where(scar, 3, labels).astype("u1"), affine)
    assert scar.any()
    assert read(tmp_path).planes[2].labels.read([0]).max() == 2


def test_the_right_ventricle_may_have_a_file_of_its_own(simulated, write, tmp_path):
    expected = read(write("lv_sa", "sa", folder=tmp_path / "one")).planes[2].labels.read([0, 3])
    write("lv_sa", "sa", (1, 2, 0), folder=tmp_path / "two")
    write("rv_sa", "sa", (0, 0, 1), folder=tmp_path / "two")
    study = read(tmp_path / "two")
    assert (expected == 3).any()
    assert np.array_equal(study.planes[2].labels.read([0, 3]), expected)
    assert len(study.label_files) == 2


def test_labels_alone_under_any_names_and_in_a_zip(write, tmp_path):
    for name, view in zip("dcba", VIEWS, strict=True):
        write(name, view, (3, 2, 1), folder=tmp_path / "any")
        write(f"lv_{image_name(view)}", view, folder=tmp_path / "ours")
    assert_same_shifts(aligned(zipped(tmp_path / "any", tmp_path / "any.zip")), aligned(tmp_path / "ours"))


def test_a_slice_that_shows_too_little_takes_the_values_of_its_stack(simulated, write, tmp_path):
    write("lv_la_4ch", "4ch")
    for plane in simulated.study.of_view("sa"):
        labels, affine = as_volume([plane], labels=True)
        values = np.array([0, 3, 2 if plane.index != 1 else 0], np.uint8)
        write_nifti(tmp_path / f"lv_sa_{plane.index:02}.nii.gz", values[labels], affine)
    pool = read(tmp_path).planes[1].labels.read([0]) == 1
    assert np.array_equal(pool, simulated.study.planes[1].labels.read([0]) == 1)


def test_a_blank_file_among_label_files_is_no_image(simulated, tmp_path):
    for n, plane in enumerate(simulated.study.planes):
        labels, affine = as_volume([plane], labels=True)
        write_nifti(tmp_path / f"{n}.nii", labels * (n != 5), affine)
    assert [plane.cine for plane in read(tmp_path).planes] == [None] * 9


def test_asking_for_labels_that_are_not_there_is_an_error(simulated, tmp_path):
    with pytest.raises(StudyError, match="no label files"):
        read(simulated.write(tmp_path), use_labels=True)


def test_labels_beside_images_are_used_only_on_request(simulated, write, tmp_path):
    simulated.write(tmp_path)
    path = write("lv_sa", "sa")
    study = read(tmp_path)
    assert_true_labels(study, simulated, views=())
    assert study.label_files == (path,)
    assert_true_labels(read(tmp_path, use_labels=True), simulated, views=["sa"])


def test_the_networks_label_the_views_that_the_user_has_not(simulated, write, tmp_path):
    simulated.write(tmp_path)
    networks = aligned(tmp_path).sections
    write("lv_sa", "sa")
    mixed = aligned(tmp_path, use_labels=True).sections
    expected = simulated.sections()[:6] + networks[6:]
    assert all(left_ventricle(a.labels).equal(left_ventricle(b.labels)) for a, b in zip(mixed, expected, strict=True))


def test_ukbb_cardiac_atria_are_passed_over_and_still_move(simulated, write, tmp_path):
    simulated.write(tmp_path)
    write("seg_sa", "sa")
    write("seg4_la_4ch", "4ch")
    write_atria(simulated, tmp_path / "seg_la_4ch.nii.gz")
    write_atria(simulated, tmp_path / "label_la_2ch_ED.nii.gz", "2ch")
    study = read(tmp_path, use_labels=True)
    assert_true_labels(study, simulated, views=["sa", "4ch"])
    assert sorted(reasons(study)) == ["label_la_2ch_ED.nii.gz", "seg_la_4ch.nii.gz"]
    assert len(study.label_files) == 4


def test_atria_under_a_ventricles_name_are_refused(simulated, write, tmp_path):
    write("lv_sa", "sa")
    write_atria(simulated, tmp_path / "lv_la_4ch.nii.gz")
    with pytest.raises(StudyError, match=r"lv_la_4ch\.nii\.gz .* atria.*--label-values"):
        read(tmp_path)


@pytest.mark.parametrize("values", [(2, 1, 3), (1, 3, 2), (50, 20, 0)])
def test_other_values_need_the_option(simulated, write, values, tmp_path):
    for view in VIEWS:
        write(f"lv_{image_name(view)}", view, values)
    with pytest.raises(StudyError, match="--label-values"):
        read(tmp_path)
    assert_true_labels(read(tmp_path, label_values=values[:2]), simulated)


def test_labels_of_two_phases_are_a_cine_of_two_frames(simulated, write, tmp_path):
    for view in VIEWS:
        write(f"label_{image_name(view)}_ED", view, frames=0)
        write(f"label_{image_name(view)}_ES", view, frames=2)
    for plane, true in zip(read(tmp_path).planes, simulated.study.planes, strict=True):
        assert np.array_equal(
            left_ventricle(torch.tensor(plane.labels.read(range(plane.frame_count)))), true.labels.read([0, 2])
        )


def test_end_systolic_labels_are_not_mixed_with_end_diastolic_images(simulated, write, tmp_path):
    simulated.write(tmp_path)
    write("seg_sa_ES", "sa", frames=2)
    with pytest.raises(StudyError, match="end-systole, but no image of that phase"):
        read(tmp_path, use_labels=True)


def test_labels_find_their_dicom_planes_in_any_axis_order(simulated, write, tmp_path):
    write_dicom(as_dicom(simulated.study), tmp_path)
    path = write("drawn", "sa")
    nib.save(nib.load(path).as_reoriented([[1, -1], [0, 1], [2, -1]]), path)
    assert_true_labels(read(tmp_path, use_labels=True), simulated, views=["sa"])


@pytest.mark.parametrize(("change", "advice"), [("moved", "it is shifted, as corrected"), ("finer", "save it with")])
def test_labels_on_another_grid_are_refused(simulated, change, advice, tmp_path):
    simulated.write(tmp_path)
    labels, affine = as_volume(simulated.study.of_view("sa"), labels=True)
    affine = geometry.translated(affine, affine[:3, 0] / 2) if change == "moved" else affine * [0.9, 1, 1, 1]
    write_nifti(tmp_path / "lv_sa.nii.gz", labels, affine)
    with pytest.raises(StudyError, match=rf"lv_sa\.nii\.gz is not on the grid of sa\.nii\.gz; {advice}"):
        read(tmp_path, use_labels=True)


@pytest.mark.parametrize("view", ["sa", "4ch"])
def test_corrected_labels_beside_raw_images_are_refused(simulated, view, tmp_path):
    result = aligned(simulated.write(tmp_path / "raw", labels=True), use_labels=True)
    write_user_labels(result, tmp_path / "out")
    name = f"lv_{image_name(view)}.nii.gz"
    (tmp_path / "out" / name).replace(tmp_path / "raw" / name)
    with pytest.raises(StudyError, match=f"{name} was corrected by cmr-moco and .* was not"):
        read(tmp_path / "raw", use_labels=True)


def test_a_dicom_segmentation_is_listed_and_serves_as_labels(simulated, tmp_path):
    images = changed(as_dicom(simulated.study), StudyDate="", StudyTime="", **PATIENT)
    stack = new_series(images[:30], 20)
    labels = np.stack([plane.labels.read([0])[0].T for plane in simulated.study.of_view("sa")])
    seg = users_seg(stack[::5], np.stack([labels == 1, labels == 2], axis=-1), ["LV cavity", "Myocardium"])
    write_dicom([*stack, *images[30:], seg], tmp_path)
    study = read(tmp_path, use_labels=True)
    assert ([path.parent.name for path in study.label_files], study.left_out) == (["series_80"], ())
    assert_true_labels(study, simulated, views=["sa"])
    assert not read(tmp_path, leave_out=("80",)).label_files


def write_segments(path, layers, affine, segments):
    """A 3D Slicer segmentation of ``layers`` (L, X, Y, Z), with a name, a layer and a value for each segment."""
    lps, is_layered = geometry.LPS_TO_RAS @ affine, len(layers) > 1
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list"] * is_layered + ["domain"] * 3,
        "space directions": np.vstack([np.full((int(is_layered), 3), np.nan), lps[:3, :3].T]),
        "space origin": lps[:3, 3],
    }
    for n, segment in enumerate(segments):
        keys = zip(("ID", "Name", "Layer", "LabelValue"), (f"Segment_{n}", *segment), strict=True)
        header |= {f"Segment{n}_{key}": value for key, value in keys}
    nrrd.write(str(path), (layers if is_layered else layers[0]).astype("u1"), header)


@pytest.mark.parametrize("is_cropped", [False, True])
@pytest.mark.parametrize("is_layered", [False, True])
def test_slicers_segments_are_used_in_any_order_in_layers_and_cropped(simulated, is_layered, is_cropped, tmp_path):
    simulated.write(tmp_path)
    for view in ("sa", "4ch"):
        labels, affine = as_volume(simulated.study.of_view(view), labels=True)
        labels = labels[..., 0].copy()
        labels[..., 1:2] *= view != "sa" or not is_cropped
        labels[..., 0] *= view != "sa" or not is_cropped
        right = (labels == 0) & (np.roll(labels, 12, axis=0) > 0)
        if is_layered:
            layers = np.stack([labels > 0, (labels == 1) + 2 * right])
            segments = [("Epicardium", 0, 1), ("RV", 1, 2), ("Segment_3", 1, 1)]
        else:
            layers = (np.array([0, 4, 1])[labels] + 2 * right)[None]
            segments = [("Segment_1", 0, 1), ("right ventricle", 0, 2), ("Segment_4", 0, 4)]
        if is_cropped:
            voxels = np.argwhere(layers.any(axis=0))
            layers = layers[(slice(None), *map(slice, voxels.min(axis=0), voxels.max(axis=0) + 1))]
            affine = geometry.translated(affine, affine[:3, :3] @ voxels.min(axis=0))
        write_segments(tmp_path / f"{view}_Segmentation.seg.nrrd", layers, affine, segments)
        found = [plane.labels.read([0])[0] for plane in read(tmp_path, use_labels=True).of_view(view)]
        assert np.array_equal(np.stack(found, axis=-1), labels + 3 * right)


@pytest.mark.parametrize("folders", [("", ""), ("imagesTr", "labelsTr")])
@pytest.mark.parametrize("subject", ["case01_", ""])
def test_nnunets_pairs_are_images_and_their_labels(simulated, write, folders, subject, tmp_path):
    for view in VIEWS:
        name, (pixels, affine) = f"{subject}{image_name(view)}", as_volume(simulated.study.of_view(view))
        write_nifti(tmp_path / folders[0] / f"{name}_0000.nii.gz", pixels[..., 0], affine)
        write(name, view, frames=0, folder=tmp_path / folders[1])
    study = read(tmp_path, use_labels=True)
    assert_true_labels(study, simulated)
    assert all(plane.source.endswith("_0000.nii.gz") for plane in study.planes)
