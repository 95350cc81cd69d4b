"""Reading, segmenting and aligning one study."""

import torch

from monai_cmr_moco.alignment import align
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.core.views import VIEWS
from monai_cmr_moco.io import read_study
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_and_label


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


def align_study(location: StudyLocation, settings: Settings) -> Result:
    """Find a study's shifts, and write nothing."""
    study = read_study(location, settings.choices, use_labels=settings.use_labels)
    study, sections = select_and_label(study, segmenter_for(settings), settings.frames, settings.choices)
    try:
        correction = align(sections, settings.method, in_plane_only=settings.in_plane_only)
    except StudyError as error:  # the aligner knows no files
        raise StudyError(f"{str(error).removesuffix('.')} ({_sources(study)}).", error.cause) from None
    return Result(study, settings.frames, sections, correction)


def _sources(study: Study) -> str:
    """The file or series of each view, or the first and last of several."""
    described = []
    for view in VIEWS:
        if sources := list(dict.fromkeys(plane.source for plane in study.of_view(view))):
            described.append(sources[0] if len(sources) == 1 else f"{sources[0]} to {sources[-1]}")
    return ", ".join(described)
