import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.core.resampling import shift_image, shift_labels

SHAPE = (64, 56)
offsets = st.tuples(st.floats(-6, 6), st.floats(-6, 6))


def coordinates(offset):
    return np.indices(SHAPE) - np.reshape(offset, (2, 1, 1))


def waves(offset=(0, 0)):
    """Detail down to four pixels a period."""
    i, j = coordinates(offset)
    return torch.tensor(500 + 200 * np.sin(i * np.pi / 2) + 200 * np.cos(0.9 * j + 0.4 * i))


def ventricles(offset=(0, 0)):
    """A blood pool (1) in its wall (2), and a right ventricle (7) that meets both the wall and the background."""
    i, j = coordinates(offset)
    radius = np.hypot(i - 35.2, (j - 27.4) * 1.1)
    return torch.tensor(np.select([radius < 11, radius < 15.5, np.hypot(i - 24, j - 26) < 14], [1, 2, 7]))


@pytest.mark.parametrize("shift", [shift_image, shift_labels])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16, torch.int32, torch.float32, torch.float64])
def test_whole_pixels_move_exactly_and_zeros_come_in(shift, dtype):
    pixels = torch.randint(1, 200, (2, 3, 9, 7), generator=torch.Generator().manual_seed(0)).to(dtype)
    expected = np.zeros_like(pixels.numpy())
    expected[..., 2:, :-3] = pixels.numpy()[..., :-2, 3:]
    moved = shift(pixels, torch.tensor([2.0002, -3]))
    assert moved.dtype == dtype
    np.testing.assert_array_equal(moved, expected)
    assert not shift(pixels, (0.3, 40)).numpy().any()


@given(offsets)
def test_fine_detail_arrives_without_blur(offset):
    error = (shift_image(waves(), offset) - waves(offset))[11:-11, 11:-11]
    assert error.abs().max() < 5  # Linear interpolation leaves up to 80.


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.int16, torch.int32])
def test_ringing_is_clipped_and_does_not_wrap_around(dtype):
    top = torch.iinfo(dtype).max
    edge = torch.tensor([[0] * 10 + [top] * 10] * 3).to(dtype)
    moved = shift_image(edge, (0, 0.4)).double()
    assert 0 <= moved[:, :10].min() <= moved[:, :10].max() < 0.1 * top
    assert moved[:, 11:].min() > 0.9 * top


@given(offsets)
def test_the_order_in_memory_changes_nothing(offset):
    torch.testing.assert_close(shift_image(waves().mT.contiguous().mT, offset), shift_image(waves(), offset))


def test_negative_values_are_kept():
    moved = shift_image(waves() - 500, (0.5, 0.5))
    assert moved.min() < -330


@given(offsets, st.sampled_from([torch.uint8, torch.uint16, torch.float32]))
def test_labels_keep_their_values_and_areas(offset, dtype):
    labels = ventricles()
    labels[40:42, 26:29] = 200  # A papillary muscle.
    frames = torch.stack([labels, ventricles((0.3, 0.1)), 0 * labels]).to(dtype)
    moved = shift_labels(frames, offset)
    assert moved.dtype == dtype
    for before, after in zip(frames.numpy(), moved.numpy(), strict=True):
        (values, areas), (new_values, new_areas) = (np.unique(one, return_counts=True) for one in (before, after))
        np.testing.assert_array_equal(new_values, values)
        np.testing.assert_allclose(new_areas, areas, rtol=0.009)


@given(offsets)
def test_labels_move_by_fractions_of_a_pixel(offset):
    moved = shift_labels(ventricles(), offset)
    travelled = (moved == 1).nonzero().double().mean(0) - (ventricles() == 1).nonzero().double().mean(0)
    np.testing.assert_allclose(travelled, offset, atol=0.15)
    assert (moved != ventricles(offset)).sum() < 55  # Of about 250 pixels on borders.


def test_the_input_is_not_changed():
    labels, image = ventricles(), waves()
    shift_labels(labels, (0.4, 0.2))
    shift_image(image, (0, 0.2))
    assert torch.equal(labels, ventricles())
    assert torch.equal(image, waves())
