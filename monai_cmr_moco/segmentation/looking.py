"""Looking at one place in one image, in a window that grows until it holds the ventricles whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import affine_of
from monai_cmr_moco.segmentation.detection import Detection, Look, Region
from monai_cmr_moco.segmentation.parameters import REGIONS, WINDOWS
from monai_cmr_moco.segmentation.rounds import Search
from monai_cmr_moco.segmentation.window import Window


def outline_of(regions: Sequence[Region]) -> Floats:
    """The corners (N, 3) of all ``regions``."""
    return np.concatenate([region.corners for region in regions])


def window_around(canvas: Section, outline: Floats, margin: int, step: int = WINDOWS.step) -> Window:
    """The part of ``canvas`` around the projection of ``outline`` (N, 3). All of it, if that misses the image."""
    shape = canvas.pixels.shape
    window = Window.around(geometry.world_to_pixel(affine_of(canvas), outline), margin, shape, step)
    return Window.whole(shape) if 0 in window.shape else window


def whole_image(canvas: Section, frame: int = 0) -> Look:
    return Look(canvas, frame, Window.whole(canvas.labels.shape))


def examine(look: Look) -> Search[Detection]:
    """The detection of ``look``, repeated in a larger window while a region runs into the window's edge."""
    (detection,) = yield [look]
    for _ in range(WINDOWS.most_growths):
        if not (cut := [region for region in detection.regions if _is_cut(region, look)]):
            break
        window = window_around(look.canvas, outline_of(cut), WINDOWS.wide_margin).union(look.window)
        (detection,) = yield [look := replace(look, window=window)]
    return detection


def examine_carefully(detection: Detection) -> Search[Detection]:
    return examine(replace(detection.look, is_careful=True))


def _is_cut(region: Region, look: Look) -> bool:
    is_real = region.confidence > REGIONS.least_confidence
    return is_real and not look.window.contains(window_around(look.canvas, region.corners, 1, step=1))
