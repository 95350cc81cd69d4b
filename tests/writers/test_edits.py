from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.writers import read_edited_labels, write_labels, write_shifts, write_user_labels
from monai_cmr_moco.selection import read_sections
from tests.writers.conftest import read_with_shifts, rewrite


@pytest.fixture
def result(simulated, out):
    write_shifts(simulated.aligned(), out / "shifts.csv")
    write_labels(simulated.aligned(), out)
    return out


def read(simulated, result, *names):
    return read_edited_labels([result / f"{name}.nii.gz" for name in names], simulated.study, result / "shifts.csv")


SAVED = {
    "as it was": lambda image: image,
    "flipped": lambda image: image.as_reoriented([[1, -1], [0, 1], [2, -1]]),
    "cut": lambda image: image.slicer[4:-5, 3:, : image.shape[2] // 2 + 1],
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_known_shift_is_taken_out(simulated, result, saved):
    for name in ("lv_sa", "lv_la_4ch"):
        image = SAVED[saved](nib.load(result / f"{name}.nii.gz"))
        nib.save(nib.Nifti1Image(image.get_fdata(), image.affine), result / f"{name}.nii.gz")
    found = read(simulated, result, "lv_sa", "lv_la_4ch")
    assert sorted(found) == [0, 1, 2, 3, 4, 5, 8]
    for position, frames in found.items():
        expected = simulated.study.planes[position].labels.pixels[0] * (saved != "cut" or position not in (4, 5))
        assert list(frames) == [0]
        assert (frames[0].numpy() != expected).sum() <= (0.1 if position < 6 else 0) * (expected > 0).sum()


def test_the_right_ventricle_joins_the_left(simulated, result):
    left = nib.load(result / "lv_sa.nii.gz")
    nib.save(nib.Nifti1Image(np.ones(left.shape, "u1"), left.affine), result / "rv_sa.nii.gz")
    alone, both = (read(simulated, result, *names)[2][0] for names in (["lv_sa"], ["rv_sa", "lv_sa"]))
    assert (both[alone > 0] == alone[alone > 0]).all()
    assert (both[8:-8, 8:-8][alone[8:-8, 8:-8] == 0] == 3).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pixels, affine: (pixels * 100, affine), "has values besides"),
        (lambda pixels, affine: (pixels, np.diag([2.0, 2, 14, 1])), "no longer lies on"),
        (lambda pixels, affine: (np.stack([pixels] * 2, -1), affine), "has 2 frames"),
    ],
)
def test_a_file_that_cannot_be_placed_is_refused(simulated, result, change, message):
    rewrite(result / "lv_sa.nii.gz", change)
    with pytest.raises(StudyError, match=f"lv_sa.nii.gz {message}"):
        read(simulated, result, "lv_sa")


def test_the_users_own_file_keeps_its_values_and_gives_rv_sa_its_frames(simulated, tmp_path, out):
    def as_acdc(pixels, affine):
        beside = (pixels == 0) & (np.roll(pixels, 9, axis=0) > 0)
        return np.choose(pixels, [beside, 3, 2]).astype("u1"), affine

    rewrite(simulated.write(tmp_path / "study", images=False) / "lv_sa.nii.gz", as_acdc)
    result = read_with_shifts(tmp_path / "study", np.zeros((9, 3)))
    result = replace(result, cines=read_sections(result.study, None))
    write_shifts(result, out / "shifts.csv")
    write_user_labels(result, out)
    write_labels(result, out, with_right=True)
    found = read_edited_labels([out / "lv_sa.nii.gz", out / "rv_sa.nii.gz"], result.study, out / "shifts.csv")
    assert found[2][1].unique().tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(list(found[2].values()), result.cines[2].labels)
