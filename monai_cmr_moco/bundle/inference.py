"""The parts of inference.json: from a folder of studies to their label files."""

import logging
from collections.abc import Hashable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from monai.transforms import Transform
from torch import Tensor

from monai_cmr_moco import io
from monai_cmr_moco.bundle.engine import LabellingEvaluator
from monai_cmr_moco.bundle.preprocessing import plane_item, read_image
from monai_cmr_moco.bundle.workflow import path_of
from monai_cmr_moco.errors import MocoError, StudyError
from monai_cmr_moco.io.reading import check_views
from monai_cmr_moco.io.writers import write_view
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_planes
from monai_cmr_moco.study import StudyLocation, View, label_name

log = logging.getLogger(__name__)

_temporary_folders: list[TemporaryDirectory] = []  # removed when the process ends


def find_inputs(dataset_dir: object, loose_files: bool) -> list[StudyLocation]:
    """The studies in ``dataset_dir``, or without one the demo study."""
    folder = path_of(dataset_dir)
    if folder is None:
        from monai_cmr_moco.simulation import write_demo_study

        log.warning("No --dataset_dir was given, so this runs on the built-in, synthetic demo study.")
        _temporary_folders.append(TemporaryDirectory())
        folder = Path(_temporary_folders[-1].name, "demo")
        write_demo_study(folder)
    if not folder.exists():
        raise MocoError(f"{folder} does not exist; give --dataset_dir a study or a folder of studies.")
    return io.find_studies([folder], loose_files=loose_files)


class ReadView(Transform):
    """Makes a bundle's item of all frames of a study's ``view``. Each plane also gets ``plane`` and ``study``."""

    def __init__(self, view: View, bundle_root: str, device: str | torch.device) -> None:
        self.view = view
        self._segmenter = Segmenter(Path(bundle_root), device)

    def __call__(self, data: StudyLocation) -> list[dict[Hashable, Any]]:
        study = select_planes(io.read_study(data, only_view=self.view), self._segmenter)
        check_views(study, self.view)
        planes = study.of_view(self.view)
        images = [read_image(plane, range(plane.frame_count)) for plane in planes]
        return [{**plane_item(image), "plane": p, "study": study} for image, p in zip(images, planes, strict=True)]


class Segmentation(LabellingEvaluator):
    """Writes each study's labels as ``output_dir/<study>/lv_<view>.nii.gz``, on the grid of its images."""

    def begin(self) -> None:
        self._inputs = {path.resolve() for location in self.dataset.data for path in location.paths}

    def use(self, source: StudyLocation, planes: list[dict], labels: list[Tensor]) -> None:
        folder, view = self.output / source.name, planes[0]["plane"].view
        label_folders = {path.resolve().parent for path in planes[0]["study"].label_files}
        holds_inputs = folder.resolve() in label_folders or any(p.resolve() in self._inputs for p in folder.glob("*"))
        if folder.resolve() in self._inputs or holds_inputs:
            raise StudyError(
                f"{folder} holds input files; give an --output_dir outside the studies.", "output on input"
            )
        if not any(each.any() for each in labels):
            raise StudyError(f"No left ventricle was found in {planes[0]['plane'].source}.", "no ventricle")
        write_view(
            [each["plane"] for each in planes], [each.cpu().numpy() for each in labels], folder, label_name(view)
        )
        log.info("%s: wrote %s to %s", source.name, label_name(view), folder)
