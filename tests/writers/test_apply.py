import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from monai_cmr_moco.io.writers import write_cines, write_shifts, write_user_labels, write_view
from tests.writers.conftest import centres_by_nibabel, in_plane, names, read_with_shifts, rewrite


@pytest.fixture
def labelled(simulated, tmp_path):
    return simulated.write(tmp_path / "labelled", labels=True)


@pytest.fixture
def result(simulated, labelled, tmp_path):
    aligned = read_with_shifts(labelled, simulated.shifts)
    write_shifts(aligned, tmp_path / "result/shifts.csv")
    write_cines(aligned, tmp_path / "result")
    write_user_labels(aligned, tmp_path / "result")
    return tmp_path / "result"


@pytest.fixture
def apply(cmr_moco, result, out):
    return lambda *arguments, output=out: cmr_moco("apply", result / "shifts.csv", *arguments, "-o", output)


def test_it_gives_the_files_that_the_correction_wrote(apply, labelled, result, out):
    finished = apply(labelled)
    assert finished.code == 0
    assert "lv_sa.nii.gz: labels, 6 of 6 slices moved" in finished.text
    assert names(out) == names(labelled)
    for name in names(out):
        found, expected = nib.load(out / name), nib.load(result / name)
        np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4)
        np.testing.assert_allclose(found.get_fdata(), expected.get_fdata(), atol=0 if name.startswith("lv") else 1)


OTHER_GRIDS = {
    "flipped": lambda image: image.as_reoriented([[0, -1], [1, 1], [2, -1]]),
    "transposed": lambda image: image.as_reoriented([[1, 1], [0, -1], [2, 1]]),
    "cropped": lambda image: image.slicer[5:-3, 8:, 1:4],
    "coarser": lambda image: image.slicer[::2, ::2],
}


@pytest.mark.parametrize("grid", OTHER_GRIDS)
def test_planes_are_found_by_their_geometry(simulated, apply, labelled, tmp_path, out, grid):
    nib.save(OTHER_GRIDS[grid](nib.load(labelled / "lv_sa.nii.gz")), tmp_path / "theirs.nii.gz")
    assert apply(tmp_path / "theirs.nii.gz").code == 0
    slices = {"flipped": slice(None, None, -1), "cropped": slice(1, 4)}.get(grid, slice(None))
    expected = in_plane(simulated.shifts[:6][slices], simulated.study.planes[0].normal)
    moved = centres_by_nibabel(out / "theirs.nii.gz", 1) - centres_by_nibabel(tmp_path / "theirs.nii.gz", 1)
    shown = np.isfinite(moved[:, 0])
    assert shown.sum() >= 3
    np.testing.assert_allclose(moved[shown], expected[shown], atol=0.9 if grid == "coarser" else 0.5)


def test_an_option_says_what_the_files_hold(apply, labelled, out):
    rewrite(labelled / "lv_sa.nii.gz", lambda pixels, affine: (pixels.astype("f4"), affine))
    assert apply(labelled / "lv_sa.nii.gz", "--images").code == 0
    assert len(np.unique(nib.load(out / "lv_sa.nii.gz").get_fdata())) > 100


@pytest.mark.parametrize("name", ["sa.nii.gz", "lv_sa.nii.gz", "la_4ch.nii.gz", "saved again"])
def test_corrected_files_are_refused(apply, labelled, result, out, name):
    if name == "saved again":
        name = "la_2ch.nii.gz"
        rewrite(result / name, lambda pixels, affine: (pixels, affine))
    finished = apply(labelled / "la_3ch.nii.gz", result / name)
    assert finished.code == 1
    assert f"{name} is already corrected" in finished.text
    assert not names(out)


def test_what_we_make_of_a_corrected_stack_is_refused_too(apply, labelled, result, tmp_path):
    for source, code in ((result, 1), (labelled, 0)):
        planes = read_with_shifts(source).study.of_view("sa")
        (path,) = write_view(planes, [np.ones((1, *plane.shape), "u1") for plane in planes], tmp_path, "segmented")
        assert apply(path).code == code


