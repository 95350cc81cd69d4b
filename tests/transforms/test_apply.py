import pytest
import torch
from monai import transforms as stock
from monai.data import MetaTensor

from monai_cmr_moco import MocoError
from monai_cmr_moco.transforms import ApplyShifts, ApplyShiftsd, JointAlignd, LoadStudy, MultiplanarAlignd
from monai_cmr_moco.transforms.keys import LABEL_KEYS as KEYS


def centre_of(weights, affine, index):
    """The world position of one slice's centre of mass."""
    plane = weights.as_tensor()[0, :, :, index].double()
    grid = torch.cartesian_prod(*(torch.arange(size) for size in plane.shape)).double()
    return affine[:3] @ torch.cat([plane.flatten() @ grid / plane.sum(), torch.tensor([index, 1.0])])


@pytest.fixture
def aligned(labels):
    return JointAlignd()(labels)


@pytest.mark.parametrize("as_image", [False, True])
def test_a_stack_moves_within_its_planes(aligned, as_image):
    stack, shifts = aligned["lv_sa"], aligned["shifts"]
    if as_image:
        stack = stock.GaussianSmooth((2, 2, 0.01))(stack)
    moved = ApplyShifts()(stack, shifts)
    assert torch.equal(moved.affine, stack.affine)
    for index in (3, 5):
        shift, normal = shifts["shift"][index], shifts["normal"][index]
        before, after = (centre_of(x if as_image else x > 0, x.affine, index) for x in (stack, moved))
        assert (after - before - (shift - normal * (shift @ normal))).norm() < (0.05 if as_image else 0.3)


def test_a_single_plane_keeps_its_pixels_and_takes_the_whole_shift(aligned):
    before = aligned["lv_la_4ch"].clone()
    moved = ApplyShiftsd()(aligned)["lv_la_4ch"]
    assert torch.equal(moved, before)
    torch.testing.assert_close((moved.affine - before.affine)[:3, 3], aligned["shifts"]["shift"][-1])
    assert torch.equal(aligned["lv_la_4ch"].affine, before.affine)
    assert not aligned["lv_la_4ch"].applied_operations


def test_every_class_keeps_its_value_and_volume(aligned):
    stack = stock.MapLabelValue([1, 2], [500, 205])(aligned["lv_sa"])
    stack[:, 20:35, 20:30] = 7
    moved = ApplyShifts()(stack, aligned["shifts"])
    (values, counts), (moved_values, moved_counts) = (x.as_tensor().unique(return_counts=True) for x in (stack, moved))
    assert not torch.equal(moved, stack)
    assert torch.equal(values, moved_values)
    assert ((moved_counts / counts - 1).abs() < 0.01).all()


