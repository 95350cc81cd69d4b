"""Files that hold one phase each: joining them into a cine, and finding their place in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import Cine
from monai_cmr_moco.io.volumes.volume import Volume

_LEAST_CORRELATION: Final = 0.999  # Rescaling and rounding keep more. Neighbouring frames have less, if only by noise.
_FEWEST_FOLDED: Final = 10  # Five slices of two phases.
_USUAL_GAP_MM, _USUAL_LENGTH_MM = 4, 170  # A stack with at least this gap and at most this length is believed.
_FOLD_CONTRAST: Final = 0.5  # How much less a slice differs from itself at another phase than from its neighbour.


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


def check_not_folded(volume: Volume) -> None:
    """Refuse a file whose third axis runs through both slices and frames: its header cannot say where they lie."""
    count = volume.shape[2] * volume.shape[3]
    gap = float(np.linalg.norm(volume.affine[:3, 2]))
    if count < _FEWEST_FOLDED or volume.stored_shape[3] > 1 or _USUAL_GAP_MM <= gap <= _USUAL_LENGTH_MM / count:
        return
    images = np.moveaxis(volume.read(range(volume.shape[3]))[:, ::3, ::3], 3, 1).reshape(count, -1).astype(np.float32)
    steps = np.abs(np.diff(images, axis=0)).mean(axis=1)
    for period in (period for period in range(2, count // 2 + 1) if count % period == 0):
        # Either every so many images are the same slice, or runs of so many are.
        is_seam = np.arange(1, count) % period == 0
        if period > 2 and np.abs(images[period:] - images[:-period]).mean() < _FOLD_CONTRAST * steps[~is_seam].mean():
            slices = period
        elif count > 2 * period and np.quantile(steps[~is_seam], 0.9) < _FOLD_CONTRAST * np.quantile(
            steps[is_seam], 0.3
        ):
            slices = count // period
        else:
            continue
        raise StudyError(
            f"{volume.file} has slices and frames on one axis, it seems {slices} slices of {count // slices} frames; "
            "convert it again with time as its fourth axis, or give its DICOM files.",
            "slices and frames on one axis",
        )
