"""A study's planes as tensors: their images, and the user's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import Study

if TYPE_CHECKING:  # reading a study needs no torch
    import torch

    from monai_cmr_moco.core.section import Section
    from monai_cmr_moco.segmentation import Segmenter

Known = Sequence[Mapping[int, "torch.Tensor"]]
"""For each plane, the labels (X, Y) that need no network, by frame."""


def read_sections(study: Study, frames: Sequence[int] | None) -> list["Section"]:
    """A section for each plane, at the study's ``frames`` or else at all of its own. No network runs.

    A section has labels if the user's cover all these frames, or if it has no image.

    Examples:
        >>> from pathlib import Path
        >>> from monai_cmr_moco.io import find_studies, read_study
        >>> sections = read_sections(read_study(*find_studies([Path("patient_01")])), [0])
        >>> sections[-1].view, len(sections[-1].pixels), sections[-1].is_labelled
        ('4ch', 1, False)
    """
    sections = []
    for plane, known in zip(study.planes, _user_labels(study, frames), strict=True):
        own = study.frames_of(plane, frames)
        sections.append(read_section(plane, own, list(known.values()) if len(known) == len(own) else []))
    return sections


def read_section(plane: Plane, frames: Sequence[int], labels: Sequence[NDArray] = ()) -> "Section":
    """A plane at its own ``frames``, with ``labels`` (X, Y) for each of them or for none."""
    import torch

    from monai_cmr_moco.core.section import Section

    # Without a copy, since the cines are most of a study's memory.
    image = torch.from_numpy(np.require(plane.cine.read(frames), np.float32, "W")) if plane.cine else None
    stacked = _tensor(np.reshape(labels, (-1, *plane.shape)), np.uint8)
    return Section(plane.view, _tensor(plane.affine, np.float64), stacked, image)


def known_labels(study: Study, frames: Sequence[int] | None) -> list[dict[int, "torch.Tensor"]]:
    """For each plane, the user's labels (X, Y) by their position among the frames of :func:`read_sections`."""
    return [
        {position: _tensor(labels, np.uint8) for position, labels in known.items()}
        for known in _user_labels(study, frames)
    ]


def label_sections(
    studies: Sequence[Sequence["Section"]], known: Sequence[Known], segmenter: "Segmenter"
) -> list[list["Section"]]:
    """Each study's sections on the segmenter's device, with the ``known`` labels and otherwise the networks'."""
    from monai_cmr_moco.core.section import on_device

    studies = on_device(studies, segmenter.device)
    return [
        [replace(section, labels=labels) for section, labels in zip(*study, strict=True)]
        for study in zip(studies, segmenter.segment_studies(studies, known), strict=True)
    ]


def _user_labels(study: Study, frames: Sequence[int] | None) -> list[dict[int, NDArray]]:
    """Beside images, a frame in which a whole view is blank was not labelled, and is left to the networks."""
    stored = {plane: _stored_labels(study, plane, frames) for plane in study.planes}
    labelled = {(plane.view, n) for plane, labels in stored.items() for n, image in labels.items() if image.any()}
    for plane in study.planes:
        if not plane.cine and frames is not None and not any(view == plane.view for view, _ in labelled):
            _refuse_if_other_frames_are_labelled(plane)
    return [
        {n: image for n, image in labels.items() if not plane.cine or (plane.view, n) in labelled}
        for plane, labels in stored.items()
    ]


def _stored_labels(study: Study, plane: Plane, frames: Sequence[int] | None) -> dict[int, NDArray]:
    if plane.labels is None:
        return {}
    own = study.frames_of(plane, frames)
    if plane.labels.frame_count == plane.frame_count:
        return dict(enumerate(plane.labels.read(own)))
    return {n: plane.labels.read([0])[0] for n, frame in enumerate(own) if frame == plane.first_frame}


def _refuse_if_other_frames_are_labelled(plane: Plane) -> None:
    if plane.labels and len(frames := np.flatnonzero(plane.labels.read(range(plane.frame_count)).any(axis=(1, 2)))):
        message = f"{plane.source} is blank on the frames to align; choose one that it labels, as with"
        raise StudyError(f"{message} --frames {frames[0]}.", "unlabelled frame")


def _tensor(pixels: NDArray, dtype: type) -> "torch.Tensor":
    import torch

    return torch.from_numpy(np.array(pixels, dtype=dtype, order="C"))


def first_frames_on_cpu(sections: Sequence["Section"]) -> list["Section"]:
    """What the rules look at, fetched from the device in one transfer."""
    from monai_cmr_moco.core.devices import transfer

    labels = transfer([section.labels[:1] for section in sections], "cpu")
    return [replace(s, affine=s.affine.cpu(), labels=own, image=None) for s, own in zip(sections, labels, strict=True)]
