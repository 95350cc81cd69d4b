import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.ventricle.shape_model import ShapeModel, fit_shape_model
from monai_cmr_moco.ventricle.shape_model.outline import measure_outline
from tests.shape_model.shapes import half_ellipsoid, random_shifts

WALLS = (5, 8, 11, 14)


def hearts(shift_mm=0):
    """Oval ventricles that differ only in their wall, their turn and their slices' shifts."""
    return [half_ellipsoid((20, 29, 80), wall, turn=wall, shifts=random_shifts(wall, shift_mm)) for wall in WALLS]


def write_stacks(folder, values=(1, 2), right_ventricle=0):
    for number, sections in enumerate(hearts()):
        labels = np.array([0, *values], np.uint8)[np.stack([section.labels[0] for section in sections], axis=-1)]
        labels[:8, :8] = right_ventricle
        nib.save(nib.Nifti1Image(labels, sections[0].affine.numpy()), folder / f"case{number}_gt.nii.gz")


def test_turns_and_slice_shifts_stay_out_of_the_model():
    still, shifted = (ShapeModel.build([measure_outline(heart) for heart in hearts(mm)]) for mm in (0, 4))
    assert np.abs(still.mean - shifted.mean).mean() < 0.01
    rim = shifted.mean[0, 0]
    assert rim.max() / rim.min() == pytest.approx(29 / 20, rel=0.05)
    spreads = np.sum(shifted.modes**2, axis=(1, 2, 3))
    assert spreads[0] > 0.85 * spreads.sum()  # the wall's thickness


def test_the_shipped_model_is_of_acdc_size():
    model = ShapeModel.load()
    assert 150 <= model.shape_count <= 160
    assert model.explained > 0.95


@pytest.mark.parametrize(("values", "options"), [((3, 2), []), ((5, 9), ["--label-values", "5,9"])])
def test_the_command_builds_a_model_that_fits_an_unseen_heart(cmr_moco, tmp_path, values, options):
    write_stacks(tmp_path, values, right_ventricle=1)
    (tmp_path / "broken_gt.nii.gz").write_bytes(b"not an image")
    run = cmr_moco("build-shape-model", tmp_path, "-o", tmp_path / "lv.npz", "--pattern", "*_gt.*", *options)
    assert run.code == 0
    assert "broken_gt.nii.gz" in run.text
    model = ShapeModel.load(tmp_path / "lv.npz")
    assert (model.shape_count, len(model.modes)) == (4, 3)
    assert fit_shape_model(half_ellipsoid((20, 29, 80), 9.5, turn=1), model).dice > 0.95


def test_an_unknown_convention_is_not_guessed(cmr_moco, tmp_path):
    write_stacks(tmp_path, values=(2, 1))
    run = cmr_moco("build-shape-model", tmp_path, "-o", tmp_path / "lv.npz")
    assert run.code == 1
    assert "--label-values" in run.text
    assert not (tmp_path / "lv.npz").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"mean": np.zeros(3)}, "not a shape model"),
        ({"modes": np.full((1, 2, 21, 48), np.nan)}, "not a shape model"),
        ({"mean": np.array([print], dtype=object)}, "not a shape model"),
    ],
)
def test_a_file_that_is_not_this_format_is_refused(tmp_path, change, message):
    ShapeModel.load().save(tmp_path / "good.npz")
    with np.load(tmp_path / "good.npz") as good:
        np.savez(tmp_path / "bad.npz", **{**good, **change})
    with pytest.raises(MocoError, match=message):
        ShapeModel.load(tmp_path / "bad.npz")


def test_a_truncated_file_is_refused(tmp_path):
    path = tmp_path / "lv.npz"
    ShapeModel.load().save(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(MocoError, match="not a shape model"):
        ShapeModel.load(path)
