"""The before-and-after picture of one study."""

from pathlib import Path
from textwrap import wrap
from unicodedata import combining, normalize

from PIL import Image, ImageDraw, ImageFont

from monai_cmr_moco.core.result import Result
from monai_cmr_moco.report.panels import FLAGGED_COLOUR, LONG_AXIS_COLOUR, SHORT_AXIS_COLOUR, SIZE, Panel, panel_pairs

_BACKGROUND, _TEXT, _MUTED = "#12171d", "#f2f5f8", "#9fadbb"
_GAP, _LEFT, _LINE = 6, 110, 22
_CHARACTER_WIDTH = 8
# Pillow draws lines without anti-aliasing, so panels are drawn larger and then reduced.
_OVERSAMPLING = 2


def write_picture(result: Result, path: Path) -> None:
    """Write a PNG of each long-axis plane and two cuts through the stack, before above after."""
    pairs = panel_pairs(result)
    width = _LEFT + len(pairs) * (SIZE + _GAP)
    reasons = [result.describe(notice) for notice in result.notices if notice.needs_review]
    concerns = wrap(_printable("; ".join(reasons)), width // _CHARACTER_WIDTH, max_lines=3, placeholder=" ...")
    top = 74 + len(concerns) * _LINE
    picture = Image.new("RGB", (width, top + 2 * (SIZE + _GAP) + 30), _BACKGROUND)
    draw = ImageDraw.Draw(picture)
    large, small = ImageFont.load_default(22), ImageFont.load_default(15)

    verdict, colour = ("Needs review", FLAGGED_COLOUR) if concerns else ("Aligned", LONG_AXIS_COLOUR)
    draw.text((14, 12), verdict, colour, large)
    draw.text((34 + large.getlength(verdict), 12), _printable(result.study.name), _TEXT, large)
    for number, line in enumerate(concerns):
        draw.text((14, 46 + number * _LINE), line, FLAGGED_COLOUR, small)
    for row, state in enumerate(("before", "after")):
        y = top + row * (SIZE + _GAP)
        draw.text((14, y + SIZE // 2 - 36), state.capitalize(), _TEXT, large)
        if distance := result.figures.get(f"mcd_{state}_mm"):
            draw.multiline_text((14, y + SIZE // 2 - 4), f"MCD\n{distance:.2f} mm", _MUTED, small)
        for column, pair in enumerate(pairs):
            picture.paste(_drawn(getattr(pair, state)), (_LEFT + column * (SIZE + _GAP), y))
    for column, pair in enumerate(pairs):
        draw.text((_LEFT + column * (SIZE + _GAP) + SIZE // 2, top - 7), pair.title, _TEXT, small, anchor="ms")
    x: float = _LEFT
    for words, colour in (
        ("Short-axis myocardium", SHORT_AXIS_COLOUR),
        (" should lie between the ", _MUTED),
        ("long-axis contours", LONG_AXIS_COLOUR),
        (", and the stack's walls should run smoothly.", _MUTED),
    ):
        draw.text((x, picture.height - 27), words, colour, small)
        x += small.getlength(words)
    picture.save(path, "PNG", compress_level=1)


def _printable(text: str) -> str:
    """One line of ASCII, which is all that Pillow's own font has."""
    letters = "".join(letter for letter in normalize("NFKD", text) if not combining(letter))
    return " ".join(letters.split()).encode("ascii", errors="replace").decode()


def _drawn(panel: Panel) -> Image.Image:
    image = panel.image.resize((SIZE * _OVERSAMPLING,) * 2, Image.Resampling.NEAREST).convert("RGB")
    draw = ImageDraw.Draw(image)
    for stroke in panel.strokes:
        draw.line((stroke.points * _OVERSAMPLING).ravel().tolist(), stroke.colour, round(stroke.width * _OVERSAMPLING))
    image = image.reduce(_OVERSAMPLING)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(11)
    for number, height in panel.numbers.items():
        draw.rectangle((0, height - 6, 17, height + 6), _BACKGROUND)
        draw.text((9, height), str(number), _TEXT, font, anchor="mm")
    return image
