from pathlib import Path
from typing import Annotated, cast

import typer

from monai_cmr_moco.cli.choices import LabelValuesOption, make_choices
from monai_cmr_moco.core.errors import MocoError

_MOTION, _SYNTHETIC = "Motion", "Synthetic studies"

_VIEWS, _FRAMES, _SLICES, _SIZE, _SPACING = "sa,2ch,3ch,4ch", 10, 10, (208, 210), 1.8


def _option(text: str, panel: str, *names: str, least: float | None = None) -> object:
    return typer.Option(*names, help=text, min=least, rich_help_panel=panel)


def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the studies.")],
    studies: Annotated[
        list[Path] | None, typer.Argument(help="Your own studies to add motion to. Without any, they are synthetic.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same studies.")] = 0,
    motion_mm: Annotated[float, _option("The SD of the heart's displacement in a breath-hold.", _MOTION)] = 3.0,
    direction: Annotated[
        tuple[float, float, float] | None, _option("Of breathing, as R A S. By default about head to foot.", _MOTION)
    ] = None,
    slices_per_hold: Annotated[int, _option("Neighbouring slices that move together.", _MOTION)] = 1,
    in_plane_only: Annotated[bool, _option("Move no plane along its normal.", _MOTION, "--in-plane-only")] = False,
    count: Annotated[int, _option("How many.", _SYNTHETIC, least=1)] = 1,
    rotation_degrees: Annotated[float, _option("The SD of the heart's rotation.", _SYNTHETIC)] = 0.0,
    disease: Annotated[str | None, _option("hypertrophy, dilatation or aneurysm.", _SYNTHETIC)] = None,
    views: Annotated[str, _option("The views to make.", _SYNTHETIC)] = _VIEWS,
    frames: Annotated[int, _option("In a heartbeat.", _SYNTHETIC)] = _FRAMES,
    slices: Annotated[int, _option("In the short-axis stack.", _SYNTHETIC)] = _SLICES,
    size: Annotated[tuple[int, int], _option("Of each plane, in pixels.", _SYNTHETIC)] = _SIZE,
    spacing: Annotated[float, _option("Between pixels, in mm.", _SYNTHETIC)] = _SPACING,
    label_noise_mm: Annotated[float, _option("The SD of the labels' errors.", _SYNTHETIC, least=0)] = 0.0,
    labels_only: Annotated[bool, _option("Make no images.", _SYNTHETIC, "--labels-only")] = False,
    label_values: LabelValuesOption = None,
) -> None:
    """Write studies with known breath-hold motion, each with its true shifts in truth.csv."""
    from monai_cmr_moco.core.staging import staged_folder
    from monai_cmr_moco.core.views import View
    from monai_cmr_moco.simulation import Breathing, Disease, simulate_study

    breathing = Breathing(
        motion_mm,
        direction,
        slices_per_hold=slices_per_hold,
        rotation_degrees=rotation_degrees,
        in_plane_only=in_plane_only,
    )
    if studies:
        from monai_cmr_moco.comparison.cohorts import write_moved_studies

        has_usual_grid = (views, frames, slices, size, spacing) == (_VIEWS, _FRAMES, _SLICES, _SIZE, _SPACING)
        if count > 1 or rotation_degrees or disease or label_noise_mm or labels_only or not has_usual_grid:
            raise MocoError("The options for synthetic studies do not apply to your own; leave them out.")
        choices = make_choices(None, None, None, label_values, one_exam=False)
        count, failures = write_moved_studies(studies, output, breathing, seed, choices)
    else:
        failures = []
        with staged_folder(output) as folder:
            for number in range(count):
                simulated = simulate_study(
                    seed + number,
                    breathing=breathing,
                    views=cast(list[View], views.lower().replace(",", " ").split()),
                    frames=frames,
                    shape=size,
                    spacing=spacing,
                    slices=slices,
                    disease=cast(Disease | None, disease),
                    label_noise_mm=label_noise_mm,
                    labels_only=labels_only,
                )
                simulated.write(folder / simulated.study.name, labels=True, truth=True)
    for failure in failures:
        typer.echo(f"Failed: {failure}", err=True)
    typer.echo(f"Wrote {count} {'study' if count == 1 else 'studies'} with known motion to {output}")
    if failures:
        raise typer.Exit(1)
