"""From the planes that were found to those that are used."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Final

import numpy as np

from monai_cmr_moco.core.choices import NO_CHOICES, Choices
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io import views
from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.exams import PARALLEL_DEGREES, SAME_SLICE_MM
from monai_cmr_moco.io.reading import check_views
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection.remarks import with_remarks
from monai_cmr_moco.selection.repeats import drop_repeats
from monai_cmr_moco.selection.sections import check_labelled, label_sections
from monai_cmr_moco.selection.ventricle import Ventricle

# Offsets from the ventricle's axis in radii of its cavity. Between them, a plane's own labels decide.
_THROUGH_THE_AXIS: Final = 0.5
_PAST_THE_CAVITY: Final = 1.25


def select_and_label(
    study: Study, segmenter: Segmenter, frames: Sequence[int] = (0,), choices: Choices = NO_CHOICES
) -> tuple[Study, list[Section]]:
    """The study with only the planes to align, under their final views and numbers, and a section for each.

    Right-heart views and the worse of repeated slices are left out. The networks run once, or twice if that
    changes the planes, since they look at all planes together.

    Args:
        study: The result of :func:`monai_cmr_moco.io.read_study`.
        segmenter: The networks, for the planes that have no labels of the user's.
        frames: The frames to label. Planes are always selected on frame 0.
        choices: The user's overrides.
    """
    selected, sections = _select(study, segmenter, choices)
    if any(plane.view != "sa" for plane in study.planes) and study.of_view("sa"):
        check_views(selected)
    if sections is None or tuple(frames) != (0,):
        sections = label_sections(selected, segmenter, frames)
    check_labelled(selected, sections)
    return selected, sections


def select_planes(study: Study, segmenter: Segmenter, choices: Choices = NO_CHOICES) -> Study:
    """The study of :func:`select_and_label`. Nothing is segmented if the files' names leave nothing open."""
    return _select(study, segmenter, choices)[0]


def _select(study: Study, segmenter: Segmenter, choices: Choices) -> tuple[Study, list[Section] | None]:
    """The selected study, and its sections at frame 0 if they came out on the way."""
    planes = [plane.as_chosen(choices) for plane in study.planes if isinstance(plane, Candidate)]
    if not planes:
        return with_remarks(study), None
    sections = dict(zip(planes, label_sections(study, segmenter, (0,)), strict=True))
    found = Findings(planes, list(study.left_out))
    axis = views.long_axis(planes)
    if ventricle := Ventricle.of(list(sections.values())):
        found.drop(
            _off_axis(planes, sections, ventricle, axis), "a right-heart view, or another beside the left ventricle"
        )
        axis = ventricle.towards_apex(axis, [sections[plane] for plane in found.planes])
    drop_repeats(found, sections, ventricle)
    found.drop(_beside_the_stack(found.planes, sections), "off the stack's grid, and shows no ventricle", notable=True)
    kept = views.numbered(views.name_long_axes(found.planes, axis), axis)
    selected = replace(
        study,
        planes=tuple(plane.as_plane() for plane in kept),
        left_out=tuple(found.left_out),
        notices=(*study.notices, *found.notices),
    )
    is_unchanged = [(plane.view, plane.order) for plane in kept] == [(plane.view, plane.order) for plane in planes]
    return with_remarks(selected), list(sections.values()) if is_unchanged else None


def _beside_the_stack(planes: Sequence[Candidate], sections: Mapping[Candidate, Section]) -> list[Candidate]:
    """The slices without a ventricle that do not continue an even stack, as through the aortic valve."""
    stack = [plane for plane in planes if plane.view == "sa" and plane.cine and not plane.is_settled]
    showing = [plane for plane in stack if sections[plane].labels.any() or plane.index_is_given or plane.damage]
    if len(showing) < 3:
        return []
    normal = showing[0].normal
    heights = np.sort([plane.height(normal) for plane in showing])
    gap = float(np.median(np.diff(heights)))
    if gap < SAME_SLICE_MM or np.ptp(np.diff(heights)) > SAME_SLICE_MM / 2:
        return []
    others = [plane for plane in stack if plane not in showing]
    parallel = [plane for plane in others if views.angle_between(plane, showing[0]) < PARALLEL_DEGREES]
    for height, step in ((heights[0], -gap), (heights[-1], gap)):
        while following := [
            plane for plane in parallel if abs(plane.height(normal) - height - step) < SAME_SLICE_MM / 2
        ]:
            others.remove(following[0])
            height = following[0].height(normal)
    return others


def _off_axis(
    planes: Sequence[Candidate], sections: Mapping[Candidate, Section], ventricle: Ventricle, axis: Floats
) -> list[Candidate]:
    """The long-axis planes that do not show the left ventricle."""

    def is_central(plane: Candidate) -> bool:
        offset = ventricle.offset(plane.affine)
        is_in_reach = offset < _PAST_THE_CAVITY or plane.labels is not None
        return offset < _THROUGH_THE_AXIS or (is_in_reach and ventricle.is_shown_by(sections[plane], axis))

    off_axis = []
    for group in views.parallel_groups([plane for plane in planes if plane.view != "sa"], PARALLEL_DEGREES):
        central = [plane for plane in group if plane.view_is_given or is_central(plane)]
        # The outer slices of a long-axis stack count with its middle one.
        off_axis += [
            plane
            for plane in group
            if not any(plane.series == other.series for other in central)
            and not (central and ventricle.offset(plane.affine) < _PAST_THE_CAVITY)
        ]
    return off_axis
