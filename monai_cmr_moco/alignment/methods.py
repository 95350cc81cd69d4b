"""The three methods behind one signature."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final, Literal, get_args

import torch
from torch import Tensor

from monai_cmr_moco.alignment import iterative, joint
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import find_contours
from monai_cmr_moco.alignment.review import review
from monai_cmr_moco.alignment.screening import mislabelled_slices
from monai_cmr_moco.core.correction import Correction, PlaneStatus
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.section import Section

Method = Literal["joint", "ssd", "nmi"]
METHODS: Final[tuple[Method, ...]] = get_args(Method)

_CONTOUR_POINTS: Final = 32
# Bounds the memory in use, whatever the number of studies.
_FRAMES_PER_BATCH: Final = 128


def align(sections: Sequence[Section], method: str = "joint", *, in_plane_only: bool = False) -> Correction:
    """Find the translation of each plane that makes the planes agree on the left ventricle.

    Args:
        sections: One study's planes, in any order, on one device and with the same number of frames. All frames count.
        method: ``joint`` solves all planes at once, in 3D and to a fraction of a pixel. ``ssd`` is the paper's
            algorithm. ``nmi`` is its image-based baseline, which needs the sections' images.
        in_plane_only: Keep ``joint`` from moving a plane along its normal. The other methods never do.

    Raises:
        StudyError: If a view or the ventricle is missing, or the planes do not cross.

    Example:
        >>> correction = align(sections)
        >>> aligned = correction.apply(sections)
    """
    return align_studies([sections], method, in_plane_only=in_plane_only)[0]


def align_studies(
    studies: Sequence[Sequence[Section]], method: str = "joint", *, in_plane_only: bool = False
) -> list[Correction]:
    """What ``align`` gives for each study, computed together. One study that cannot be aligned raises for all."""
    if method not in METHODS:
        raise MocoError(f"There is no method {method!r}; choose one of {', '.join(METHODS)}.")
    by_frames = defaultdict(list)
    for position, sections in enumerate(studies):
        _check_sections(sections, method)
        by_frames[len(sections[0].labels)].append(position)
    corrections: dict[int, Correction] = {}
    for frames, alike in by_frames.items():
        size = max(1, _FRAMES_PER_BATCH // frames)
        for positions in (alike[start : start + size] for start in range(0, len(alike), size)):
            found = _align_batch([studies[position] for position in positions], method, in_plane_only)
            corrections.update(zip(positions, found, strict=True))
    return [corrections[position] for position in range(len(studies))]


def _align_batch(studies: Sequence[Sequence[Section]], method: str, in_plane_only: bool) -> list[Correction]:
    shifts, covariances, statuses, concerns = _estimate(studies, method, in_plane_only)
    # The copies are ordinary tensors, which callers may change in place or use in training.
    return [
        Correction(
            shifts=shifts[number, : len(sections)].clone(),
            statuses=statuses[number][: len(sections)],
            covariances=None if covariances is None else covariances[number, : len(sections)].clone(),
            notices=concerns[number],
        )
        for number, sections in enumerate(studies)
    ]


@torch.inference_mode()
def _estimate(
    studies: Sequence[Sequence[Section]], method: str, in_plane_only: bool
) -> tuple[Tensor, Tensor | None, list[tuple[PlaneStatus, ...]], list[tuple[Notice, ...]]]:
    batch = PlaneBatch.of(studies)
    _check_anatomy(batch)
    contours = find_contours(batch).thinned(_CONTOUR_POINTS)
    has_ventricle = batch.has_ventricle
    if method == "joint":
        has_ventricle = has_ventricle & ~mislabelled_slices(batch, contours)
    aligned = has_ventricle & batch.crossing.any(-1)
    contours = contours.of_planes(aligned)

    covariances = None
    if method == "joint":
        shifts, covariances = joint.solve(batch, contours, aligned, in_plane_only)
    else:
        register = iterative.register_labels if method == "ssd" else iterative.register_images
        shifts = register(studies, batch.crossing)
    concerns = review(batch, contours, aligned, shifts, covariances, in_plane_only or method != "joint")
    return shifts, covariances, _statuses(has_ventricle, aligned), concerns


def _statuses(has_ventricle: Tensor, aligned: Tensor) -> list[tuple[PlaneStatus, ...]]:
    names: tuple[PlaneStatus, ...] = ("no_ventricle", "no_crossing", "aligned")
    return [tuple(names[code] for code in study) for study in (has_ventricle.long() + aligned).tolist()]


def _check_sections(sections: Sequence[Section], method: str) -> None:
    views = {section.view for section in sections}
    if "sa" not in views:
        raise StudyError("There is no short-axis stack to align.", "no short-axis stack")
    if views == {"sa"}:
        raise StudyError("There is no long-axis view (2Ch, 3Ch or 4Ch) to align the stack to.", "no long-axis view")
    if len({len(section.labels) for section in sections}) > 1:
        raise StudyError("The planes differ in their number of frames; pass the same phases of each.", "bad frames")
    if method == "nmi" and any(section.image is None for section in sections):
        raise StudyError("The method nmi needs images, not only labels; use joint or ssd.", "no images")
    affines = torch.stack([section.affine for section in sections])
    areas = torch.linalg.cross(affines[:, :3, 0], affines[:, :3, 1]).norm(dim=-1)
    if not (affines.isfinite().all() & (areas > 0).all()):
        raise StudyError("A plane's position or pixel size is missing or not a number.", "missing geometry")


def _check_anatomy(batch: PlaneBatch) -> None:
    between_views = batch.crossing & batch.short_axis[..., None] & batch.long_axis[:, None]
    found = [batch.has_ventricle & batch.short_axis, batch.has_ventricle & batch.long_axis, between_views.any(-1)]
    in_stack, in_long_axis, cross = torch.stack(found).any(2).all(1).tolist()
    if not in_stack:
        raise StudyError("No ventricle was found in the short-axis stack.", "no ventricle")
    if not in_long_axis:
        raise StudyError("No ventricle was found in any long-axis view.", "no ventricle")
    if not cross:
        raise StudyError(
            "The short-axis and long-axis planes do not cross at the ventricle; check that the files keep the "
            "scanner's geometry and come from one exam.",
            "planes do not cross",
        )
