"""Lossless output: a file for each plane, with its original pixels and its whole shift in the affine."""

from dataclasses import replace
from pathlib import Path

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.placement import Placement
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.io.names import volume_stem
from monai_cmr_moco.io.volumes import VolumeCine
from monai_cmr_moco.io.writers.shifts import PlaneShift
from monai_cmr_moco.io.writers.stacks import Stack, slice_suffix
from monai_cmr_moco.io.writers.user_labels import movable_volumes, write_user_guide_points
from monai_cmr_moco.io.writers.views import planes_with_pixels, write_images, write_sections
from monai_cmr_moco.io.writers.volumes import copy_encoding


def write_planes(result: Result, folder: Path) -> None:
    """Write ``sa_00.nii.gz``, ``la_4ch.nii.gz`` and so on, with our end-diastolic labels and the user's label files."""

    def alone(plane: PlaneShift, affine: Floats) -> Stack:
        suffix = slice_suffix(plane.index, len(result.study.of_view(plane.view)))
        return Stack({0: plane}, Placement.unmoved(geometry.translated(affine, plane.shift)), None, suffix)

    planes = planes_with_pixels(result)
    stacks = [alone(plane, plane.affine) for plane in planes]
    write_images(stacks, folder)
    write_sections(
        result.study,
        stacks,
        dict(zip(planes, result.diastolic_sections, strict=True)),
        folder,
        with_right=result.ventricle is not None,
    )
    for volume, found, name in movable_volumes(result, result.study.label_files):
        for index, plane in found.items():
            stack = alone(plane, geometry.slice_affine(volume.affine, index))
            encoding = replace(copy_encoding(volume, added=(0, 0, -index)), axes=(0, 1, 2))
            stem = volume_stem(name.name).removesuffix(".seg").removesuffix(".seq")
            ending = name.name.removeprefix(stem) if encoding.nrrd else ".nii.gz"
            path = folder / name.parent / f"{stem}{stack.suffix * (volume.shape[2] > 1)}{ending}"
            stack.write(path, {0: VolumeCine(volume, index)}, encoding, labels=True)
    write_user_guide_points(result, folder)
