"""Grey values and smooth outlines of sections. All but ``for_display`` take sections that it has returned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final, cast

import numpy as np
import torch
from contourpy import contour_generator
from numpy.typing import NDArray
from PIL import Image

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section

COLOURS: Final = {"short_axis": "#ff5a3c", "long_axis": "#2ee6a6", "right_ventricle": "#5ab4ff", "flagged": "#ffd23c"}

_GREY_OF_LABEL: Final = {BACKGROUND: 0, BLOOD_POOL: 170, MYOCARDIUM: 75, RIGHT_VENTRICLE: 130}


def for_display(sections: Sequence[Section]) -> list[Section]:
    """The sections on the CPU, each with an 8-bit image. One without an image shows its labels instead."""
    with_images = [section for section in sections if section.image is not None]
    views = {section.view for section in with_images}
    ranges = {view: _grey_range([section for section in with_images if section.view == view]) for view in views}
    shown = []
    for section in sections:
        if section.image is None:
            grey = torch.tensor([grey for _, grey in sorted(_GREY_OF_LABEL.items())])[section.labels.cpu().int()]
        else:
            low, high = ranges[section.view]
            grey = (section.image - low).mul_(255 / (high - low or 1)).clamp_(0, 255)
        shown.append(
            replace(section, affine=section.affine.cpu(), labels=section.labels.cpu(), image=grey.byte().cpu())
        )
    return shown


def resampled(section: Section, window: Floats, size: tuple[int, int]) -> Image.Image:
    """The first frame as seen along its normal, from a grid whose pixels' corners have the affine ``window``."""
    affine = section.affine.numpy()
    steps = geometry.vector_to_pixels(affine, window[:3, :2].T)
    # Pillow counts from the corners of pixels, and we from their centres.
    row, column = np.vstack([steps, geometry.world_to_pixel(affine, window[:3, 3]) + 0.5]).T.tolist()
    grey = Image.fromarray(section.pixels[0].numpy())
    return grey.transform(size, Image.Transform.AFFINE, (*column, *row), Image.Resampling.BILINEAR)


def outlines(mask: NDArray) -> list[Floats]:
    """The closed borders of a mask, each as pixel coordinates (N, 2), without the steps of the grid."""
    field, corner = _softened(mask)
    rings = [ring[:-1] for ring in cast(list[Floats], contour_generator(z=field.T, line_type="Separate").lines(0.5))]
    rings = [(np.roll(ring, 1, axis=0) + ring + np.roll(ring, -1, axis=0)) / 3 + corner for ring in rings]
    return [np.vstack([ring, ring[:1]]) for ring in rings]


def pieces(mask: NDArray, size: int) -> list[Floats]:
    """A mask cut into polygons of about ``size`` pixels, each as pixel coordinates (N, 2)."""
    field, corner = _softened(mask)
    polygons = contour_generator(z=field.T, chunk_size=size, fill_type="OuterOffset").filled(0.5, 2)[0]
    return [polygon[:-1] + corner for polygon in cast(list[Floats], polygons)]


def runs(section: Section, points: Floats) -> list[NDArray]:
    """The first and last indices (runs, 2) of the stretches of ``points`` (N, 3) in each of three regions.

    These are the blood pool, the myocardium and the right ventricle.
    """
    labels, pixels = section.labels[0].numpy(), geometry.world_to_pixel(section.affine.numpy(), points).T
    corners = np.floor(pixels).astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[..., None]
    within = corners.clip(0, np.subtract(labels.shape, 1)[:, None])
    around = labels[within[:, 0], within[:, 1]]
    weights = ((1 - abs(pixels - corners)) * (corners == within)).prod(1)
    inside = ((around == np.array([BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE])[:, None, None]) * weights).sum(1) >= 0.5
    return [np.flatnonzero(ends).reshape(-1, 2) - [0, 1] for ends in np.diff(inside, prepend=False, append=False)]


def _grey_range(sections: Sequence[Section]) -> tuple[float, float]:
    """One range for a view. It puts the blood pool just under white, so that bright fat does not darken the heart."""
    low, high = np.percentile(torch.cat([section.pixels[0, ::4, ::4].flatten() for section in sections]).cpu(), [1, 99])
    pool = torch.cat([section.pixels[0][section.labels[0] == BLOOD_POOL] for section in sections]).cpu()
    if len(pool):
        high = max(low + 1.25 * (np.percentile(pool, 90) - low), (low + high) / 2)
    return float(low), float(high)


def _softened(mask: NDArray) -> tuple[Floats, NDArray]:
    """The box around a mask, blurred just enough to round its steps, and the pixel at which the box starts."""
    rows, columns = (np.flatnonzero(mask.any(axis)) if mask.any() else [0] for axis in (1, 0))
    field = np.pad(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 2).astype(float)
    for axis in (0, 1):
        field = 0.6 * field + 0.2 * (np.roll(field, 1, axis) + np.roll(field, -1, axis))
    return field, np.array([rows[0], columns[0]]) - 2
