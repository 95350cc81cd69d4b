"""Telling whether two readings show one exam, so that no result is replaced by another patient's."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import Study


@dataclass(frozen=True)
class Exam:
    """What stays the same when a series is added to a study, or its labels are drawn again.

    Attributes:
        headers: Digest of the patient and the exam that DICOM headers name.
        images: Digests of the planes' first frames.
    """

    headers: str = ""
    images: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, study: Study) -> "Exam":
        return cls(study.exam, sorted(filter(None, map(_first_frame_digest, study.planes))))

    def contradicts(self, other: "Exam") -> bool:
        """Whether something that both know shows them to be different exams."""
        other_headers = self.headers and other.headers and self.headers != other.headers
        other_images = self.images and other.images and set(self.images).isdisjoint(other.images)
        return bool(other_headers or other_images)


def share_a_plane(study: Study, affines: Iterable[Floats]) -> bool:
    """Whether one of the study's planes has one of these grids. Each exam's planes are planned anew."""
    return any(
        np.allclose(plane.affine[:, [0, 1, 3]], affine[:, [0, 1, 3]], atol=0.01)
        for affine in affines
        for plane in study.planes
    )


def _first_frame_digest(plane: Plane) -> str | None:
    # Labels may be drawn again, so they only count where the grid is the file's own axes, and tells nothing.
    is_oblique = np.count_nonzero(plane.affine[:3, :2]) > 2
    cine = plane.cine or (None if is_oblique else plane.labels)
    if cine is None:
        return None
    pixels = cine.read([0]).astype(np.float32, order="C")
    return hashlib.sha256(pixels.data).hexdigest()[:16] if pixels.min() < pixels.max() else None
