"""Labelled images for training and evaluation, and their split by subject."""

import hashlib
import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from monai_cmr_moco.bundle.preprocessing import as_meta_tensor, plane_item, read_image
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.plane import Plane

log = logging.getLogger(__name__)


class LabelledPlanes(Protocol):
    def planes(self) -> Sequence[Plane]:
        """One view's planes in stack order, each with labels in our convention."""


@dataclass(frozen=True)
class Case:
    """One labelled frame of one view: a whole stack, or a single slice. Its pixels stay on disk until they are read."""

    name: str
    subject: str
    phase: str
    source: LabelledPlanes
    frame: int = 0
    frame_count: int = 1

    def counterpart(self, others: Sequence["Case"]) -> "Case | None":
        """The same image's case in another set of labels, which may hold other frames of the cine."""
        for other in others:
            if other.name == self.name and (
                other.frame == self.frame if other.frame_count == self.frame_count else other.phase == self.phase
            ):
                return other
        return None

    def read(self) -> list[tuple[Plane, Tensor]]:
        """Each plane, with its labels (1, X, Y) in this frame."""
        labelled = [(plane, plane.labels) for plane in self.source.planes() if plane.labels]
        return [(plane, torch.tensor(np.asarray(labels.read([self.frame]), np.uint8))) for plane, labels in labelled]


class ReadCase(Transform):
    """Makes a bundle's item of a case. Each plane also gets ``label``, one-hot, and ``truth``, its labels as read."""

    def __init__(self, right_ventricle: bool = False) -> None:
        self.values = [BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE] if right_ventricle else [BLOOD_POOL, MYOCARDIUM]

    def __call__(self, data: Case) -> list[dict[Hashable, Any]]:
        items = []
        for plane, truth in data.read():
            is_still = plane.labels and plane.labels.frame_count == 1
            image = read_image(plane, [plane.first_frame if is_still else data.frame])
            one_hot = torch.cat([truth == value for value in self.values]).float()
            items.append({**plane_item(image), "label": as_meta_tensor(replace(image, image=one_hot)), "truth": truth})
        return items


@dataclass(frozen=True)
class Split:
    """Cases by their use.

    Attributes:
        training: What the network learns from.
        set_aside: Those of the subjects that are kept from it, to choose its best checkpoint.
        validation: The data list's validation section, which training leaves alone.
    """

    training: list[Case]
    set_aside: list[Case]
    validation: list[Case]

    def for_training(self) -> "Split":
        """This split or, where no training subject can be spared, one with the validation section set aside."""
        return self if self.set_aside else replace(self, set_aside=self.validation)

    def check_for_training(self) -> None:
        """Refuse too few subjects. This waits for the run, since the model zoo builds a config's parts without data."""
        split = self.for_training()
        self._refuse_nothing()
        if not split.training or not split.set_aside:
            raise MocoError("Training needs labels of at least two subjects: one to learn from and one to set aside.")
        if not self.set_aside:
            log.warning("The validation section will choose the checkpoint, so its scores are no independent test.")
        if shared := subjects_of(self.training + self.set_aside) & subjects_of(self.validation):
            log.warning("%d subjects are in both sections of the data list, so its scores will flatter.", len(shared))
        counts = [len(subjects_of(cases)) for cases in (split.training, split.set_aside)]
        log.info("Learning from %d subjects, with %d set aside.", *counts)

    def _refuse_nothing(self) -> None:
        if not (self.training or self.validation):
            raise MocoError("Give labelled images: --dataset_dir with a folder of studies, or --datalist with a list.")

    def for_evaluation(self, subjects: str, second: Sequence[Case] | None = None) -> list[Case]:
        """The cases of "all" subjects, or of the "unseen" ones: the validation section, or else those set aside.

        With a ``second`` set of labels, only the cases that it has too.
        """
        if subjects not in ("unseen", "all"):
            raise MocoError(f"--subjects must be unseen or all, not {subjects!r}.")
        self._refuse_nothing()
        every = self.training + self.set_aside + self.validation
        cases = every if subjects == "all" else self.validation or self.set_aside or every
        advice = "; --subjects all takes every one" if len(cases) < len(every) else ""
        if second is not None:
            cases, advice = [case for case in cases if case.counterpart(second)], ", which have labels in both sets"
            if not cases:
                raise MocoError("--compare_with has no labels for these cases; name its studies or images alike.")
        log.info("Evaluating %d of %d subjects%s.", len(subjects_of(cases)), len(subjects_of(every)), advice)
        return cases


def subjects_of(cases: Sequence[Case]) -> set[str]:
    return {case.subject for case in cases}


def fingerprint(cases: Sequence[Case]) -> str:
    """A hash of the cases' names and labels."""
    digest = hashlib.sha256()
    for case in cases:
        digest.update(repr((case.name, case.frame)).encode())
        for _, labels in case.read():
            digest.update(labels.numpy().tobytes())
    return digest.hexdigest()


def split_by_subject(cases: list[Case], validation: list[Case], share: float, seed: int) -> Split:
    """Set ``share`` of the subjects aside: at least one unless it is 0, and never all. Their order has no say."""
    subjects = sorted(subjects_of(cases), key=lambda subject: hashlib.sha256(f"{seed} {subject}".encode()).digest())
    count = min(max(1, round(share * len(subjects))), len(subjects) - 1) if share else 0
    aside = set(subjects[:count])
    return Split(
        training=[case for case in cases if case.subject not in aside],
        set_aside=[case for case in cases if case.subject in aside],
        validation=validation,
    )
