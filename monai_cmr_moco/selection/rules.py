"""The rules that choose a study's planes, in order. Headers settle what they can, and labels settle the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from monai_cmr_moco.core import anatomy
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.notice import in_order
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import View
from monai_cmr_moco.selection import exams, missing, notices, repeats, strays, views
from monai_cmr_moco.selection.cavity import Cavity
from monai_cmr_moco.selection.inventory import Inventory, check_intact
from monai_cmr_moco.selection.sections import first_frames_on_cpu, known_labels, label_sections, read_sections

if TYPE_CHECKING:  # reading a study needs no torch
    from monai_cmr_moco.core.section import Section
    from monai_cmr_moco.segmentation import Segmenter


def select_by_headers(found: Inventory, choices: Choices, only_view: View | None = None) -> Study:
    """The planes that are worth segmenting. The stack is certain after this; the other views are provisional."""
    found.planes = [_as_chosen(plane, choices) for plane in found.planes]
    if only_view is None:
        missing.check_positions(found)
    if not choices.one_exam:
        exams.keep_one_exam(found)
    views.find_stack(found)
    strays.drop_stills(found)
    strays.drop_oblique_planes(found)
    found.planes = views.named(found.planes, views.likely_axis(found.planes))
    missing.settle_unplaced(found, only_view)
    exams.keep_one_stack(found)
    missing.flag_missing_planes(found)
    repeats.drop_copies(found)
    if only_view:
        others = [plane for plane in found.planes if plane.view != only_view]
        found.drop([plane for plane in others if plane.acquisition.damage], "has a broken file")
    check_intact(found.stack)  # A broken long-axis view may yet turn out not to be needed.
    order = views.study_order(found.planes, views.likely_axis(found.planes))
    return _finished(Study(found.name, views.numbered([found.planes[n] for n in order])), found)


def select(study: Study, sections: Sequence["Section"]) -> tuple[Study, list["Section"]]:
    """The study with only the planes to align, under their final views and numbers, and the section of each.

    Args:
        study: The result of :func:`monai_cmr_moco.io.read_study`, whose planes carry the user's choices.
        sections: One for each of its planes, with labels. Their first frame decides.
    """
    if not needs_labels(study):
        return study, list(sections)
    found = Inventory(study.name, list(study.planes), list(study.left_out))
    given = dict(zip(found.planes, sections, strict=True))
    shown = dict(zip(found.planes, first_frames_on_cpu(sections), strict=True))
    axis = views.likely_axis(found.planes)
    if cavity := Cavity.of(list(shown.values())):
        strays.drop_right_heart_views(found, shown, cavity, axis)
        axis = anatomy.long_axis([shown[plane] for plane in found.planes])
    repeats.drop_repeats(found, shown, cavity)
    strays.drop_slices_beside_the_stack(found, shown)
    check_intact(found.planes)
    named = views.named(found.planes, axis, [shown[plane] for plane in found.planes])
    order = views.study_order(named, axis)
    planes = views.numbered([named[n] for n in order])
    settled = tuple(plane.acquired(view_is_given=True, index_is_given=True) for plane in planes)
    renamed = [replace(given[found.planes[n]], view=named[n].view) for n in order]
    return _finished(replace(study, planes=settled), found), renamed


def select_planes(study: Study, segmenter: "Segmenter") -> Study:
    """The study of :func:`select`, for callers that need no labels. Nothing is segmented if the names settle all."""
    return select_and_label(study, segmenter)[0] if needs_labels(study) else study


def select_and_label(
    study: Study, segmenter: "Segmenter", frames: Sequence[int] = (0,)
) -> tuple[Study, list["Section"]]:
    """:func:`select` on the ``frames``, labelled by the user's files or else by the networks."""
    [sections] = label_sections([read_sections(study, frames)], [known_labels(study, frames)], segmenter)
    return select(study, sections)


def needs_labels(study: Study) -> bool:
    """Whether the files' names leave anything open for :func:`select` to settle."""
    return not all(plane.acquisition.is_settled for plane in study.planes)


def _as_chosen(plane: Plane, choices: Choices) -> Plane:
    if view := choices.view_of(plane.source):
        return replace(plane, view=view).acquired(view_is_given=True, is_kept=True)
    return plane.acquired(is_kept=True) if choices.keeps(plane.source) else plane


def _finished(study: Study, found: Inventory) -> Study:
    left_out = notices.by_series(found.left_out, study.planes)
    of_planes = () if needs_labels(study) else notices.of_planes(study.planes)  # They hold the planes' positions.
    all_notices = in_order((*study.notices, *found.notices, *notices.of_left_out(left_out), *of_planes))
    return replace(study, left_out=left_out, notices=all_notices)
