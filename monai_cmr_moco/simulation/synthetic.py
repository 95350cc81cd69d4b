"""Synthetic cine studies whose motion is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import ArrayCine, Plane
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import VIEWS, View, image_name
from monai_cmr_moco.selection import read_sections
from monai_cmr_moco.simulation.files import write_study, write_truth
from monai_cmr_moco.simulation.motion import Breathing, known_correction
from monai_cmr_moco.simulation.scoring import ShiftErrors, shift_errors, shows_ventricle
from monai_cmr_moco.simulation.subject import Acquisition, Subject, heartbeat
from monai_cmr_moco.simulation.ventricle import DISEASES, Disease

_HEARTBEAT_MS: Final = 1000
_MAX_PIXELS: Final = 500_000_000


@dataclass(frozen=True, eq=False)
class SimulatedStudy:
    """A synthetic study and its truth.

    Attributes:
        study: The planes, with their images and labels in memory.
        shifts: (planes, 3): the true correction of each plane, in RAS mm.
        subject: The anatomy that the planes cut through.
    """

    study: Study
    shifts: Floats
    subject: Subject

    @property
    def shows_ventricle(self) -> NDArray[np.bool_]:
        """Which planes cut at least 1 cm² of the cavity at end-diastole. No method can place the others."""
        return np.array([shows_ventricle(section) for section in self.sections()])

    @property
    def contractions(self) -> Floats:
        """(frames,): how far the heart has contracted, from 0 at end-diastole to 1 at end-systole."""
        contractions, step_of_frame = heartbeat(self.study.frame_count)
        return np.array(contractions)[step_of_frame]

    def errors(self, shifts: ArrayLike | None = None) -> ShiftErrors:
        """The errors that ``shifts`` (planes, 3) leave in the planes that show the ventricle; by default, no shifts."""
        shifts = np.zeros_like(self.shifts) if shifts is None else np.asarray(shifts)
        normals, kept = np.array([plane.normal for plane in self.study.planes]), self.shows_ventricle
        return shift_errors(shifts[kept], self.shifts[kept], normals[kept])

    def sections(self, frames: Sequence[int] = (0,)) -> list[Section]:
        """Each plane's true labels, and its images if it has any, at its uncorrected position."""
        return read_sections(self.study, frames)

    def aligned(self, frames: Sequence[int] = (0,)) -> Result:
        """The study with its true correction."""
        correction = replace(known_correction(self.shifts), covariances=None)
        return Result(self.study, tuple(frames), self.sections(frames), correction)

    def write(self, folder: Path, images: bool = True, labels: bool = False, truth: bool = False) -> Path:
        """Write ``sa.nii.gz``, ``lv_sa.nii.gz``, ``truth.csv`` and so on; labels always if there are no images."""
        if truth:
            write_truth(self.study, self.shifts, folder)
        write_study(self.study, folder, images, labels or not (images and self.study.planes[0].cine))
        return folder