def test_files_of_other_planes_are_refused(apply, labelled, out):
    rewrite(
        labelled / "sa.nii.gz", lambda pixels, affine: (pixels, nib.affines.from_matvec(np.eye(3), [1, 0, 0]) @ affine)
    )
    finished = apply(labelled / "sa.nii.gz")
    assert finished.code == 1
    assert "lies in none of the planes" in finished.text
    assert "sa.nii.gz: not written" in apply(labelled).text
    assert "sa.nii.gz" not in names(out)


def test_nothing_is_overwritten(apply, labelled):
    before = {name: (labelled / name).read_bytes() for name in names(labelled)}
    finished = apply(labelled / "lv_sa.nii.gz", output=labelled)
    assert finished.code == 1
    assert "already exists" in finished.text
    assert {name: (labelled / name).read_bytes() for name in names(labelled)} == before


def test_inputs_of_one_name_are_refused(apply, labelled, study):
    assert "Two inputs are called sa.nii.gz" in apply(labelled / "sa.nii.gz", study / "sa.nii.gz").text


def test_a_broken_file_leaves_nothing_behind(apply, labelled, out):
    rewrite(labelled / "sa.nii.gz", lambda pixels, affine: (pixels * np.array([1, 1, np.nan], "f4"), affine))
    finished = apply(labelled)
    assert finished.code == 1
    assert "sa.nii.gz has NaN" in finished.text
    assert not list(out.iterdir())


OTHER_TOOLS = {
    "our values": lambda pixels: pixels[..., 0],
    "other values": lambda pixels: np.choose(pixels, [0, 3, 2]).astype("u1"),
    "another phase": lambda pixels: pixels[..., 1],
    "a wider pool alone": lambda pixels: ndimage.maximum_filter(pixels[..., 0] == 1, (2, 2, 1)).astype("u1"),
}


@pytest.mark.parametrize("tool", OTHER_TOOLS)
def test_labels_drawn_on_the_corrected_stack_are_refused(apply, labelled, result, tmp_path, tool):
    for folder, is_refused in ((result, True), (labelled, False)):
        source = nib.load(folder / "lv_sa.nii.gz")
        nib.save(
            nib.Nifti1Image(OTHER_TOOLS[tool](np.asanyarray(source.dataobj)), source.affine), tmp_path / "drawn.nii"
        )
        finished = apply(tmp_path / "drawn.nii")
        assert (finished.code, "was drawn on the corrected stack" in finished.text) == (is_refused, is_refused)


def test_uncorrected_labels_beside_the_table_are_no_evidence(cmr_moco, labelled, result, out):
    shutil.copy(result / "shifts.csv", labelled)
    assert cmr_moco("apply", labelled / "shifts.csv", labelled / "lv_sa.nii.gz", "-o", out).code == 0


def test_files_without_a_position_take_the_shifts_of_such_a_stack_only(cmr_moco, apply, labelled, tmp_path, out):
    (tmp_path / "unplaced").mkdir()
    for name in ("sa.nii.gz", "lv_sa.nii.gz"):
        source = nib.load(labelled / name)
        image = nib.Nifti1Image(np.asanyarray(source.dataobj), None)
        image.header.set_zooms(source.header.get_zooms())
        nib.save(image, tmp_path / "unplaced" / name)
    labels = tmp_path / "unplaced/lv_sa.nii.gz"
    assert "does not say where it lies" in apply(labels).text
    write_shifts(read_with_shifts(labels.parent, np.tile([4.0, 0, 0], (6, 1))), tmp_path / "own.csv")
    assert cmr_moco("apply", tmp_path / "own.csv", labels, "-o", out).code == 0
    np.testing.assert_array_equal(nib.load(out / labels.name).get_fdata()[2:], nib.load(labels).get_fdata()[:-2])
