"""Image files written from a fresh header, so that no text or extension of a source file is carried over."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from io import BufferedIOBase, BytesIO
from pathlib import Path

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import LPS_TO_RAS, Floats
from monai_cmr_moco.io.volumes import CORRECTED_MARK, Volume
from monai_cmr_moco.io.writers.nrrd import Fields, write_nrrd


@dataclass(frozen=True)
class Encoding:
    """How a file stores its values.

    Attributes:
        dtype: The type of the stored values.
        scaling: The slope and intercept that turn stored values into true ones.
        axes: For each of X, Y and Z, the file's own axis.
        time_step: The source's ``Layout.time_step``, kept since many tools read the step without its unit.
        nrrd: The source's header, if both it and the copy are NRRD files.
    """

    dtype: np.dtype
    scaling: tuple[float, float] = (1.0, 0.0)
    axes: tuple[int, ...] = (0, 1, 2)
    time_step: tuple[float, int] | None = field(default=None, compare=False)
    nrrd: Fields | None = field(default=None, compare=False)

    @classmethod
    def of(cls, volume: Volume) -> "Encoding":
        """A file's own. Time that it keeps on the third axis goes to the fourth, where every tool expects it."""
        return cls(
            volume.dtype, volume.scaling, volume.axes[:3] if volume.axes[3] == 3 else (0, 1, 2), volume.time_step
        )

    def stored(self, block: NDArray) -> NDArray:
        """True values (frames, X, Y, Z) as the file holds them: contiguous, with its first axis last."""
        if self.scaling != (1, 0):
            slope, intercept = self.scaling
            block = (block - intercept) / slope
            if self.dtype.kind != "f":
                block = np.rint(block).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return np.ascontiguousarray(block.transpose(0, *np.argsort(self.axes)[::-1] + 1), dtype=self.dtype)

    def in_file_order(self, affine: Floats) -> Floats:
        return affine[:, [*np.argsort(self.axes), 3]]


@dataclass(frozen=True, eq=False)
class ImageHeader:
    """All that an output file says about its pixels.

    Attributes:
        affine: (4, 4), from the centre of voxel ``(i, j, k)`` to RAS+ mm.
        shape: (X, Y, Z, T). With one frame, the file has three axes.
        encoding: How the values are stored.
        frame_interval_ms: The time between frames, if it is known.
        corrected: Whether to mark the file as shifted, which its geometry may not show.
    """

    affine: Floats
    shape: tuple[int, int, int, int]
    encoding: Encoding
    frame_interval_ms: float | None = None
    corrected: bool = True

    @property
    def description(self) -> str:
        return CORRECTED_MARK if self.corrected else ""


def write_image(path: Path, header: ImageHeader, blocks: Iterable[NDArray]) -> None:
    """Write ``blocks`` of frames (frames, X, Y, Z) as a NIfTI, NRRD or MetaImage file, as its name says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = map(header.encoding.stored, blocks)
    if header.encoding.nrrd:
        affine = header.encoding.in_file_order(header.affine)
        write_nrrd(path, np.concatenate(list(stored)), affine, header.encoding.nrrd, header.description)
    elif not path.name.lower().endswith((".nii", ".nii.gz")):
        _write_with_itk(path, header, np.concatenate(list(stored)))
    else:
        # Each block is compressed in the background while the next is read and shifted.
        with _open(path) as file, ThreadPoolExecutor(1) as background:
            writing = background.submit(file.write, _nifti_header(header))
            for block in stored:
                writing.result()
                writing = background.submit(file.write, block.data.cast("B"))
            writing.result()


def _open(path: Path) -> BufferedIOBase:
    return igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) if path.suffix.lower() == ".gz" else path.open("wb")


def _nifti_header(header: ImageHeader) -> bytes:
    import nibabel as nib  # Slow to import, and a run from DICOM to shifts does without it.

    encoding, frame_count = header.encoding, header.shape[3]
    shape = [header.shape[axis] for axis in np.argsort(encoding.axes)]
    nifti = nib.Nifti1Header()
    nifti.set_data_dtype(encoding.dtype)
    nifti.set_data_shape(shape if frame_count == 1 else [*shape, frame_count])
    nifti.set_slope_inter(*encoding.scaling)
    nifti.set_sform(encoding.in_file_order(header.affine), "scanner")
    # ITK takes the qform where the sform is not orthogonal.
    nifti.set_qform(encoding.in_file_order(_orthogonal(header.affine)), "scanner")
    nifti.set_xyzt_units("mm")
    if encoding.time_step and frame_count > 1:
        nifti["pixdim"][4], unit = encoding.time_step
        nifti["xyzt_units"] = int(nifti["xyzt_units"]) | unit
    elif header.frame_interval_ms and frame_count > 1:
        nifti.set_xyzt_units("mm", "sec")
        nifti["pixdim"][4] = header.frame_interval_ms / 1000
    nifti["descrip"] = header.description
    packed = BytesIO()
    nifti.write_to(packed)
    return packed.getvalue()


def _orthogonal(affine: Floats) -> Floats:
    """The grid with the same first slice, spacings and handedness whose axes are at right angles."""
    normal = geometry.plane_normal(affine)
    left, _, right = np.linalg.svd(np.column_stack([*geometry.unit(affine[:3, :2].T), normal]))
    result = np.array(affine, dtype=float)
    result[:3, :3] = left @ right * [*geometry.pixel_spacing(affine), np.linalg.norm(affine[:3, 2])]
    return result


def _write_with_itk(path: Path, header: ImageHeader, stored: NDArray) -> None:
    import SimpleITK  # Slow to import, and seldom needed.

    count = 3 if len(stored) == 1 else 4
    image = SimpleITK.GetImageFromArray(stored[0] if count == 3 else stored, isVector=False)
    affine = LPS_TO_RAS @ header.encoding.in_file_order(header.affine)
    axes = np.eye(count)
    axes[:3, :3] = affine[:3, :3]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin([*affine[:3, 3], 0.0][:count])
    image.SetMetaData("description", header.description)
    SimpleITK.WriteImage(image, path, useCompression=True)
