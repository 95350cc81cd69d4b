"""Lossless output: a file for each plane, with its original pixels and its whole shift in the affine."""

from pathlib import Path

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import image_name
from monai_cmr_moco.io.names import volume_stem
from monai_cmr_moco.io.volume import Volume, VolumeCine
from monai_cmr_moco.io.writers.image_file import Encoding, image_writer
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts
from monai_cmr_moco.io.writers.stacks import Stack, slice_suffix
from monai_cmr_moco.io.writers.user_labels import label_volumes, write_user_guide_points
from monai_cmr_moco.io.writers.views import free_label_stem
from monai_cmr_moco.io.writers.volumes import write_slices


def write_planes(aligned: Result, folder: Path) -> None:
    """Write ``sa_00.nii.gz``, ``la_4ch.nii.gz`` and so on, with our end-diastolic labels and the user's label files."""
    study, shifts = aligned.study, plane_shifts(aligned)
    suffixes = {shift: slice_suffix(shift.index, len(study.of_view(shift.view))) for shift in shifts}
    by_volume: dict[Volume, dict[int, tuple[PlaneShift, Path]]] = {}
    for plane, shift, section in zip(study.planes, shifts, aligned.sections, strict=True):
        stack, affine = Stack({0: plane}), geometry.translated(plane.affine, shift.shift)
        path = folder / f"{image_name(plane.view)}{suffixes[shift]}.nii.gz"
        if isinstance(plane.cine, VolumeCine):  # One pass through a file serves all its slices.
            by_volume.setdefault(plane.cine.volume, {})[plane.cine.index] = (shift, path)
        elif plane.cine:
            encoding, blocks = stack.images()
            with image_writer(path, stack.header(affine, plane.frame_count, encoding)) as append:
                for block in blocks:
                    append(block)
        if aligned.frames[0] == 0 and (stem := free_label_stem(study, plane, suffixes[shift])):
            with image_writer(
                folder / f"{stem}.nii.gz", stack.header(affine, 1, Encoding(np.dtype("uint8")))
            ) as append:
                append(section.labels[:1, ..., None].cpu().numpy())
    for volume, targets in by_volume.items():
        write_slices(volume, targets)

    for volume, found, name in label_volumes(aligned, shifts):
        stem = volume_stem(name.name)
        names = {index: f"{stem}{suffixes[shift] * (volume.shape[2] > 1)}.nii.gz" for index, shift in found.items()}
        write_slices(volume, {index: (found[index], folder / name.parent / names[index]) for index in found})
    write_user_guide_points(aligned, folder)
