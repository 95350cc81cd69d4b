"""Still views of a study, as images and lines that the picture and the report both draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, RIGHT_VENTRICLE, is_left_ventricle
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.report.drawing import COLOURS, for_display, outlines, resampled, runs
from monai_cmr_moco.report.framing import Framing

SIZE: Final = 300
"""The side of a before-and-after panel, in pixels."""

_MARGIN: Final = 1.3
_MARGIN_WITH_RIGHT_VENTRICLE: Final = 1.6
_USUAL_SLICE_DISTANCE_MM: Final = 10.0
_NUMBER_WIDTH, _NUMBER_HEIGHT = 18, 12

_DRAWN: "WeakKeyDictionary[Result, Panels]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Stroke:
    """A line through ``points`` (N, 2), in pixels from the panel's top left corner."""

    points: Floats
    colour: str
    width: float


@dataclass(frozen=True, eq=False)
class Panel:
    """A square grey image, lines over it, and the centres of slice numbers along its left edge."""

    image: Image.Image
    strokes: list[Stroke] = field(default_factory=list)
    numbers: dict[int, tuple[float, float]] = field(default_factory=dict)

    def add_number(self, number: int, height: float) -> None:
        """Write a slice's number in the first of three columns that has room for it."""
        taken = {x for x, y in self.numbers.values() if abs(height - y) < _NUMBER_HEIGHT}
        if free := {(column + 0.5) * _NUMBER_WIDTH for column in range(3)} - taken:
            self.numbers[number] = (min(free), height)


@dataclass(frozen=True, eq=False)
class PanelPair:
    """One view of the study at the planes' original and corrected positions."""

    title: str
    before: Panel
    after: Panel


