from pathlib import Path
from typing import Annotated

import typer


def apply(
    shifts: Annotated[Path, typer.Argument(help="A shifts.csv that cmr-moco correct wrote.")],
    files: Annotated[
        list[Path],
        typer.Argument(help="NIfTI, NRRD, MetaImage, DICOM or SEG files, or folders of these or of guide points."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the corrected copies.")],
    labels: Annotated[
        bool | None,
        typer.Option("--labels/--images", help="What the files hold. By default, few distinct values mean labels."),
    ] = None,
) -> None:
    """Apply a study's saved shifts to other files of its planes, such as another tool's labels."""
    from monai_cmr_moco.io.writers import apply_shifts

    outcomes = apply_shifts(shifts, files, output, None if labels is None else "labels" if labels else "images")
    dicom = [outcome for outcome in outcomes if outcome.content == "DICOM"]
    for outcome in outcomes:
        if outcome.content == "DICOM":  # Too many to list, and often named by their UIDs.
            continue
        if outcome.moved:
            typer.echo(f"{output / outcome.name}: {outcome.content}, {outcome.moved} of {outcome.total} slices moved")
        else:
            typer.echo(f"{outcome.name}: not written, since it lies in none of the planes")
    if dicom:
        written = sum(outcome.moved > 0 for outcome in dicom)
        typer.echo(f"{output}: {written} of {len(dicom)} DICOM files lie in the planes, and were written")
