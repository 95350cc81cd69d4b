"""The contours of every plane and frame, in the stack's own axes: the evidence that the surfaces are fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM, Contours, find_contours
from monai_cmr_moco.alignment.screening import mislabelled_slices
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.ventricle.slices import slice_levels, usual_gap

POINTS_PER_BORDER: Final = 32


@dataclass(frozen=True, eq=False)
class Borders:
    """K points on the endocardium and the epicardium of P planes in T frames, in mm.

    Attributes:
        axes: (3, 3) whose rows are the points' axes in RAS. The third is the stack's normal, toward the base.
        points: (T, P, 2, K, 3).
        on_wall: (T, P, 2, K): whether the point lies on that face of the myocardium.
        hinges: (T, P, 2, 3): where a long-axis view's wall ends, on either side of the valves.
        has_hinges: (T, P): whether the plane shows them.
        centroids: (T, P, 3) of the labels.
        short_axis: (P,): whether the plane is a slice of the stack.
        levels: (P,): where each slice, labelled or not, lies along the third axis.
    """

    axes: Floats
    points: Floats
    on_wall: NDArray[np.bool_]
    hinges: Floats
    has_hinges: NDArray[np.bool_]
    centroids: Floats
    short_axis: NDArray[np.bool_]
    levels: Floats

    @classmethod
    @torch.inference_mode()
    def of(cls, sections: Sequence[Section]) -> "Borders":
        """Of sections with equal numbers of frames."""
        batch = PlaneBatch.of([sections])
        fine = find_contours(batch, 2 * POINTS_PER_BORDER)
        contours = fine.thinned(POINTS_PER_BORDER)
        contours = contours.of_planes(~mislabelled_slices(batch, contours))
        tensors = (contours.long_axis, contours.points, contours.on_myocardium, contours.centroids)
        normal, points, on_wall, centroids, hinges, has_hinges = (
            tensor[0].numpy(force=True) for tensor in (*tensors, *_hinges(batch, fine))
        )
        across = geometry.unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
        axes = np.stack([across, np.cross(normal, across), normal])
        shown = on_wall.any(axis=(2, 3))
        centre = centroids[shown].sum(axis=0) / max(shown.sum(), 1)
        short_axis = np.array([section.view == "sa" for section in sections])
        points, hinges, centroids = (positions @ axes.T for positions in (points, hinges, centroids))
        return cls(
            axes, points, on_wall, hinges, has_hinges, centroids, short_axis, slice_levels(sections, centre, normal)
        )

    def at(self, frames: NDArray) -> "Borders":
        """With only these frames."""
        by_frame = ("points", "on_wall", "hinges", "has_hinges", "centroids")
        return replace(self, **{name: getattr(self, name)[frames] for name in by_frame})

    @cached_property
    def shown(self) -> NDArray[np.bool_]:
        """(T, P, 2): whether the plane shows any of that border."""
        return np.asarray(self.on_wall.any(axis=-1))

    @cached_property
    def radii(self) -> Floats:
        """(T, P, 2): each border's mean distance from its centroid, or 0."""
        distances = np.linalg.norm(self.points - self.centroids[:, :, None, None], axis=-1)
        return (distances * self.on_wall).sum(axis=-1) / self.on_wall.sum(axis=-1).clip(min=1)

    @cached_property
    def gap(self) -> float:
        """The usual distance between slices."""
        return usual_gap(self.levels[self.short_axis])

    @property
    def shows_valves(self) -> bool:
        """Whether long-axis views show the valve plane's motion, which a stack does only to the nearest slice."""
        return bool(self.has_hinges.any(axis=1).mean() > 0.5)

    @property
    def has_views(self) -> bool:
        """Whether any long-axis view shows the ventricle."""
        return bool(self.shown[:, ~self.short_axis, ENDOCARDIUM].any())


def _hinges(batch: PlaneBatch, contours: Contours) -> tuple[Tensor, Tensor]:
    """The ends (S, frames, P, 2, 3) of the opening at the base, and which planes show them.

    Each lies halfway between the blood pool's corner and the wall's most basal point. They are steadier than the
    middle of the opening, which follows the leaflets.
    """
    spokes, axis = contours.spokes[..., EPICARDIUM, :, :], contours.long_axis[:, None]
    heights = spokes @ axis[:, None, ..., None]
    sides = spokes @ torch.linalg.cross(batch.normals, axis)[:, None, ..., None] * spokes.new_tensor([-1, 1])
    walled = contours.on_myocardium[..., ENDOCARDIUM, :, None] & (sides > 0)
    opening = contours.on_valve[..., EPICARDIUM, :, None]
    pool_only = (batch.long_axis[:, None] & batch.pool_only)[..., None, None]
    corners = torch.where(pool_only, heights + sides / 2, sides.masked_fill(~opening, -torch.inf))
    tips = torch.where(pool_only, corners, heights.masked_fill(~walled, -torch.inf))
    ends = [
        contours.points[..., EPICARDIUM, :, :].take_along_dim(end.argmax(-2)[..., None], -2) for end in (corners, tips)
    ]
    return (ends[0] + ends[1]) / 2, ((opening | pool_only).any(-2) & walled.any(-2)).all(-1)
