"""The parts of inference.json: from a folder of studies to their label files."""

import logging
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from monai.transforms import Transform
from torch import Tensor

from monai_cmr_moco import io
from monai_cmr_moco.bundle.engine import LabellingEvaluator
from monai_cmr_moco.bundle.preprocessing import plane_item, read_image
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.bundle.workflow import path_of
from monai_cmr_moco.core.digests import file_sha256
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import right_ventricle
from monai_cmr_moco.core.staging import STATE_FOLDER, staged_files
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.io.reading import check_views
from monai_cmr_moco.io.writers import write_view
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.weights import Task
from monai_cmr_moco.selection import select_planes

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

    def __init__(self, view: Task, bundle_root: str, device: str | torch.device) -> None:
        self.view = TARGETS[view].view
        self._segmenter = Segmenter(Path(bundle_root), device)

    def __call__(self, data: StudyLocation) -> list[dict[Hashable, Any]]:
        study = select_planes(io.read_study(data, only_view=self.view), self._segmenter)
        check_views(study, self.view)
        planes = study.of_view(self.view)
        images = [read_image(plane, range(plane.frame_count)) for plane in planes]
        return [{**plane_item(image), "plane": p, "study": study} for image, p in zip(images, planes, strict=True)]


class Segmentation(LabellingEvaluator):
    """Writes each study's labels as ``output_dir/<study>/lv_sa.nii.gz`` and so on, on the grid of its images."""

    def begin(self) -> None:
        self._inputs = {path.resolve() for location in self.dataset.data for path in location.paths}
        if not any(self.output.glob("*")):
            # Marked, so that an output folder inside the input is not read back as a part of it.
            (self.output / STATE_FOLDER).mkdir(parents=True)

    def use(self, source: StudyLocation, planes: list[dict], labels: list[Tensor]) -> None:
        folder, stem, study = self.output / source.name, self.target.stem, planes[0]["study"]
        for notice in study.notices:
            log.warning("%s: %s: %s", source.name, notice.severity, notice.describe([p.name for p in study.planes]))
        self._check_is_no_input(folder, study)
        numbered = [(right_ventricle(each) if self.inferer.view == "sa_rv" else each).numpy() for each in labels]
        if not any(each.any() for each in numbered):
            raise StudyError(f"No {self.target.structure} was found in {planes[0]['plane'].source}.", "no ventricle")
        with _replacing_own_labels(folder, stem) as scratch:
            write_view([each["plane"] for each in planes], numbered, scratch, stem)
        log.info("%s: wrote %s to %s", source.name, stem, folder)

    def _check_is_no_input(self, folder: Path, study: Study) -> None:
        label_folders = {path.resolve().parent for path in study.label_files}
        holds_input = any(path.resolve() in self._inputs for path in (folder, *folder.glob("[!.]*")))
        if holds_input or folder.resolve() in label_folders:
            raise StudyError(f"{folder} holds input files; give an --output_dir outside the studies.", "name taken")


@contextmanager
def _replacing_own_labels(folder: Path, stem: str) -> Iterator[Path]:
    """A folder for new label files, which then replace an earlier run's, but none that are or became the user's.

    A hidden file beside them lists the hashes of all that were written here.
    """
    record = folder / f".{stem}.sha256"
    own = record.read_bytes().split() if record.exists() else []
    earlier = [path for path in folder.glob(f"{stem}*") if re.fullmatch(rf"{stem}(_\d+)?\.nii(\.gz)?", path.name)]
    for path in earlier:
        if _digest(path) not in own:
            message = f"{path} was edited, or was not written by this bundle; move it, or give a new --output_dir."
            raise StudyError(message, "name taken")
    folder.mkdir(parents=True, exist_ok=True)
    with staged_files(folder, replacing=[path.name for path in earlier]) as scratch:
        yield scratch
        written = {path.name: _digest(path) for path in scratch.iterdir()}
        with record.open("ab") as file:  # first, so that an interruption leaves no file unaccounted for
            file.writelines(digest + b"\n" for digest in written.values() if digest not in own)
    for path in earlier:
        if path.name not in written:
            path.unlink()


def _digest(path: Path) -> bytes:
    return file_sha256(path).encode()