class Panels:
    """Draws a result at the first of the frames that were aligned. Planes are given by their positions in the study.

    Attributes:
        before: The sections as they are shown, at their original positions.
        after: The same at their corrected positions.
        framing: Where the ventricle lies after correction.
        flagged: The planes that a notice asks the reader to look at.
        stack: The short-axis slices.
        views: The long-axis planes: first those in which the ventricle was found.
    """

    def __init__(self, result: Result) -> None:
        self._planes = result.study.planes
        self.before = for_display([section.at([0]) for section in result.sections])
        self.after = result.correction.apply(self.before)
        self.framing = Framing.of(self.after)
        self.flagged = {position for notice in result.notices if notice.needs_review for position in notice.planes}
        self.stack = [position for position, plane in enumerate(self._planes) if plane.view == "sa"]
        views = [position for position, plane in enumerate(self._planes) if plane.view != "sa"]
        self.views = sorted(views, key=lambda position: not self.shows_ventricle(position))
        self._view_pairs: dict[int, PanelPair] = {}

    @staticmethod
    def of(result: Result) -> "Panels":
        """The result's panels, which are kept while it lives, so that the picture and the report draw them once."""
        if result not in _DRAWN:
            _DRAWN[result] = Panels(result)
        return _DRAWN[result]

    def shows_ventricle(self, position: int) -> bool:
        return bool(is_left_ventricle(self.before[position].labels.numpy()).any())

    def pairs(self, views: Sequence[int]) -> list[PanelPair]:
        """These long-axis planes under the slices that cross them, then cuts through the stack."""
        self._view_pairs |= {at: self._view_pair(at) for at in views if at not in self._view_pairs}
        return [*(self._view_pairs[position] for position in views), *self._cut_pairs]

    @cached_property
    def _cut_pairs(self) -> list[PanelPair]:
        septum, anterior, _ = self.framing.axes
        normals = {"septum to lateral wall": anterior, "anterior to inferior": septum}
        if len(self.views) < 2:
            normals |= {"at 45°": geometry.unit(anterior + septum), "at 135°": geometry.unit(anterior - septum)}
        pairs = []
        for title, normal in normals.items():
            window = self.framing.window(normal, self.framing.centre, _MARGIN * self.framing.size_mm, SIZE)
            pairs.append(PanelPair(f"stack, {title}", self._cut(self.before, window), self._cut(self.after, window)))
        return pairs

    def face_on(self, position: int, pixels: int) -> Panel:
        """A plane with its contours."""
        section = self.after[position]
        window = self._window(section, _MARGIN_WITH_RIGHT_VENTRICLE, pixels)
        return Panel(resampled(section, window, (pixels, pixels)), self._contours(position, window))

    def _window(self, section: Section, margin: float, pixels: int) -> Floats:
        affine = section.affine.numpy()
        return self.framing.window(geometry.plane_normal(affine), affine[:3, 3], margin * self.framing.size_mm, pixels)

    def _colour(self, position: int) -> str:
        view = "short_axis" if position in self.stack else "long_axis"
        return COLOURS["flagged" if position in self.flagged else view]

    def _contours(self, position: int, window: Floats) -> list[Stroke]:
        section, colour = self.after[position], self._colour(position)
        affine, labels = section.affine.numpy(), section.labels[0].numpy()
        regions = (
            (labels == RIGHT_VENTRICLE, COLOURS["right_ventricle"]),
            (labels == BLOOD_POOL, colour),
            (is_left_ventricle(labels), colour),
        )
        return [
            Stroke(geometry.world_to_pixel(window, geometry.pixel_to_world(affine, ring)), colour, 1.5)
            for mask, colour in regions
            if mask.any()
            for ring in outlines(mask)
        ]

    def _view_pair(self, position: int) -> PanelPair:
        """The window moves with the view, so that both panels share its image and contours."""
        old, new = self.before[position], self.after[position]
        window = self._window(new, _MARGIN, SIZE)
        image, contours = resampled(new, window, (SIZE, SIZE)), self._contours(position, window)
        before, after = Panel(image, list(contours)), Panel(image, list(contours))
        self._add_slices(before, self.before, geometry.translated(window, (old.affine - new.affine)[:3, 3].numpy()))
        self._add_slices(after, self.after, window)
        suffix = "" if self.shows_ventricle(position) else ": no ventricle was found"
        return PanelPair(self._planes[position].name + suffix, before, after)

    def _add_slices(self, panel: Panel, sections: Sequence[Section], window: Floats) -> None:
        for position in self.stack:
            line, colour = _crossing(sections[position], window), self._colour(position)
            pool, wall, right = runs(sections[position], geometry.pixel_to_world(window, line))
            panel.strokes.extend(Stroke(line[run], COLOURS["right_ventricle"], 1) for run in right)
            panel.strokes.extend(Stroke(line[run], colour, 1) for run in pool)
            panel.strokes.extend(Stroke(line[run], colour, 5) for run in wall)
            panel.add_number(self._planes[position].index, line[0, 1])

    def _cut(self, sections: Sequence[Section], window: Floats) -> Panel:
        """Each slice as a band that reaches halfway to its neighbours, with the endocardium traced across them."""
        panel, lines = Panel(Image.new("L", (SIZE, SIZE))), {at: _crossing(sections[at], window) for at in self.stack}
        order = sorted(lines, key=lambda position: lines[position][:, 1].mean())
        heights = np.array([lines[position][:, 1].mean() for position in order])
        distances = np.diff(heights) if len(order) > 1 else _USUAL_SLICE_DISTANCE_MM / np.linalg.norm(window[:3, 1])
        half = np.median(distances) / 2
        edges = np.round([heights[0] - half, *(heights[1:] + heights[:-1]) / 2, heights[-1] + half]).clip(0, SIZE)
        ends = []
        for position, height, top, bottom in zip(order, heights, edges[:-1], edges[1:], strict=True):
            section, line = sections[position], lines[position]
            if bottom > top:
                band = resampled(section, geometry.translated(window, top * window[:3, 1]), (SIZE, int(bottom - top)))
                panel.image.paste(band, (0, int(top)))
            panel.add_number(self._planes[position].index, height)
            pool, _, _ = runs(section, geometry.pixel_to_world(window, line))
            if len(pool):
                ends.append(line[[pool[0, 0], pool[-1, 1]]])
                tick = np.array([[0, -2.5], [0, 2.5]])
                panel.strokes.extend(Stroke(end + tick, self._colour(position), 5) for end in ends[-1])
        if len(ends) > 1:
            panel.strokes[:0] = [Stroke(side, COLOURS["short_axis"], 1.5) for side in np.stack(ends, axis=1)]
        return panel


def _crossing(section: Section, window: Floats) -> Floats:
    """Points (SIZE, 2) from the panel's left edge to its right, along the line in which ``section`` crosses it."""
    affine = section.affine.numpy()
    normal = geometry.plane_normal(affine)
    across, down = normal @ window[:3, :2]
    x = np.arange(SIZE, dtype=float)
    y = (normal @ (affine[:3, 3] - window[:3, 3]) - across * x) / (down or 1e-9)
    return np.column_stack([x, y.clip(-SIZE, 2 * SIZE)])
