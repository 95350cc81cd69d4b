import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from monai_cmr_moco.segmentation.components import connected_components, heaviest_component


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@given(st.integers(0, 9999))
def test_rings_crescents_and_specks_are_numbered_as_scipy_does(seed):
    rng = np.random.default_rng(seed)
    points = np.moveaxis(np.indices((3, 60, 47))[1:], 0, -1)

    def discs(smallest, largest):
        distances = np.linalg.norm(points - rng.uniform(10, 40, (3, 1, 1, 2)), axis=-1)
        return distances < rng.uniform(smallest, largest, (3, 1, 1))

    classes = np.where(discs(8, 15) & ~discs(3, 8), 1, 2 * (discs(8, 18) | discs(1, 3)))
    for image, numbers in zip(classes, connected_components(torch.tensor(classes)).numpy(), strict=True):
        expected = ndimage.label(image == 1)[0] - ndimage.label(image == 2)[0]
        assert is_same_partition(numbers[image > 0], expected[image > 0])


def test_the_heaviest_component_is_not_the_largest():
    weights = torch.tensor([[[0.2, 0.2, 0.2, 0, 0.9]], [[0.9, 0.9, 0, 0, 0.9]]])
    heaviest = heaviest_component(connected_components(weights > 0), weights)
    assert heaviest.int().tolist() == [[[0, 0, 0, 0, 1]], [[1, 1, 0, 0, 0]]]
