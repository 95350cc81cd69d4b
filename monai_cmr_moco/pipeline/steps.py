"""Reading, segmenting and aligning one study."""

import torch

from monai_cmr_moco.alignment import align
from monai_cmr_moco.correction import AlignedStudy
from monai_cmr_moco.errors import MocoError
from monai_cmr_moco.io import read_study
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_and_label
from monai_cmr_moco.study import StudyLocation


def resolve_device(name: str) -> torch.device:
    """The device that ``name`` stands for; ``"auto"`` is the current GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise MocoError(f"There is no device {name!r}; choose from auto, cpu, cuda, cuda:0, cuda:1 and so on.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise MocoError(f"PyTorch finds no device {name!r} on this machine; use the device cpu.")
    return torch.device(name)


def segmenter_for(settings: Settings) -> Segmenter:
    return Segmenter(settings.bundles, resolve_device(settings.device))


def align_study(location: StudyLocation, settings: Settings) -> AlignedStudy:
    """Find a study's shifts, and write nothing."""
    study = read_study(location, settings.choices, use_labels=settings.use_labels)
    study, sections = select_and_label(study, segmenter_for(settings), settings.frames, settings.choices)
    correction = align(sections, settings.method, in_plane_only=settings.in_plane_only)
    return AlignedStudy(study, settings.frames, sections, correction)
