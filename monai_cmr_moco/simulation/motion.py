"""Where the heart lies in each breath-hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from monai_cmr_moco.core.correction import Correction, PlaneStatus
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats, translated, unit
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import View

# Breathing in moves the heart 4.9 mm caudally and 1.3 mm anteriorly (Shechter et al. 2004).
_USUAL_DIRECTION: Final = (0.0, 1.3, -4.9)
_MAX_MOTION_MM: Final = 50.0


class BreathHolds(NamedTuple):
    """The heart's pose while each plane is acquired.

    Attributes:
        displacements: (planes, 3) of the ventricle's centre from its rest, in RAS mm.
        rotations: (planes, 3, 3) about that centre.
    """

    displacements: Floats
    rotations: Floats


@dataclass(frozen=True)
class Breathing:
    """How much one subject's breath-holds differ. Each reaches a random depth along one direction, with some scatter.

    Attributes:
        motion_mm: The standard deviation of the displacement along the direction of breathing.
        direction: That direction in RAS. By default it is roughly head to foot, and differs between subjects.
        scatter: The standard deviation of a further displacement along every axis, as a share of ``motion_mm``.
        slices_per_hold: How many neighbouring short-axis slices share a breath-hold.
        rotation_degrees: The standard deviation of the heart's rotation, which goes with the depth of the breath.
        in_plane_only: Drop the part of each displacement that is normal to its plane, as the paper assumes.
    """

    motion_mm: float = 3.0
    direction: Sequence[float] | None = None
    scatter: float = 0.3
    slices_per_hold: int = 1
    rotation_degrees: float = 0.0
    in_plane_only: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.motion_mm <= _MAX_MOTION_MM:
            raise MocoError(f"The motion must be from 0 to {_MAX_MOTION_MM:g} mm, not {self.motion_mm}.")
        if not 0 <= self.rotation_degrees <= 30:
            raise MocoError(f"The rotation must be from 0 to 30 degrees, not {self.rotation_degrees}.")
        if not 0 <= self.scatter <= 10:
            raise MocoError(f"The scatter must be from 0 to 10, not {self.scatter}.")
        if self.slices_per_hold < 1:
            raise MocoError(f"A breath-hold must cover at least one slice, not {self.slices_per_hold}.")
        if self.direction is not None and (len(self.direction) != 3 or not 0 < np.linalg.norm(self.direction) < np.inf):
            raise MocoError(f"The direction must be three finite numbers that are not all 0, not {self.direction}.")

    def draw(
        self, rng: np.random.Generator | np.random.RandomState, views: Sequence[View], normals: ArrayLike
    ) -> BreathHolds:
        """Breath-holds for planes with these views and unit ``normals`` (planes, 3), given in the order of slices."""
        usual = unit(_USUAL_DIRECTION) + rng.normal(0, 0.15, 3)
        direction = unit(usual if self.direction is None else self.direction)
        hinge = unit(rng.normal((1, 0, 0), 0.35))
        draws = rng.normal(size=(len(views), 4))
        stack = np.flatnonzero([view == "sa" for view in views])
        draws[stack] = draws[stack[np.arange(len(stack)) // self.slices_per_hold * self.slices_per_hold]]

        depths = draws[:, :1]
        displacements = self.motion_mm * (depths * direction + self.scatter * draws[:, 1:])
        if self.in_plane_only:
            displacements = np.einsum("pij,pj->pi", onto_planes(normals), displacements)
        return BreathHolds(displacements, _rotations(hinge, np.radians(self.rotation_degrees) * depths[:, 0]))


def add_motion(study: Study, breathing: Breathing, rng: np.random.Generator) -> tuple[Study, Floats]:
    """The study with each plane's position moved, and the correction (planes, 3) that undoes it. No pixel changes."""
    if breathing.rotation_degrees:
        raise MocoError("Rotation can only be simulated in synthetic studies; leave it out for your own.")
    views, normals = [plane.view for plane in study.planes], [plane.normal for plane in study.planes]
    moves = breathing.draw(rng, views, normals).displacements
    planes = [replace(p, affine=translated(p.affine, move)) for p, move in zip(study.planes, moves, strict=True)]
    return replace(study, planes=tuple(planes)), -moves


def known_correction(shifts: Floats) -> Correction:
    """The correction by ``shifts`` (planes, 3), without any uncertainty."""
    statuses: tuple[PlaneStatus, ...] = ("aligned",)
    return Correction(torch.tensor(shifts), statuses * len(shifts), torch.zeros(len(shifts), 3, 3).double())


def onto_planes(normals: ArrayLike) -> Floats:
    """The projections (planes, 3, 3) onto planes with unit ``normals`` (planes, 3)."""
    return np.eye(3) - np.einsum("pi,pj->pij", np.asarray(normals), np.asarray(normals))


def _rotations(axis: Floats, angles: Floats) -> Floats:
    cross, angles = np.cross(np.eye(3), axis), angles[:, None, None]
    return np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross
