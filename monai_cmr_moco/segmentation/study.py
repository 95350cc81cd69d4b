"""The order in which a study is labelled: its stacks and then its views, each in one frame and then in the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import REFERENCE_DIRECTION, affine_of, at_frames
from monai_cmr_moco.segmentation.detection import Detection
from monai_cmr_moco.segmentation.looking import whole_image
from monai_cmr_moco.segmentation.painting import paint
from monai_cmr_moco.segmentation.rounds import Search, together
from monai_cmr_moco.segmentation.search import Finder, Heart, heart_size
from monai_cmr_moco.segmentation.tracking import Frames, track

Known = Mapping[int, Tensor]
"""Labels (X, Y) that are settled, by frame."""

_STARTING_PHASES = (0, 0.5)


@dataclass(frozen=True, eq=False)
class _Cine:
    """A plane whose labels are being filled in, with the ventricles of the frames that are settled so far."""

    image: Section
    labels: Tensor
    settled: Frames

    def measure(self, frames: Sequence[int]) -> Search[None]:
        labelled = replace(self.image, labels=self.labels)
        self.settled.update(zip(frames, (yield [whole_image(labelled, frame) for frame in frames]), strict=True))

    @property
    def is_finished(self) -> bool:
        return len(self.settled) == len(self.labels)


def label_study(images: Sequence[Section], known: Sequence[Known]) -> Search[list[Tensor]]:
    """The labels (frames, X, Y) of each of a study's ``images``."""
    cines = [_Cine(image, torch.zeros_like(image.pixels, dtype=torch.uint8).contiguous(), {}) for image in images]
    for cine, given in zip(cines, known, strict=True):
        for frame, labels in given.items():
            cine.labels[frame] = labels
    yield from together(cine.measure(list(given)) for cine, given in zip(cines, known, strict=True))

    stacks = _stacks([cine for cine in cines if cine.image.view == "sa"])
    views = [[cine] for cine in cines if cine.image.view != "sa"]
    yield from together(_start(stack, Finder.find_stack) for stack in stacks)
    heart = max(filter(None, map(_heart, stacks)), key=lambda heart: len(heart.sections), default=None)
    yield from together(_start(view, lambda finder: finder.find_view(heart)) for view in views)
    yield from together(_finish(group, heart if group in views else None) for group in [*stacks, *views])
    return [cine.labels for cine in cines]


def _stacks(slices: list[_Cine]) -> list[list[_Cine]]:
    """The sets of parallel slices, each in the order of their positions."""
    stacks = []
    while slices:
        first = affine_of(slices[0].image)
        stack = [
            cine for cine in slices if geometry.angle_between(first, affine_of(cine.image)) < geometry.SAME_VIEW_DEGREES
        ]
        normal = geometry.plane_normal(first)
        normal *= np.copysign(1, normal @ REFERENCE_DIRECTION)  # so that no storage order shows in the result
        stacks.append(sorted(stack, key=lambda cine: affine_of(cine.image)[:3, 3] @ normal))
        slices = [cine for cine in slices if cine not in stack]
    return stacks


def _settled(group: Sequence[_Cine]) -> list[Detection]:
    return [detection for cine in group for detection in cine.settled.values()]


def _heart(stack: Sequence[_Cine]) -> Heart | None:
    regions = [detection.left for detection in _settled(stack) if detection.left]
    return Heart(regions, heart_size(_settled(stack))) if regions else None


def _start(group: Sequence[_Cine], find: Callable[[Finder], Search[list[Detection]]]) -> Search[None]:
    """Settle a frame of each plane, and a second if the first shows no ventricle.

    What follows sees only the labels. So it is the same whether they were found now or were passed in.
    """
    for phase in _STARTING_PHASES:
        if all(cine.settled for cine in group) and any(detection.left for detection in _settled(group)):
            return
        frames = [int(phase * len(cine.labels)) for cine in group]
        if all(frame in cine.settled for cine, frame in zip(group, frames, strict=True)):
            continue
        found = yield from find(
            Finder([at_frames(cine.image, [frame]) for cine, frame in zip(group, frames, strict=True)])
        )
        new = [
            (cine, frame, each)
            for cine, frame, each in zip(group, frames, found, strict=True)
            if frame not in cine.settled
        ]
        for cine, frame, detection in new:
            paint(cine.labels, cine.image, {frame: detection})
        yield from together(cine.measure([frame]) for cine, frame, _ in new)


def _finish(group: Sequence[_Cine], heart: Heart | None) -> Search[None]:
    if not all(cine.is_finished for cine in group):
        size = heart.size if heart else heart_size(_settled(group))
        found = yield from track([cine.image for cine in group], [cine.settled for cine in group], size)
        for cine, detections in zip(group, found, strict=True):
            paint(cine.labels, cine.image, detections)
