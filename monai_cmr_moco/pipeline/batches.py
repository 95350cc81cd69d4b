"""The steps that run on a device. Each takes a batch of studies, which on a CPU is a batch of one."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final, NamedTuple, TypeVar

import torch

from monai_cmr_moco.alignment import align_each
from monai_cmr_moco.core.devices import list_devices, resolve_device
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section, on_device
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import VIEWS
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import Known, label_sections, select

_CPU: Final = torch.device("cpu")
logger = logging.getLogger(__name__)

Value = TypeVar("Value")
Step = Callable[[Sequence["Work"], Segmenter], Sequence[Value | StudyError]]


@dataclass(frozen=True, eq=False)
class Work:
    """One study's part of a batch, on the CPU."""

    step: Step
    settings: Settings
    study: Study
    sections: Sequence[Section]
    known: Known


class Reply(NamedTuple):
    """What a step gave for one study, on the CPU, and where and how its networks ran."""

    value: Any
    device: str
    precision: str


Gpus = Callable[[Work, Sequence[torch.device]], Reply | None]
"""Does a study's work on one of the given GPUs. Gives None if none could."""


def segment(batch: Sequence[Work], segmenter: Segmenter) -> list[list[Section]]:
    """Each study's sections with their labels."""
    return on_device(_segmented(batch, segmenter), _CPU)


def segment_and_align(batch: Sequence[Work], segmenter: Segmenter) -> list[Result | StudyError]:
    """Each study's planes in use and their shifts. Labels stay on the device from the networks to the shifts."""
    settings = batch[0].settings
    outcomes: dict[Work, Result | StudyError] = {}
    studies: dict[Work, Study] = {}
    selected = []
    for work, labelled in zip(batch, _segmented(batch, segmenter), strict=True):
        try:
            studies[work], sections = select(work.study, labelled)
            selected.append(sections)
        except StudyError as error:
            outcomes[work] = error
    corrections = align_each(selected, settings.method, in_plane_only=settings.in_plane_only)
    for (work, study), sections, correction in zip(
        studies.items(), on_device(selected, _CPU), corrections, strict=True
    ):
        if isinstance(correction, StudyError):  # the aligner knows no files
            outcomes[work] = StudyError(f"{str(correction).removesuffix('.')} ({_sources(study)}).", correction.cause)
        else:
            outcomes[work] = Result(study, settings.frames_of(study), sections, correction, settings.method)
    return [outcomes[work] for work in batch]


def run_together(batch: Sequence[Work], device: torch.device) -> list[Reply]:
    """Do work of one step and one set of settings on ``device``."""
    segmenter = segmenter_for(batch[0].settings, device)
    return [Reply(value, str(device), segmenter.precision) for value in batch[0].step(batch, segmenter)]


def segmenter_for(settings: Settings, device: torch.device | None = None) -> Segmenter:
    return Segmenter(settings.bundles, device or resolve_device(settings.device), settings.precision)


class Executor:
    """Runs one study's steps: on a GPU if the settings name one and it has room, and otherwise on the CPU.

    Args:
        settings: They name the device.
        gpus: GPUs that are shared with other studies. By default, this process uses one itself.

    Attributes:
        environment: The device and the precision of the first step, which found the shifts.
    """

    def __init__(self, settings: Settings, gpus: Gpus | None = None) -> None:
        self._settings, self._gpus = settings, gpus or _on_own_gpu
        self._devices = list_devices(settings.device)
        self.environment: dict[str, str] = {}

    def run(self, step: Step[Value], study: Study, sections: Sequence[Section], known: Known) -> Value:
        work = Work(step, self._settings, study, sections, known)
        reply = None if self._devices == [_CPU] else self._gpus(work, self._devices)
        reply = reply or run_together([work], _CPU)[0]
        self.environment = self.environment or {"device": reply.device, "precision": reply.precision}
        if isinstance(reply.value, StudyError):
            raise reply.value
        return reply.value


def _on_own_gpu(work: Work, _: Sequence[torch.device]) -> Reply | None:
    with suppress(torch.OutOfMemoryError):
        return run_together([work], resolve_device(work.settings.device))[0]
    logger.warning("The GPU has too little free memory for %s, so the CPU takes over.", work.study.name)
    return None


def _segmented(batch: Sequence[Work], segmenter: Segmenter) -> list[list[Section]]:
    return label_sections([work.sections for work in batch], [work.known for work in batch], segmenter)


def _sources(study: Study) -> str:
    """The file or series of each view, or the first and last of several."""
    described = []
    for view in VIEWS:
        if sources := list(dict.fromkeys(plane.source for plane in study.of_view(view))):
            described.append(sources[0] if len(sources) == 1 else f"{sources[0]} to {sources[-1]}")
    return ", ".join(described)
