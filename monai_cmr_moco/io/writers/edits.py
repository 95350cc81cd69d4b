"""A result's label files after the user has edited them, brought back onto the planes as they were acquired."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import RIGHT_VENTRICLE
from monai_cmr_moco.core.placement import sample_nearest
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.resampling import shift_labels
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import RIGHT_VENTRICLE_NAME, image_name
from monai_cmr_moco.io.volumes import LabelCine, Volume
from monai_cmr_moco.io.writers.matching import find_plane
from monai_cmr_moco.io.writers.shifts import PlaneShift, read_shifts
from monai_cmr_moco.io.writers.stacks import Stack, corrected_stacks, slice_affines
from monai_cmr_moco.io.writers.volumes import open_beside


def read_edited_labels(paths: Sequence[Path], study: Study, table: Path) -> dict[int, dict[int, Tensor]]:
    """The labels in a result's ``lv_*`` and ``rv_*`` files, with the shifts that they were drawn under taken out.

    Args:
        paths: The files, as any editor saved them: flipped, cut to their labels, or of another type.
        study: The study of that result.
        table: Its ``shifts.csv``.

    Returns:
        uint8 labels (X, Y) with the right ventricle as 3, by the plane's position in the study and the file's frame.
    """
    rows = read_shifts(table)
    shifts = [row.shift if (row := find_plane(p.affine, p.shape, rows)) else np.zeros(3) for p in study.planes]
    planes: list[PlaneShift] = list(map(PlaneShift.of, study.planes, shifts))
    stacks, found = list(corrected_stacks(planes)), dict[Plane, Tensor]()
    in_use = {image_name(plane.view) for plane in planes}  # an edited view may have been left out since
    for path in sorted((path for path in paths if any(view in path.name for view in in_use)), key=_is_right_ventricle):
        for plane, labels in _unshifted(open_beside(path, planes).without_layers(), stacks):
            if not _is_right_ventricle(path):
                found[plane] = labels
            elif plane in found and len(found[plane]) in (1, len(labels)):
                labels = labels if len(found[plane]) == len(labels) else labels[[plane.first_frame]]
                found[plane] = found[plane].masked_fill((found[plane] == 0) & (labels > 0), RIGHT_VENTRICLE)
            else:
                raise _misfit(path.name, "lacks the left ventricle's file of the same frames beside it")
    return {position: dict(enumerate(found[plane])) for position, plane in enumerate(planes) if plane in found}


def _unshifted(volume: Volume, stacks: Sequence[Stack]) -> Iterator[tuple[Plane, Tensor]]:
    """Each plane that the file is for, and its labels (frames, X, Y). A slice that the editor cut off is blank."""
    stored, affines, is_placed = _in_our_values(volume, stacks), slice_affines(volume), False
    for stack in stacks:
        grids = {index: geometry.slice_affine(stack.placement.affine, index) for index in stack.planes}
        slices = {
            k: n for k, grid in grids.items() for n, own in enumerate(affines) if geometry.are_same_plane(grid, own)
        }
        for index, plane in stack.planes.items() if slices else ():
            if len(stored) not in (1, plane.frame_count):
                raise _misfit(volume.file.name, f"has {len(stored)} frames, where its cine has {plane.frame_count}")
            labels, is_placed = np.zeros((len(stored), *plane.shape), np.uint8), True
            if index in slices:
                labels = sample_nearest(stored[..., slices[index]], affines[slices[index]], grids[index], plane.shape)
            yield plane, shift_labels(torch.from_numpy(labels), -stack.placement.offsets[index])
    if not is_placed:
        raise _misfit(volume.file.name, "no longer lies on the corrected images")


def _in_our_values(volume: Volume, stacks: Sequence[Stack]) -> NDArray:
    """The file's labels. A copy of the user's own file is read with that file's values."""
    stored = volume.read(range(volume.shape[3]))
    for cine in (plane.labels for stack in stacks for plane in stack.planes.values()):
        if isinstance(cine, LabelCine) and cine.volume.file.basename == volume.file.basename:
            slices = [LabelCine(volume, index, cine.values) for index in range(volume.shape[2])]
            return np.stack([each.read(range(volume.shape[3])) for each in slices], axis=-1)
    if np.abs(stored - np.rint(stored).clip(0, RIGHT_VENTRICLE)).max() > 0.01:
        raise _misfit(volume.file.name, "has values besides 0, 1 (blood pool), 2 (myocardium) and 3 (right ventricle)")
    return np.rint(stored).astype(np.uint8)


def _is_right_ventricle(path: Path) -> bool:
    return path.name.lower().startswith(RIGHT_VENTRICLE_NAME)


def _misfit(name: str, fault: str) -> StudyError:
    return StudyError(f"The edited {name} {fault}; save it again as a label map on its images' grid.", "bad edit")
