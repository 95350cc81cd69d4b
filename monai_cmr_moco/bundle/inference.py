"""The parts of inference.json: from a folder of studies to their label files."""

import logging
import os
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
from monai_cmr_moco.staging import STATE_FOLDER
from monai_cmr_moco.study import Study, StudyLocation, View, label_name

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
        for path in folder.iterdir():
            os.utime(path, (0, 0))  # so that a second run knows it for the same study, and may replace its result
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

        if not any(self.output.glob("*")):
            # Marked, so that an output folder inside the input is not read back as a part of it.
            (self.output / STATE_FOLDER).mkdir(parents=True)

    def use(self, source: StudyLocation, planes: list[dict], labels: list[Tensor]) -> None:
        folder, stem = self.output / source.name, label_name(planes[0]["plane"].view)
        self._check_destination(folder, stem, planes[0]["study"])
        if not any(each.any() for each in labels):
            raise StudyError(f"No left ventricle was found in {planes[0]['plane'].source}.", "no ventricle")
        write_view([each["plane"] for each in planes], [each.cpu().numpy() for each in labels], folder, stem)
        log.info("%s: wrote %s to %s", source.name, stem, folder)

    def _check_destination(self, folder: Path, stem: str, study: Study) -> None:
        """Write among no inputs, and replace labels only where there is nothing else: that is an earlier run's."""
        present = list(folder.glob("[!.]*"))
        label_folders = {path.resolve().parent for path in study.label_files}
        if any(path.resolve() in self._inputs for path in (folder, *present)) or folder.resolve() in label_folders:
            raise StudyError(f"{folder} holds input files; give an --output_dir outside the studies.", "name taken")
        names = [path.name for path in present]
        if any(name.startswith(stem) for name in names) and not all(name.startswith("lv_") for name in names):
            raise StudyError(f"{folder} holds {stem} among other files; give a new --output_dir.", "name taken")