def simulate_study(
    seed: int = 0,
    *,
    motion_mm: float = 3.0,
    breathing: Breathing | None = None,
    views: Sequence[View] = VIEWS,
    frames: int = 1,
    shape: tuple[int, int] = (128, 112),
    spacing: float | tuple[float, float] = 1.8,
    slices: int = 10,
    slice_gap_mm: float | None = None,
    disease: Disease | None = None,
    label_noise_mm: float = 0.0,
    image_noise: float = 0.035,
    labels_only: bool = False,
    right_ventricle: bool = False,
) -> SimulatedStudy:
    """A bSSFP cine study of a random subject, with each plane acquired at its own depth of breath.

    One seed gives one subject and one set of planes, whatever the motion, the noise and the views.

    Args:
        seed: Chooses everything that is random.
        motion_mm: The standard deviation of the heart's displacement along the direction of breathing.
        breathing: The motion in full, in place of ``motion_mm``.
        views: The views to acquire, with ``"sa"`` for the short-axis stack.
        frames: How many frames cover the heartbeat. The first is end-diastole; end-systole is 40% of the way through.
        shape: (X, Y) of every plane, in pixels.
        spacing: Between pixels in mm: one number, or one for each axis.
        slices: The number of short-axis slices.
        slice_gap_mm: Between their centres. By default, 10 mm or as much as makes them cover 100 mm.
        disease: What is wrong with the left ventricle, if anything.
        label_noise_mm: The standard deviation of a smooth error on each border of the labels.
        image_noise: The standard deviation of the images' noise, as a share of the brightness of blood.
        labels_only: Make no images, which is several times quicker.
        right_ventricle: Label the right ventricle too, in the short-axis slices.

    Examples:
        >>> simulated = simulate_study(seed=1, motion_mm=4, labels_only=True)
        >>> float(simulated.errors(simulated.shifts).in_3d.max())
        0.0
    """
    pixel_mm = np.broadcast_to(spacing, 2)
    _check(seed, views, disease, [frames, slices, *shape], pixel_mm)
    anatomy, planning, breaths = (np.random.default_rng([seed, stream]) for stream in range(3))
    subject = Subject.draw(anatomy, disease)

    planned = {view: subject.plan(planning, view, shape, pixel_mm) for view in VIEWS}
    stack = planned["sa"]
    stack[:3, 2] *= slice_gap_mm or max(10, 100 / slices)
    stack[:3, 3] += planning.uniform(-2, 5) * geometry.plane_normal(stack) - (slices - 1) / 2 * stack[:3, 2]
    names = [(view, index) for view in VIEWS for index in range(slices if view == "sa" else 1)]
    affines = [geometry.slice_affine(planned[view], index) for view, index in names]
    normals = [geometry.plane_normal(affine) for affine in affines]
    holds = (breathing or Breathing(motion_mm)).draw(breaths, [view for view, _ in names], normals)

    planes, shifts = [], []
    for position, ((view, index), affine) in enumerate(zip(names, affines, strict=True)):
        if view not in views:
            continue
        acquisition = Acquisition(view, affine, shape, holds.displacements[position], holds.rotations[position])
        drawing, scanner = (np.random.default_rng([seed, stream, position]) for stream in (3, 4))
        labels = subject.labels(drawing, acquisition, frames, label_noise_mm)
        if right_ventricle and view == "sa":
            labels = np.where(labels, labels, subject.right_ventricle(acquisition, frames))
        cine = None if labels_only else ArrayCine(subject.images(scanner, acquisition, frames, image_noise))
        source = f"{image_name(view)}.nii.gz"
        planes.append(Plane(view, index, affine, shape, source, cine, ArrayCine(labels), _HEARTBEAT_MS / frames))
        shifts.append(subject.true_shift(acquisition))
    return SimulatedStudy(Study(f"simulated_{seed:03}", tuple(planes)), np.array(shifts), subject)


def write_demo_study(folder: Path) -> SimulatedStudy:
    """Write the built-in demo study's images and true shifts into ``folder``, and return it."""
    simulated = simulate_study(seed=0, motion_mm=4.0, frames=10, shape=(176, 160))
    simulated.write(folder, truth=True)
    return simulated


def _check(seed: int, views: Sequence[View], disease: Disease | None, counts: list[int], pixel_mm: Floats) -> None:
    if seed < 0:
        raise MocoError(f"The seed must not be negative, but it is {seed}.")
    if not views or not set(views) <= set(VIEWS):
        raise MocoError(f"The views must be among {', '.join(VIEWS)}, not {list(views)}.")
    if disease is not None and disease not in DISEASES:
        raise MocoError(f"The disease must be one of {', '.join(DISEASES)}, not {disease!r}.")
    if min(counts) < 1 or np.prod(counts, dtype=float) > _MAX_PIXELS:
        raise MocoError(f"Frames, slices and sizes must be at least 1, and give at most {_MAX_PIXELS:,} SA pixels.")
    if not np.all((pixel_mm > 0) & np.isfinite(pixel_mm)):
        raise MocoError(f"The pixel spacing must be above 0 mm, not {pixel_mm.min()}.")
