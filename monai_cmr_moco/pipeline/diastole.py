"""Aligning at end-diastole when a cine starts elsewhere. In systole, the outer slices show no ventricle to align."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.pipeline.batches import Executor, segment
from monai_cmr_moco.selection import known_labels, read_sections


@dataclass(frozen=True)
class _Filling:
    nearly_full: float = 0.85  # of the end-diastolic cavity: with this, the ventricle still reaches all the slices
    thickest_wall: float = 1.1  # myocardium per cavity, by volume; at end-diastole, more is concentric hypertrophy
    sampled_slices: int = 3
    sampled_phases: int = 12  # so that one lies on the peak that the atrium's contraction makes
    clearly_full: float = 0.95  # of the sample's largest cavity; the middle slices shrink less than the whole


_FILLING: Final = _Filling()


def looks_contracted(sections: Sequence[Section]) -> bool:
    """Whether the stack's first frame has the thick wall of systole. That of a weak ventricle never has."""
    stack = [section.labels[0] for section in sections if section.view == "sa"]
    return _pixels(stack, MYOCARDIUM) > _FILLING.thickest_wall * _pixels(stack, BLOOD_POOL)


def is_clearly_full(result: Result, executor: Executor) -> bool:
    """Whether the first aligned frame is end-diastole or as good, by a few phases of the middle slices."""
    study, count = result.study, result.study.frame_count
    labels = {plane: section.labels[0] for plane, section in zip(study.planes, result.sections, strict=True)}
    shown = [plane for plane in study.usual_slices if (labels[plane] == BLOOD_POOL).any()]
    if count == 1 or len(shown) < _FILLING.sampled_slices:
        return count == 1
    start = (len(shown) - _FILLING.sampled_slices) // 2
    sample = replace(study, planes=tuple(shown[start : start + _FILLING.sampled_slices]))
    phases = min(count, _FILLING.sampled_phases)
    frames = [(result.frames[0] + matching_frame(phase, phases, count)) % count for phase in range(phases)]
    users = known_labels(sample, frames)
    known = [{0: labels[plane]} | own for plane, own in zip(sample.planes, users, strict=True)]
    cines = executor.run(segment, sample, read_sections(sample, frames), known)
    cavities = [_pixels([cine.labels[phase] for cine in cines], BLOOD_POOL) for phase in range(phases)]
    return cavities[0] >= _FILLING.clearly_full * max(cavities)


def reason_to_align_at(diastole: int, first: int, cines: Sequence[Section], frame_count: int) -> Notice | None:
    """The notice to give if frame ``diastole`` should take the place of ``first``. Both count in the files' order."""

    def cavity(frame: int) -> int:
        stack = (cine.labels for cine in cines if cine.view == "sa")
        return _pixels([each[matching_frame(frame, frame_count, len(each))] for each in stack], BLOOD_POOL)

    if cavity(first) >= _FILLING.nearly_full * cavity(diastole):
        return None
    return Notice(
        "note", "aligned_at_diastole", f"end-diastole is frame {diastole}, so the planes were aligned on that"
    )


def _pixels(images: Sequence[Tensor], label: int) -> int:
    return sum(int(torch.count_nonzero(image == label)) for image in images)
