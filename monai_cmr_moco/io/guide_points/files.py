"""Files of points on contours, in LPS millimetres.

biv-me has ``GPFile_<frame>.txt`` beside ``SliceInfoFile.txt``. The Cardiac Atlas Project's older tools have
``GP_ED.txt`` and ``GP_ES.txt`` beside ``SliceInfo.txt``.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import numpy as np

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import LPS_TO_RAS, Floats, pose_affine
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import DAMAGED, StudyFile, decoding

_POINTS_NAME: Final = re.compile(r"(?:GPFile_(\d+)|GP_(E[DS]))\.txt", re.IGNORECASE)
_SLICE_INFO_NAMES: Final = ("sliceinfofile.txt", "sliceinfo.txt")
_COLUMNS: Final = {"x": 0, "y": 1, "z": 2, "contour type": 3, "sliceid": 4}
_SLICE_LINE: Final = re.compile(
    r"(?:frame|slice)ID:?\s*(\d+)(?:\.0)?\s.*ImagePositionPatient(.*)ImageOrientationPatient(.*)Pixel ?Spacing(.*)",
    re.IGNORECASE,
)


def frame_of(name: str) -> int | None:
    """The frame number in the name of a file of guide points, or None for any other name."""
    if match := _POINTS_NAME.fullmatch(name):
        return int(match[1]) if match[1] else ("ED", "ES").index(match[2].upper())
    return None


def is_slice_info(name: str) -> bool:
    return name.lower() in _SLICE_INFO_NAMES


def is_guide_point_file(name: str) -> bool:
    """Whether a name, with or without folders, is that of guide points or of their slices."""
    if not name.lower().endswith(".txt"):
        return False
    name = name.rpartition("/")[2]
    return is_slice_info(name) or frame_of(name) is not None


@dataclass(frozen=True, eq=False)
class GuidePoints:
    """The points of one frame.

    Attributes:
        positions: (points, 3) in RAS+ mm.
        contours: (points,) their contour types, such as ``SAX_LV_ENDOCARDIAL``.
        slice_ids: (points,) the slices that they lie on.
    """

    positions: Floats
    contours: np.ndarray
    slice_ids: np.ndarray

    def on(self, slice_ids: Collection[int], *endings: str) -> Floats:
        """The positions on the slices of these IDs whose contour type ends in one of ``endings``."""
        on_slice = np.isin(self.slice_ids, list(slice_ids))
        wanted = np.array([contour.endswith(endings) for contour in self.contours[on_slice]], dtype=bool)
        return self.positions[on_slice][wanted]


def read_points(path: Path | StudyFile) -> GuidePoints:
    """Read one ``GPFile_<frame>.txt``, with or without its header line."""
    file = StudyFile.at(path)
    positions: list[list[float]] = []
    columns, contours, slice_ids = dict(_COLUMNS), [], []
    for number, line in _lines(file):
        cells = [cell.strip(' "') for cell in line.split("\t")] if "\t" in line else line.split()
        header = [cell.lower().replace("frameid", "sliceid") for cell in cells]
        if "x" in header and not positions:
            columns.update((name, header.index(name)) for name in _COLUMNS if name in header and "\t" in line)
            continue
        try:
            x, y, z, contour, slice_id = (cells[column] for column in columns.values())
            position = [float(x), float(y), float(z)]
            if not all(abs(value) < 1e4 for value in position) or not 0 <= float(slice_id) < 1e6:
                raise ValueError(line)
        except (ValueError, IndexError):
            raise _bad_line(file, number, "x, y, z, a contour type and a slice, separated by tabs") from None
        positions.append(position)
        contours.append(contour.upper())
        slice_ids.append(int(float(slice_id)))
    in_ras = np.reshape(positions, (-1, 3)) @ LPS_TO_RAS[:3, :3]
    return GuidePoints(in_ras, np.array(contours, dtype=object), np.array(slice_ids, dtype=int))


def read_slice_info(path: Path | StudyFile) -> dict[int, Floats]:
    """The affine of each slice in a ``SliceInfoFile.txt``, by its ID."""
    file = StudyFile.at(path)
    affines: dict[int, Floats] = {}
    for number, line in _lines(file):
        affine = None
        if match := _SLICE_LINE.search(line.replace('"', " ")):
            with suppress(ValueError):
                position, orientation, spacing = ([float(cell) for cell in part.split()] for part in match.groups()[1:])
                affine = pose_affine(position, orientation, spacing[:2])
        if match is None or affine is None:
            raise _bad_line(file, number, "a slice's ID, position, orientation and pixel spacing")
        if not np.allclose(affines.setdefault(int(match[1]), affine), affine, atol=0.01):
            raise _bad_line(file, number, "a new slice, but an earlier one at another position")
    return affines


def _lines(file: StudyFile) -> Iterator[tuple[int, str]]:
    limits.check_limit(file.name, file.size, limits.MAX_TEXT_BYTES, "bytes of text")
    with decoding(file), file.open() as stream:
        content = stream.read()
    text = content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", "replace")
    return ((number, line) for number, line in enumerate(text.splitlines(), start=1) if line.strip())


def _bad_line(file: StudyFile, number: int, expected: str) -> StudyError:
    return StudyError(f"{file.name}, line {number}, does not hold {expected}.", DAMAGED)


@dataclass(eq=False)
class GuidePointFiles:
    """The files of all frames, by frame from 0. Each is parsed once, for all its slices."""

    files: dict[int, StudyFile]
    _parsed: dict[int, GuidePoints] = field(default_factory=dict)

    @classmethod
    def among(cls, files: Sequence[StudyFile]) -> "GuidePointFiles":
        files = [file for file in files if file.basename.lower().startswith("gpfile")] or files  # The newer kind.
        numbered = {frame: file for file in files if (frame := frame_of(file.basename)) is not None}
        return cls({frame - min(numbered): file for frame, file in numbered.items()})

    def points(self, frame: int) -> GuidePoints | None:
        if frame in self.files and frame not in self._parsed:
            self._parsed[frame] = read_points(self.files[frame])
        return self._parsed.get(frame)
