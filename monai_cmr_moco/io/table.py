"""Text files and CSV tables, read as editors and spreadsheets save them, and written so that none runs a cell."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Final, NamedTuple

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_file

MAX_TABLE_BYTES: Final = 500_000_000  # a summary of 100,000 studies has about 40 MB
_DELIMITERS: Final = ",;\t"
_MOST_TITLE_LINES: Final = 50
_FORMULA_STARTS: Final = ("=", "+", "-", "@", "\t", "\r")


class Table(NamedTuple):
    """A table's headings, and each row that is not blank with the number of its line. All cells are as typed."""

    columns: list[str]
    rows: Iterator[tuple[int, list[str]]]

    @property
    def keys(self) -> list[str]:
        """The headings in lower case and without surrounding spaces."""
        return [column.strip().lower() for column in self.columns]


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """The content of a file in UTF-8, UTF-16 or Windows' western code page."""
    from charset_normalizer import from_bytes  # most runs read no text

    if path.stat().st_size > max_bytes:
        raise MocoError(f"{path} is over the limit of {max_bytes / 1e6:g} MB of text.")
    match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise MocoError(f"{path} is not a text file; save it as CSV (UTF-8).")
    return str(match)


def read_table(path: Path, heading: str, max_bytes: int = MAX_TABLE_BYTES) -> Table:
    """The table that starts at the first line with the column ``heading``, which also shows its delimiter."""
    stream = StringIO(read_text(path, max_bytes), newline="")
    for number, line in zip(range(1, _MOST_TITLE_LINES), stream, strict=False):
        for delimiter in _DELIMITERS:
            columns = next(_rows(path, StringIO(line), delimiter, number - 1), (0, []))[1]
            table = Table(columns, _rows(path, stream, delimiter, number))
            if heading in table.keys:
                return table
    raise MocoError(f"{path} has no column {heading}; keep the row of headings, and save it as CSV (UTF-8).")


def _rows(path: Path, stream: StringIO, delimiter: str, lines_before: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield lines_before + reader.line_num, cells
    except csv.Error as error:
        raise MocoError(f"{path}, line {lines_before + reader.line_num}: {error}.") from None


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write ``rows`` as UTF-8 CSV, whole or not at all.

    A missing, None or NaN value leaves its cell empty, and floats get up to six decimals. Text that a spreadsheet
    would run as a formula gets a leading apostrophe.
    """
    with staged_file(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        # Adding zero turns -0.0 into 0.0.
        return None if math.isnan(value) else round(float(value), 6) + 0.0
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
