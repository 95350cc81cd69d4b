"""``cmr-moco summarize``."""

from pathlib import Path
from typing import Annotated

import typer


def summarize(output: Annotated[Path, typer.Argument(help="An output folder of 'correct'.")]) -> None:
    """Rebuild summary.csv and the cohort pages from the results and decisions.csv in a folder."""
    from monai_cmr_moco.cohort import overview

    summaries = overview.summarize(output)
    typer.echo(overview.conclusion(summaries, output))
