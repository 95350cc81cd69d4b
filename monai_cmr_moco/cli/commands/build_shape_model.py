from pathlib import Path
from typing import Annotated

import typer

from monai_cmr_moco.cli.choices import LabelValuesOption, make_choices
from monai_cmr_moco.core.errors import MocoError, StudyError


def build_shape_model(
    stacks: Annotated[list[Path], typer.Argument(help="Short-axis label stacks, or folders to search for them.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new .npz file.")],
    pattern: Annotated[
        str | None,
        typer.Option(help="Which files in the folders, such as '*_gt.nii.gz'. By default lv_sa, or else all."),
    ] = None,
    label_values: LabelValuesOption = None,
    modes: Annotated[int, typer.Option(min=1, help="The most principal components to keep.")] = 32,
) -> None:
    """Build a statistical shape model of the left ventricle from label stacks, with their slice shifts taken out."""
    from monai_cmr_moco.ventricle.shape_model import ShapeModel
    from monai_cmr_moco.ventricle.shape_model.stacks import find_stacks, read_outline

    values = make_choices(None, None, None, label_values, one_exam=False).label_values
    if output.suffix != ".npz" or output.exists():
        raise MocoError(f"{output} must be a new file whose name ends in .npz.")
    outlines = []
    for path in find_stacks(stacks, pattern):
        try:
            outlines.append(read_outline(path, values))
        except (StudyError, OSError) as error:
            typer.echo(f"Left out: {error}", err=True)
    model = ShapeModel.build(outlines, modes)
    model.save(output)
    typer.echo(
        f"Wrote {output}: {len(model.modes)} modes, with {model.explained:.1%} of the variance "
        f"of {model.shape_count} ventricles."
    )
