"""NIfTI-1 and NIfTI-2 files. nibabel parses the header, and isal unpacks only as many pixels as are needed."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from typing import BinaryIO, Final, cast

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import StudyFile, damaged, decoding
from monai_cmr_moco.io.volumes.storage import Layout

# By the codes in xyzt_units. Lengths of no stated unit are millimetres by universal custom.
_MILLIMETRES: Final = {1: 1000.0, 2: 1.0, 3: 0.001}
_MILLISECONDS: Final = {8: 1000.0, 16: 1.0, 24: 0.001}
_SPACE_BITS: Final = 0x07
_TIME_BITS: Final = 0x38
_PART_BYTES: Final = 2**19


class NiftiFile:
    """A ``.nii`` or ``.nii.gz`` file, whose header has been read and whose length has been checked."""

    def __init__(self, file: StudyFile) -> None:
        self._file = file
        self._is_packed = file.name.lower().endswith(".gz")
        with self._open() as stream, np.errstate(all="ignore"):
            header = self._read_header(stream)
            self.layout = self._describe(header)
            # Single files have an offset of at least the header and its extension flag, whatever they state.
            self._offset = max(int(header["vox_offset"]), header.single_vox_offset)
        self.layout.check_size(file.name)
        limits.check_limit(file.name, self._offset, limits.MAX_TEXT_BYTES, "bytes of header")
        self._check_length(self._offset + math.prod(self.layout.shape) * self.layout.dtype.itemsize)

    def read(self, count: int) -> NDArray:
        *grid, frames = self.layout.shape
        dtype, count = self.layout.dtype, min(count, frames)
        pixels = np.empty((*grid, count), dtype, order="F")
        with self._open() as stream:
            stream.seek(self._offset)
            content = pixels.T.reshape(-1).view(np.uint8)
            # In parts, since a gzip stream makes a copy of all that it is asked for.
            for part in (content[start : start + _PART_BYTES] for start in range(0, len(content), _PART_BYTES)):
                if cast(BufferedIOBase, stream).readinto(part.data) < len(part):
                    raise damaged(self._file)
            stream.read(1)  # gzip compares its checksum on reaching the end.
        return pixels.astype(dtype.newbyteorder("="), copy=False)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with decoding(self._file), self._file.open() as stream:
            yield cast(BinaryIO, igzip.IGzipFile(fileobj=stream, mode="rb")) if self._is_packed else stream

    def _read_header(self, stream: BinaryIO) -> nib.Nifti1Header:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
        for version in (nib.Nifti1Header, nib.Nifti2Header):
            if version.may_contain_header(start):
                return version(start[: version.sizeof_hdr], check=False)
        raise damaged(self._file)

    def _describe(self, header: nib.Nifti1Header) -> Layout:
        sizes = [int(size) for size in header.get_data_shape()]
        if not 2 <= len(sizes) <= 7 or min(sizes) < 1:
            raise damaged(self._file)
        x, y, z, *further = [*sizes, 1]
        dtype = header.get_data_dtype()
        if sum(size > 1 for size in further) > 1 or dtype.kind not in "uif":
            message = f"{self._file} holds colours, complex numbers or vectors; save one value per pixel."
            raise StudyError(message, "unsupported file")
        slope, intercept = header.get_slope_inter()
        affine, has_position = _pose(header)
        affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & _SPACE_BITS, 1.0)
        step, unit = float(header["pixdim"][4]), int(header["xyzt_units"]) & _TIME_BITS
        return Layout(
            shape=(x, y, z, math.prod(further)),
            affine=affine,
            has_position=has_position,
            dtype=dtype,
            scaling=(slope or 1.0, intercept or 0.0),
            frame_interval_ms=_frame_interval_ms(step, unit) if math.prod(further) > 1 else None,
            time_step=(step, unit) if 0 < step < 1e9 else None,
            description=header["descrip"].item().decode("latin-1"),
        )

    def _check_length(self, expected: int) -> None:
        """Notice a truncated file even if only its first frame is ever read."""
        if not self._is_packed:
            if self._file.size < expected:
                raise damaged(self._file)
            return
        with decoding(self._file), self._file.open() as packed:
            packed.seek(-4, os.SEEK_END)
            if int.from_bytes(packed.read(4), "little") == expected % 2**32:  # gzip ends in the unpacked length.
                return
        with self._open() as stream:  # Not so if it was packed in several parts, or has bytes to spare.
            stream.seek(expected - 1)
            if not stream.read(2):
                raise damaged(self._file)


def _pose(header: nib.Nifti1Header) -> tuple[Floats, bool]:
    """The affine in the file's units, and whether it says where the image lies."""
    spacing = np.abs(header["pixdim"][1:4].astype(float))
    spacing[spacing == 0] = 1
    axes = np.eye(4)
    if header["sform_code"] > 0:
        axes = header.get_sform()
        if not np.array_equal(np.abs(axes), np.eye(4)):  # The identity is what writers leave when they know no better.
            return axes, True
    if header["qform_code"] > 0:
        header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *spacing]  # The standard reads a qfac of 0 as 1.
        qform = header.get_qform()
        if qform[:3, 3].any() or (header["sform_code"] <= 0 and not np.allclose(np.abs(qform), np.eye(4))):
            return qform, True
    return axes * [*spacing, 1.0], False


def _frame_interval_ms(step: float, unit: int) -> float | None:
    if not 0 < step < math.inf or step == 1:  # 1 is the default.
        return None
    if unit == 0:  # ukbb_cardiac writes seconds and no unit. No cine has frames under 1 ms or over 1 s apart.
        return step * 1000 if step < 1 else step
    return step * _MILLISECONDS[unit] if unit in _MILLISECONDS else None
