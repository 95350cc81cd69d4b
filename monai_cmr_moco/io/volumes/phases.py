"""Cines that do not start at end-diastole, as some of M&Ms-2's."""

from itertools import chain
from typing import Final

import numpy as np

from monai_cmr_moco.io.volumes.volume import Volume

_LEAST_CORRELATION: Final = 0.999  # Rescaling and rounding keep more. Neighbouring frames have less, if only by noise.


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
