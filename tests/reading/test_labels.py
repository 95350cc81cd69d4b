"""The user's own labels."""

import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.views import VIEWS, image_name
from tests.reading.exports import as_dicom, as_volume, write_dicom, write_nifti, zipped
from tests.reading.results import aligned, assert_same_shifts, read, reasons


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
            np.array_equal(plane.labels.read([0]), true.labels.read([0])) if plane.view in views else not plane.labels
        )


@pytest.mark.parametrize("values", [(1, 2, 0), (1, 2, 3), (3, 2, 1)], ids=["ours", "ukbb_cardiac", "acdc"])
def test_each_convention_is_recognised_from_the_anatomy(simulated, write, values, tmp_path):
    for view in VIEWS:
        write(f"lv_{image_name(view)}", view, values)
    assert_true_labels(read(tmp_path), simulated)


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
    assert all(a.labels.equal(b.labels) for a, b in zip(mixed, expected, strict=True))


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


def test_end_diastole_is_used_of_two_labelled_phases(simulated, write, tmp_path):
    for view in VIEWS:
        write(f"label_{image_name(view)}_ED", view, frames=0)
        write(f"label_{image_name(view)}_ES", view, frames=2)
    assert_true_labels(read(tmp_path), simulated)


def test_end_systolic_labels_are_not_mixed_with_end_diastolic_images(simulated, write, tmp_path):
    simulated.write(tmp_path)
    write("seg_sa_ES", "sa", frames=2)
    with pytest.raises(StudyError, match="end-systole"):
        read(tmp_path, use_labels=True)


def test_labels_find_their_dicom_planes_in_any_axis_order(simulated, write, tmp_path):
    write_dicom(as_dicom(simulated.study), tmp_path)
    path = write("drawn", "sa")
    nib.save(nib.load(path).as_reoriented([[1, -1], [0, 1], [2, -1]]), path)
    assert_true_labels(read(tmp_path, use_labels=True), simulated, views=["sa"])


@pytest.mark.parametrize("change", ["moved", "cropped"])
def test_labels_on_another_grid_are_refused(simulated, change, tmp_path):
    simulated.write(tmp_path)
    labels, affine = as_volume(simulated.study.of_view("sa"), labels=True)
    changed = (labels, geometry.translated(affine, affine[:3, 0])) if change == "moved" else (labels[:-2], affine)
    write_nifti(tmp_path / "lv_sa.nii.gz", *changed)
    with pytest.raises(StudyError, match=r"lv_sa\.nii\.gz is not on the grid of sa\.nii\.gz"):
        read(tmp_path, use_labels=True)
