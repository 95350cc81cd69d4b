"""A volume file of any format, with its axes in one order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.names import VolumeName, is_volume
from monai_cmr_moco.io.volumes.storage import Layout, MergedLayers, Storage

CORRECTED_MARK: Final = "cmr-moco corrected"
"""How the description in the header of a corrected file starts."""

_PIXEL_MM: Final = (0.05, 50.0)
_MOST_FRAMES_AS_SLICES: Final = 128  # More, 1 mm apart, are a 3D volume.

Axes = tuple[int, int, int, int]
_USUAL_AXES: Final = (0, 1, 2, 3)
_TIME_THIRD: Final = (0, 1, 3, 2)


class Volume:
    """A file's pixels as (X, Y, Z, T): slices along the third axis and time along the fourth, however it stores them.

    Its other attributes are those of the file's :class:`~monai_cmr_moco.io.volumes.storage.Layout`.

    Attributes:
        file: Where it lies.
        axes: For each of X, Y, Z and T, the file's own axis. (0, 1, 2, 3) in all but a few files.
        shape: (X, Y, Z, T). In a 3D Slicer segmentation, T counts its layers.
        stored_shape: The same in the file's own order.
        affine: (4, 4), from voxel ``(i, j, k)`` to RAS+ mm.
    """

    def __init__(
        self, file: StudyFile, storage: Storage, axes: Axes | None = None, affine: Floats | None = None
    ) -> None:
        layout = storage.layout
        self.file = file
        self.axes = axes or _axis_order(layout, VolumeName.of(file.name))
        x, y, z, frames = (layout.shape[axis] for axis in self.axes)
        self.shape, self.stored_shape = (x, y, z, frames), layout.shape
        self.affine = layout.affine[:, [*(min(axis, 2) for axis in self.axes[:3]), 3]] if affine is None else affine
        self.has_position = layout.has_position
        self.dtype = layout.dtype.newbyteorder("=")
        self.scaling = layout.scaling
        self.frame_interval_ms = layout.frame_interval_ms
        self.time_step = layout.time_step
        self.description = layout.description
        self.segments = layout.segments
        self._storage = storage
        self._unpacked: NDArray = np.empty(0)
        self._lock = Lock()
        limits.check_limit(file.name, frames, limits.MAX_FRAMES, "frames")
        self._check_geometry()

    @classmethod
    def open(cls, path: Path | StudyFile) -> "Volume":
        """Read a file's header. Its pixels are read when they are asked for."""
        file = StudyFile.at(path)
        if not is_volume(file.name):
            raise StudyError(f"{file.name} is not a NIfTI, NRRD or MetaImage file.", "unsupported file")
        if file.name.lower().endswith((".nii", ".nii.gz")):
            from monai_cmr_moco.io.volumes.nifti import NiftiFile  # Both libraries are slow to import.

            return cls(file, NiftiFile(file))
        from monai_cmr_moco.io.volumes.itk import ItkFile

        return cls(file, ItkFile(file))

    @property
    def is_corrected(self) -> bool:
        """Whether the header says that cmr-moco has moved the planes."""
        return self.description.startswith(CORRECTED_MARK)

    def without_layers(self) -> "Volume":
        """This volume, as one label map if it is a segmentation with overlapping segments."""
        has_layers = self.segments and self.stored_shape[3] > 1
        return Volume(self.file, MergedLayers(self._storage), self.axes) if has_layers else self

    def beside_stack(self, affine: Floats, frame_count: int) -> "Volume":
        """This volume, with time on its third axis if it crosses the stack and has a slice for each of its frames."""
        crosses = abs(geometry.plane_normal(self.affine) @ geometry.plane_normal(affine)) < 0.5
        has_slice_per_frame = frame_count > 1 and self.shape[2:] == (frame_count, 1) and self.axes == _USUAL_AXES
        is_cine = crosses and has_slice_per_frame and not self.segments
        return Volume(self.file, self._storage, _TIME_THIRD) if is_cine else self

    def placed_like(self, other: "Volume") -> "Volume":
        """This volume where ``other`` lies, if it has no position of its own and is of the same size and spacing."""
        own, theirs = (np.linalg.norm(volume.affine[:3, :3], axis=0) for volume in (self, other))
        if self.has_position or self.shape[:3] != other.shape[:3] or not np.allclose(own, theirs, atol=0.01):
            return self
        return Volume(self.file, self._storage, self.axes, other.affine)

    def read(self, frames: Sequence[int], index: int | None = None) -> NDArray:
        """The values (len(frames), X, Y, Z), or (len(frames), X, Y) of the slice at ``index``.

        What has been unpacked is kept as long as the volume lives, so that all its slices share the work. Callers
        must not write to it.
        """
        stored = self._first_frames(max(frames, default=0) + 1)
        stored = stored if index is None else stored[..., index]
        return self._true_values(stored if list(frames) == list(range(len(stored))) else stored[list(frames)])

    def _first_frames(self, count: int) -> NDArray:
        with self._lock:
            if len(self._unpacked) < count:
                # Unpacking starts over each time, so a caller that comes back for more gets everything.
                stored = self._storage.read(self.stored_shape[3] if len(self._unpacked) else count)
                self._unpacked = stored.transpose(self.axes[3], *self.axes[:3])
            return self._unpacked

    def _true_values(self, stored: NDArray) -> NDArray:
        slope, intercept = self.scaling
        with np.errstate(all="ignore"):
            values = stored if self.scaling == (1, 0) else stored * np.float32(slope) + np.float32(intercept)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise StudyError(f"{self.file.name} has NaN or infinite pixels; replace them with 0.", "NaN pixels")
        return values

    def _check_geometry(self) -> None:
        if np.isfinite(self.affine).all() and np.abs(self.affine).max() < 1e6:
            spacing = geometry.pixel_spacing(self.affine)
            area = np.cross(self.affine[:3, 0], self.affine[:3, 1])
            is_plane = np.linalg.norm(area) > 0.5 * spacing.prod()
            if is_plane and _PIXEL_MM[0] <= spacing.min() <= spacing.max() <= _PIXEL_MM[1]:
                if abs(self.affine[:3, 2] @ geometry.unit(area)) > 1e-3:
                    return
                if self.shape[2] == 1:  # A single slice needs no third column, and some writers leave it empty.
                    self.affine[:3, 2] = geometry.unit(area)
                    return
        message = f"{self.file.name} has an impossible orientation or spacing; convert it again from its DICOM files."
        raise StudyError(message, "missing geometry")

    def __reduce__(self) -> tuple[type["Volume"], tuple[StudyFile, Storage, Axes, Floats]]:
        return Volume, (self.file, self._storage, self.axes, self.affine)  # Without the pixels.


