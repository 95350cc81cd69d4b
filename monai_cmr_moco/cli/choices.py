"""The options that override what is read, for every command that reads studies."""

from typing import TYPE_CHECKING, Annotated, cast

import typer

from monai_cmr_moco.core.errors import MocoError

if TYPE_CHECKING:
    from monai_cmr_moco.core.views import View
    from monai_cmr_moco.io import Choices

_PANEL = "What is read (SOURCE is a series number, a file or a folder, as cmr-moco inspect prints it)"

ViewOption = Annotated[
    list[str] | None,
    typer.Option("--view", metavar="SOURCE=VIEW", help="Use it as sa, 2ch, 3ch or 4ch.", rich_help_panel=_PANEL),
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="SOURCE", help="Use it though it would be left out.", rich_help_panel=_PANEL),
]
LeaveOutOption = Annotated[
    list[str] | None, typer.Option("--leave-out", metavar="SOURCE", help="Do not use it.", rich_help_panel=_PANEL)
]
LabelValuesOption = Annotated[
    str | None,
    typer.Option(
        "--label-values",
        metavar="POOL,MYOCARDIUM[,RV]",
        help="The values in your label files, such as 3,2 or, with a right ventricle, 3,2,1.",
        rich_help_panel=_PANEL,
    ),
]
OneExamOption = Annotated[
    bool,
    typer.Option(
        "--one-exam",
        help="Take all series to be of one patient, exam and state, as after an anonymiser renumbered each.",
        rich_help_panel=_PANEL,
    ),
]


def make_choices(
    view: list[str] | None,
    keep: list[str] | None,
    leave_out: list[str] | None,
    label_values: str | None,
    one_exam: bool,
) -> "Choices":
    """The overrides that these options stand for."""
    from monai_cmr_moco.io import Choices

    return Choices(
        views=tuple(map(_source_and_view, view or ())),
        keep=tuple(keep or ()),
        leave_out=tuple(leave_out or ()),
        label_values=None if label_values is None else _values(label_values),
        one_exam=one_exam,
    )


def _source_and_view(text: str) -> tuple[str, "View"]:
    source, _, view = text.rpartition("=")
    if not source:
        raise MocoError(f"--view takes SOURCE=VIEW, such as 16001=3ch, not {text!r}.")
    return source, cast("View", view.strip().lower().removeprefix("la_"))


def _values(text: str) -> tuple[int, ...]:
    values = text.split(",")
    if len(values) not in (2, 3) or not all(value.strip().isdecimal() for value in values):
        raise MocoError(f"--label-values takes two whole numbers, such as 3,2, or three, not {text!r}.")
    return tuple(map(int, values))
