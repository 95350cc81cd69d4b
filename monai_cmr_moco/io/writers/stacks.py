"""Which planes share a file, and writing their pixels into it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.placement import Placement, is_one_stack, shift_of_grid
from monai_cmr_moco.core.plane import Cine, Plane, usual_interval_ms
from monai_cmr_moco.core.resampling import shift_image, shift_labels
from monai_cmr_moco.core.views import VIEWS
from monai_cmr_moco.io.volumes import LabelCine, Volume, VolumeCine
from monai_cmr_moco.io.writers.image_file import Encoding, ImageHeader, write_image
from monai_cmr_moco.io.writers.shifts import PlaneShift

# Small enough to keep memory flat and to overlap with compression, large enough to hide the overhead of each call.
_BLOCK_PIXELS: Final = 4_000_000
_FINE_RANGE: Final = 200  # whole numbers that reach this high are a scanner's, and fine enough

AnyPlane = TypeVar("AnyPlane", bound=Plane)


@dataclass(frozen=True, eq=False)
class Stack:
    """An output file.

    Attributes:
        planes: The planes that it shows, by slice.
        placement: Its grid, and how each slice moves on it.
        volume: The file that it is a copy of, if any. That may have further slices, which the study left out.
        suffix: What tells its name from that of the view's other files: nothing, or its first slice's number.
    """

    planes: Mapping[int, Plane]
    placement: Placement
    volume: Volume | None = None
    suffix: str = ""

    @classmethod
    def corrected(
        cls, planes: Mapping[int, PlaneShift], study: Sequence[PlaneShift], volume: Volume | None, suffix: str = ""
    ) -> "Stack":
        """The file of some of a ``study``'s planes, with their shifts. Other slices of ``volume`` stay in place."""
        own = list(planes.values())
        affines = slice_affines(volume) if volume else [plane.affine for plane in own]
        # A file with a part of a stack moves like the file with all of it, so that their pixels still match.
        view = [plane for plane in study if plane.view == own[0].view]
        together = view if is_one_stack(view) else own
        carried = shift_of_grid(own[0].view, [plane.shift for plane in together], len(affines) * len(together) > 1)
        shifts = [planes[index].shift if index in planes else np.zeros(3) for index in range(len(affines))]
        return cls(planes, Placement.upright(affines, shifts, carried), volume, suffix)

    @property
    def first(self) -> Plane:
        return next(iter(self.planes.values()))

    def write(
        self, path: Path, cines: Mapping[int, Cine], encoding: Encoding, *, labels: bool, corrected: bool = True
    ) -> None:
        """Write the ``cines`` of the slices, each moved to its place. A slice without one is blank."""
        example = next(iter(cines.values()))
        _, x, y = example.read([0]).shape
        shape = (x, y, len(self.placement.offsets), example.frame_count)
        interval = usual_interval_ms(plane.frame_interval_ms for plane in self.planes.values())
        if example.frame_count != self.first.frame_count:  # only a whole cine has the cine's timing
            encoding, interval = replace(encoding, time_step=None), None
        header = ImageHeader(self.placement.affine, shape, encoding, interval, corrected)
        write_image(path, header, self._blocks(header, cines, labels))

    def _blocks(self, header: ImageHeader, cines: Mapping[int, Cine], labels: bool) -> Iterator[NDArray]:
        x, y, depth, count = header.shape
        step = max(1, _BLOCK_PIXELS // (x * y * depth))
        for frames in (range(count)[start : start + step] for start in range(0, count, step)):
            moved = {index: self._moved(cine.read(frames), index, labels) for index, cine in cines.items()}
            # Laid out in memory as in a file.
            block = np.zeros((len(frames), depth, y, x), np.result_type(*moved.values())).transpose(0, 3, 2, 1)
            for index, pixels in moved.items():
                block[..., index] = pixels
            yield block

    def _moved(self, pixels: NDArray, index: int, labels: bool) -> NDArray:
        if not (offset := self.placement.offsets[index]).any():
            return pixels
        tensor = torch.from_numpy(np.require(pixels, requirements="W"))
        if labels:
            return shift_labels(tensor, offset).numpy()
        moved = shift_image(tensor, offset).numpy()
        # A scanner's integers that are stored as floats stay whole: fractions would compress to several times the size.
        if pixels.dtype.kind == "f" and pixels.max() >= _FINE_RANGE and (np.rint(pixels) == pixels).all():
            np.rint(moved, out=moved)
        return moved


def corrected_stacks(study: Sequence[PlaneShift]) -> Iterator[Stack]:
    """The files that hold a study's corrected planes."""
    for view in VIEWS:
        planes = [plane for plane in study if plane.view == view]
        for members, volume, suffix in group_into_files(planes):
            yield Stack.corrected(members, study, volume, suffix)


def group_into_files(
    planes: Sequence[AnyPlane], may_stack: bool = True
) -> list[tuple[dict[int, AnyPlane], Volume | None, str]]:
    """One view's planes as the files that they came from, else as one stack if they are one, else one by one.

    Returns:
        For each file: its planes by slice, the file that they came from, and the suffix of its name.
    """
    by_volume: dict[Volume, dict[int, AnyPlane]] = {}
    loose = []
    for plane in planes:
        source = plane.cine or plane.labels
        source = None if isinstance(source, LabelCine) and (source.window or not source.is_in_file) else source
        if isinstance(source, VolumeCine | LabelCine) and (source.volume.shape[2] > 1 or len(planes) == 1):
            by_volume.setdefault(source.volume, {})[source.index] = plane
        else:
            loose.append(plane)
    files: list[tuple[dict[int, AnyPlane], Volume | None]] = [(members, file) for file, members in by_volume.items()]
    files += [(dict(enumerate(loose)), None)] if may_stack and is_one_stack(loose) else [({0: p}, None) for p in loose]
    return [
        (members, volume, slice_suffix(min(plane.index for plane in members.values()), len(files)))
        for members, volume in files
    ]


def slice_suffix(index: int, file_count: int) -> str:
    return f"_{index:02}" if file_count > 1 else ""


def slice_affines(volume: Volume) -> list[Floats]:
    return [geometry.slice_affine(volume.affine, index) for index in range(volume.shape[2])]


def slice_cines(volume: Volume) -> dict[int, Cine]:
    return {index: VolumeCine(volume, index) for index in range(volume.shape[2])}
