"""The user's own NIfTI, NRRD and MetaImage files, moved with the planes that they show."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.placement import Placement
from monai_cmr_moco.core.plane import ArrayCine
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.volumes import Volume
from monai_cmr_moco.io.writers.image_file import Encoding
from monai_cmr_moco.io.writers.matching import has_field_of_view
from monai_cmr_moco.io.writers.nrrd import is_nrrd, read_fields
from monai_cmr_moco.io.writers.shifts import PlaneShift
from monai_cmr_moco.io.writers.stacks import Stack, slice_cines


def open_beside(file: Path | StudyFile, planes: Sequence[PlaneShift]) -> Volume:
    """The file with its axes as they are read in the study that has these ``planes``."""
    volume, stack = Volume.open(file), [plane for plane in planes if plane.view == "sa"]
    return volume.beside_stack(stack[0].affine, mode(plane.frame_count for plane in stack)) if stack else volume


def write_moved(
    volume: Volume, shown: Mapping[int, PlaneShift], study: Sequence[PlaneShift], path: Path, *, labels: bool
) -> None:
    """Write the file corrected as the cines are. ``shown`` are its slices' planes, among those of the ``study``.

    Labels that were cut to a box get a larger one if they would otherwise move out of it.
    """
    stack, cines, margins = Stack.corrected(shown, study, volume), slice_cines(volume), np.zeros((2, 2), int)
    if labels and not has_field_of_view(volume.affine, volume.shape[:2], stack.first):
        pixels = volume.read(range(volume.shape[3]))
        margins = _margins(pixels, stack.placement.offsets)
        cines = {index: ArrayCine(np.pad(pixels[..., index], [(0, 0), *margins])) for index in cines}
        grid = geometry.translated(stack.placement.affine, volume.affine[:3, :2] @ -margins[:, 0])
        stack = replace(stack, placement=Placement(grid, stack.placement.offsets))
    stack.write(path, cines, copy_encoding(volume, added=(*margins[:, 0], 0)), labels=labels)


def copy_encoding(volume: Volume, added: Sequence[int] = (0, 0, 0)) -> Encoding:
    """The encoding for a copy in the file's own format, with voxels ``added`` before its first X, Y and Z."""
    encoding = Encoding.of(volume)
    in_file_order = np.array(added)[np.argsort(encoding.axes)].tolist()
    return replace(encoding, nrrd=read_fields(volume.file, in_file_order)) if is_nrrd(volume.file.name) else encoding


def _margins(labels: NDArray, offsets: NDArray) -> NDArray:
    """The pixels (2, 2) to add before and after each axis, for background all round ``labels`` (T, X, Y, Z)."""
    *places, slices = np.nonzero(labels.any(0) & offsets.any(1))
    before, after = np.transpose(places), np.transpose(places) + offsets[slices]
    low = np.floor(np.minimum(before, after).min(0, initial=1)) - 1
    high = np.ceil((np.maximum(before, after) - labels.shape[1:3]).max(0, initial=-2)) + 2
    return np.column_stack([-low, high]).astype(int)
