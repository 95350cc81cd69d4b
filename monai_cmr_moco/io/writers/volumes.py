"""The user's own NIfTI, NRRD and MetaImage files, moved with the planes that they show."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import mode

from monai_cmr_moco.core import geometry
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.volume import Volume
from monai_cmr_moco.io.writers.image_file import ImageHeader, image_writer
from monai_cmr_moco.io.writers.matching import TOLERANCE_MM, find_plane
from monai_cmr_moco.io.writers.placement import Resampler, place
from monai_cmr_moco.io.writers.shifts import PlaneShift
from monai_cmr_moco.io.writers.stacks import blocks_of, encoding_of, slice_affines


def open_beside(file: Path | StudyFile, planes: Sequence[PlaneShift]) -> Volume:
    """The file with its axes as they are read in the study that has these ``planes``."""
    volume, stack = Volume.open(file), [plane for plane in planes if plane.view == "sa"]
    return volume.beside_stack(stack[0].affine, mode(plane.frame_count for plane in stack)) if stack else volume


def planes_in(
    volume: Volume, planes: Sequence[PlaneShift], tolerance_mm: float = TOLERANCE_MM
) -> dict[int, PlaneShift]:
    """The planes that a file shows, by slice."""
    found = (find_plane(affine, volume.shape[:2], planes, tolerance_mm) for affine in slice_affines(volume))
    return {index: plane for index, plane in enumerate(found) if plane}


def write_moved(
    volume: Volume, shifts: Mapping[int, PlaneShift], planes: Sequence[PlaneShift], resample: Resampler, path: Path
) -> None:
    """Write the file corrected as the cines are. ``shifts`` are those of its slices, among the study's ``planes``."""
    placement = place(slice_affines(volume), shifts, planes)
    header = ImageHeader(placement.affine, volume.shape, encoding_of(volume), volume.frame_interval_ms)
    with image_writer(path, header) as append:
        for block in blocks_of(volume):
            append(placement.move(block, resample))


def write_slices(volume: Volume, targets: Mapping[int, tuple[PlaneShift, Path]]) -> None:
    """Write some of the file's slices unchanged, each to its own file with its whole shift in the affine."""
    affines, (x, y, _, frame_count) = slice_affines(volume), volume.shape
    encoding = replace(encoding_of(volume), axes=(0, 1, 2))
    with ExitStack() as files:
        appends = {}
        for index, (plane, path) in targets.items():
            affine = geometry.translated(affines[index], plane.shift)
            header = ImageHeader(affine, (x, y, 1, frame_count), encoding, volume.frame_interval_ms)
            appends[index] = files.enter_context(image_writer(path, header))
        for block in blocks_of(volume):
            for index, append in appends.items():
                append(block[..., index : index + 1])
