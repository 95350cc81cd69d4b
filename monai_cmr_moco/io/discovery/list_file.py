"""A text file or a spreadsheet's CSV that lists studies, one in a row."""

import csv
import os
import re
from pathlib import Path
from typing import Final

from charset_normalizer import from_bytes

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.io import limits

_HEADING: Final = re.compile(r"(study|subject|patient|case)?[ _]?(path|folder|dir|directory|file|input)s?|stud(y|ies)")
_DELIMITERS: Final = "\t;,"


def is_list_file(name: str) -> bool:
    return name.lower().endswith((".txt", ".csv", ".tsv", ".lst", ".list"))


def read_list(path: Path) -> list[Path]:
    """The paths in a list. Relative ones start from the list's folder or, if none is there, the working folder.

    A table may have further columns and a heading; its column of paths is the one whose cells exist.
    """
    limits.check_limit(path.name, path.stat().st_size, limits.MAX_TEXT_BYTES, "bytes of text")
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise MocoError(f"{path} is not a text file; save the list as CSV (UTF-8).")
    lines = [line for line in map(str.strip, str(text).splitlines()) if line and not line.startswith(("#", "sep="))]
    try:
        tables = [list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)) for delimiter in _DELIMITERS]
    except csv.Error as error:
        raise MocoError(f"{path} is not a list of studies: {error}.") from None
    columns = [[line.strip('"') for line in lines]]
    for rows in tables:
        width = min(max(map(len, rows), default=0), 50)
        columns += [[row[n].strip() for row in rows if row[n:] and row[n].strip()] for n in range(width)]
    options = [(base, column) for base in (path.parent, Path.cwd()) for column in columns]
    base, column = max(options, key=lambda option: _existing(*option))
    if not _existing(base, column):
        raise MocoError(f"{path} lists no study that exists; give one folder or zip file in each row.")
    first = next(n for n, cell in enumerate(column) if _exists(base, cell))
    headings = [n for n, cell in enumerate(column[:first]) if _HEADING.fullmatch(cell.lower())]
    return [_path(base, cell) for cell in column[max(headings, default=-1) + 1 :]]


def _path(base: Path, cell: str) -> Path:
    return base / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 - Path's raises on an unknown user.


def _exists(base: Path, cell: str) -> bool:
    return os.path.exists(_path(base, cell))  # noqa: PTH110 - Path's raises on a name that is too long.


def _existing(base: Path, cells: list[str]) -> int:
    return sum(_exists(base, cell) for cell in cells[:1000])
