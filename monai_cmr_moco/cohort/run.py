"""The Python call for the whole job."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, Final

from monai_cmr_moco.cohort import cluster, execution, planning
from monai_cmr_moco.cohort.overview import PAGE, check_overview, summarize
from monai_cmr_moco.cohort.progress import show_progress
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import find_studies
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary

DEFAULT_TIMEOUT: Final = 600.0

AnyPath = str | PathLike[str]
logger = logging.getLogger(__name__)


def correct(
    studies: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    *,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = False,
    **options: Any,
) -> list[Summary]:
    """Segment, align and measure studies, and write the results to ``output/<study>/``. Up-to-date results are kept.

    Args:
        studies: One or more studies, folders of studies or list files.
        output: The folder for the results and ``summary.csv``.
        workers: The number of worker processes; 0 works in this process, without a timeout. By default one for
            each core, as memory allows, and none for a single study.
        timeout: The seconds after which a study counts as hung; 600 by default.
        scheduler: The address of a Dask scheduler to run on.
        shard: ``"I/N"``, to do share I of N, counted from 0.
        progress: Show a bar and each study's outcome on standard error.
        **options: ``method``, ``outputs``, ``device`` and the other fields of
            :class:`~monai_cmr_moco.pipeline.settings.Settings`.

    Returns:
        Each study's row of ``summary.csv``, in the order of the input. A bad study has the status ``"failed"``.

    Raises:
        MocoError: If an argument is wrong, or the disk is full.

    Examples:
        >>> [row] = correct("patient_01", "corrected", outputs="shifts")
        >>> row["status"]
        'ok'
    """
    settings = Settings.parse(**options)
    if (workers is not None and workers < 0) or (timeout is not None and not 0 < timeout < 1e6):
        raise MocoError("The number of workers must be 0 or more, and the timeout between 0 and a million seconds.")
    inputs = [Path(studies)] if isinstance(studies, str | PathLike) else [Path(study) for study in studies]
    if not (locations := find_studies(inputs)):
        raise MocoError("There is no study to correct.")
    return correct_locations(
        locations,
        Path(output),
        settings,
        inputs=inputs,
        workers=workers,
        timeout=timeout,
        scheduler=scheduler,
        shard=shard,
        progress=progress,
    )


def correct_locations(
    locations: Sequence[StudyLocation],
    output: Path,
    settings: Settings,
    *,
    inputs: Sequence[Path] = (),
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = False,
) -> list[Summary]:
    """:func:`correct`, for studies that are already found, in ``inputs`` if these are known."""
    planning.check_output_is_apart(inputs, output)
    planning.rename_earlier_results(locations, OutputFolder(output))
    planning.check_none_counts_twice(inputs, locations, OutputFolder(output))
    if shard is not None:
        locations = planning.take_shard(locations, shard)
    folder = OutputFolder(output.resolve())
    paths = [path for location in locations for path in location.paths]
    planning.check_output_is_apart(paths, output, {location.name for location in locations})
    check_overview(folder)
    folder.create()
    if missing := planning.missing_bytes(locations, folder, settings.outputs):
        logger.warning(
            "The outputs will not fit in %s, by about %.3g GB. Make room, or choose fewer outputs; "
            "if the disk fills up, the run stops and the same command resumes it.",
            folder.path,
            missing / 1e9,
        )
    if workers is None:
        workers = 0 if len(locations) == 1 and timeout is None else execution.default_workers()
    if scheduler:
        outcomes = cluster.run_on_cluster(locations, folder, settings, timeout or DEFAULT_TIMEOUT, scheduler)
    elif workers:
        outcomes = execution.run_in_workers(locations, folder, settings, timeout or DEFAULT_TIMEOUT, workers)
    else:
        outcomes = execution.run_here(locations, folder, settings)
    try:
        with closing(outcomes):  # which ends the workers, whatever interrupts the run
            by_name = {row["study"]: row for row in (show_progress(outcomes, len(locations)) if progress else outcomes)}
    except KeyboardInterrupt:
        logger.warning("Interrupted. Finished studies are kept, and the same command resumes.")
        raise
    summarize(folder.path, pages=not settings.shifts_only or (folder.path / PAGE).exists())
    return [by_name[location.name] for location in locations]
