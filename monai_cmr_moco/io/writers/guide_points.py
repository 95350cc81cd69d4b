"""biv-me's guide-point files, written back with every position shifted and everything else as it was."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final

import numpy as np

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import LPS_TO_RAS, Floats
from monai_cmr_moco.io.files import StudyFile, decoding
from monai_cmr_moco.io.guide_points import is_slice_info, read_points, read_slice_info
from monai_cmr_moco.io.writers.matching import find_plane
from monai_cmr_moco.io.writers.shifts import PlaneShift

MARK_FILE: Final = "cmr-moco-corrected.txt"
"""These files have no header in which to say that they are corrected, so this file beside them says it."""

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_POSITION = r'([ \t"]+)'.join([_NUMBER] * 3)
_POINT = re.compile(r'((?:^|(?<=\r))(?:\xef\xbb\xbf|\ufeff)?[ \t"]*)' + _POSITION, re.MULTILINE)
_SLICE = re.compile(r'((?:frame|slice)ID:?[ \t"]*(?P<id>\d+)[^\r\n]*?ImagePositionPatient[ \t"]+)' + _POSITION, re.I)


def planes_of_slices(info: StudyFile, planes: Sequence[PlaneShift], tolerance_mm: float) -> dict[int, PlaneShift]:
    """The planes that the slices of a ``SliceInfoFile.txt`` lie in, by slice ID."""
    found = {key: find_plane(affine, None, planes, tolerance_mm) for key, affine in read_slice_info(info).items()}
    return {key: plane for key, plane in found.items() if plane}


def write_guide_points(files: Sequence[StudyFile], shifts: Mapping[int, PlaneShift], folder: Path) -> None:
    """Write one folder's ``files`` under their own names. ``shifts`` are by slice ID; other slices stay put."""
    in_lps = {key: LPS_TO_RAS[:3, :3] @ plane.shift for key, plane in shifts.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        moved = _moved_slices if is_slice_info(file.basename) else _moved_points
        with decoding(file), file.open() as stream:
            content = stream.read()
        # Latin-1 keeps every byte of any encoding in which numbers are ASCII.
        encoding = {BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "latin-1")
        (folder / file.basename).write_bytes(moved(file, content.decode(encoding, "replace"), in_lps).encode(encoding))
    note = 'These guide points are corrected for breath-hold motion. In biv-me, set shifting = "none".\n'
    (folder / MARK_FILE).write_text(note, encoding="utf-8")


def _moved_slices(_: StudyFile, content: str, shifts: Mapping[int, Floats]) -> str:
    return _SLICE.sub(lambda match: _moved(match, shifts.get(int(match["id"]))), content)


def _moved_points(file: StudyFile, content: str, shifts: Mapping[int, Floats]) -> str:
    points = read_points(file)
    leading = np.array([match[1::2] for match in _POINT.findall(content)], dtype=float).reshape(-1, 3)
    if not np.array_equal(leading @ LPS_TO_RAS[:3, :3], points.positions):
        raise StudyError(f"{file.name} does not have x, y and z as its first three columns.", "unsupported file")
    slice_ids = iter(points.slice_ids.tolist())
    return _POINT.sub(lambda match: _moved(match, shifts.get(next(slice_ids))), content)


def _moved(match: re.Match[str], shift: Floats | None) -> str:
    if shift is None or not shift.any():
        return match[0]
    position = list(match.groups()[-5:])
    position[::2] = (f"{float(value) + step:.5f}" for value, step in zip(position[::2], shift.tolist(), strict=True))
    return match[1] + "".join(position)
