"""The before-and-after views of a study, as images and lines that the picture and the report both draw."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np
from PIL import Image

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.report.sheet import Sheet, long_axis, sheets_of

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


def panel_pairs(aligned: Result) -> list[PanelPair]:
    """Each long-axis plane under the short-axis slices that cross it, then two cuts through the stack."""
    before = sheets_of(aligned)
    shifts = aligned.correction.shifts.cpu().numpy()
    after = [sheet.shifted(shift) for sheet, shift in zip(before, shifts, strict=True)]
    flagged = {before[position].name for concern in aligned.correction.concerns for position in concern.planes}
    centre, up, length = long_axis(after)
    pixel_mm = max(_MARGIN * length, _SMALLEST_WIDTH_MM) / SIZE
    stacks = [[sheet for sheet in sheets if sheet.view == "sa"] for sheets in (before, after)]

    pairs, sideways = [], []
    for old, new, shift in zip(before, after, shifts, strict=True):
        if new.view != "sa":
            in_plane = geometry.pixel_to_world(new.affine, geometry.world_to_pixel(new.affine, centre))
            window = _window(in_plane, geometry.plane_normal(new.affine), up, pixel_mm)
            sideways.append(window[:3, 0])
            image = new.resampled(window, (SIZE, SIZE))
            first = _long_axis_panel(old, image, stacks[0], geometry.translated(window, -shift), ())
            pairs.append(PanelPair(new.name, first, _long_axis_panel(new, image, stacks[1], window, flagged)))

    facing = np.cross(up, sideways[-1])
    for title, normal in ((f"stack, cut along {pairs[-1].title}", facing), ("stack, cut across it", sideways[-1])):
        window = _window(centre, geometry.unit(normal), up, pixel_mm)
        pairs.append(PanelPair(title, _stack_panel(stacks[0], window, ()), _stack_panel(stacks[1], window, flagged)))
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


def _long_axis_panel(
    sheet: Sheet, image: Image.Image, stack: Sequence[Sheet], window: Floats, flagged: Collection[str]
) -> Panel:
    colour = FLAGGED_COLOUR if sheet.name in flagged else LONG_AXIS_COLOUR
    panel = Panel(image, [Stroke(geometry.world_to_pixel(window, line), colour, 1.5) for line in sheet.contours()])
    for cut in stack:
        colour = FLAGGED_COLOUR if cut.name in flagged else SHORT_AXIS_COLOUR
        line = _crossing(cut, window)
        pool, wall = cut.runs(geometry.pixel_to_world(window, line))
        panel.strokes.extend(Stroke(line[run], colour, 1) for run in pool)
        panel.strokes.extend(Stroke(line[run], colour, 5) for run in wall)
        panel.numbers[cut.index] = line[0, 1]
    return panel


def _stack_panel(stack: Sequence[Sheet], window: Floats, flagged: Collection[str]) -> Panel:
    """Each slice as a band that reaches halfway to its neighbours, with the endocardium traced from band to band."""
    panel = Panel(Image.new("L", (SIZE, SIZE)))
    crossings = sorted(((_crossing(cut, window), cut) for cut in stack), key=lambda pair: pair[0][:, 1].mean())
    heights = np.array([line[:, 1].mean() for line, _ in crossings])
    half = np.median(np.diff(heights)) if len(stack) > 1 else _USUAL_SLICE_DISTANCE_MM / np.linalg.norm(window[:3, 1])
    half /= 2
    edges = np.round([heights[0] - half, *(heights[1:] + heights[:-1]) / 2, heights[-1] + half]).clip(0, SIZE)
    ends = []
    for (line, cut), height, top, bottom in zip(crossings, heights, edges[:-1], edges[1:], strict=True):
        if bottom > top:
            band = cut.resampled(geometry.translated(window, top * window[:3, 1]), (SIZE, int(bottom - top)))
            panel.image.paste(band, (0, int(top)))
        panel.numbers[cut.index] = height
        pool, _ = cut.runs(geometry.pixel_to_world(window, line))
        if len(pool):
            ends.append(line[[pool[0, 0], pool[-1, 1]]])
            colour = FLAGGED_COLOUR if cut.name in flagged else SHORT_AXIS_COLOUR
            panel.strokes.extend(Stroke(end + np.array([[0, -2.5], [0, 2.5]]), colour, 5) for end in ends[-1])
    if len(ends) > 1:
        panel.strokes[:0] = [Stroke(side, SHORT_AXIS_COLOUR, 1.5) for side in np.stack(ends, axis=1)]
    return panel


def _crossing(sheet: Sheet, window: Floats) -> Floats:
    """Points (SIZE, 2) from the panel's left edge to its right, along the line in which ``sheet`` crosses it."""
    normal = geometry.plane_normal(sheet.affine)
    across, down = normal @ window[:3, :2]
    x = np.arange(SIZE, dtype=float)
    y = (normal @ (sheet.affine[:3, 3] - window[:3, 3]) - across * x) / (down or 1e-9)
    return np.column_stack([x, y.clip(-SIZE, 2 * SIZE)])
