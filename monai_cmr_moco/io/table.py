"""Text files and CSV tables, as editors and spreadsheets save them."""

import csv
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Final, NamedTuple

from charset_normalizer import from_bytes

from monai_cmr_moco.core.errors import MocoError

MAX_TABLE_BYTES: Final = 500_000_000  # a summary of 100,000 studies has about 40 MB
_DELIMITERS: Final = ",;\t"
_MOST_TITLE_LINES: Final = 50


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
