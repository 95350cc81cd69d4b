"""The files that describe a whole output folder: ``summary.csv`` and the cohort page."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.io.writers.table import write_table
from monai_cmr_moco.pipeline.results import PICTURE, REPORT, SHIFTS, Results
from monai_cmr_moco.pipeline.summary import COLUMNS, Summary

SUMMARY: Final = "summary.csv"
PAGE: Final = "cohort.html"
AGGREGATE_PAGE: Final = "cohort_aggregate.html"


def summarize(output: Path, *, pages: bool = True) -> list[Summary]:
    """Rebuild ``summary.csv``, and both forms of the cohort page, from the results in ``output``."""
    results = Results(output)
    summaries = results.summaries()
    if not summaries and not results.exists:
        raise MocoError(f"{output} holds no results of cmr-moco correct.")
    with staged_file(output / SUMMARY) as path:
        write_table(path, COLUMNS, summaries)
    if pages:
        _write_pages(output, summaries)
    return summaries


def check_overview_is_ours(results: Results) -> None:
    """Refuse a folder, new to us, in which the summary or a page would replace a file of the user's."""
    for path in (results.folder / name for name in (SUMMARY, PAGE, AGGREGATE_PAGE)):
        if path.exists() and not results.exists and not results.summaries():
            raise MocoError(f"{path} is not from cmr-moco, and would be replaced; choose another output folder.")


def tally(summaries: Sequence[Summary]) -> str:
    """The number of studies of each status, in words."""
    counts = Counter(summary["status"] for summary in summaries)
    return ", ".join(f"{counts[status]} {status}" for status in ("ok", "review", "failed"))


def _write_pages(output: Path, summaries: list[Summary]) -> None:
    from monai_cmr_moco.report.cohort import cohort_pages  # its statistics are slow to import

    def link(study: str) -> str | None:
        return next((f"{study}/{name}" for name in (REPORT, PICTURE, SHIFTS) if (output / study / name).exists()), None)

    for name, page in zip((PAGE, AGGREGATE_PAGE), cohort_pages(summaries, link), strict=True):
        with staged_file(output / name) as path:
            path.write_text(page, encoding="utf-8", errors="replace")
