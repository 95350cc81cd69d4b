"""The three methods behind one signature."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment import iterative, joint
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.bounds import working_device
from monai_cmr_moco.alignment.contours import Contours, find_contours
from monai_cmr_moco.alignment.refusals import refuse_labels, refuse_sections
from monai_cmr_moco.alignment.review import review
from monai_cmr_moco.alignment.screening import mislabelled_slices
from monai_cmr_moco.core.correction import Correction, PlaneStatus
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.options import METHODS
from monai_cmr_moco.core.section import Section

_STATUSES: Final[tuple[PlaneStatus, ...]] = ("no_ventricle", "no_crossing", "aligned")
# Each point of a contour is the mean of three rays.
_RAYS, _CONTOUR_POINTS = 96, 32
# Bounds the memory in use, whatever the number of studies.
_FRAMES_PER_BATCH: Final = 128


def align(sections: Sequence[Section], method: str = "joint", *, in_plane_only: bool = False) -> Correction:
    """Find the translation of each plane that makes the planes agree on the left ventricle.

    Args:
        sections: One study's planes, in any order, with the same number of frames. All frames count. The work is done
            on the device of the labels, and the result lies on that of the affines.
        method: ``joint`` solves all planes at once, in 3D and to a fraction of a pixel, and also takes a short-axis
            stack alone. ``ssd`` is the paper's algorithm. ``nmi`` is its image-based baseline, which needs the
            sections' images.
        in_plane_only: Keep ``joint`` from moving a plane along its normal. The other methods never do.

    Raises:
        StudyError: If the stack or its ventricle is missing, or if the method needs a long-axis view and has none.

    Examples:
        >>> from monai_cmr_moco.simulation import simulate_study
        >>> sections = simulate_study(seed=1, labels_only=True).sections()
        >>> correction = align(sections)
        >>> correction.shifts.shape
        torch.Size([13, 3])
        >>> aligned = correction.apply(sections)
    """
    return align_studies([sections], method, in_plane_only=in_plane_only)[0]


def align_studies(
    studies: Sequence[Sequence[Section]], method: str = "joint", *, in_plane_only: bool = False
) -> list[Correction]:
    """What ``align`` gives for each study, computed together. It raises for the first that cannot be aligned."""
    corrections = []
    for outcome in align_each(studies, method, in_plane_only=in_plane_only):
        if isinstance(outcome, StudyError):
            raise outcome
        corrections.append(outcome)
    return corrections


def align_each(
    studies: Sequence[Sequence[Section]], method: str = "joint", *, in_plane_only: bool = False
) -> list[Correction | StudyError]:
    """Like ``align_studies``, but a study that cannot be aligned gives its error in its place, and the rest go on."""
    if method not in METHODS:
        raise MocoError(f"There is no method {method!r}; choose one of {', '.join(METHODS)}.")
    outcomes: dict[int, Correction | StudyError] = {}
    alike = defaultdict(list)
    for position, (sections, refusal) in enumerate(zip(studies, refuse_sections(studies, method), strict=True)):
        if refusal:
            outcomes[position] = refusal
        else:
            alike[len(sections[0].labels), sections[0].labels.device, sections[0].affine.device].append(position)
    for (frames, *_), group in alike.items():
        size = max(1, _FRAMES_PER_BATCH // frames)
        for positions in (group[start : start + size] for start in range(0, len(group), size)):
            found = _align_batch([studies[position] for position in positions], method, in_plane_only)
            outcomes.update(zip(positions, found, strict=True))
    return [outcomes[position] for position in range(len(studies))]


def _align_batch(
    studies: Sequence[Sequence[Section]], method: str, in_plane_only: bool
) -> list[Correction | StudyError]:
    with torch.inference_mode():
        batch = PlaneBatch.of(studies)
        refusals = refuse_labels(batch, method)
    if not any(refusals):
        return list(_corrections(studies, batch, method, in_plane_only))
    sound = [sections for sections, refusal in zip(studies, refusals, strict=True) if not refusal]
    outcomes = iter(_align_batch(sound, method, in_plane_only) if sound else [])
    return [refusal or next(outcomes) for refusal in refusals]


def _joint(batch: PlaneBatch, contours: Contours, in_plane_only: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Which planes hold the ventricle and which were aligned; the shifts, and their covariances."""
    placeable = torch.where(batch.stack_alone[:, None], batch.short_axis, batch.crossing.any(-1))
    has_ventricle = batch.has_ventricle & ~mislabelled_slices(batch, contours.of_planes(placeable))
    used = has_ventricle & placeable
    shifts, covariances, aligned = joint.solve(batch, contours.of_planes(used), used, in_plane_only)
    return has_ventricle & (aligned | ~used), aligned, shifts, covariances


def _corrections(
    studies: Sequence[Sequence[Section]], batch: PlaneBatch, method: str, in_plane_only: bool
) -> Iterator[Correction]:
    device = working_device(studies[0][0].affine)
    with torch.inference_mode():
        contours = find_contours(batch, _RAYS).thinned(_CONTOUR_POINTS)
        if method == "joint":
            has_ventricle, aligned, shifts, covariances = _joint(batch, contours, in_plane_only)
        else:
            has_ventricle, aligned, covariances = batch.has_ventricle, batch.crossing.any(-1), None
            register = iterative.register_labels if method == "ssd" else iterative.register_images
            shifts = register(batch)
        contours = contours.of_planes(aligned)
        notices = review(batch, contours, aligned, shifts, covariances, in_plane_only or method != "joint")
        statuses = (has_ventricle.long() + aligned).tolist()
    shifts, covariances = shifts.to(device), None if covariances is None else covariances.to(device)
    # The copies are ordinary tensors, which callers may change in place or use in training.
    for number, count in enumerate(map(len, studies)):
        yield Correction(
            shifts=shifts[number, :count].clone(),
            statuses=tuple(_STATUSES[code] for code in statuses[number][:count]),
            covariances=None if covariances is None else covariances[number, :count].clone(),
            notices=notices[number],
        )
