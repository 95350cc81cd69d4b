"""Finding the ventricle while showing the network as few pixels as is safe.

A coarse look at one whole image says where the heart is. The network then sees only a window around it, in each slice
and frame. Wherever the result leaves doubt that the window held the whole ventricle, it sees the whole image instead.
No other view has a say, so a view's findings are the same alone as in its study.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor
from torch.nn import functional

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import affine_of
from monai_cmr_moco.segmentation.finding import SURE, Finding
from monai_cmr_moco.segmentation.network import STRIDE
from monai_cmr_moco.segmentation.runner import Runner
from monai_cmr_moco.segmentation.window import Window

COARSE_ZOOM = 1.75
"""How much larger a pixel is in the coarse look. Training includes this scale."""

_MARGIN = 14  # pixels of context around the ventricle
_CLEARANCE = 4  # a ventricle with less context than this may have been cut
_SCRAP_AREA = 150  # pixels; a smaller finding is not worth a second look, however unsure
_LONG_AXIS_REACH = 27  # pixels, half a ventricle's length: a coarse look at a long axis often finds only a part
_SCOUTED_AT = (0.5, 0.3, 0.7)  # the places in a stack to look at, until one shows a ventricle


@dataclass(eq=False)
class Search:
    """The search of one canvas: where the network looks, and what it has found in each frame so far."""

    canvas: Section
    findings: list[Finding | None] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.affine = affine_of(self.canvas)
        self.whole = self.window = Window.whole(self.canvas.pixels.shape)

    def aim(self, outline: Floats) -> None:
        """Look around the shadow of ``outline`` (N, 3), in RAS mm."""
        self.window = Window.around(geometry.world_to_pixel(self.affine, outline), _MARGIN, self.whole.shape)

    def reach(self, corners: Floats) -> Floats:
        """Where the ventricle may lie, in RAS mm, if a part of it has these ``corners`` in pixels."""
        if self.canvas.view != "sa":
            corners = np.vstack([corners, corners.mean(axis=0) + _LONG_AXIS_REACH * np.array([[-1], [1]])])
        return geometry.pixel_to_world(self.affine, corners)

    def outline(self, finding: Finding) -> Floats:
        return geometry.pixel_to_world(self.affine, finding.box.corners)

    def needs_more_context(self, finding: Finding | None) -> bool:
        """Whether the window may have cut the ventricle, or left the network unsure of it."""
        if finding is None:
            return 0 in self.window.shape
        return (finding.confidence < SURE and finding.area > _SCRAP_AREA) or self.may_cut(finding)

    def may_cut(self, finding: Finding) -> bool:
        return not self.window.contains(Window.around(finding.box.corners, _CLEARANCE, self.whole.shape, step=1))


def stack_normal(searches: Sequence[Search]) -> Floats:
    """The direction in which slices are ordered. It comes from a canvas, so no storage order shows in it."""
    return geometry.unit(np.cross(*searches[0].affine[:3, :2].T))


def in_stack_order(searches: Sequence[Search]) -> list[Search]:
    normal = stack_normal(searches)
    return sorted(searches, key=lambda search: search.affine[:3, 3] @ normal)


def search_stacks(run: Runner, stacks: Sequence[Sequence[Search]]) -> None:
    """Fill in the findings of ``stacks``: each is the slices of a short-axis stack, or one long-axis plane."""
    stacks = [in_stack_order(stack) for stack in stacks]
    searches = [search for stack in stacks for search in stack]
    scouted = _scout(run, stacks)
    _search_frames(run, [(search, 0) for search in searches])
    _follow_long_axes(run, searches)

    doubted = [search for stack, scout in zip(stacks, scouted, strict=True) for search in _doubted(stack, scout)]
    _search_whole(run, [(search, 0) for search in doubted])
    for stack in stacks:
        _aim_again(stack, doubted_or_lost=[s for s in stack if s in doubted or s.window == s.whole])

    later = [(search, frame) for search in searches for frame in range(1, len(search.canvas.pixels))]
    _search_frames(run, later)
    _search_whole(
        run, [(search, frame) for search, frame in later if search.needs_more_context(search.findings[frame])]
    )


def _search_frames(run: Runner, frames: list[tuple[Search, int]]) -> None:
    found = run([(search.canvas.pixels[frame], search.window) for search, frame in frames])
    for (search, _), finding in zip(frames, found, strict=True):
        search.findings.append(finding)


def _follow_long_axes(run: Runner, searches: Sequence[Search]) -> None:
    """Where a long-axis finding runs into its window's edge, look once more around it: a quarter of a whole image."""
    cut = []
    for search in searches:
        if search.canvas.view != "sa" and (finding := search.findings[0]) and search.may_cut(finding):
            search.aim(search.reach(finding.box.corners))
            search.findings.clear()
            cut.append((search, 0))
    _search_frames(run, cut)


def _search_whole(run: Runner, frames: list[tuple[Search, int]]) -> None:
    frames = [(search, frame) for search, frame in frames if search.window != search.whole]
    found = run([(search.canvas.pixels[frame], search.whole) for search, frame in frames])
    for (search, frame), finding in zip(frames, found, strict=True):
        search.findings[frame] = finding


def _coarse(image: Tensor) -> Tensor:
    size = [max(1, round(length / COARSE_ZOOM / STRIDE)) * STRIDE for length in image.shape]
    return functional.interpolate(image[None, None], size, mode="bilinear")[0, 0]


def _scout(run: Runner, stacks: Sequence[Sequence[Search]]) -> list[Search | None]:
    """Aim each stack at what a coarse look finds. Returns the slice that showed it, for each stack."""
    scouted: list[Search | None] = [None] * len(stacks)
    tried: set[Search] = set()
    for place in _SCOUTED_AT:
        pending = {index: stack[int(place * len(stack))] for index, stack in enumerate(stacks) if not scouted[index]}
        pending = {index: search for index, search in pending.items() if search not in tried}
        tried.update(pending.values())
        images = [_coarse(search.canvas.pixels[0]) for search in pending.values()]
        found = run([(image, Window.whole(image.shape)) for image in images])
        for (index, search), image, finding in zip(pending.items(), images, found, strict=True):
            if finding and finding.pool_area:
                corners = (finding.box.corners + 0.5) * np.divide(search.whole.shape, image.shape) - 0.5
                for member in stacks[index]:
                    member.aim(search.reach(corners))
                scouted[index] = search
    return scouted


def _doubted(stack: Sequence[Search], scouted: Search | None) -> list[Search]:
    """The slices whose window may have missed or cut the ventricle in the first frame."""
    sure = [index for index, search in enumerate(stack) if search.findings[0] and search.findings[0].convincing]
    if scouted is None or stack.index(scouted) not in sure:
        return list(stack)
    return [
        search
        for index, search in enumerate(stack)
        if search.needs_more_context(search.findings[0]) or (sure[0] < index < sure[-1] and index not in sure)
    ]


def _aim_again(stack: Sequence[Search], doubted_or_lost: list[Search]) -> None:
    """For the later frames, aim at what the whole first frame showed, and at the stack's widest ventricle."""
    sure = {search: found for search in stack if (found := search.findings[0]) and found.convincing}
    widest = max(sure, key=lambda search: sure[search].area, default=None)
    for search in doubted_or_lost:
        if widest is None:
            search.window = search.whole
        else:
            search.aim(np.concatenate([each.outline(sure[each]) for each in (widest, search) if each in sure]))
