"""The files that describe a whole output folder: ``summary.csv`` and the cohort pages."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from monai_cmr_moco.cohort.decisions import DECISIONS, load_decisions
from monai_cmr_moco.cohort.summary_table import read_users_columns, write_summary
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.pipeline.output_folder import PICTURE, REPORT, SHIFTS, OutputFolder
from monai_cmr_moco.pipeline.summary import Summary

SUMMARY: Final = "summary.csv"
PAGE: Final = "cohort.html"
AGGREGATE_PAGE: Final = "cohort_aggregate.html"


def summarize(output: Path, *, pages: bool = True) -> list[Summary]:
    """Rebuild ``summary.csv``, and both forms of the cohort page, from the results and decisions in ``output``."""
    folder = OutputFolder(output)
    summaries = _with_decisions(folder)
    if not summaries and not folder.exists:
        raise MocoError(f"{output} holds no results of cmr-moco correct.")
    write_summary(output / SUMMARY, summaries)
    if pages:
        _write_pages(output, summaries)
    return summaries


def check_overview(folder: OutputFolder) -> None:
    """Before a run, refuse what would keep it from ending well, and note which results the decisions are on."""
    for path in (folder.path / name for name in (SUMMARY, PAGE, AGGREGATE_PAGE)):
        if path.exists() and not folder.exists and not folder.summaries():
            raise MocoError(f"{path} is not from cmr-moco, and would be replaced; choose another output folder.")
    read_users_columns(folder.path / SUMMARY)
    if (folder.path / DECISIONS).exists():
        _with_decisions(folder)


def conclusion(summaries: Sequence[Summary], output: Path) -> str:
    """The number of studies of each status, and what to open next."""
    counts = Counter(summary["status"] for summary in summaries)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", "review", "failed"))
    reports = [output / summary["study"] / REPORT for summary in summaries[:2] if summary["status"] != "failed"]
    pages = [page for page in (*reports * (len(summaries) == 1), output / PAGE) if page.exists()]
    return f"{tally}. See {output / SUMMARY}" + (f", and open {pages[0]}" if pages else "")


def _with_decisions(folder: OutputFolder) -> list[Summary]:
    summaries = folder.summaries()
    results = {row["study"]: row["result"] or "" for row in reversed(summaries)}  # a result precedes a namesake
    decisions = load_decisions(folder.path, results)
    for summary in summaries:
        if decision := decisions.pop(summary["study"], None):
            summary["decision"] = decision.on(summary["result"] or "")
            summary["decision_note"] = decision.note
    return summaries


def _write_pages(output: Path, summaries: list[Summary]) -> None:
    from monai_cmr_moco.report.cohort import cohort_pages  # its statistics are slow to import

    def link(study: str) -> str | None:
        return next((f"{study}/{name}" for name in (REPORT, PICTURE, SHIFTS) if (output / study / name).exists()), None)

    for name, page in zip((PAGE, AGGREGATE_PAGE), cohort_pages(summaries, link), strict=True):
        with staged_file(output / name) as path:
            path.write_text(page, encoding="utf-8", errors="replace")
