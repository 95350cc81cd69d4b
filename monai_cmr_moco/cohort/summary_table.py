"""``summary.csv``, with the columns that the user has added to it."""

from collections import UserString, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Final

from monai_cmr_moco.cohort.sheets import StudyNames
from monai_cmr_moco.io.table import read_table, write_table
from monai_cmr_moco.pipeline.summary import COLUMNS, Summary

_COLUMNS_OF_RELEASE_0_1: Final = COLUMNS[: COLUMNS.index("cause") + 1]
# What is typed into these stays, unless decisions.csv has a say on that study.
_OPEN_TO_TYPING: Final = ("decision", "decision_note")


def write_summary(path: Path, summaries: Sequence[Summary]) -> None:
    """Replace the table. The user's cells stay as they were typed, also in rows whose study is gone."""
    columns, by_study = read_users_columns(path)
    names = StudyNames(summary["study"] for summary in summaries)
    by_study = {names.find(cell) or cell: cells for cell, cells in by_study.items()}
    rows: list[Mapping[str, object]] = [
        {**by_study.pop(summary["study"], {}), **{key: value for key, value in summary.items() if value is not None}}
        for summary in summaries
    ]
    rows += [{"study": UserString(study), **cells} for study, cells in by_study.items() if cells.keys() & columns]
    write_table(path, [*COLUMNS, *columns], rows)


def read_users_columns(path: Path) -> tuple[list[str], dict[str, dict[str, UserString]]]:
    """The headings that the user added, and the user's cells by study. As they are no ``str``, none is escaped."""
    if not path.exists() or not path.stat().st_size:
        return [], {}
    table = read_table(path, "study")
    keys = table.keys
    known = COLUMNS if {"result", "version"} <= set(keys) else _COLUMNS_OF_RELEASE_0_1
    ours = {keys.index(column): column for column in known if column in keys}
    added: dict[int, str] = {}
    for index, key in enumerate(keys):
        if key and index not in ours:
            added[index] = _free_heading(table.columns[index].strip(), added.values())
    study = keys.index("study")
    by_study: dict[str, dict[str, UserString]] = defaultdict(dict)
    for _, cells in table.rows:
        for index, cell in enumerate(cells):
            if cell and (index not in ours or ours[index] in _OPEN_TO_TYPING):
                heading = ours.get(index) or added.setdefault(index, _free_heading("unnamed", added.values()))
                by_study["".join(cells[study : study + 1])].setdefault(heading, UserString(cell))
    return list(added.values()), by_study


def _free_heading(heading: str, taken: Collection[str]) -> str:
    while heading.lower() in COLUMNS or heading in taken:
        heading += "_yours"
    return heading
