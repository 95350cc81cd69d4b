from pathlib import Path
from typing import Annotated, Final

import typer

from monai_cmr_moco.core.errors import MocoError

_DEFAULT_OUTPUT: Final = Path("output/demo")


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="For the study and its results.")] = _DEFAULT_OUTPUT,
) -> None:
    """Make a synthetic study with known shifts, correct it with the real networks, and print the error."""
    from monai_cmr_moco import correct
    from monai_cmr_moco.io.writers import read_shifts
    from monai_cmr_moco.pipeline.output_folder import PICTURE, REPORT, SHIFTS
    from monai_cmr_moco.simulation import write_demo_study
    from monai_cmr_moco.simulation.files import TRUTH_FILE

    study, results = output / "demo_study", output / "corrected"
    if study.exists() and any(study.iterdir()) and not (study / TRUTH_FILE).exists():
        raise MocoError(f"{study} holds something else than the demo; choose another folder with --output.")
    simulated = write_demo_study(study)
    typer.echo(f"Made a synthetic study of {len(simulated.shifts)} planes, each in its own breath-hold: {study}")

    [summary] = correct(study, results)
    if summary["status"] == "failed":
        raise MocoError(summary["message"])
    folder = results / summary["study"]
    before, after = simulated.errors(), simulated.errors([row.shift for row in read_shifts(folder / SHIFTS)])
    typer.echo(
        f"In-plane error:    {before.in_plane.mean():.2f} mm before, {after.in_plane.mean():.2f} mm after\n"
        f"Error in 3D:       {before.in_3d.mean():.2f} mm before, {after.in_3d.mean():.2f} mm after\n"
        f"Contour distance:  {summary['mcd_before_mm']:.2f} mm before, {summary['mcd_after_mm']:.2f} mm after\n"
        f"Picture:           {folder / PICTURE}\n"
        f"Report:            {folder / REPORT}"
    )
