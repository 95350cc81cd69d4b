"""A short-axis stack of labels, measured as radii about each slice's own centre."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import EPICARDIUM, find_contours
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.ventricle.phases import first_labels
from monai_cmr_moco.ventricle.slices import slice_levels, usual_gap

ANGLES: Final = 48
RAYS: Final = np.stack([wave(np.arange(ANGLES) * 2 * np.pi / ANGLES) for wave in (np.cos, np.sin)], axis=1)


@dataclass(frozen=True)
class OutlineRules:
    """Which slices count, and where the ventricle ends."""

    fewest_slices: int = 3  # that a bent axis needs
    whole_ring: float = 0.85  # the share of a slice's rays that must meet a wall
    least_basal_area: float = 0.4  # of the widest slice's: a smaller basal slice is a sliver at the valves
    unseen_apex_mm: float = 20  # the most that the tip is extrapolated
    apical_wall_mm: float = 2  # the thinnest that the apex is


OUTLINE: Final = OutlineRules()


@dataclass(frozen=True, eq=False)
class Outline:
    """The slices that show a whole ring of myocardium, from base to apex.

    Attributes:
        axes: (3, 3) whose rows are a right-handed frame in RAS: two axes in the slices, then the way to the apex.
        centres: (slices, 3) of the epicardial contours, in that frame.
        radii: (2, slices, ANGLES) of the endocardium and the epicardium, along ``RAYS`` from those centres.
        base: Where the ventricle starts along the third axis.
        tips: (2,) where the endocardium and the epicardium end.
    """

    axes: Floats
    centres: Floats
    radii: Floats
    base: float
    tips: Floats

    @property
    def size(self) -> float:
        """The mean epicardial radius of the widest slice, which is the shape model's unit of length."""
        return float(self.radii[1].mean(axis=1).max())

    @property
    def depths(self) -> Floats:
        """(2, slices): where each slice cuts each surface, from 0 at the base to 1 at that surface's tip."""
        return (self.centres[:, 2] - self.base) / (self.tips[:, None] - self.base)


def measure_outline(sections: Sequence[Section]) -> Outline:
    """The outline of the first frame of short-axis ``sections``, which may come in any order."""
    _require_slices(len(sections))
    batch = PlaneBatch.of([[first_labels(section) for section in sections]])
    shown = np.flatnonzero(batch.has_ventricle[0].numpy(force=True))
    _require_slices(len(shown))
    contours = find_contours(batch, 4 * ANGLES)
    normal, first = -contours.long_axis[0].numpy(force=True), sections[shown[0]].affine.numpy(force=True)[:3, 0]
    second = geometry.unit(np.cross(normal, first))
    axes = np.stack([np.cross(second, normal), second, normal])

    points = contours.points[0, 0].numpy(force=True)[shown] @ axes.T
    centres, radii = _about_centres(points[np.argsort(points[:, 0, 0, 2], kind="stable")])
    areas = np.mean(radii[1] ** 2, axis=1)
    whole = np.mean(radii[1] - radii[0] > 0.5, axis=1) >= OUTLINE.whole_ring
    # Where the valve plane cuts a slice, a sliver of wall may be all that is left.
    whole[: areas.argmax()] &= areas[: areas.argmax()] >= OUTLINE.least_basal_area * areas.max()
    _require_slices(len(np.unique(centres[whole, 2].round())))

    # As in Simpson's rule, a whole slice stands for half a gap on either side. One that the valve cuts stands for less.
    gap, top = usual_gap(centres[:, 2]), int(whole.argmax())
    base = centres[top, 2] - gap * (0.5 + (min(areas[top - 1] / areas[top], 1) if top else 0))
    levels = slice_levels(sections, centres[top] @ axes, normal)
    tips = np.array([_tip(centres[whole, 2], surface[whole], levels) for surface in radii])
    tips[1] = max(tips[1], tips[0] + OUTLINE.apical_wall_mm)
    return Outline(axes, centres[whole], radii[:, whole], float(base), tips)


def _require_slices(count: int) -> None:
    if count < OUTLINE.fewest_slices:
        message = f"The shape model needs a ring of myocardium on {OUTLINE.fewest_slices} slices, but has {count}."
        raise StudyError(message, "too few slices for the shape model")


def _about_centres(points: Floats) -> tuple[Floats, Floats]:
    """The epicardial centroids (slices, 3) of contours (slices, 2, K, 3), and their radii (2, slices, ANGLES) about it.

    Each radius keeps the area of its sector, so that volumes are right even where a contour is not convex.
    """

    def triangles(centres: Floats) -> tuple[Floats, Floats]:
        starts = points - centres[:, None, None]
        ends = np.roll(starts, -1, axis=2)
        areas = np.cross(starts, ends)[..., 2] / 2
        return areas * np.sign(areas.sum(axis=2, keepdims=True)), (starts + ends) / 3

    centres = points[:, EPICARDIUM].mean(axis=1)
    areas, centroids = (values[:, EPICARDIUM] for values in triangles(centres))
    centres += np.average(centroids, axis=1, weights=areas[..., None].repeat(3, axis=2) + 1e-12)
    areas, centroids = triangles(centres)
    turns = np.arctan2(centroids[..., 1], centroids[..., 0])[..., None] / (2 * np.pi) - np.arange(ANGLES) / ANGLES
    shares = (1 - ANGLES * np.abs(turns - turns.round())).clip(min=0)
    return centres, np.sqrt(np.einsum("swk,swka->wsa", areas, shares).clip(min=0) * ANGLES / np.pi)


def _tip(heights: Floats, radii: Floats, levels: Floats) -> float:
    """Where a surface closes: its area falls on as between its last two slices, but ends before the next plane."""
    areas = np.mean(radii**2, axis=1)
    shown = np.flatnonzero(areas > 1)
    if len(shown) < 2:
        raise StudyError("The shape model needs a blood pool inside the myocardium.", "no cavity for the shape model")
    before, last = shown[-2:]
    slope = max(areas[before] - areas[last], 1e-6) / max(heights[last] - heights[before], 1e-6)
    room = np.min(levels[levels > heights[last] + 1] - heights[last], initial=OUTLINE.unseen_apex_mm)
    return float(heights[last] + np.clip(areas[last] / slope, 0.5, room))
