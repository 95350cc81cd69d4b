"""The one region of an image that the network takes for the ventricle."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import affine_of, pixel_map
from monai_cmr_moco.segmentation.window import Window

_FEWEST_PIXELS = 6
SURE = 0.9


@dataclass(frozen=True, eq=False)
class Finding:
    """A connected region of blood pool and myocardium, in the pixels of a canvas.

    Attributes:
        box: The region, with a rim of one pixel where the window had room for it.
        logits: (3, *box.shape), in which nothing but the region beats the background.
        points: (area, 2), its pixels.
        pool_area: How many of them are blood pool.
        confidence: Their mean probability of not being background.
    """

    box: Window
    logits: Tensor
    points: NDArray
    pool_area: int
    confidence: float

    @property
    def area(self) -> int:
        return len(self.points)

    @property
    def convincing(self) -> bool:
        """Whether this is plainly a ventricle: a pool and a wall, of which the network is sure."""
        return self.confidence > SURE and min(self.pool_area, self.area - self.pool_area) >= _FEWEST_PIXELS


def best_regions(logits: Tensor, windows: list[Window]) -> list[Finding | None]:
    """The likeliest ventricle in each of ``logits`` (N, 3, X, Y), which were computed on ``windows``."""
    background, pool, wall = logits.unbind(1)
    labels = (torch.maximum(pool, wall) > background) * (1 + (wall > pool).byte())
    chances = 1 - logits.softmax(1)[:, BACKGROUND]
    images = zip(logits, labels.cpu().numpy(), chances.cpu().numpy(), windows, strict=True)
    return [_best_region(*image) for image in images]


def _best_region(logits: Tensor, labels: NDArray, chances: NDArray, window: Window) -> Finding | None:
    regions, count = ndimage.label(labels)
    if not count:
        return None
    # The largest region wins, unless the network is much less sure of it.
    labelled = labels > 0
    region = regions == np.bincount(regions[labelled], weights=chances[labelled] ** 8).argmax()
    points = np.argwhere(region)
    if len(points) < _FEWEST_PIXELS:
        return None
    box = Window.around(points, 1, labels.shape, step=1)
    logits = logits[(slice(None), *box.slices)].clone()
    if count > 1:
        strays = torch.from_numpy((labelled & ~region)[box.slices]).to(logits.device)
        logits[BACKGROUND] = torch.where(strays, logits.amax(0) + 1, logits[BACKGROUND])
    corner = window[:2]
    return Finding(
        box=Window(*np.add(box, corner * 2).tolist()),
        logits=logits,
        points=(points + corner).astype(np.int16),
        pool_area=int((labels[region] == BLOOD_POOL).sum()),
        confidence=float(chances[region].mean()),
    )


def paint(findings: list[Finding | None], canvas: Section, image: Section) -> Tensor:
    """The labels (frames, X, Y) of a canvas's findings, one per frame, on the grid of the image it was made from.

    The logits are interpolated, not the labels, so that contours are as fine as the image's own pixels.
    """
    labels = torch.zeros_like(image.pixels, dtype=torch.uint8, memory_format=torch.contiguous_format)
    matrix, offset = pixel_map(affine_of(image), affine_of(canvas))
    inverse = np.linalg.inv(matrix)
    for frame, finding in zip(labels, findings, strict=True):
        if finding is None:
            continue
        target = Window.around((finding.box.corners - offset) @ inverse.T, 0, frame.shape, step=1)
        if 0 in target.shape:
            continue
        points = np.moveaxis(np.mgrid[target.slices], 0, -1) @ matrix.T + offset - finding.box[:2]
        # Rounded, so that the last digits of an affine cannot break a tie between two logits.
        grid = (2 * points.round(4) + 1) / finding.box.shape - 1
        grid = finding.logits.new_tensor(grid).flip(-1)
        logits = functional.grid_sample(finding.logits[None], grid[None], padding_mode="border", align_corners=False)
        frame[target.slices] = logits[0].max(0).indices
    return labels
