from pathlib import Path
from typing import Annotated

import typer

from monai_cmr_moco.cli.choices import LabelValuesOption, make_choices


def compare(
    sets: Annotated[
        list[Path], typer.Argument(help="Each a set of studies: a folder of them, a list file or one study.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the tables and plots.")],
    frames: Annotated[str, typer.Option(help="The frames to align on, such as 0,12.")] = "0",
    bundles: Annotated[Path | None, typer.Option(help="Retrained bundles to use as the networks.")] = None,
    shape_model: Annotated[Path | None, typer.Option(help="A model from build-shape-model.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 and so on.")] = "auto",
    label_values: LabelValuesOption = None,
) -> None:
    """Compare no correction, NMI, and ssd and joint on your own and the networks' labels: the paper's Table 2."""
    from functools import partial

    from rich.console import Console
    from rich.progress import track

    from monai_cmr_moco.comparison import compare_sets, named_sets
    from monai_cmr_moco.pipeline.settings import Settings, parse_frames

    choices = make_choices(None, None, None, label_values, one_exam=False)
    settings = Settings(
        frames=parse_frames(frames), bundles=bundles, shape_model=shape_model, device=device, choices=choices
    )
    console = Console(stderr=True)
    bar = partial(track, description="Comparing", console=console, transient=True, disable=not console.is_terminal)
    comparison = compare_sets(named_sets(sets), output, settings, bar)
    typer.echo(f"{comparison.markdown()}\nThe tables, tests and plots are in {output}")
    for failure in comparison.failures:
        typer.echo(f"Failed: {failure}", err=True)
    if comparison.failures:
        raise typer.Exit(1)
