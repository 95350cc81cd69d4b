"""The before-and-after views of a study, as images and lines that the picture and the report both draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np
from PIL import Image

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, is_left_ventricle
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.report.drawing import for_display, outlines, resampled, runs
from monai_cmr_moco.report.framing import Framing

SIZE: Final = 300
SHORT_AXIS_COLOUR: Final = "#ff5a3c"
LONG_AXIS_COLOUR: Final = "#2ee6a6"
FLAGGED_COLOUR: Final = "#ffd23c"

_MARGIN = 1.3
_SMALLEST_WIDTH_MM = 80.0
_USUAL_SLICE_DISTANCE_MM = 10.0


@dataclass(frozen=True, eq=False)
class Stroke:
    """A line through ``points`` (N, 2), in pixels from the panel's top left corner."""

    points: Floats
    colour: str
    width: float


@dataclass(frozen=True, eq=False)
class Panel:
    """A grey image of ``SIZE`` × ``SIZE``, lines over it, and slice numbers at their heights on its left edge."""

    image: Image.Image
    strokes: list[Stroke] = field(default_factory=list)
    numbers: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PanelPair:
    """One view of the study at the planes' original and corrected positions."""

    title: str
    before: Panel
    after: Panel


def panel_pairs(result: Result) -> list[PanelPair]:
    """Each long-axis plane under the short-axis slices that cross it, then two cuts through the stack."""
    planes, shifts = result.study.planes, result.correction.shifts.cpu().numpy()
    before = for_display([section.at([0]) for section in result.sections])
    after = result.correction.apply(before)
    flagged = {position for notice in result.notices if notice.needs_review for position in notice.planes}
    framing = Framing.of(after)
    pixel_mm = max(_MARGIN * framing.size_mm, _SMALLEST_WIDTH_MM) / SIZE
    old, new = (
        [
            (plane.index, sections[position], FLAGGED_COLOUR if position in marked else SHORT_AXIS_COLOUR)
            for position, plane in enumerate(planes)
            if plane.view == "sa"
        ]
        for sections, marked in ((before, set()), (after, flagged))
    )
    pairs, sideways = [], np.cross(framing.up, after[0].affine[:3, 0].numpy())
    for position, plane in enumerate(planes):
        if plane.view != "sa":
            affine = after[position].affine.numpy()
            in_plane = geometry.pixel_to_world(affine, geometry.world_to_pixel(affine, framing.centre))
            window = _window(in_plane, geometry.plane_normal(affine), framing.up, pixel_mm)
            sideways = window[:3, 0]
            colour = FLAGGED_COLOUR if position in flagged else LONG_AXIS_COLOUR
            unmoved = geometry.translated(window, -shifts[position])
            first = _long_axis_panel(before[position], LONG_AXIS_COLOUR, old, unmoved)
            pairs.append(PanelPair(plane.name, first, _long_axis_panel(after[position], colour, new, window)))

    along = f"stack, cut along {pairs[-1].title}" if pairs else "stack, cut lengthwise"
    for title, normal in ((along, np.cross(framing.up, sideways)), ("stack, cut across it", sideways)):
        window = _window(framing.centre, geometry.unit(normal), framing.up, pixel_mm)
        pairs.append(PanelPair(title, _stack_panel(old, window), _stack_panel(new, window)))
    return pairs


def _window(centre: Floats, normal: Floats, up: Floats, pixel_mm: float) -> Floats:
    """The affine of a panel on the plane through ``centre``, with the base of the heart at the top."""
    right = geometry.unit(np.cross(up, normal) + 1e-9)
    down = np.cross(right, normal)
    # Whichever way a file stores its axes, the patient's left and back lie to the right.
    right *= np.sign(right @ [-1, -1, 0.01])
    window = np.eye(4)
    window[:3, :3] = np.column_stack([right * pixel_mm, down * pixel_mm, normal])
    window[:3, 3] = centre - window[:3, :2] @ [SIZE / 2, SIZE / 2]
    return window


def _long_axis_panel(section: Section, colour: str, stack: Sequence[tuple[int, Section, str]], window: Floats) -> Panel:
    panel, labels = Panel(resampled(section, window, (SIZE, SIZE))), section.labels[0].numpy()
    for ring in (*outlines(labels == BLOOD_POOL), *outlines(is_left_ventricle(labels))):
        points = geometry.pixel_to_world(section.affine.numpy(), ring)
        panel.strokes.append(Stroke(geometry.world_to_pixel(window, points), colour, 1.5))
    for number, cut, colour in stack:
        line = _crossing(cut, window)
        for label, width in ((BLOOD_POOL, 1), (MYOCARDIUM, 5)):
            found = runs(cut, geometry.pixel_to_world(window, line), label)
            panel.strokes.extend(Stroke(line[run], colour, width) for run in found)
        panel.numbers[number] = line[0, 1]
    return panel


def _stack_panel(stack: Sequence[tuple[int, Section, str]], window: Floats) -> Panel:
    """Each slice as a band that reaches halfway to its neighbours, with the endocardium traced from band to band."""
    panel = Panel(Image.new("L", (SIZE, SIZE)))
    crossings = sorted(((_crossing(cut[1], window), cut) for cut in stack), key=lambda pair: pair[0][:, 1].mean())
    heights = np.array([line[:, 1].mean() for line, _ in crossings])
    half = np.median(np.diff(heights)) if len(stack) > 1 else _USUAL_SLICE_DISTANCE_MM / np.linalg.norm(window[:3, 1])
    half /= 2
    edges = np.round([heights[0] - half, *(heights[1:] + heights[:-1]) / 2, heights[-1] + half]).clip(0, SIZE)
    ends = []
    for (line, (number, cut, colour)), height, top, bottom in zip(
        crossings, heights, edges[:-1], edges[1:], strict=True
    ):
        if bottom > top:
            band = resampled(cut, geometry.translated(window, top * window[:3, 1]), (SIZE, int(bottom - top)))
            panel.image.paste(band, (0, int(top)))
        panel.numbers[number] = height
        pool = runs(cut, geometry.pixel_to_world(window, line), BLOOD_POOL)
        if len(pool):
            ends.append(line[[pool[0, 0], pool[-1, 1]]])
            panel.strokes.extend(Stroke(end + np.array([[0, -2.5], [0, 2.5]]), colour, 5) for end in ends[-1])
    if len(ends) > 1:
        panel.strokes[:0] = [Stroke(side, SHORT_AXIS_COLOUR, 1.5) for side in np.stack(ends, axis=1)]
    return panel


def _crossing(section: Section, window: Floats) -> Floats:
    """Points (SIZE, 2) from the panel's left edge to its right, along the line in which ``section`` crosses it."""
    normal = geometry.plane_normal(section.affine.numpy())
    across, down = normal @ window[:3, :2]
    x = np.arange(SIZE, dtype=float)
    y = (normal @ (section.affine.numpy()[:3, 3] - window[:3, 3]) - across * x) / (down or 1e-9)
    return np.column_stack([x, y.clip(-SIZE, 2 * SIZE)])
