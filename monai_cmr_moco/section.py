"""Planes as tensors, at the frames in use: what the networks, aligners and metrics work on."""

from dataclasses import dataclass, replace

from torch import Tensor

from monai_cmr_moco.study import View


@dataclass(frozen=True, eq=False)
class PlaneImage:
    """A plane's images.

    Attributes:
        view: Which view the plane shows.
        affine: (4, 4) float64, from the centre of pixel ``(i, j, 0)`` to RAS+ mm, on the device of the pixels.
        pixels: (frames, X, Y) float32, on any intensity scale.
    """

    view: View
    affine: Tensor
    pixels: Tensor


@dataclass(frozen=True, eq=False)
class Section:
    """The cut that one plane makes through the ventricle. The sections of a study share their frames' phases.

    Attributes:
        view: Which view the plane shows.
        affine: (4, 4) float64, from the centre of pixel ``(i, j, 0)`` to RAS+ mm, on the device of the labels.
        labels: (frames, X, Y) uint8: 0 background, 1 blood pool, 2 myocardium.
        image: (frames, X, Y) float32, if the study has images.
    """

    view: View
    affine: Tensor
    labels: Tensor
    image: Tensor | None = None

    def shifted(self, shift: Tensor) -> "Section":
        """The same pixels, moved by ``shift`` (3,) in RAS mm."""
        affine = self.affine.clone()
        affine[:3, 3] += shift.to(affine)
        return replace(self, affine=affine)
