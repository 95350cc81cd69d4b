"""A plane made ready for drawing: one frame, in grey values and smooth outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from PIL import Image

from monai_cmr_moco import geometry
from monai_cmr_moco.correction import AlignedStudy
from monai_cmr_moco.geometry import Floats
from monai_cmr_moco.study import BLOOD_POOL, MYOCARDIUM, View

_GREY_OF_LABEL = np.array([16, 170, 75], dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Sheet:
    """One frame of a plane.

    Attributes:
        name: The plane's name for the user.
        view: Which view it shows.
        index: Its slice number within the view.
        affine: (4, 4), from the centre of pixel ``(i, j, 0)`` to RAS+ mm.
        labels: (X, Y), in our convention.
        grey: Its image, or else its labels, in 8 bits, with X down and Y across.
    """

    name: str
    view: View
    index: int
    affine: Floats
    labels: NDArray
    grey: Image.Image

    def shifted(self, shift: Floats) -> "Sheet":
        return replace(self, affine=geometry.translated(self.affine, shift))

    def points(self, label: int) -> Floats:
        """The positions (N, 3) of the pixels with this label."""
        return geometry.pixel_to_world(self.affine, np.argwhere(self.labels == label))

    def resampled(self, window: Floats, size: tuple[int, int]) -> Image.Image:
        """The grey image as seen along its normal from a grid with the affine ``window``."""
        steps = geometry.vector_to_pixels(self.affine, window[:3, :2].T)
        # Pillow counts from the corners of pixels, and we from their centres.
        corner = geometry.world_to_pixel(self.affine, window[:3, 3]) + 0.5
        (row, column) = np.vstack([steps, corner]).T.tolist()
        return self.grey.transform(size, Image.Transform.AFFINE, (*column, *row), Image.Resampling.BILINEAR)

    def contours(self) -> list[Floats]:
        """The outlines of the myocardium and the blood pool, each as positions (N, 3)."""
        lines: list = []
        for inside in (self.labels == BLOOD_POOL, self.labels > 0):
            lines += contour_generator(z=np.pad(inside, 1).T, line_type="Separate").lines(0.5)
        return [geometry.pixel_to_world(self.affine, _smoothed(line) - 1) for line in lines]

    def runs(self, points: Floats) -> tuple[NDArray, NDArray]:
        """The first and last indices (runs, 2) of each stretch of ``points`` (N, 3) in blood pool and myocardium."""
        pixels = geometry.world_to_pixel(self.affine, points)
        shares = np.zeros((len(points), len(_GREY_OF_LABEL)))
        for corner in np.floor(pixels).astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None]:
            inside = ((corner >= 0) & (corner < self.labels.shape)).all(1)
            shares[inside, self.labels[tuple(corner[inside].T)]] += (1 - abs(pixels - corner)[inside]).prod(1)
        pool, wall = (
            np.flatnonzero(np.diff(shares.argmax(1) == label, prepend=False, append=False)).reshape(-1, 2) - [0, 1]
            for label in (BLOOD_POOL, MYOCARDIUM)
        )
        return pool, wall


def sheets_of(aligned: AlignedStudy) -> list[Sheet]:
    """Each plane at its original position, on the first of the frames that were aligned."""
    sheets = []
    for plane, section in zip(aligned.study.planes, aligned.sections, strict=True):
        labels = section.labels[0].cpu().numpy()
        grey = _GREY_OF_LABEL[labels] if section.image is None else _grey(section.image[0].cpu().numpy(), labels)
        affine = section.affine.cpu().numpy()
        sheets.append(Sheet(plane.name, plane.view, plane.index, affine, labels, Image.fromarray(grey)))
    return sheets


def long_axis(sheets: Sequence[Sheet]) -> tuple[Floats, Floats, float]:
    """The ventricle's centre, the stack's normal towards the base, and the ventricle's larger extent in mm."""
    normal = geometry.plane_normal(next(sheet.affine for sheet in sheets if sheet.view == "sa"))
    pool, wall = (np.concatenate([sheet.points(label) for sheet in sheets]) for label in (BLOOD_POOL, MYOCARDIUM))
    points = np.concatenate([pool, wall])
    # Myocardium closes the apex and not the base, so the blood pool's centre lies nearer the base.
    up = -normal if (pool.mean(0) - points.mean(0)) @ normal < 0 else normal
    centre = np.median(points, axis=0)
    heights = (points - centre) @ up
    low, high = np.percentile(heights, [0.1, 99.9])
    radius = np.percentile(np.linalg.norm(points - centre - np.outer(heights, up), axis=1), 97)
    return centre + (low + high) / 2 * up, up, float(max(high - low, 2 * radius))


def _grey(image: NDArray, labels: NDArray) -> NDArray:
    """A window that puts the blood pool just under white, so that bright fat does not darken the heart."""
    low, high = np.percentile(image[::2, ::2], [1, 99])
    if (labels == BLOOD_POOL).any():
        high = max(low + 1.2 * (np.percentile(image[labels == BLOOD_POOL], 90) - low), (low + high) / 2)
    return (((image - low) / (high - low or 1)).clip(0, 1) ** 0.8 * 255).astype(np.uint8)


def _smoothed(ring: Floats) -> Floats:
    """A closed line (N, 2) without the steps of the pixel grid."""
    points = ring[:-1]
    for _ in range(3):
        points = (np.roll(points, 1, axis=0) + 2 * points + np.roll(points, -1, axis=0)) / 4
    return np.vstack([points, points[:1]])
