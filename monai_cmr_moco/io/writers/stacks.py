"""Which planes of a view share a file, and the pixels that go into it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import Cine, Plane
from monai_cmr_moco.io.labels import LabelCine
from monai_cmr_moco.io.volume import Volume, VolumeCine
from monai_cmr_moco.io.writers.image_file import CORRECTED_MARK, Encoding, ImageHeader

# Small enough to keep memory flat and to overlap with compression, large enough to hide the overhead of each call.
_BLOCK_PIXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class Stack:
    """Planes that share a file.

    Attributes:
        planes: The planes, by slice.
        suffix: What tells its name from that of the view's other files: nothing, or its first slice's number.
        volume: The file that they come from, if there is one. It may have further slices, which the study left out.
    """

    planes: Mapping[int, Plane]
    suffix: str = ""
    volume: Volume | None = None

    @property
    def first(self) -> Plane:
        return next(iter(self.planes.values()))

    @property
    def affines(self) -> list[Floats]:
        """The affine of each slice."""
        return slice_affines(self.volume) if self.volume else [plane.affine for plane in self.planes.values()]

    def header(self, affine: Floats, frame_count: int, encoding: Encoding) -> ImageHeader:
        """The header of a file on this stack's pixels. Only one with all frames has the cine's timing."""
        intervals = [plane.frame_interval_ms for plane in self.planes.values() if plane.frame_interval_ms]
        interval = median(intervals) if intervals else None
        if frame_count != self.first.frame_count:
            encoding, interval = replace(encoding, time_step=None), None
        return ImageHeader(affine, (*self.first.shape, len(self.affines), frame_count), encoding, interval)

    def encoding(self, dtype: np.dtype) -> Encoding:
        """For values of our own, with the source's order of axes and unit of time."""
        return replace(encoding_of(self.volume), dtype=dtype, scaling=(1.0, 0.0)) if self.volume else Encoding(dtype)

    def gather(self, pixels: Mapping[Plane, NDArray]) -> Iterator[NDArray]:
        """Blocks (frames, X, Y, Z) of each plane's ``pixels`` (frames, X, Y), with zeros for slices left out."""
        blank = np.zeros_like(pixels[self.first])
        slices = [pixels[self.planes[index]] if index in self.planes else blank for index in range(len(self.affines))]
        step = _frames_per_block(self.first.shape, len(slices))
        for start in range(0, len(blank), step):
            yield _stacked([frames[start : start + step] for frames in slices])

    def images(self) -> tuple[Encoding, Iterator[NDArray]]:
        """How the source stores its images, and all of them in blocks (frames, X, Y, Z)."""
        if self.volume:
            return encoding_of(self.volume), blocks_of(self.volume)
        cines = [plane.cine for plane in self.planes.values() if plane.cine]
        step = _frames_per_block(self.first.shape, len(cines))
        blocks = map(_stacked, zip(*(_cine_blocks(cine, step) for cine in cines), strict=True))
        encodings = {encoding_of(cine.volume) if isinstance(cine, VolumeCine) else None for cine in cines}
        if len(encodings) == 1 and (shared := encodings.pop()):
            return replace(shared, axes=(0, 1, 2)), blocks
        return Encoding(np.result_type(*(cine.read([0]) for cine in cines))), blocks


def stacks_of(planes: Sequence[Plane], are_one_stack: Callable[[Sequence[Plane]], bool]) -> list[Stack]:
    """One view's planes as the files that they came from, else as one stack if they are one, else one by one."""
    by_volume: dict[Volume | None, dict[int, Plane]] = {}
    for plane in planes:
        source = plane.cine or plane.labels
        if isinstance(source, VolumeCine | LabelCine) and (source.volume.shape[2] > 1 or len(planes) == 1):
            by_volume.setdefault(source.volume, {})[source.index] = plane
        else:
            loose = by_volume.setdefault(None, {})
            loose[len(loose)] = plane
    groups: list[tuple[dict[int, Plane], Volume | None]]
    groups = [(members, volume) for volume, members in by_volume.items() if volume]
    if loose := by_volume.get(None, {}):
        together = are_one_stack(list(loose.values()))
        groups += [(loose, None)] if together else [({0: plane}, None) for plane in loose.values()]
    return [
        Stack(members, slice_suffix(min(plane.index for plane in members.values()), len(groups)), volume)
        for members, volume in groups
    ]


def slice_suffix(index: int, file_count: int) -> str:
    return f"_{index:02}" if file_count > 1 else ""


def is_marked(volume: Volume) -> bool:
    """Whether a file's header says that it is corrected."""
    return volume.description.startswith(CORRECTED_MARK)


def slice_affines(volume: Volume) -> list[Floats]:
    return [geometry.slice_affine(volume.affine, index) for index in range(volume.shape[2])]


def encoding_of(volume: Volume) -> Encoding:
    """A file's own encoding. Time that it keeps on the third axis goes to the fourth, where every tool expects it."""
    axes = volume.axes[:3] if volume.axes[3] == 3 else (0, 1, 2)
    return Encoding(volume.dtype, volume.scaling, axes, volume.time_step)


def blocks_of(volume: Volume) -> Iterator[NDArray]:
    return volume.blocks(_frames_per_block(volume.shape[:2], volume.shape[2]))


def _frames_per_block(shape: tuple[int, int], depth: int) -> int:
    return max(1, _BLOCK_PIXELS // (shape[0] * shape[1] * depth))


def _cine_blocks(cine: Cine, step: int) -> Iterator[NDArray]:
    if isinstance(cine, VolumeCine):
        return (block[..., cine.index] for block in cine.volume.blocks(step))
    return (cine.read(range(cine.frame_count)[start : start + step]) for start in range(0, cine.frame_count, step))


def _stacked(slices: Sequence[NDArray]) -> NDArray:
    """(frames, X, Y, Z), laid out in memory as in a file."""
    return np.stack([frames.swapaxes(1, 2) for frames in slices], axis=1).transpose(0, 3, 2, 1)
