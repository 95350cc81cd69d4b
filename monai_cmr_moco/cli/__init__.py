"""The ``cmr-moco`` command: arguments and messages only."""

import sys

import typer

from monai_cmr_moco.cli.commands.apply import apply
from monai_cmr_moco.cli.commands.build_shape_model import build_shape_model
from monai_cmr_moco.cli.commands.compare import compare
from monai_cmr_moco.cli.commands.correct import correct
from monai_cmr_moco.cli.commands.demo import demo
from monai_cmr_moco.cli.commands.inspect import inspect
from monai_cmr_moco.cli.commands.pack import pack
from monai_cmr_moco.cli.commands.simulate import simulate
from monai_cmr_moco.cli.commands.summarize import summarize
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.startup import collect_garbage_rarely, yield_idle_cores


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Correct breath-hold motion in cardiac cine MRI.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in (correct, inspect, apply, summarize, demo, simulate, compare, build_shape_model, pack):
        app.command()(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Always ends in ``SystemExit``."""
    if arguments is None:  # this is the program, and no call from another
        collect_garbage_rarely()
        yield_idle_cores()
    try:
        build_app()(arguments, prog_name="cmr-moco")
    except (MocoError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
