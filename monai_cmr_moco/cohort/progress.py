"""What the user sees while a cohort runs."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from time import monotonic
from typing import Final

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from monai_cmr_moco.pipeline.summary import Summary

_LISTED_STUDIES: Final = 20  # in a larger cohort, only the studies that need attention get a line
_LOG_SECONDS: Final = 60


def describe(summary: Summary) -> str:
    """A study's outcome in one line."""
    line = f"{summary['study']}: {summary['status']}"
    if summary["mcd_before_mm"] is not None and summary["mcd_after_mm"] is not None:
        line += f", contour distance {summary['mcd_before_mm']:.2f} -> {summary['mcd_after_mm']:.2f} mm"
        if summary["mcd_written_mm"] is not None:
            line += f" ({summary['mcd_written_mm']:.2f} in the files)"
    if summary["edv_ml"] is not None:
        line += f", EDV {summary['edv_ml']:.0f} ml"
    if summary["ef_percent"] is not None:
        line += f", EF {summary['ef_percent']:.0f}%"
    return f"{line}: {summary['message']}" if summary["message"] else line


def show_progress(summaries: Iterable[Summary], total: int) -> Iterator[Summary]:
    """Pass ``summaries`` on, with a bar on a terminal, and with a line a minute in a log."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), "studies in", TimeElapsedColumn(), "remaining", TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, logged = bar.add_task("", total=total), monotonic()
        for done, summary in enumerate(summaries, 1):
            bar.advance(task)
            if total <= _LISTED_STUDIES or summary["status"] != "ok":
                console.print(describe(summary))
            if not console.is_terminal and monotonic() - logged > _LOG_SECONDS:
                remaining, logged = timedelta(seconds=bar.tasks[0].time_remaining or 0), monotonic()
                console.print(f"{done}/{total} studies, about {remaining} remaining")
            yield summary
