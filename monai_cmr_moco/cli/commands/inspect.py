"""``cmr-moco inspect``."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monai_cmr_moco.cli.choices import (
    KeepOption,
    LabelValuesOption,
    LeaveOutOption,
    OneExamOption,
    ViewOption,
    make_choices,
)
from monai_cmr_moco.core.errors import StudyError

if TYPE_CHECKING:
    from monai_cmr_moco.core.study import Study, StudyLocation


def inspect(
    studies: Annotated[list[Path], typer.Argument(metavar="STUDY...", help="What you would give to correct.")],
    use_labels: Annotated[bool, typer.Option("--use-labels", help="Use the label files beside the images.")] = False,
    bundles: Annotated[Path | None, typer.Option(help="A folder of your own segmentation bundles.")] = None,
    view: ViewOption = None,
    keep: KeepOption = None,
    leave_out: LeaveOutOption = None,
    label_values: LabelValuesOption = None,
    one_exam: OneExamOption = False,
) -> None:
    """Show the planes that would be used, the view of each, and what is left out and why."""
    choices = make_choices(view, keep, leave_out, label_values, one_exam)

    from monai_cmr_moco.io import find_studies
    from monai_cmr_moco.io.reading import check_views, survey_study
    from monai_cmr_moco.segmentation import Segmenter
    from monai_cmr_moco.selection import check_user_labels, select_planes

    segmenter, failed = Segmenter(bundles), False
    for location in find_studies(studies):
        try:
            study = select_planes(survey_study(location, choices, use_labels=use_labels), segmenter)
            study = check_user_labels(study, segmenter.segment)
            _show(study)
            _show_paths(location, " ".join(item.source for item in study.left_out))
            check_views(study)
        except StudyError as error:
            typer.echo(f"{location.name} cannot be corrected: {_printable(str(error))}\n", err=True)
            _show_paths(location, str(error))
            failed = True
    raise typer.Exit(failed)


def _show(study: "Study") -> None:
    from monai_cmr_moco.core.geometry import pixel_spacing

    typer.secho(study.name, bold=True)
    planes = [
        (
            plane.view,
            str(plane.index),
            plane.source,
            "{} x {}".format(*plane.shape),
            "{:.2f} x {:.2f}".format(*pixel_spacing(plane.affine)),
            str(plane.frame_count),
            "yours" if plane.labels else "networks",
        )
        for plane in study.planes
    ]
    _table(("View", "Slice", "Source", "Pixels", "Spacing (mm)", "Frames", "Labels"), planes)
    _table(("Left out", "Reason"), [(note.source, note.reason) for note in study.left_out])
    _table(("Notes",), [(notice.reason,) for notice in study.notices if not notice.needs_review])
    _table(("Needs a review",), [(notice.reason,) for notice in study.notices if notice.needs_review])
    _table(("Label files that move with the images",), [(path.name,) for path in study.label_files])


def _show_paths(location: "StudyLocation", text: str) -> None:
    """Where the files lie that ``text`` calls by their number. No other command shows this: paths may hold names."""
    from monai_cmr_moco.io.files import is_archive
    from monai_cmr_moco.io.listing import list_files, walk

    paths: dict[str, str] = {}
    if mentioned := set(re.findall(r"(?:zip )?file \d+", text)):
        with suppress(StudyError):
            archives = (path for path in walk(location.paths[0]) if is_archive(path.name) and path.is_file())
            paths.update((f"zip file {place}", str(path)) for place, path in enumerate(archives, start=1))
            paths.update((file.alias, file.name) for file in list_files(location))
    _table(("File", "Path"), [(alias, path) for alias, path in paths.items() if alias in mentioned])


def _table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
    # Plain columns, never wrapped or cut, so that a source can be copied into an option.
    if rows:
        lines = [[_printable(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            typer.echo("  " + "  ".join(map(str.ljust, line, widths)).rstrip())
        typer.echo()


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
