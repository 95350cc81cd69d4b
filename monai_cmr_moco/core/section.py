"""A plane as tensors, at the frames in use: what the networks, aligners, measures and pictures work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from monai_cmr_moco.core.devices import transfer
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.views import View


@dataclass(frozen=True, eq=False)
class Section:
    """The cut that one plane makes through the heart.

    Attributes:
        view: Which view the plane shows.
        affine: (4, 4) float64, from the centre of pixel ``(i, j, 0)`` to RAS+ mm.
        labels: (frames, X, Y) uint8, with the values of :mod:`monai_cmr_moco.core.labels`. It has no frames until
            the plane is segmented.
        image: (frames, X, Y) float32 on any intensity scale, if the study has images. It may be a view of a file's
            pixels, in any memory order, and must not be written to.
    """

    view: View
    affine: Tensor
    labels: Tensor
    image: Tensor | None = None

    @classmethod
    def of_image(cls, view: View, affine: Tensor, image: Tensor) -> "Section":
        """A plane that is not segmented yet."""
        return cls(view, affine, image.new_zeros((0, *image.shape[1:]), dtype=torch.uint8), image)

    @property
    def is_labelled(self) -> bool:
        return len(self.labels) > 0

    @property
    def pixels(self) -> Tensor:
        """The image, for steps that cannot do without one."""
        if self.image is None:
            raise StudyError(f"The {self.view} view has labels but no images.", "no images")
        return self.image

    def at(self, frames: list[int]) -> "Section":
        """The section with only these of its frames."""
        return replace(self, labels=self.labels[frames], image=None if self.image is None else self.image[frames])

    def shifted(self, shift: Tensor) -> "Section":
        """The same pixels, moved by ``shift`` (3,) in RAS mm."""
        affine = self.affine.clone()
        affine[:3, 3] += shift.to(affine)
        return replace(self, affine=affine)


def on_device(studies: Sequence[Sequence[Section]], device: torch.device) -> list[list[Section]]:
    """Each study's sections with their pixels on ``device``. Geometry stays on the CPU."""
    sections = [section for study in studies for section in study]
    labels = iter(transfer([section.labels for section in sections], device))
    images = iter(transfer([section.image for section in sections if section.image is not None], device))
    return [
        [
            replace(section, labels=next(labels), image=None if section.image is None else next(images))
            for section in study
        ]
        for study in studies
    ]
