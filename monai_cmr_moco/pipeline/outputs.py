"""Writing the outputs that the user chose."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from monai_cmr_moco.core.result import Result
from monai_cmr_moco.io import writers
from monai_cmr_moco.pipeline.output_folder import MESH, PICTURE, REPORT, SHIFTS
from monai_cmr_moco.pipeline.settings import Settings


def write_outputs(result: Result, settings: Settings, folder: Path) -> None:
    writers.write_shifts(result, folder / SHIFTS)
    # Resampling and compression release the interpreter, so the pages can be drawn meanwhile.
    with ThreadPoolExecutor(1) as background:
        images = background.submit(_write_images, result, settings.outputs, folder)
        _write_ventricle(result, settings.outputs, folder)
        _write_pages(result, settings.outputs, folder)
        images.result()


def _write_images(result: Result, outputs: frozenset[str], folder: Path) -> None:
    all_frames = "all-labels" in outputs
    if "cines" in outputs:
        writers.write_cines(result, folder)
    if outputs & {"cines", "labels", "all-labels"}:
        writers.write_user_labels(result, folder)
    if outputs & {"labels", "all-labels"}:
        writers.write_labels(result, folder, all_frames, right_ventricle="function" in outputs)
    if "planes" in outputs:
        writers.write_planes(result, folder / "planes")
    if "dicom" in outputs:
        writers.write_dicom(result, folder / "dicom")
    if "seg" in outputs:
        writers.write_seg(result, folder / "seg", all_frames)


def _write_ventricle(result: Result, outputs: frozenset[str], folder: Path) -> None:
    if "function" in outputs:
        writers.write_function(result, folder)
    if "surfaces" in outputs:
        writers.write_surfaces(result, folder)
    if "volume" in outputs:
        writers.write_volume(result, folder)
    if "mesh" in outputs and result.shape_model_mesh:
        writers.write_mesh(result.shape_model_mesh, folder / MESH)


def _write_pages(result: Result, outputs: frozenset[str], folder: Path) -> None:
    if outputs & {"picture", "report"}:
        from monai_cmr_moco import report  # a run for shifts does without this import

        if "picture" in outputs:
            report.write_picture(result, folder / PICTURE)
        if "report" in outputs:
            report.write_report(result, folder / REPORT)
