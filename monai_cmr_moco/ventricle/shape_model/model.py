"""The statistical shape model: principal components of the left ventricle's two surfaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Final
from zipfile import ZipFile

import numpy as np

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.ventricle.shape_model.outline import ANGLES, Outline

FORMAT_VERSION: Final = 1
RINGS: Final = 21
# From the base to the tip, and closer together near the tip, where the surface turns.
RING_DEPTHS: Final = 1 - np.linspace(1, 0, RINGS) ** 1.6
# Every rotation about the long axis, and its mirror image, as an order of the angles. Label stacks need not say which
# way round they are stored, so neither the septum's place nor the handedness is known.
ROTATIONS: Final = np.array([(way * np.arange(ANGLES) + start) % ANGLES for way in (1, -1) for start in range(ANGLES)])

_MIN_SHAPES: Final = 3
_MAX_BYTES: Final = 50_000_000


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Radii of the endocardium and the epicardium about a straight axis, in units of the ventricle's size.

    Attributes:
        mean: (2, RINGS, ANGLES), at ``RING_DEPTHS`` along each surface.
        modes: (modes, 2, RINGS, ANGLES), each of one standard deviation.
        shape_count: How many ventricles the model was built from.
        explained: The share of their variance that the modes hold.
    """

    mean: Floats
    modes: Floats
    shape_count: int
    explained: float

    @classmethod
    def build(cls, outlines: Sequence[Outline], modes: int = 32) -> "ShapeModel":
        """The model of these ventricles. Their slices' shifts drop out, since each is measured from its own centre."""
        if len(outlines) < _MIN_SHAPES:
            raise MocoError(f"A shape model needs at least {_MIN_SHAPES} label stacks, but there are {len(outlines)}.")
        if modes < 1:
            raise MocoError(f"A shape model needs at least one mode, not {modes}.")
        shapes = _rotated_alike(np.array([_on_rings(outline) for outline in outlines]))
        mean = shapes.mean(axis=0)
        _, spreads, directions = np.linalg.svd((shapes - mean).reshape(len(shapes), -1), full_matrices=False)
        kept = min(modes, len(shapes) - 1)
        scaled = directions[:kept] * spreads[:kept, None] / np.sqrt(len(shapes) - 1)
        explained = 1 - np.sum(spreads[kept:] ** 2) / max(np.sum(spreads**2), 1e-12)
        return cls(mean, scaled.reshape(kept, *mean.shape), len(shapes), float(explained))

    @classmethod
    def load(cls, path: Path | None = None) -> "ShapeModel":
        """The model that ``save`` wrote to ``path``; by default, the shipped one, which was built from ACDC."""
        if path is None:
            return _shipped()
        if not path.is_file():
            raise MocoError(f"There is no shape model at {path}.")
        try:
            with ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                    raise ValueError("too large")
            with np.load(path, allow_pickle=False) as stored:
                version = int(stored["format_version"])
                if version == FORMAT_VERSION:
                    mean, modes = stored["mean"].astype(float), stored["modes"].astype(float)
                    return cls(mean, modes, int(stored["shape_count"]), float(stored["explained"]))
        except Exception as error:  # A damaged archive can make zipfile, zlib and NumPy raise almost anything.
            raise MocoError(f"{path} is not a shape model; make one with `cmr-moco build-shape-model`.") from error
        raise MocoError(f"{path} has format version {version}, but this release reads {FORMAT_VERSION}; rebuild it.")

    def __post_init__(self) -> None:
        if self.mean.shape != (2, RINGS, ANGLES) or self.modes.shape[1:] != self.mean.shape:
            raise ValueError(f"The mean and each mode must be {(2, RINGS, ANGLES)}.")
        if not (np.isfinite(self.mean).all() and np.isfinite(self.modes).all()):
            raise ValueError("The mean and the modes must be finite.")

    def save(self, path: Path) -> None:
        with staged_file(path) as partial, partial.open("wb") as file:
            np.savez_compressed(
                file,
                format_version=FORMAT_VERSION,
                mean=self.mean.astype(np.float32),
                modes=self.modes.astype(np.float16),
                shape_count=self.shape_count,
                explained=self.explained,
            )


def ring_weights(depths: Floats) -> Floats:
    """The weights (..., RINGS) that interpolate between the rings at ``depths`` (...)."""
    return np.maximum(1 - np.abs(np.interp(depths, RING_DEPTHS, np.arange(RINGS))[..., None] - np.arange(RINGS)), 0)


@cache
def _shipped() -> ShapeModel:
    return ShapeModel.load(Path(__file__).with_name("acdc.npz"))


def _on_rings(outline: Outline) -> Floats:
    """(2, RINGS, ANGLES). Squared radii are interpolated, which closes the tip as a dome rather than a cone."""
    surfaces = []
    for depths, radii in zip(outline.depths, outline.radii / outline.size, strict=True):
        cut = depths < 1
        surfaces.append([np.interp(RING_DEPTHS, [*depths[cut], 1], [*ray**2, 0]) for ray in radii[cut].T])
    return np.sqrt(surfaces).transpose(0, 2, 1)


def _rotated_alike(shapes: Floats) -> Floats:
    """Generalised Procrustes alignment about the long axis: each shape is rotated to match the mean."""
    target = shapes[0]
    for _ in range(10):
        best = np.tensordot(shapes, target[..., ROTATIONS], axes=([1, 2, 3], [0, 1, 3])).argmax(axis=1)
        shapes = np.array([shape[..., ROTATIONS[own].argsort()] for shape, own in zip(shapes, best, strict=True)])
        target = shapes.mean(axis=0)
    return shapes
