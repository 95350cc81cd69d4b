"""The order in which a study is labelled: its stacks and then its views, each in one frame and then in the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.devices import transfer
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import REFERENCE_DIRECTION, affine_of, at_frames
from monai_cmr_moco.segmentation.detection import Detection
from monai_cmr_moco.segmentation.looking import whole_image
from monai_cmr_moco.segmentation.painting import paint
from monai_cmr_moco.segmentation.parameters import SEARCH
from monai_cmr_moco.segmentation.rounds import Search, together
from monai_cmr_moco.segmentation.search import Heart, find_in_stack, find_in_view, heart_size
from monai_cmr_moco.segmentation.tracking import Frames, track

Known = Mapping[int, Tensor]
"""Labels (X, Y) that are settled, by frame."""


@dataclass(frozen=True, eq=False)
class _Cine:
    """A plane whose labels are being filled in, with the ventricles of the frames that are settled so far."""

    section: Section
    settled: Frames

    def measure(self, frames: Sequence[int]) -> Search[None]:
        looks = [whole_image(self.section, frame) for frame in frames]
        self.settled.update(zip(frames, (yield looks), strict=True))

    @property
    def labels(self) -> Tensor:
        return self.section.labels

    @property
    def is_finished(self) -> bool:
        return len(self.settled) == len(self.labels)


def label_study(sections: Sequence[Section], known: Sequence[Known], device: torch.device) -> Search[list[Tensor]]:
    """The labels (frames, X, Y) of a study's ``sections``, on their own device. The work is done on ``device``."""
    known = [
        dict(enumerate(section.labels)) if section.image is None and not given else given
        for section, given in zip(sections, known, strict=True)
    ]
    labels = [_begun(section, given) for section, given in zip(sections, known, strict=True)]
    if all(len(given) == len(each) for given, each in zip(known, labels, strict=True)):
        return labels
    images = iter(transfer([section.image for section in sections if section.image is not None], device))
    cines = [
        _Cine(Section(section.view, section.affine.cpu(), own, None if section.image is None else next(images)), {})
        for section, own in zip(sections, transfer(labels, device), strict=True)
    ]
    yield from together(cine.measure(list(given)) for cine, given in zip(cines, known, strict=True))

    stacks = _stacks([cine for cine in cines if cine.section.view == "sa"])
    views = [[cine] for cine in cines if cine.section.view != "sa"]
    yield from together(_start(stack, find_in_stack) for stack in stacks)
    heart = max(filter(None, map(_heart, stacks)), key=lambda heart: len(heart.regions), default=None)
    yield from together(_start(view, partial(find_in_view, heart=heart)) for view in views)
    yield from together(_finish(group, heart if group in views else None) for group in [*stacks, *views])
    return transfer([cine.labels for cine in cines], labels[0].device)


def _begun(section: Section, given: Known) -> Tensor:
    """Labels that are blank but for the ``given`` frames."""
    shape = (len(given), *section.labels.shape[1:]) if section.image is None else section.image.shape
    labels = (section.labels if section.image is None else section.image).new_zeros(shape, dtype=torch.uint8)
    for frame, each in given.items():
        labels[frame] = each
    return labels


def _stacks(slices: list[_Cine]) -> list[list[_Cine]]:
    """The sets of parallel slices, each in the order of their positions."""
    stacks = []
    while slices:
        first = affine_of(slices[0].section)
        angles = [geometry.angle_between(first, affine_of(cine.section)) for cine in slices]
        stack = [cine for cine, angle in zip(slices, angles, strict=True) if not angle > geometry.SAME_VIEW_DEGREES]
        normal = geometry.plane_normal(first)
        normal *= np.copysign(1, normal @ REFERENCE_DIRECTION)  # so that no storage order shows in the result
        stacks.append(sorted(stack, key=lambda cine: affine_of(cine.section)[:3, 3] @ normal))
        slices = [cine for cine in slices if cine not in stack]
    return stacks


def _settled(group: Sequence[_Cine]) -> list[Detection]:
    return [detection for cine in group for detection in cine.settled.values()]


def _heart(stack: Sequence[_Cine]) -> Heart | None:
    regions = [detection.left for detection in _settled(stack) if detection.left]
    return Heart(regions, heart_size(_settled(stack))) if regions else None


def _start(group: Sequence[_Cine], find: Callable[[list[Section]], Search[list[Detection]]]) -> Search[None]:
    """Settle a frame of each plane, or a second in its place if the first shows no ventricle.

    What follows sees only the labels. So it is the same whether they were found now or were passed in.
    """
    unsettled: list[tuple[_Cine, int]] = []
    for phase in SEARCH.starting_phases:
        if all(cine.settled for cine in group) and any(detection.left for detection in _settled(group)):
            return
        frames = {cine: int(phase * len(cine.labels)) for cine in group}
        if all(frame in cine.settled for cine, frame in frames.items()):
            continue
        for cine, frame in unsettled:
            del cine.settled[frame]
        unsettled = [(cine, frame) for cine, frame in frames.items() if frame not in cine.settled]
        imaged = [cine for cine in group if cine.section.image is not None]
        detections = yield from find([at_frames(cine.section, [frames[cine]]) for cine in imaged])
        for cine, frame in unsettled:
            paint(cine.section, {frame: detections[imaged.index(cine)]})
        yield from together(cine.measure([frame]) for cine, frame in unsettled)


def _finish(group: Sequence[_Cine], heart: Heart | None) -> Search[None]:
    if not all(cine.is_finished for cine in group):
        size = max(heart_size(_settled(group)), heart.size if heart else 0)
        found = yield from track([cine.section for cine in group], [cine.settled for cine in group], size)
        for cine, detections in zip(group, found, strict=True):
            paint(cine.section, detections)