def _axis_order(layout: Layout, name: VolumeName) -> Axes:
    sizes = layout.shape[:3]
    with np.errstate(all="ignore"):
        spacing = np.linalg.norm(layout.affine[:3, :3], axis=0)
    for axis in (0, 1):  # Reorienting a stack, say to RAS, can put its slices along any axis.
        others = [other for other in range(3) if other != axis]
        is_thinnest = sizes[axis] < min(sizes[other] for other in others)
        if is_thinnest and (sizes[axis] == 1 or spacing[axis] > 2 * spacing[others].max()):
            return others[0], others[1], axis, 3
    is_whole_stack = name.view == "sa" and name.is_whole_view
    has_unit_step = abs(spacing[2] - 1) < 1e-3 and not np.array_equal(np.abs(layout.affine), np.eye(4))
    may_be_frames = layout.shape[3] == 1 and 1 < sizes[2] <= _MOST_FRAMES_AS_SLICES and has_unit_step
    return _TIME_THIRD if may_be_frames and not (is_whole_stack or layout.segments) else _USUAL_AXES


@dataclass(frozen=True, eq=False)
class VolumeCine:
    """The frames of the slice at a volume's third ``index``."""

    volume: Volume
    index: int

    @property
    def frame_count(self) -> int:
        return self.volume.shape[3]

    def read(self, frames: Sequence[int]) -> NDArray:
        return self.volume.read(frames, self.index)
