"""NRRD and MetaImage files, through SimpleITK."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import LPS_TO_RAS
from monai_cmr_moco.io.files import StudyFile, decoding
from monai_cmr_moco.io.volumes.storage import Layout, Segment


class ItkFile:
    """A file whose header has been read. Time is its fourth axis or, in a 3D Slicer sequence, its components."""

    def __init__(self, file: StudyFile) -> None:
        self._file = file
        with self._reader() as reader:
            reader.ReadImageInformation()
            self.layout = self._describe(reader)
        self.layout.check_size(file.name)

    def read(self, count: int) -> NDArray:
        with self._reader() as reader:
            pixels = sitk.GetArrayFromImage(reader.Execute())
            if reader.GetNumberOfComponents() > 1:
                pixels = np.moveaxis(pixels, -1, 0)
            return pixels.reshape(self.layout.shape[::-1]).T

    @contextmanager
    def _reader(self) -> Iterator[sitk.ImageFileReader]:
        suffix = Path(self._file.name).suffix.lower()
        reader = sitk.ImageFileReader()
        reader.SetImageIO("NrrdImageIO" if suffix in (".nrrd", ".nhdr") else "MetaImageIO")
        with decoding(self._file), TemporaryDirectory() as folder:
            path = self._file.path
            if self._file.member:  # ITK reads only from disk.
                if suffix in (".nhdr", ".mhd"):
                    message = f"{self._file.name} keeps its pixels in another file; unpack the archive first."
                    raise StudyError(message, "unsupported file")
                path = Path(folder, f"volume{suffix}")
                with self._file.open() as member, path.open("wb") as copy:
                    shutil.copyfileobj(member, copy)
            reader.SetFileName(str(path))
            yield reader

    def _describe(self, reader: sitk.ImageFileReader) -> Layout:
        count, components = reader.GetDimension(), reader.GetNumberOfComponents()
        dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
        if count > 4 or (count == 4 and components > 1) or dtype.kind not in "uif":
            message = f"{self._file.name} holds complex numbers or vectors; save one value per pixel."
            raise StudyError(message, "unsupported file")
        x, y, z, frames = (*reader.GetSize(), 1, 1)[:4]
        spatial = min(count, 3)
        direction = np.reshape(reader.GetDirection(), (count, count))[:spatial, :spatial]
        affine = np.eye(4)
        affine[:spatial, :spatial] = direction * reader.GetSpacing()[:spatial]
        affine[:spatial, 3] = reader.GetOrigin()[:spatial]
        is_default = np.array_equal(direction, np.eye(spatial)) and not affine[:3, 3].any()
        keys = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        return Layout(
            shape=(x, y, z, frames * components),
            affine=LPS_TO_RAS @ affine,
            has_position=count > 2 and not is_default,
            dtype=dtype,
            description=keys.get("description", ""),
            segments=_segments(keys, frames * components),
        )


def _segments(keys: dict[str, str], layers: int) -> tuple[Segment, ...]:
    """Files from before Slicer 4.11 give each segment a layer, and state neither layers nor values."""
    segments: list[Segment] = []
    while (prefix := f"Segment{len(segments)}_") + "ID" in keys:
        layer = int(keys.get(f"{prefix}Layer", len(segments)))
        segments.append(
            Segment(keys.get(f"{prefix}Name", ""), range(layers)[layer], int(keys.get(f"{prefix}LabelValue", 1)))
        )
    return tuple(segments)
