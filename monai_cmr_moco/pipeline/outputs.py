"""Writing the outputs that the user chose."""

from dataclasses import replace
from pathlib import Path

from monai_cmr_moco import report
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.io import writers
from monai_cmr_moco.pipeline.assessment import Assessment
from monai_cmr_moco.pipeline.results import MESH, PICTURE, REPORT, SHIFTS
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import segmenter_for
from monai_cmr_moco.report.panels import panel_pairs
from monai_cmr_moco.selection.sections import label_sections


def write_outputs(aligned: Result, assessment: Assessment, settings: Settings, folder: Path) -> None:
    outputs = settings.outputs
    writers.write_shifts(aligned, folder / SHIFTS)
    _write_images(aligned, settings, folder)
    pairs = panel_pairs(aligned) if outputs & {"picture", "report"} else None
    if "picture" in outputs:
        report.write_picture(aligned, folder / PICTURE, assessment.figures, pairs)
    if "report" in outputs:
        report.write_report(aligned, assessment.figures, assessment.mesh, folder / REPORT, pairs)
    if "mesh" in outputs and assessment.mesh:
        assessment.mesh.save(folder / MESH)


def _write_images(aligned: Result, settings: Settings, folder: Path) -> None:
    outputs, study = settings.outputs, aligned.study
    if outputs & {"labels", "planes"} and aligned.frames[0] != 0:  # the labels that are written are end-diastolic
        aligned = replace(aligned, frames=(0,), sections=label_sections(study, segmenter_for(settings), (0,)))
    if "cines" in outputs:
        writers.write_cines(aligned, folder)
    if outputs & {"cines", "labels", "all-labels"}:
        writers.write_user_labels(aligned, folder)
    if "all-labels" in outputs:
        sections = label_sections(study, segmenter_for(settings), None)
        writers.write_labels(aligned, [section.labels.cpu().numpy() for section in sections], folder)
    elif "labels" in outputs:
        writers.write_labels(aligned, [section.labels[:1].cpu().numpy() for section in aligned.sections], folder)
    if "planes" in outputs:
        writers.write_planes(aligned, folder / "planes")
    if "dicom" in outputs:
        writers.write_dicom(aligned, folder / "dicom")
