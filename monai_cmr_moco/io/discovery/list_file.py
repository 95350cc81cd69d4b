"""A text file or a spreadsheet's CSV that lists studies, one in a row."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.io import limits

_OWNER: Final = r"study|subject|patient|case|dicom|image|data"
_HEADINGS: Final = (  # The first kind that a table has decides.
    re.compile(rf"({_OWNER})?[ _]?(path|folder|dir|directory|file|input|location)s?"),
    re.compile(r"stud(y|ies)"),
)
_ROWS_COMPARED: Final = 1000
_MOST_COLUMNS: Final = 50
_LONGEST_LINE: Final = 100_000


def is_list_file(name: str) -> bool:
    return name.lower().endswith((".txt", ".csv", ".tsv", ".lst", ".list"))


@dataclass(frozen=True)
class _Column:
    """One way to read the paths from a list. Without a delimiter, each line is a path."""

    base: Path
    delimiter: str
    position: int
    cells: tuple[str, ...]

    def path(self, cell: str) -> Path:
        return self.base / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 - Path's raises on unknown users.

    def exists(self, cell: str) -> bool:
        return os.path.exists(self.path(cell))  # noqa: PTH110 - Path's raises on a name that is too long.

    def heading(self, kind: re.Pattern[str]) -> int | None:
        """The place of its heading among its cells, before which there may be titles but no path."""
        for place, cell in enumerate(self.cells):
            if kind.fullmatch(cell.lower()) and (self.delimiter or not self.exists(cell)):
                return place
            if self.exists(cell):
                break
        return None

    @property
    def is_row_number(self) -> bool:
        numbers = [int(cell) for cell in self.cells[-20:] if cell.isdecimal() and len(cell) < 8]
        counts_up = bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        return bool(self.delimiter) and counts_up and numbers[-1] <= len(self.cells)


def read_list(path: Path) -> list[Path]:
    """The paths in a list. Relative ones start from its folder or, if more are there, from the working folder.

    In a table, a heading such as ``path`` tells their column. Without one, it is the only column whose cells exist.
    """
    from monai_cmr_moco.io.table import read_text  # charset_normalizer is slow to import.

    text = read_text(path, limits.MAX_TEXT_BYTES)
    try:
        column, skipped = _column_of_paths(path, list(islice(_lines(text), _ROWS_COMPARED)))
        cells = _cells(_rows(_lines(text), column.delimiter), column.position)
        listed = list(islice(cells, skipped, skipped + limits.MAX_LISTED_STUDIES + 1))
    except csv.Error as error:
        raise MocoError(f"{path} is not a list of studies: {error}.") from None
    limits.check_limit(path.name, len(listed), limits.MAX_LISTED_STUDIES, "rows in one list")
    return [column.path(cell) for cell in dict.fromkeys(listed)]


def _lines(text: str) -> Iterator[str]:
    for match in re.finditer(r"[^\r\n]+", text):
        if match.end() - match.start() > _LONGEST_LINE:
            raise csv.Error(f"it has a line of over {_LONGEST_LINE:,} characters")
        if (line := match[0]).strip() and not line.lstrip(' "').startswith(("#", "sep=")):
            yield line


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ([line.strip().strip('"')] for line in lines)


def _cells(rows: Iterable[list[str]], position: int) -> Iterator[str]:
    return filter(None, (row[position].strip() for row in rows if len(row) > position))


def _column_of_paths(path: Path, lines: list[str]) -> tuple[_Column, int]:
    """The column, and how many of its first cells are titles and headings."""
    counts: dict[tuple[str, ...], tuple[int, _Column]] = {}
    for delimiter in ("", "\t", ";", ","):
        rows = [row[:_MOST_COLUMNS] for row in _rows(lines, delimiter)]
        width = max(map(len, rows), default=0)
        for position in range(width if width > 1 or not delimiter else 0):
            cells = tuple(_cells(rows, position))
            options = (_Column(base, delimiter, position, cells) for base in (path.parent, Path.cwd()))
            counts.setdefault(cells, max(((sum(map(c.exists, cells)), c) for c in options), key=lambda pair: pair[0]))
    ranked = sorted(counts.values(), key=lambda pair: -pair[0])
    kind = next((kind for kind in _HEADINGS if any(column.heading(kind) is not None for _, column in ranked)), None)
    ranked = [(count, column) for count, column in ranked if not kind or column.heading(kind) is not None]
    if not ranked or not ranked[0][0]:
        raise MocoError(f"{path} lists no study that exists; give one folder or zip file in each row.")
    count, best = ranked[0]
    heading = best.heading(kind) if kind else None
    rivals = [other for n, other in ranked[1:] if 2 * n >= count and other.delimiter == best.delimiter]
    if rivals or (heading is None and best.is_row_number):
        raise MocoError(f"{path} does not tell which of its columns holds the studies; give that one the heading path.")
    return best, 0 if heading is None else heading + 1
