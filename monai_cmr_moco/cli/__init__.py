"""The ``cmr-moco`` command: arguments and messages only."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from monai_cmr_moco.cli import commands
from monai_cmr_moco.errors import MocoError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Correct breath-hold motion in cardiac cine MRI.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Always ends in ``SystemExit``."""
    try:
        build_app()(arguments, prog_name="cmr-moco")
    except (MocoError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
