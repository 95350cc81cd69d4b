"""Looking at one place in one image, in a window that grows until it holds the ventricles whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import PIXEL_MM, affine_of, standardize_each
from monai_cmr_moco.segmentation.detection import Detection, Look, Region
from monai_cmr_moco.segmentation.parameters import REGIONS, WINDOWS
from monai_cmr_moco.segmentation.rounds import Search, together
from monai_cmr_moco.segmentation.window import Window


def outline_of(regions: Sequence[Region]) -> Floats:
    """The corners (N, 3) of all ``regions``."""
    return np.concatenate([region.corners for region in regions])


def window_around(canvas: Section, outline: Floats, margin: int) -> Window:
    """The part of ``canvas`` around the projection of ``outline`` (N, 3). All of it, if that misses the image."""
    shape = canvas.pixels.shape
    window = Window.around(geometry.world_to_pixel(affine_of(canvas), outline), margin, shape, WINDOWS.step)
    return Window.whole(shape) if 0 in window.shape else window


def whole_image(canvas: Section, frame: int = 0) -> Look:
    return Look(canvas, frame, Window.whole(canvas.labels.shape))


def examine(look: Look) -> Search[Detection]:
    """The detection of ``look``, repeated in a larger window while a region runs into the window's edge."""
    (detection,) = yield [look]
    margin = WINDOWS.wide_margin
    while cut := [each for each in detection.regions if each.is_cut and each.confidence > REGIONS.least_confidence]:
        window = window_around(look.canvas, outline_of(cut), margin).union(look.window)
        margin *= 2
        (detection,) = yield [look := replace(look, window=window)]
    return detection


def look_around(
    images: Sequence[Section], outline: Floats, size: float, is_careful: bool = False
) -> Search[list[Detection]]:
    """Examine the one frame of each of ``images`` around ``outline``, zoomed for a heart of this ``size``."""
    return together(
        examine(Look(canvas, 0, window_around(canvas, outline, WINDOWS.wide_margin), is_careful))
        for canvas in standardize_each(images, size * PIXEL_MM)
    )


def look_carefully(image: Section, outline: Floats, size: float) -> Search[Detection]:
    """A careful look and, if doubt is left, a closer one: the networks know large hearts better than small ones."""
    (detection,) = yield from look_around([image], outline, size, is_careful=True)
    if detection.is_clear:
        return detection
    (closer,) = yield from look_around([image], outline, size / WINDOWS.closer_zoom, is_careful=True)
    return max(detection, closer, key=lambda each: each.confidence)
