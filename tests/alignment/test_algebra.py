"""The quick forms of common operations, against the libraries' own."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from monai_cmr_moco.alignment.algebra import blurred, nan_median
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import find_contours
from monai_cmr_moco.alignment.similarity import MutualInformation
from tests.alignment.cases import study


@given(st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=1, max_size=6))
def test_the_median_leaves_out_nan(values):
    values = torch.tensor([values], dtype=torch.float64)
    torch.testing.assert_close(nan_median(values, 1), values.nanquantile(0.5, 1), equal_nan=True)


def test_each_axis_is_blurred_by_its_own_width():
    image = np.random.default_rng(0).random((30, 41))
    expected = gaussian_filter(image, (1.2, 3), mode="constant", truncate=8)
    np.testing.assert_allclose(blurred(torch.tensor(image), torch.tensor([1.2, 3]).double()), expected, atol=1e-6)


def test_intensities_are_binned_between_the_quantiles_of_their_own_window():
    batch = PlaneBatch.around(PlaneBatch.of([study(labels_only=False).sections()]).bounds, 10, with_images=True)
    for image, bins, (width, height) in zip(
        batch.images[0], MutualInformation().prepare(batch)[0], batch.sizes[0], strict=True
    ):
        if width:
            window = image[0, :width, :height].numpy()
            expected = np.interp(window, np.quantile(window, [0.01, 0.99]), [0, 11])
            assert np.abs(bins[0, :width, :height].numpy() - expected).max() < 0.5001


def test_a_cine_that_goes_plane_by_plane_has_the_contours_of_its_frames_together():
    sections = study(label_noise_mm=0.5).sections()
    single, cine = (PlaneBatch.of([[section.at([0] * frames) for section in sections]]) for frames in (1, 25))
    assert (len(single.masks), len(cine.masks)) == (1, len(sections))
    expected, found = find_contours(single, 32), find_contours(cine, 32)
    assert found.on_myocardium[:, -1:].equal(expected.on_myocardium)
    assert (found.points - expected.points)[:, -1:][expected.on_myocardium].abs().max() < 1e-3
