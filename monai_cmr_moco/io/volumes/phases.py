"""Cines that do not start at end-diastole, as some of M&Ms-2's."""

from collections.abc import Sequence
from itertools import chain
from typing import Final

import numpy as np

from monai_cmr_moco.core.plane import Cine, Plane, matching_frame
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io.volumes.volume import Volume, VolumeCine

_LEAST_CORRELATION: Final = 0.999  # Rescaling and rounding keep more. Neighbouring frames have less, if only by noise.


class StudyFromEndDiastole(Study):
    """A study whose frame numbers count from end-diastole, wherever that lies in its files."""

    def frames_of(self, plane: Plane, frames: Sequence[int] | None, cine: Cine | None = None) -> list[int]:
        own, count = super().frames_of(plane, frames, cine), (cine or plane).frame_count
        if frames is None:
            return own
        start = matching_frame(end_diastole(plane), plane.frame_count, count)
        return [(start + frame) % count for frame in own]


def end_diastole(plane: Plane) -> int:
    return plane.cine.end_diastole if isinstance(plane.cine, VolumeCine) else 0


def frame_like(still: Volume, cine: Volume) -> int | None:
    """The frame of ``cine`` that ``still`` is a copy of, if any."""
    pixels = still.read([0])[0]
    if np.array_equal(pixels, cine.read([0])[0]):  # The usual case, for which the rest stays packed.
        return 0
    sample, frames = pixels[::2, ::2].ravel(), chain.from_iterable(cine.blocks(1))
    with np.errstate(all="ignore"):
        likeness = [np.corrcoef(sample, frame[::2, ::2].ravel())[0, 1] for frame in frames]
    best = int(np.nan_to_num(likeness).argmax())
    return best if likeness[best] > _LEAST_CORRELATION else None
