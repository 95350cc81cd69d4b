"""Whether the user's short-axis labels lie on their images.

A corrected stack keeps its grid. So once an editor has dropped the mark in the header, only the pixels tell that
corrected labels lie beside uncorrected images, whose slices they would not align.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.anatomy import SMALLEST_REGION_MM2
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL, is_left_ventricle
from monai_cmr_moco.core.notice import Notice, in_order
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.selection.inventory import some_sources
from monai_cmr_moco.selection.sections import known_labels, read_section

if TYPE_CHECKING:
    from torch import Tensor

    from monai_cmr_moco.core.section import Section

Segment = Callable[[Sequence["Section"]], Sequence["Tensor"]]


@dataclass(frozen=True)
class _Agreement:
    """How far the user's labels may lie from the networks'. A stack's offset is its slices' mean, without the worst."""

    stack_review_mm: float = 1.25  # experts' stacks stay under 1 mm, at either phase
    stack_refusal_mm: float = 2
    slice_review_mm: float = 5  # experts' single slices stay under 4 mm
    other_organ_mm: float = 20  # no breath moves the heart further, so the networks may be the ones that are wrong
    least_dice: float = 0.9  # once centred on each other; labels with less show different things, as at the base
    most_unlike: float = 0.4  # the share of such slices; more are of another phase or heart, or in reverse order
    fewest_slices: int = 3


_AGREEMENT: Final = _Agreement()
_CAUSE: Final = "as when corrected labels are put beside uncorrected images, or are of another frame"


def check_user_labels(study: Study, segment: Segment) -> Study:
    """The selected study, with a reason for a review if the user's labels may lie beside the ventricle in its images.

    ``segment`` labels the stack at the first frame that the user did. Without both labels and images, nothing runs.

    Raises:
        StudyError: If the labels clearly lie beside it.
    """
    compared = dict(label_offsets(study, segment))
    offsets = {plane: offset for plane, offset in compared.items() if offset is not None}
    distances = sorted(offsets.values())
    usual = float(np.mean(distances[:-1])) if len(distances) >= _AGREEMENT.fewest_slices else 0
    if _AGREEMENT.stack_refusal_mm < usual < _AGREEMENT.other_organ_mm:
        raise StudyError(
            f"Your short-axis labels lie {usual:.1f} mm beside the ventricle in {some_sources(list(offsets))}, "
            f"{_CAUSE}; give them with the images that they were drawn on.",
            "corrected labels on raw images",
        )
    limit = _AGREEMENT.stack_review_mm if usual > _AGREEMENT.stack_review_mm else _AGREEMENT.slice_review_mm
    if beside := [plane for plane, offset in offsets.items() if offset > limit]:
        reason = f"your labels lie up to {distances[-1]:.1f} mm beside the ventricle that the networks find, {_CAUSE}"
        return _for_review(study, reason, beside)
    unlike = [plane for plane in compared if plane not in offsets]
    if len(unlike) >= max(_AGREEMENT.fewest_slices, _AGREEMENT.most_unlike * len(compared)):
        reason = "your labels differ in shape from the networks', as when they are of another phase or in reverse order"
        return _for_review(study, reason, unlike)
    return study


def _for_review(study: Study, reason: str, planes: Sequence[Plane]) -> Study:
    notice = Notice("review", "labels_off_image", reason, tuple(map(study.planes.index, planes)))
    return replace(study, notices=in_order((*study.notices, notice)))


def label_offsets(study: Study, segment: Segment) -> Iterator[tuple[Plane, float | None]]:
    """The slices in which the user and the networks both show a cavity, with their distance in mm if they are alike."""
    stack = replace(study, planes=tuple(plane for plane in study.of_view("sa") if plane.cine))
    if not any(plane.labels for plane in stack.planes) or not (drawn := _first_drawn(stack)):
        return
    sections = [read_section(plane, [frame]) for plane, (frame, _) in drawn.items()]
    for (plane, (_, users)), found in zip(drawn.items(), segment(sections), strict=True):
        networks, spacing = found[0].cpu().numpy(), geometry.pixel_spacing(plane.affine)
        pixels = min(np.count_nonzero(labels == BLOOD_POOL) for labels in (users, networks))
        if pixels * spacing.prod() > SMALLEST_REGION_MM2:
            yield plane, _offset(users, networks, spacing)


def _first_drawn(stack: Study) -> dict[Plane, tuple[int, NDArray]]:
    """Each slice's first frame that the user labelled, with those labels. End-diastole spares reading the others."""
    for frames in ([0], None):
        drawn = {
            plane: (stack.frames_of(plane, frames)[min(known)], known[min(known)].numpy())
            for plane, known in zip(stack.planes, known_labels(stack, frames), strict=True)
            if known
        }
        if drawn:
            return drawn
    return {}


def _offset(users: NDArray, networks: NDArray, spacing: NDArray) -> float | None:
    """A shift moves the centroids of both the cavity and the whole ventricle. Another style of drawing moves one."""
    pools = users == BLOOD_POOL, networks == BLOOD_POOL
    wholes = is_left_ventricle(users), is_left_ventricle(networks)
    vectors = np.array([np.argwhere(a).mean(axis=0) - np.argwhere(b).mean(axis=0) for a, b in (pools, wholes)])
    shared = wholes[0] & np.roll(wholes[1], np.rint(vectors[1]).astype(int), axis=(0, 1))
    dice = 2 * np.count_nonzero(shared) / np.count_nonzero(wholes)
    return float(np.linalg.norm(vectors * spacing, axis=1).min()) if dice >= _AGREEMENT.least_dice else None
