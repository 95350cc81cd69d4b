"""The before-and-after picture of one study."""

from collections.abc import Sequence
from functools import cache
from math import ceil
from pathlib import Path
from textwrap import wrap
from typing import Final
from unicodedata import combining, normalize

import numpy as np
from imagecodecs import PNG, png_encode
from PIL import Image, ImageDraw, ImageFont

from monai_cmr_moco.core.result import Result
from monai_cmr_moco.report.drawing import COLOURS
from monai_cmr_moco.report.panels import SIZE, Panel, PanelPair, Panels

_BACKGROUND, _TEXT, _MUTED = "#12171d", "#f2f5f8", "#9fadbb"
_GAP, _EDGE, _LEFT, _LINE = 6, 14, 96, 22
_COLUMNS: Final = 5
_MOST_VIEWS: Final = 8
_MOST_SLICES: Final = 30
_SLICE_SIZE: Final = (SIZE - _GAP) // 2
_CHARACTER_WIDTH: Final = 8
# Pillow draws lines without anti-aliasing, so panels are drawn larger and then reduced.
_OVERSAMPLING: Final = 2

_font = cache(ImageFont.load_default)


def write_picture(result: Result, path: Path) -> None:
    """Write a PNG with the verdict, the long-axis planes and the stack before above after, and the slices face-on."""
    panels = Panels.of(result)
    labelled = [position for position in panels.views if panels.shows_ventricle(position)]
    # Planes without a ventricle only fill up the first row.
    views = _at_most(_MOST_VIEWS, panels.views[: max(len(labelled), _COLUMNS - 2)], panels.flagged)
    slices = _at_most(_MOST_SLICES, panels.stack, panels.flagged)
    pairs = panels.pairs(views)
    columns = min(len(pairs), _COLUMNS)
    width = _LEFT + columns * (SIZE + _GAP)
    parts = [
        _heading(result, width),
        *(_pairs(pairs[first : first + columns], width) for first in range(0, len(pairs), columns)),
        _slices(result, panels, slices, width),
        _legend(bool(labelled), len(result.sections) - len(views) - len(slices), width),
    ]
    # Pillow would try every filter on each row, which takes twice as long.
    path.write_bytes(png_encode(np.vstack([np.asarray(part) for part in parts]), level=1, filter=PNG.FILTER.PAETH))


def _at_most(count: int, positions: Sequence[int], flagged: set[int]) -> list[int]:
    """The flagged planes, and an even spread of the others."""
    kept = [position for position in positions if position in flagged][:count]
    others = [position for position in positions if position not in flagged]
    kept += [others[round(place)] for place in np.linspace(0, len(others) - 1, min(len(others), count - len(kept)))]
    return [position for position in positions if position in kept]


def _blank(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (width, height), _BACKGROUND)
    return image, ImageDraw.Draw(image)


def _heading(result: Result, width: int) -> Image.Image:
    reasons = _printable("; ".join(result.describe(notice) for notice in result.notices if notice.needs_review))
    concerns = wrap(reasons, width // _CHARACTER_WIDTH, max_lines=3, placeholder=" ...")
    lines = [(line, COLOURS["flagged"]) for line in concerns] + [(_contour_distances(result), _MUTED)]
    image, draw = _blank(width, 46 + len(lines) * _LINE)
    verdict, colour = ("Needs review", COLOURS["flagged"]) if concerns else ("Aligned", COLOURS["long_axis"])
    draw.text((_EDGE, 12), verdict, colour, _font(22))
    draw.text((34 + _font(22).getlength(verdict), 12), _printable(result.study.name), _TEXT, _font(22))
    for number, (line, colour) in enumerate(lines):
        draw.text((_EDGE, 46 + number * _LINE), line, colour, _font(15))
    return image


def _contour_distances(result: Result) -> str:
    states = {"before": "before", "after": "after the full correction", "written": "in the files as written"}
    known = [
        f"{distance:.2f} mm {state}"
        for name, state in states.items()
        if np.isfinite(distance := result.figures.get(f"mcd_{name}_mm", np.nan))
    ]
    return f"Mean contour distance: {', '.join(known)}" if known else "No contour distance was measured."


def _pairs(pairs: Sequence[PanelPair], width: int) -> Image.Image:
    top = _LINE + _GAP
    image, draw = _blank(width, top + 2 * (SIZE + _GAP))
    for row, state in enumerate(("Before", "After")):
        draw.text((_EDGE, top + row * (SIZE + _GAP) + SIZE // 2), state, _TEXT, _font(22), anchor="lm")
    for column, pair in enumerate(pairs):
        left = _LEFT + column * (SIZE + _GAP)
        draw.text((left + SIZE // 2, top - 7), pair.title, _TEXT, _font(15), anchor="ms")
        image.paste(_drawn(pair.before), (left, top))
        image.paste(_drawn(pair.after), (left, top + SIZE + _GAP))
    return image


def _slices(result: Result, panels: Panels, positions: Sequence[int], width: int) -> Image.Image:
    """The stack face-on. Slices get a little smaller where that saves a row."""
    usual = (width - _LEFT) // (_SLICE_SIZE + _GAP)
    rows = ceil(len(positions) / (usual + 3))
    columns = max(usual, ceil(len(positions) / rows))
    step = (width - _LEFT) // columns
    image, draw = _blank(width, _GAP + rows * step)
    draw.text((_EDGE, step // 2), "Slices", _TEXT, _font(22), anchor="lm")
    for place, position in enumerate(positions):
        panel = panels.face_on(position, step - _GAP)
        panel.add_number(result.study.planes[position].index, 6)
        image.paste(_drawn(panel), (_LEFT + place % columns * step, _GAP + place // columns * step))
    return image


def _legend(has_views: bool, omitted: int, width: int) -> Image.Image:
    phrases = [("The stack's ", _MUTED), ("endocardium", COLOURS["short_axis"]), (" should run smoothly.", _MUTED)]
    if has_views:
        phrases += [(" Short-axis myocardium", COLOURS["short_axis"]), (" should lie between the ", _MUTED)]
        phrases += [("long-axis contours", COLOURS["long_axis"]), (".", _MUTED)]
    if omitted:
        phrases.append((f" Not shown: {omitted} of the planes.", _MUTED))
    image, draw = _blank(width, 30)
    left: float = _LEFT
    for words, colour in phrases:
        draw.text((left, 3), words, colour, _font(15))
        left += _font(15).getlength(words)
    return image


def _printable(text: str) -> str:
    """One line of ASCII, which is all that Pillow's own font has."""
    letters = "".join(letter for letter in normalize("NFKD", text) if not combining(letter))
    return " ".join(letters.split()).encode("ascii", errors="replace").decode()


def _drawn(panel: Panel) -> Image.Image:
    """The panel in colour, with its lines and numbers."""
    image = panel.image.resize((panel.image.width * _OVERSAMPLING,) * 2, Image.Resampling.NEAREST).convert("RGB")
    draw = ImageDraw.Draw(image)
    for stroke in panel.strokes:
        draw.line((stroke.points * _OVERSAMPLING).ravel().tolist(), stroke.colour, round(stroke.width * _OVERSAMPLING))
    image = image.reduce(_OVERSAMPLING)
    draw = ImageDraw.Draw(image)
    for number, (x, y) in panel.numbers.items():
        draw.rectangle((x - 9, y - 6, x + 8, y + 6), _BACKGROUND)
        draw.text((x, y), str(number), _TEXT, _font(11), anchor="mm")
    return image
