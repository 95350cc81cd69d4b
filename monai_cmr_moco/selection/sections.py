"""The labels of a study's planes: the user's where there are any, and otherwise the networks'."""

from collections.abc import Sequence

import numpy as np
import torch

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import VIEWS
from monai_cmr_moco.io.volumes.labels import LabelCine
from monai_cmr_moco.segmentation import Segmenter


def label_sections(study: Study, segmenter: Segmenter, frames: Sequence[int] | None) -> list[Section]:
    """One section for each plane, on the segmenter's device, at the study's ``frames`` or else at all of them."""
    device = segmenter.device
    affines = [torch.tensor(plane.affine, dtype=torch.float64, device=device) for plane in study.planes]
    images = {
        plane: Section.of_image(
            plane.view, affine, _tensor(plane.cine.read(study.frames_of(plane, frames)), np.float32, device)
        )
        for plane, affine in zip(study.planes, affines, strict=True)
        if plane.cine
    }
    labels = {}
    if any(plane.labels is None for plane in study.planes):
        labels = dict(zip(images, segmenter.segment(list(images.values())), strict=True))
    for plane in study.planes:
        if plane.labels:
            own_frames = study.frames_of(plane, frames, plane.labels)
            labels[plane] = _tensor(plane.labels.read(own_frames), np.uint8, device)
    return [
        Section(plane.view, affine, labels[plane], images[plane].pixels if plane in images else None)
        for plane, affine in zip(study.planes, affines, strict=True)
    ]


def check_labelled(study: Study, sections: Sequence[Section]) -> None:
    """Refuse a view whose label files are blank in the ``sections``, but label other frames."""
    for view in VIEWS:
        if any(section.labels.any() for section in sections if section.view == view):
            continue
        for cine in (plane.labels for plane in study.of_view(view) if isinstance(plane.labels, LabelCine)):
            labelled = np.flatnonzero(cine.read(range(cine.frame_count)).any(axis=(1, 2)))
            if len(labelled):
                message = f"{cine.volume.file.name} is blank on the frames to align; choose one that it labels, as with"
                raise StudyError(f"{message} --frames {labelled[0]}.", "unlabelled frame")


def _tensor(pixels: np.ndarray, dtype: type, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(np.array(pixels, dtype=dtype, order="C")).to(device)