def test_a_map_of_many_classes_is_not_interpolated(aligned):
    stack = aligned["lv_sa"].clone()
    for number in range(60):
        stack[:, 10 * (number % 10) + 10 :, 12 * (number // 10) + 12 :] = 3 * number
    assert torch.equal(ApplyShifts()(stack, aligned["shifts"]).unique(), stack.unique())


def test_one_hot_moves_like_its_label_map(aligned):
    one_hot, apply = stock.AsDiscrete(to_onehot=3), ApplyShifts()
    stack, shifts = aligned["lv_sa"], aligned["shifts"]
    assert torch.equal(apply(one_hot(stack), shifts), one_hot(apply(stack, shifts)))


def test_masks_without_a_background_channel_keep_their_volumes(aligned):
    masks = stock.AsDiscrete(to_onehot=3)(aligned["lv_sa"])[1:]
    moved = ApplyShifts()(masks, aligned["shifts"])
    torch.testing.assert_close(moved.as_tensor().sum((1, 2, 3)), masks.as_tensor().sum((1, 2, 3)), rtol=0.01, atol=0)


def test_a_plane_that_was_padded_through_itself_still_takes_its_whole_shift(labels):
    padded = stock.DivisiblePadd(KEYS, 16)(labels)
    apply = ApplyShiftsd()
    moved = apply(JointAlignd()(padded))
    shift = (moved["lv_la_4ch"].affine - padded["lv_la_4ch"].affine)[:3, 3]
    torch.testing.assert_close(shift, JointAlignd()(labels)["shifts"]["shift"][-1], atol=0.02, rtol=0)
    torch.testing.assert_close(apply.inverse(moved)["lv_la_4ch"].affine, padded["lv_la_4ch"].affine)


def test_the_same_shifts_are_not_applied_twice(aligned):
    with pytest.raises(MocoError, match="already moved"):
        ApplyShiftsd("lv_sa")(ApplyShiftsd()(aligned))


def test_shifts_find_their_slices_in_a_tensor_stored_otherwise(labels):
    shifts = MultiplanarAlignd()(labels)["shifts"]
    crop = stock.SpatialCrop(roi_start=(0, 0, 2), roi_end=(120, 100, 8))
    change = stock.Compose([crop, stock.Flip(2), stock.Rotate90(spatial_axes=(0, 2))])
    assert torch.equal(ApplyShifts()(change(labels["lv_sa"]), shifts), change(ApplyShifts()(labels["lv_sa"], shifts)))


def test_inversion_restores_the_study(labels):
    pipeline = stock.Compose([stock.Orientationd(KEYS, "SAR", labels=None), MultiplanarAlignd(), ApplyShiftsd()])
    moved = pipeline(labels)
    assert moved["shifts"]["shift"].abs().max() > 1
    restored = pipeline.inverse(moved)
    for key in KEYS:
        assert torch.equal(restored[key], labels[key])
        torch.testing.assert_close(restored[key].affine, labels[key].affine)


def test_a_tensor_of_another_study_is_refused(aligned):
    elsewhere = aligned["lv_la_4ch"].clone()
    elsewhere.affine[:3, 3] += 9 * aligned["shifts"]["normal"][-1]
    with pytest.raises(MocoError, match="none of the aligned planes"):
        ApplyShifts()(elsewhere, aligned["shifts"])


@pytest.mark.parametrize("spacing_first", [False, True])
def test_invertd_keeps_a_predictions_classes(folder, spacing_first):
    spacing = stock.Spacingd("sa", (1.2, 1.2, -1))
    pipeline = stock.Compose([spacing, ApplyShiftsd("sa")][:: 1 if spacing_first else -1])
    loaded = JointAlignd()(LoadStudy(frames=[0], use_labels=True)(folder))
    data = pipeline(loaded)
    data["pred"] = stock.Spacing((1.2, 1.2, -1), mode="nearest")(
        ApplyShifts()(loaded["lv_sa"], loaded["shifts"])
    ).float()
    data["soft"] = stock.GaussianSmooth((1, 1, 0.01))(data["pred"])
    inverted = stock.Invertd(["pred", "soft"], pipeline, orig_keys="sa", nearest_interp=True)(data)
    assert inverted["pred"].unique().tolist() == [0, 1, 2]
    assert (inverted["pred"] != loaded["lv_sa"]).sum() < 0.12 * (loaded["lv_sa"] > 0).sum()
    assert torch.isin(inverted["soft"].as_tensor(), data["soft"].as_tensor()).all()


def test_parallel_long_axis_planes_move_as_in_the_commands_file(labels):
    single, shifts = labels["lv_la_4ch"], JointAlignd()(labels)["shifts"]
    stack = MetaTensor(single.as_tensor().repeat(1, 1, 1, 2), affine=single.affine * torch.tensor([1, 1, 8, 1]))
    moves = torch.stack([shifts["shift"][-1], shifts["shift"][-1] + 2 * single.affine[:3, 0]])
    positions = shifts["position"][-1] + torch.outer(torch.arange(2), stack.affine[:3, 2])
    table = {"view": ["4ch"] * 2, "shift": moves, "position": positions, "normal": shifts["normal"][[-1, -1]]}
    moved = ApplyShifts()(stack, table)
    torch.testing.assert_close((moved.affine - stack.affine)[:3, 3], moves.mean(0))
    assert torch.equal(moved[..., 1], single[..., 0].roll(1, 1))


def test_a_long_cine_moves_as_its_frames_do_and_passes_gradients_on(aligned):
    image = stock.GaussianSmooth((2, 2, 0.01))(aligned["lv_sa"])
    gains = torch.linspace(-1, 1, 90).requires_grad_()
    moved = ApplyShifts()(image * gains[:, None, None, None], aligned["shifts"]).as_tensor()
    for frame in (0, 89):
        alone = ApplyShifts()(image * gains[frame].item(), aligned["shifts"]).as_tensor()
        assert torch.equal(moved[frame], alone[0])
    moved.sum().backward()
    assert (gains.grad > 0).all()


def test_one_channel_or_one_slice_shows_an_image_among_blank_ones(aligned):
    image = stock.GaussianSmooth((2, 2, 0.01))(aligned["lv_sa"])
    late, single = image * torch.eye(13)[-1, :, None, None, None], image * torch.eye(image.shape[-1])[5]
    for tensor in (late, single):
        as_image = ApplyShifts(labels=False)(tensor, aligned["shifts"])
        assert torch.equal(ApplyShifts()(tensor, aligned["shifts"]), as_image)
