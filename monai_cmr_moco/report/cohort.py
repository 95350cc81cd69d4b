"""The cohort page, in full and in a form that holds aggregates only."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Final
from urllib.parse import quote

from monai_cmr_moco.evaluation.statistics import SIGNIFICANCE
from monai_cmr_moco.report.disclosure import SMALLEST_GROUP, groups, rounded
from monai_cmr_moco.report.distributions import Distributions, Row
from monai_cmr_moco.report.rendering import render

_STATUSES: Final = ("failed", "review", "ok")
_FIGURES: Final = {
    "mcd_before_mm": ("MCD before", 2),
    "mcd_after_mm": ("MCD after", 2),
    "mcd_written_mm": ("MCD of files", 2),
    "ssm_dice_after": ("Dice after", 3),
    "shift_max_mm": ("Largest shift", 1),
    "edv_ml": ("EDV", 0),
    "ef_percent": ("EF", 0),
    "mass_g": ("Mass", 0),
    "rv_ef_percent": ("RV EF", 0),
}
_TEXTS: Final = ("status", "message", "notices", "cause", "result", "decision", "decision_note")


def cohort_pages(rows: Sequence[Row], link: Callable[[str], str | None]) -> tuple[str, str]:
    """The full page and the aggregate one.

    Args:
        rows: The rows of ``summary.csv``. Those of earlier releases may lack columns.
        link: Gives the path, relative to the page, of the best file to look at for a study.
    """
    distributions = Distributions(rows)
    corrected = [row for row in rows if row["status"] != "failed"]
    shared = {
        "methods": sorted({row.get("method") or "unknown" for row in corrected}),
        "versions": sorted({row.get("version") or "unknown" for row in corrected}),
        "significance": SIGNIFICANCE,
    }

    def page(template: str, smallest: int, **values: object) -> str:
        return render(template, **shared, **_counts(rows, smallest), charts=distributions.charts(smallest), **values)

    return page("cohort.html", 1, table=_table(rows, link)), page("cohort_aggregate.html", SMALLEST_GROUP)


def _counts(rows: Sequence[Row], smallest: int) -> dict[str, object]:
    def merged(counts: Iterable[tuple[str, int]]) -> dict[tuple[str, ...], int]:
        classes = dict(counts)
        names, found = tuple(classes), groups(list(classes.values()), smallest)
        return {names[group.start : group.stop]: group.count for group in found}

    def frequent(words: Iterable[str]) -> dict[str, int]:
        return {word: rounded(count, smallest) for word, count in Counter(words).most_common() if count >= smallest}

    statuses = Counter(row["status"] for row in rows)
    causes = Counter(row.get("cause") or "unknown" for row in rows if row["status"] == "failed")
    return {
        "smallest": smallest,
        "total": rounded(len(rows), smallest),
        "statuses": merged((status, statuses[status]) for status in _STATUSES),
        "causes": merged(causes.most_common()),
        "notices": frequent(code for row in rows for code in dict.fromkeys((row.get("notices") or "").split())),
        "decisions": frequent(row["decision"] for row in rows if row.get("decision") in ("accept", "reject")),
    }


def _table(rows: Sequence[Row], link: Callable[[str], str | None]) -> dict[str, object]:
    """What ``cohort.js`` lists, by column and in the order of the names. Figures that no study has are left out."""
    rows = sorted(rows, key=lambda row: _natural(row["study"]))
    figures = {name: form for name, form in _FIGURES.items() if any(row.get(name) is not None for row in rows)}
    paths = (None if row["status"] == "failed" else link(row["study"]) for row in rows)
    columns = {
        "study": [row["study"].encode(errors="replace").decode() for row in rows],  # as in the summary
        "address": [f"./{quote(path, errors='surrogateescape')}" if path else "" for path in paths],
        **{name: [row.get(name) or "" for row in rows] for name in _TEXTS},
        # NaN, which differs from itself, is no JSON.
        **{name: [value if (value := row.get(name)) == value else None for row in rows] for name in figures},
    }
    return {"figures": figures, "columns": columns}


def _natural(name: str) -> list[str | int]:
    """A key by which ``patient_9`` comes before ``patient_10``."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name.casefold()))]
