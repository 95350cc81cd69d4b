"""``cmr-moco correct``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from monai_cmr_moco.cli.choices import (
    KeepOption,
    LabelValuesOption,
    LeaveOutOption,
    OneExamOption,
    ViewOption,
    make_choices,
)


def _running(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Where it runs")


def correct(
    studies: Annotated[
        list[Path], typer.Argument(metavar="STUDY...", help="Study folders or zips, folders of them, or list files.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    method: Annotated[str, typer.Option(help="joint, the paper's ssd, or its image-based baseline nmi.")] = "joint",
    outputs: Annotated[
        str,
        typer.Option(
            help="Any of shifts, cines, labels, function, picture, report (together: default), all-labels, surfaces, "
            "volume, planes, dicom, seg and mesh, with commas between."
        ),
    ] = "default",
    frames: Annotated[
        str | None, typer.Option(help="The frames to align on, such as 0,12, or all; by default end-diastole.")
    ] = None,
    use_labels: Annotated[bool, typer.Option("--use-labels", help="Use the label files beside the images.")] = False,
    in_plane_only: Annotated[bool, typer.Option("--in-plane-only", help="Move no plane along its normal.")] = False,
    bundles: Annotated[Path | None, typer.Option(help="Your retrained bundle, or a folder of them.")] = None,
    shape_model: Annotated[Path | None, typer.Option(help="Your own model, from build-shape-model.")] = None,
    view: ViewOption = None,
    keep: KeepOption = None,
    leave_out: LeaveOutOption = None,
    label_values: LabelValuesOption = None,
    one_exam: OneExamOption = False,
    device: Annotated[str, _running("auto, cpu, cuda for all GPUs, or one such as cuda:1.")] = "auto",
    precision: Annotated[
        str, _running("The networks' number type: auto, int8, float32, bfloat16 or float16.")
    ] = "auto",
    workers: Annotated[int | None, _running("Worker processes; by default one for each core.")] = None,
    timeout: Annotated[float | None, _running("Seconds after which a study counts as hung; by default 600.")] = None,
    scheduler: Annotated[str | None, _running("The address of a Dask scheduler to run on.")] = None,
    shard: Annotated[str | None, _running("I/N: do share I of N, counted from 0.")] = None,
) -> None:
    """Segment, align and measure studies. The same command resumes a run, and takes up your edits of its labels."""
    from monai_cmr_moco.cohort import overview, run

    summaries = run.correct(
        studies,
        output,
        method=method,
        in_plane_only=in_plane_only,
        frames=frames,
        use_labels=use_labels,
        outputs=outputs,
        bundles=bundles,
        shape_model=shape_model,
        device=device,
        precision=precision,
        choices=make_choices(view, keep, leave_out, label_values, one_exam),
        workers=workers,
        timeout=timeout,
        scheduler=scheduler,
        shard=shard,
        progress=True,
    )
    typer.echo(overview.conclusion(summaries, output))
    raise typer.Exit(any(summary["status"] == "failed" for summary in summaries))
