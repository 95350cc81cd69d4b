import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from monai_cmr_moco.io.writers import unwritten_files, write_cines, write_labels, write_planes, write_user_labels
from tests.writers.conftest import centres_by_itk, in_plane, names, read_with_shifts, rewrite, shifts_of


def with_right_ventricle(pixels, affine):
    pixels = pixels.astype("i2")
    pixels[10:22, 40:58] = 300
    return pixels, affine


@pytest.fixture
def labelled(simulated, tmp_path):
    folder = simulated.write(tmp_path / "labelled", labels=True)
    rewrite(folder / "lv_sa.nii.gz", with_right_ventricle)
    return folder


def volumes(path):
    image = SimpleITK.ReadImage(path)
    return dict(zip(*np.unique(SimpleITK.GetArrayFromImage(image), return_counts=True), strict=True))


def test_every_label_file_moves_under_its_own_name(labelled, out):
    stack = nib.load(labelled / "lv_sa.nii.gz")
    nib.save(stack.slicer[..., 1], labelled / "seg_sa_ES.nii")
    nib.save(nib.load(labelled / "lv_la_4ch.nii.gz"), labelled / "seg_la_4ch.nii.gz")  # The atria's name.
    for name in ("my mask.nrrd", "other.mhd"):
        SimpleITK.WriteImage(SimpleITK.ReadImage(labelled / "seg_sa_ES.nii"), labelled / name)
    SimpleITK.WriteImage(SimpleITK.ReadImage(labelled / "lv_sa.nii.gz"), labelled / "all_frames.mha")
    aligned = read_with_shifts(labelled)
    write_user_labels(aligned, out)

    in_stack = in_plane(shifts_of(aligned, "sa"), aligned.study.planes[0].normal)
    expected = dict.fromkeys(["lv_sa.nii.gz", "seg_sa_ES.nii", "my mask.nrrd", "other.mhd", "all_frames.mha"], in_stack)
    for name, shifts in (expected | {"seg_la_4ch.nii.gz": shifts_of(aligned, "4ch")}).items():
        value = 1 if "4ch" in name else 300
        moved = centres_by_itk(out / name, value) - centres_by_itk(labelled / name, value)
        np.testing.assert_allclose(moved, shifts, atol=0.4)
        assert volumes(out / name) == pytest.approx(volumes(labelled / name), rel=0.01)
        source, result = SimpleITK.ReadImage(labelled / name), SimpleITK.ReadImage(out / name)
        assert (result.GetSize(), result.GetPixelID()) == (source.GetSize(), source.GetPixelID())


@pytest.mark.parametrize("use_labels", [False, True])
def test_our_labels_give_way_to_the_users(labelled, out, use_labels):
    aligned = read_with_shifts(labelled, use_labels=use_labels)
    write_user_labels(aligned, out)
    write_labels(aligned, out)
    assert set(volumes(out / "lv_sa.nii.gz")) == {0, 1, 2, 300}
    assert (out / "lv_sa_fcn.nii.gz").exists() != use_labels


def test_labels_alone_keep_their_further_classes_in_the_planes_too(simulated, tmp_path, out):
    folder = simulated.write(tmp_path / "alone", images=False)
    rewrite(folder / "lv_sa.nii.gz", with_right_ventricle)
    aligned = read_with_shifts(folder)
    write_cines(aligned, out)
    assert not names(out)
    write_planes(aligned, out)
    assert len(names(out)) == 9
    source = nib.load(folder / "lv_sa.nii.gz").get_fdata()
    np.testing.assert_array_equal(nib.load(out / "lv_sa_04.nii.gz").get_fdata(), source[:, :, 4:5])


def test_labels_of_one_slice_stay_on_the_pixels_of_the_stack(labelled, out):
    nib.save(nib.load(labelled / "lv_sa.nii.gz").slicer[:, :, 2:3], labelled / "mask_of_one.nii.gz")
    write_user_labels(read_with_shifts(labelled), out)
    one, stack = nib.load(out / "mask_of_one.nii.gz"), nib.load(out / "lv_sa.nii.gz").slicer[:, :, 2:3]
    np.testing.assert_allclose(one.affine, stack.affine, atol=1e-4)
    np.testing.assert_array_equal(one.get_fdata(), stack.get_fdata())


def test_labels_that_lie_elsewhere_are_named_and_not_written(labelled, out):
    rewrite(labelled / "lv_la_2ch.nii.gz", lambda pixels, _: (pixels, np.eye(4)))
    aligned = read_with_shifts(labelled)
    write_user_labels(aligned, out)
    assert names(out) == ["lv_la_3ch.nii.gz", "lv_la_4ch.nii.gz", "lv_sa.nii.gz"]
    (notice,) = unwritten_files(aligned)
    assert notice.reason.startswith("lv_la_2ch.nii.gz is not written")


def test_files_of_one_name_keep_their_folders_also_from_an_archive(labelled, tmp_path, out):
    for reader in ("first", "second"):
        (labelled / reader).mkdir()
        shutil.copy(labelled / "lv_sa.nii.gz", labelled / reader / "mask.nii.gz")
    archive = shutil.make_archive(tmp_path / "packed", "zip", labelled)
    write_user_labels(read_with_shifts(tmp_path / archive), out)
    assert {"lv_sa.nii.gz", "first/mask.nii.gz", "second/mask.nii.gz"} < set(names(out))


def test_corrected_labels_beside_raw_images_are_not_moved_again(labelled, out):
    write_user_labels(read_with_shifts(labelled), out / "first")
    shutil.copy(out / "first/lv_sa.nii.gz", labelled)
    aligned = read_with_shifts(labelled)
    write_user_labels(aligned, out / "second")
    assert "lv_sa.nii.gz" not in names(out / "second")
    assert "already corrected" in unwritten_files(aligned)[0].reason


def test_images_of_single_phases_are_written_too(study, out):
    for phase, frame in (("ED", 0), ("ES", 1)):
        nib.save(nib.load(study / "sa.nii.gz").slicer[..., frame], study / f"sa_{phase}.nii.gz")
    write_cines(read_with_shifts(study), out)
    cine = nib.load(out / "sa.nii.gz").get_fdata()
    for phase, frame in (("ED", 0), ("ES", 1)):
        np.testing.assert_array_equal(nib.load(out / f"sa_{phase}.nii.gz").get_fdata(), cine[..., frame])


def test_a_file_for_each_frame_comes_out_with_all_frames(study, tmp_path, out):
    (tmp_path / "frames").mkdir()
    for path in study.iterdir():
        for frame, image in enumerate(nib.four_to_three(nib.load(path))):
            nib.save(image, tmp_path / "frames" / path.name.replace(".nii", f"_frame{frame:02}_0000.nii"))
    write_cines(read_with_shifts(study), out / "expected")
    write_cines(read_with_shifts(tmp_path / "frames"), out)
    expected = nib.load(out / "expected/sa.nii.gz").get_fdata()
    np.testing.assert_array_equal(nib.load(out / "sa.nii.gz").get_fdata(), expected)
    np.testing.assert_array_equal(nib.load(out / "sa_frame02_0000.nii.gz").get_fdata(), expected[..., 2])
