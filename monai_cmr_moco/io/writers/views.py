"""A study's cines and labels as one NIfTI file for each view, or for each plane."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.labels import left_ventricle, right_ventricle
from monai_cmr_moco.core.placement import Placement
from monai_cmr_moco.core.plane import ArrayCine, Cine, Plane
from monai_cmr_moco.core.resampling import shift_labels
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import RIGHT_VENTRICLE_NAME, image_name, label_name
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.names import volume_stem
from monai_cmr_moco.io.volumes import VolumeCine
from monai_cmr_moco.io.writers.image_file import Encoding
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts
from monai_cmr_moco.io.writers.stacks import Stack, corrected_stacks, group_into_files, slice_cines
from monai_cmr_moco.io.writers.user_labels import write_user_volumes
from monai_cmr_moco.io.writers.volumes import copy_encoding


def write_cines(result: Result, folder: Path) -> None:
    """Write ``sa.nii.gz``, ``la_2ch.nii.gz`` and so on, corrected, with all frames and in the source's data type.

    The user's images of single phases and 3D Slicer's sequences are written too, under their own names.
    """
    stacks = list(corrected_stacks(planes_with_pixels(result)))
    write_images(stacks, folder)
    write_user_volumes(result, result.study.image_files, folder, labels=False)
    for stack in stacks:
        if stack.volume and stack.first.cine and stack.volume.file.name.lower().endswith(".seq.nrrd"):
            path = folder / stack.volume.file.name
            stack.write(path, slice_cines(stack.volume), copy_encoding(stack.volume), labels=False)


def write_labels(result: Result, folder: Path, all_frames: bool = False, with_right: bool | None = None) -> None:
    """Write ``lv_sa.nii.gz`` and so on, on the grids of the corrected cines.

    Args:
        result: The corrected study.
        folder: Where the files go.
        all_frames: Write ``result.cines`` rather than end-diastole.
        with_right: Whether to write ``rv_sa.nii.gz`` too. By default, if the result has a fitted ventricle.
            Labels without a right ventricle give no such file.
    """
    planes, study = plane_shifts(result), result.study
    with_right = result.ventricle is not None if with_right is None else with_right
    for stack in corrected_stacks(planes):
        # Beside the user's own lv_sa, rv_sa has the same frames.
        users = None if _free_stem(study, stack, label_name(stack.first.view)) else stack.first.labels
        is_cine = all_frames or (users is not None and users.frame_count > 1)
        sections = result.cines if is_cine and result.cines else result.diastolic_sections
        write_sections(study, [stack], dict(zip(planes, sections, strict=True)), folder, with_right)


def as_written(result: Result) -> list[Section]:
    """The labels of the result's sections as the default files hold them: a stack's slices move only in-plane."""
    planes = plane_shifts(result)
    sections: dict[Plane, Section] = dict(zip(planes, result.sections, strict=True))
    for stack in corrected_stacks(planes):
        for index, plane in stack.planes.items():
            affine = torch.tensor(geometry.slice_affine(stack.placement.affine, index)).to(sections[plane].affine)
            sections[plane] = Section(plane.view, affine, _moved(left_ventricle(sections[plane].labels), stack, index))
    return list(sections.values())


def write_view(planes: Sequence[Plane], pixels: Sequence[NDArray], folder: Path, stem: str) -> list[Path]:
    """Write one view's ``pixels``, (frames, X, Y) for each plane, unshifted on the planes' own grid.

    Returns:
        ``stem.nii.gz``; or ``stem_00.nii.gz``, ``stem_01.nii.gz`` and so on if the planes lie on no one grid.
    """
    by_plane, paths = dict(zip(planes, pixels, strict=True)), []
    grid = geometry.stack_affine([plane.affine for plane in planes])
    for members, volume, suffix in group_into_files(planes, grid is not None and len({*map(len, pixels)}) == 1):
        affine = volume.affine if volume else grid if grid is not None and not suffix else members[0].affine
        stack = Stack(members, Placement.unmoved(affine, volume.shape[2] if volume else len(members)), volume)
        cines = {index: ArrayCine(by_plane[plane]) for index, plane in members.items()}
        paths.append(folder / f"{stem}{suffix}.nii.gz")
        # What is made from a corrected file needs no shift either.
        corrected = volume is not None and volume.is_corrected
        stack.write(paths[-1], cines, _own_encoding(stack, pixels[0].dtype), labels=True, corrected=corrected)
    return paths


def planes_with_pixels(result: Result) -> list[PlaneShift]:
    """``plane_shifts``, where DICOM images that were read for the networks need no second decoding."""
    planes = plane_shifts(result)
    for position, section in enumerate(result.cines or ()):
        cine = planes[position].cine
        if isinstance(cine, DicomCine) and np.can_cast(dtype := cine.read([0]).dtype, np.float32):
            planes[position] = replace(planes[position], cine=ArrayCine(section.pixels.cpu().numpy().astype(dtype)))
    return planes


def write_images(stacks: Iterable[Stack], folder: Path) -> None:
    for stack in stacks:
        if stack.first.cine:
            cines = {index: plane.cine for index, plane in stack.planes.items() if plane.cine}
            encoding = Encoding.of(stack.volume) if stack.volume else _common_encoding(list(cines.values()))
            path = folder / f"{image_name(stack.first.view)}{stack.suffix}.nii.gz"
            stack.write(path, slice_cines(stack.volume) if stack.volume else cines, encoding, labels=False)


def write_sections(
    study: Study, stacks: Iterable[Stack], sections: Mapping[Plane, Section], folder: Path, with_right: bool
) -> None:
    with_right = with_right and any(right_ventricle(section.labels).any() for section in sections.values())
    for stack in stacks:
        own = {index: sections[plane].labels.cpu() for index, plane in stack.planes.items()}
        left = {index: _moved(left_ventricle(labels), stack, index) for index, labels in own.items()}
        files = {label_name(stack.first.view): left}
        if with_right and stack.first.view == "sa":
            right = {index: _moved(right_ventricle(labels), stack, index) for index, labels in own.items()}
            files[RIGHT_VENTRICLE_NAME] = {index: labels * (left[index] == 0) for index, labels in right.items()}
        in_place = replace(stack, placement=Placement.unmoved(stack.placement.affine, len(stack.placement.offsets)))
        for name, slices in files.items():
            if stem := _free_stem(study, stack, name):
                cines = {index: ArrayCine(labels.numpy()) for index, labels in slices.items()}
                in_place.write(folder / f"{stem}.nii.gz", cines, _own_encoding(stack, np.dtype("u1")), labels=True)


def _moved(labels: Tensor, stack: Stack, index: int) -> Tensor:
    return shift_labels(labels, stack.placement.offsets[index])


def _free_stem(study: Study, stack: Stack, name: str) -> str | None:
    """The name for our labels, which gives way to a file of the user's. None if that file is their source."""
    if {volume_stem(path.name).lower() for path in study.label_files}.isdisjoint({name, name + stack.suffix}):
        return name + stack.suffix
    return None if stack.first.labels else f"{name}{stack.suffix}_fcn"


def _own_encoding(stack: Stack, dtype: np.dtype) -> Encoding:
    """For values of our own, with the source's order of axes and unit of time."""
    return replace(Encoding.of(stack.volume), dtype=dtype, scaling=(1.0, 0.0)) if stack.volume else Encoding(dtype)


def _common_encoding(cines: Sequence[Cine]) -> Encoding:
    """That of the cines' files if they agree, or else a type that holds all their values."""
    encodings = {Encoding.of(cine.volume) if isinstance(cine, VolumeCine) else None for cine in cines}
    if len(encodings) == 1 and (shared := encodings.pop()):
        return replace(shared, axes=(0, 1, 2))
    return Encoding(np.result_type(*(cine.read([0]) for cine in cines)))
