"""A plane made ready for drawing: one frame, in grey values and smooth outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from PIL import Image

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import VIEWS, View

_GREY_OF_LABEL = np.array([0, 170, 75], dtype=np.uint8)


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
        """The outlines of the blood pool and the whole ventricle, each as positions (N, 3)."""
        outlines = []
        for inside in (self.labels == BLOOD_POOL, self.labels > 0):
            field, corner = _softened(inside)
            rings = cast(list[Floats], contour_generator(z=field.T, line_type="Separate").lines(0.5))
            outlines += [geometry.pixel_to_world(self.affine, _smoothed(ring) + corner) for ring in rings]
        return outlines

    def wall_pieces(self, size_mm: float) -> list[Floats]:
        """The myocardium cut into polygons of about this size, each as pixel coordinates (N, 2)."""
        field, corner = _softened(self.labels == MYOCARDIUM)
        size = max(1, round(size_mm / geometry.pixel_spacing(self.affine).mean()))
        pieces, _ = contour_generator(z=field.T, chunk_size=size, fill_type="OuterOffset").filled(0.5, 2)[:2]
        return [piece[:-1] + corner for piece in cast(list[Floats], pieces)]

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


def sheets_of(aligned: Result) -> list[Sheet]:
    """Each plane at its original position, on the first of the frames that were aligned."""
    sections = dict(zip(aligned.study.planes, aligned.sections, strict=True))
    sheets = []
    for view in VIEWS:
        planes = aligned.study.of_view(view)
        labels = [sections[plane].labels[0].cpu().numpy() for plane in planes]
        images = [image[0].cpu().numpy() for plane in planes if (image := sections[plane].image) is not None]
        greys = _greys(images, labels) if 0 < len(images) == len(planes) else [_GREY_OF_LABEL[one] for one in labels]
        sheets += [
            Sheet(plane.name, view, plane.index, sections[plane].affine.cpu().numpy(), one, Image.fromarray(grey))
            for plane, one, grey in zip(planes, labels, greys, strict=True)
        ]
    return sheets


def long_axis(sheets: Sequence[Sheet]) -> tuple[Floats, Floats, float]:
    """The ventricle's centre, the stack's normal towards the base, and the ventricle's larger extent in mm."""
    normal = geometry.plane_normal(next(sheet.affine for sheet in sheets if sheet.view == "sa"))
    pool, wall = (np.concatenate([sheet.points(label) for sheet in sheets]) for label in (BLOOD_POOL, MYOCARDIUM))
    points = np.concatenate([pool, wall])
    # Myocardium closes the apex and not the base, so the blood pool's centre lies nearer the base.
    up = -normal if (pool - points.mean(0)).sum(0) @ normal < 0 else normal
    centre = np.median(points, axis=0)
    heights = (points - centre) @ up
    low, high = np.percentile(heights, [0.1, 99.9])
    radius = np.percentile(np.linalg.norm(points - centre - np.outer(heights, up), axis=1), 97)
    return centre + (low + high) / 2 * up, up, float(max(high - low, 2 * radius))


def _greys(images: Sequence[NDArray], labels: Sequence[NDArray]) -> list[NDArray]:
    """One window for a view. It puts the blood pool just under white, so that bright fat does not darken the heart."""
    low, high = np.percentile(np.concatenate([image[::4, ::4].ravel() for image in images]), [1, 99])
    pool = np.concatenate([image[inside == BLOOD_POOL] for image, inside in zip(images, labels, strict=True)])
    if len(pool):
        high = max(low + 1.25 * (np.percentile(pool, 90) - low), (low + high) / 2)
    scale = np.float32(255 / (high - low or 1))
    return [((image - np.float32(low)) * scale).clip(0, 255).astype(np.uint8) for image in images]


def _softened(mask: NDArray) -> tuple[Floats, NDArray]:
    """The box around a mask, blurred just enough to round its steps, and the pixel at which the box starts."""
    pixels = np.argwhere(mask)
    corner, last = (pixels.min(0), pixels.max(0)) if len(pixels) else np.zeros((2, 2), int)
    field = np.pad(mask[corner[0] : last[0] + 1, corner[1] : last[1] + 1], 2).astype(float)
    for axis in (0, 1):
        field = 0.6 * field + 0.2 * (np.roll(field, 1, axis) + np.roll(field, -1, axis))
    return field, corner - 2


def _smoothed(ring: Floats) -> Floats:
    """A closed line (N, 2) without the steps of the pixel grid."""
    points = ring[:-1]
    for _ in range(2):
        points = (np.roll(points, 1, axis=0) + 2 * points + np.roll(points, -1, axis=0)) / 4
    return np.vstack([points, points[:1]])
