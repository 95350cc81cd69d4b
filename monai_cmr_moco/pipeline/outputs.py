"""Writing the outputs that the user chose."""

from pathlib import Path

from monai_cmr_moco.core.cores import Job, spare_core
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.io import writers
from monai_cmr_moco.pipeline.output_folder import MESH, PICTURE, REPORT, SHIFTS
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import measure


def measure_and_write(result: Result, settings: Settings, folder: Path) -> Result:
    """The result with its measures. The cines need none, so a spare core writes them meanwhile."""
    with spare_core() as hand_over:
        hand_over(_copying_jobs(result, settings.outputs, folder))
        result = measure(result, settings)
        hand_over(_other_jobs(result, settings.outputs, folder))
        writers.write_shifts(result, folder / SHIFTS)
    return result


def _copying_jobs(result: Result, outputs: frozenset[str], folder: Path) -> list[Job]:
    """For the corrected copies of the input."""
    jobs: list[tuple[set[str], Job]] = [
        ({"cines"}, lambda: writers.write_cines(result, folder)),
        ({"cines", "labels", "all-labels"}, lambda: writers.write_user_labels(result, folder)),
        ({"dicom"}, lambda: writers.write_dicom(result, folder / "dicom")),
    ]
    return [job for names, job in jobs if names & outputs]


def _other_jobs(result: Result, outputs: frozenset[str], folder: Path) -> list[Job]:
    """The longer ones come first, so that both cores finish together."""
    all_frames = "all-labels" in outputs
    jobs: list[tuple[set[str], Job]] = [
        ({"planes"}, lambda: writers.write_planes(result, folder / "planes")),
        ({"seg"}, lambda: writers.write_seg(result, folder / "seg", all_frames)),
        ({"volume"}, lambda: writers.write_volume(result, folder)),
        ({"surfaces"}, lambda: writers.write_surfaces(result, folder)),
        ({"picture"}, lambda: report.write_picture(result, folder / PICTURE)),
        ({"report"}, lambda: report.write_report(result, folder / REPORT)),
        ({"labels", "all-labels"}, lambda: writers.write_labels(result, folder, all_frames, "function" in outputs)),
        ({"function"}, lambda: writers.write_function(result, folder)),
    ]
    if mesh := result.shape_model_mesh:
        jobs.append(({"mesh"}, lambda: writers.write_mesh(mesh, folder / MESH)))
    if outputs & {"picture", "report"}:
        from monai_cmr_moco import report  # a run for shifts does without this import
    return [job for names, job in jobs if names & outputs]
