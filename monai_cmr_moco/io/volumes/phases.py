"""Files that hold one phase each: joining them into a cine, and finding their place in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.plane import Cine, Plane, matching_frame
from monai_cmr_moco.io.names import END_SYSTOLE, VolumeName
from monai_cmr_moco.io.volumes.files import VolumeFile, by_grid, by_phase
from monai_cmr_moco.io.volumes.volume import Volume

_LEAST_CORRELATION: Final = 0.999  # Rescaling and rounding keep more. Neighbouring frames have less, if only by noise.


@dataclass(frozen=True, eq=False)
class JoinedCine:
    """A cine with a source of one frame for each of its frames. Those without one are blank."""

    stills: tuple[Cine | None, ...]

    @property
    def frame_count(self) -> int:
        return len(self.stills)

    def read(self, frames: Sequence[int]) -> NDArray:
        blank = np.zeros_like(next(filter(None, self.stills)).read([0]))
        return np.concatenate([still.read([0]) if (still := self.stills[frame]) else blank for frame in frames])


def joined(stills: Sequence[Cine | None]) -> Cine:
    return stills[0] if len(stills) == 1 and stills[0] else JoinedCine(tuple(stills))


def frame_like(still: Volume, cine: Volume) -> int | None:
    """The frame of ``cine`` that ``still`` is a copy of, if any."""
    pixels = still.read([0])[0]
    if np.array_equal(pixels, cine.read([0])[0]):  # The usual case, for which the rest stays packed.
        return 0
    frames = (cine.read([frame])[0] for frame in range(cine.shape[3]))
    with np.errstate(all="ignore"):
        likeness = [np.corrcoef(pixels[::2, ::2].ravel(), frame[::2, ::2].ravel())[0, 1] for frame in frames]
    best = int(np.nan_to_num(likeness).argmax())
    return best if likeness[best] > _LEAST_CORRELATION else None


class FrameFinder:
    """Which frames of the cines the label files of single phases show. An image of the same phase tells best."""

    def __init__(self, images: Sequence[VolumeFile], label_files: Sequence[VolumeFile]) -> None:
        self._phases = sorted({file.phase for file in label_files if not file.is_cine} - {END_SYSTOLE})
        # For each later phase, its frame and the number of frames, by the cine's file.
        self._shown: dict[int, dict[str, tuple[int, int]]] = {file.phase: {} for file in label_files if file.phase}
        for group in by_grid(images) if self._shown else ():
            best, stills = group[0], by_phase(group)
            count = best.volume.shape[3] if best.is_cine else len(stills)
            for position, still in enumerate(stills):
                if still.phase in self._shown:
                    frame = frame_like(still.volume, best.volume) if best.is_cine else position
                    if frame is not None:
                        self._shown[still.phase][best.source] = frame, count

    def of(self, files: Sequence[VolumeFile], plane: Plane) -> dict[int, VolumeFile]:
        """The best of the ranked ``files`` for each frame of the plane. A cine of labels stands for all."""
        if files and files[0].is_cine:
            return {0: files[0]}
        frames = {file: self._frame(file.name, plane) for file in reversed(files) if not file.is_cine}
        return {frame: file for file, frame in frames.items() if frame is not None and frame < plane.frame_count}

    def _frame(self, name: VolumeName, plane: Plane) -> int | None:
        if shown := self._shown.get(name.phase):
            frame, count = shown.get(plane.source) or next(iter(shown.values()))
            is_comparable = count == plane.frame_count or min(count, plane.frame_count) > 2
            return matching_frame(frame, count, plane.frame_count) if is_comparable else None
        own = VolumeName.of(plane.source).phase
        is_of_another_phase = own and (name.phase or name.is_end_diastole) and (own > 1 or name.phase)
        if is_of_another_phase or name.phase == END_SYSTOLE:
            return None
        if len(self._phases) == plane.frame_count:
            return self._phases.index(name.phase)
        if not name.phase:
            return plane.first_frame
        first = 1 if name.subject else self._phases[0]  # ACDC counts from 1.
        return name.phase - first if first <= 1 else None
