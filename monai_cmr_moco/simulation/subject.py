"""A synthetic subject: a heart in a body, the planes that a radiographer would plan on it, and what they show."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats, unit
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.views import View
from monai_cmr_moco.simulation.heart import Heart
from monai_cmr_moco.simulation.solids import Ripple
from monai_cmr_moco.simulation.thorax import Thorax
from monai_cmr_moco.simulation.ventricle import OUTFLOW_DEGREES, Disease, around

_TO_APEX: Final = (-0.58, 0.57, -0.56)  # left, anterior and inferior
_VIEW_DEGREES: Final = {"2ch": 90.0, "3ch": OUTFLOW_DEGREES, "4ch": -30.0}
_LONG_AXIS_THICKNESS_MM: Final = 6.0
_SHORT_AXIS_THICKNESS_MM: Final = 8.0
_BLOOD_SIGNAL: Final = 400
_CONTRACTION_STEPS: Final = 16  # frames that round to the same step are drawn once


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One plane in one breath-hold, which has moved the heart by ``displacement`` and rotated it by ``rotation``."""

    view: View
    affine: Floats
    shape: tuple[int, int]
    displacement: Floats
    rotation: Floats


@dataclass(frozen=True, eq=False)
class Subject:
    """A heart in a body.

    Attributes:
        heart: The heart, in its own frame.
        thorax: The body around it.
        axes: (3, 3) whose columns are the heart's axes in RAS.
        centre: (3,) of the left ventricle at rest, in RAS mm.
    """

    heart: Heart
    thorax: Thorax
    axes: Floats
    centre: Floats

    @classmethod
    def draw(cls, rng: np.random.Generator, disease: Disease | None = None) -> "Subject":
        to_apex = unit(rng.normal(_TO_APEX, 0.08))
        septal = unit(np.cross(to_apex, rng.normal((0, 0, 1), 0.08)))
        axes = np.column_stack([septal, np.cross(septal, to_apex), -to_apex])
        centre, heart = rng.normal((-40, 25, 0), (8, 8, 20)), Heart.draw(rng, disease)
        return cls(heart, Thorax.draw(rng, to_apex * heart.ventricle.length / 2), axes, centre)

    def plan(self, rng: np.random.Generator, view: View, shape: tuple[int, int], spacing: Floats) -> Floats:
        """The affine of a plane of this view through the middle of the ventricle, a few degrees from the ideal."""
        if view == "sa":
            normal = unit(-self.axes[:, 2] + rng.normal(0, 0.04, 3))
        else:
            across = around(_VIEW_DEGREES[view] + 90 + rng.normal(0, 5), 1, rng.normal(0, 0.03))
            normal = unit(self.axes @ across)
        down = rng.normal((0, -1, 0) if abs(normal[2]) > 0.75 else (0, 0, -1), 0.1)
        right = unit(np.cross(down, normal))
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack([right * spacing[0], np.cross(normal, right) * spacing[1], normal])
        affine[:3, 3] = self.centre + normal * rng.normal(0, 1)
        # A field of view that has room to spare leans toward the middle of the chest.
        room = np.clip((np.min(shape * spacing) - 140) / 300, 0, 0.7)
        lean = geometry.vector_to_pixels(affine, room * (self.thorax.centre + rng.normal(0, 12, 3)))
        affine[:3, 3] = geometry.pixel_to_world(affine, lean - (np.array(shape) - 1) / 2)
        return affine

    def true_shift(self, plane: Acquisition) -> Floats:
        """The translation (3,) that takes the middle of the ventricle in this plane back to its place at rest."""
        normal = geometry.plane_normal(plane.affine)
        arm = normal * (normal @ (plane.affine[:3, 3] - self.centre - plane.displacement))
        return plane.rotation.T @ arm - arm - plane.displacement

    def labels(self, rng: np.random.Generator, plane: Acquisition, frames: int, noise_mm: float) -> NDArray[np.uint8]:
        """The labels (frames, X, Y) in the middle of the slice, with a smooth error of ``noise_mm`` on each border."""
        ventricle = self.heart.ventricle
        points = self._in_heart(plane, self._pixel_centres(plane))
        near = (points[0] ** 2 + points[1] ** 2 < (ventricle.radius + 35) ** 2) & (points[2] < 20)
        points = points[:, near]
        contractions, step_of_frame = heartbeat(frames)
        labels = np.zeros((len(contractions), near.size), np.uint8)
        # Whoever draws a plane too wide does so in every frame, while the finer errors change.
        biases = rng.normal(0, 0.45, (3, 1))
        for step, contraction in zip(labels, contractions, strict=True):
            borders = np.array(ventricle.borders(points, contraction))
            if noise_mm:
                borders += noise_mm * (biases + [0.9 * Ripple.draw(rng, 40)(points) for _ in borders])
            inside, outside, base = borders < 0
            step[near] = np.where(inside, BLOOD_POOL, outside * MYOCARDIUM) * base
        return labels[step_of_frame].reshape(frames, *plane.shape)

    def right_ventricle(self, plane: Acquisition, frames: int) -> NDArray[np.uint8]:
        """The right ventricle's label (frames, X, Y) in the middle of the slice."""
        points = self._in_heart(plane, self._pixel_centres(plane))
        contractions, step_of_frame = heartbeat(frames)
        inside = np.array([self.heart.in_right_ventricle(points, contraction) for contraction in contractions])
        return inside[step_of_frame].reshape(frames, *plane.shape) * np.uint8(RIGHT_VENTRICLE)

    def images(self, rng: np.random.Generator, plane: Acquisition, frames: int, noise: float) -> NDArray[np.int16]:
        """The magnitude images (frames, X, Y) of a thick slice, with Rician ``noise`` relative to blood."""
        centres = self._pixel_centres(plane)
        background = self.thorax.brightness(centres, plane.displacement)
        near = self.heart.covers(self._in_heart(plane, centres))
        thickness = _SHORT_AXIS_THICKNESS_MM if plane.view == "sa" else _LONG_AXIS_THICKNESS_MM
        step = (geometry.plane_normal(plane.affine) * thickness / 3).astype(np.float32)[:, None]
        slab = self._in_heart(plane, np.hstack([centres[:, near] + layer * step for layer in (-1, 0, 1)]))

        contractions, step_of_frame = heartbeat(frames)
        signal, behind = np.tile(background, (len(contractions), 1)), np.tile(background[near], 3)
        for image, contraction in zip(signal, contractions, strict=True):
            image[near] = self.heart.painted(behind, slab, contraction).reshape(3, -1).mean(axis=0)
        signal *= 1 + 0.3 * np.tanh(centres[1] / 120)  # the coil on the chest is the nearer one

        real, imaginary = rng.standard_normal((2, frames, near.size), np.float32) * np.float32(noise)
        real += signal[step_of_frame]
        return (_BLOOD_SIGNAL * np.sqrt(real**2 + imaginary**2)).astype(np.int16).reshape(frames, *plane.shape)

    def _pixel_centres(self, plane: Acquisition) -> Floats:
        """(3, X * Y), from the ventricle's centre at rest."""
        pixels = np.indices(plane.shape, np.float32).reshape(2, -1)
        origin = plane.affine[:3, 3:] - self.centre[:, None]
        return plane.affine[:3, :2].astype(np.float32) @ pixels + origin.astype(np.float32)

    def _in_heart(self, plane: Acquisition, points: Floats) -> Floats:
        to_heart = (plane.rotation @ self.axes).T
        origin = self.heart.ventricle.centre - to_heart @ plane.displacement
        return to_heart.astype(np.float32) @ points + origin.astype(np.float32)[:, None]


def heartbeat(frames: int) -> tuple[list[float], NDArray[np.intp]]:
    """The distinct contractions of one beat, from 0 to 1, and which of them each frame shows."""
    # Ejection until 0.36 of the beat, rapid filling, a pause, and the atria's kick.
    progress = np.interp(np.arange(frames) / frames, [0, 0.36, 0.42, 0.64, 0.84, 1], [0, 1, 1, 0.33, 0.27, 0])
    steps, step_of_frame = np.unique(
        np.round(np.sin(progress * np.pi / 2) ** 2 * _CONTRACTION_STEPS), return_inverse=True
    )
    return (steps / _CONTRACTION_STEPS).tolist(), step_of_frame
