"""A study's cines and labels as one NIfTI file for each view."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.resampling import Offset, shift_image, shift_labels
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import VIEWS, image_name, label_name
from monai_cmr_moco.io.names import volume_stem
from monai_cmr_moco.io.writers.image_file import image_writer
from monai_cmr_moco.io.writers.placement import Placement, are_one_stack, place, upright_stack
from monai_cmr_moco.io.writers.shifts import plane_shifts
from monai_cmr_moco.io.writers.stacks import Stack, is_marked, stacks_of

_FINE_RANGE = 200


def write_cines(aligned: Result, folder: Path) -> None:
    """Write ``sa.nii.gz``, ``la_2ch.nii.gz`` and so on, corrected, with all frames and in the source's data type."""
    for stack, placement in placed_stacks(aligned):
        if stack.first.cine:
            encoding, blocks = stack.images()
            header = stack.header(placement.affine, stack.first.frame_count, encoding)
            with image_writer(folder / f"{cine_stem(stack)}.nii.gz", header) as append:
                for block in blocks:
                    append(placement.move(block, shift_stored_image))


def write_labels(aligned: Result, labels: Sequence[NDArray], folder: Path) -> None:
    """Write each plane's ``labels`` (frames, X, Y) as ``lv_sa.nii.gz`` and so on, on the corrected cines' grids."""
    by_plane = dict(zip(aligned.study.planes, labels, strict=True))
    for stack, placement in placed_stacks(aligned):
        if stem := free_label_stem(aligned.study, stack.first, stack.suffix):
            first = by_plane[stack.first]
            header = stack.header(placement.affine, len(first), stack.encoding(first.dtype))
            with image_writer(folder / f"{stem}.nii.gz", header) as append:
                for block in stack.gather(by_plane):
                    append(placement.move(block, shift_labels))


def as_written(aligned: Result) -> list[Section]:
    """The labels of the study's sections as the default files hold them: a stack's slices move only in-plane."""
    sections = dict(zip(aligned.study.planes, aligned.sections, strict=True))
    for stack, placement in placed_stacks(aligned):
        for index, plane in stack.planes.items():
            section = sections[plane]
            affine = torch.tensor(geometry.slice_affine(placement.affine, index)).to(section.affine)
            # Along the same axes as for a file, since ties between border pixels depend on their order.
            moved = shift_labels(section.labels.mT.contiguous(), placement.offsets[index][::-1].tolist())
            sections[plane] = Section(plane.view, affine, moved.mT)
    return list(sections.values())


def write_view(planes: Sequence[Plane], pixels: Sequence[NDArray], folder: Path, stem: str) -> list[Path]:
    """Write one view's ``pixels``, (frames, X, Y) for each plane, unshifted on the planes' own grid.

    Returns:
        ``stem.nii.gz``; or ``stem_00.nii.gz``, ``stem_01.nii.gz`` and so on if the planes are no even stack.
    """
    by_plane = dict(zip(planes, pixels, strict=True))

    def are_one_grid(planes: Sequence[Plane]) -> bool:
        affines = [plane.affine for plane in planes]
        alike = len({by_plane[plane].shape for plane in planes}) == 1
        return alike and geometry.stack_affine(affines) is not None and upright_stack(affines) is not None

    paths = []
    for stack in stacks_of(planes, are_one_grid):
        affine, first = geometry.stack_affine(stack.affines), by_plane[stack.first]
        assert affine is not None
        # What is made from a corrected file needs no shift either.
        corrected = stack.volume is not None and is_marked(stack.volume)
        header = replace(stack.header(affine, len(first), stack.encoding(first.dtype)), corrected=corrected)
        paths.append(folder / f"{stem}{stack.suffix}.nii.gz")
        with image_writer(paths[-1], header) as append:
            for block in stack.gather(by_plane):
                append(block)
    return paths


def placed_stacks(aligned: Result) -> Iterator[tuple[Stack, Placement]]:
    shifts = plane_shifts(aligned)
    by_plane = dict(zip(aligned.study.planes, shifts, strict=True))
    for view in VIEWS:
        for stack in stacks_of(aligned.study.of_view(view), are_one_stack):
            yield stack, place(stack.affines, {index: by_plane[plane] for index, plane in stack.planes.items()}, shifts)


def cine_stem(stack: Stack) -> str:
    return image_name(stack.first.view) + stack.suffix


def free_label_stem(study: Study, plane: Plane, suffix: str) -> str | None:
    """The name for our labels, which gives way to a file of the user's. None if that file is their source."""
    stem = label_name(plane.view) + suffix
    taken = {volume_stem(path.name).lower() for path in study.label_files}
    if taken.isdisjoint({stem, label_name(plane.view)}):
        return stem
    return None if plane.labels else f"{stem}_fcn"


def shift_stored_image(pixels: Tensor, offset_pixels: Offset) -> Tensor:
    """``shift_image`` for a file. A scanner's integers that are stored as floats stay whole numbers.

    That keeps the source's precision, and the fractions would compress to several times the source's size.
    """
    moved = shift_image(pixels, offset_pixels)
    if pixels.is_floating_point() and pixels.amax() >= _FINE_RANGE and not pixels.frac().any():
        moved.round_()
    return moved
