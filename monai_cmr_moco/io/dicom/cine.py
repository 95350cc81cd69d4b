"""The frames of one plane in DICOM files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.grouping import grouped
from monai_cmr_moco.io.dicom.frames import Frame


@dataclass(frozen=True, eq=False)
class DicomCine:
    """A cine whose pixels are decoded when they are read.

    Attributes:
        frames: Its images in time order, each once.
        phases: For each frame of the cine, its position in ``frames``. Where one is missing, a neighbour stands in.
    """

    frames: tuple[Frame, ...]
    phases: tuple[int, ...]

    @property
    def frame_count(self) -> int:
        return len(self.phases)

    def read(self, frames: Sequence[int]) -> NDArray:
        """The pixels (len(frames), columns, rows): as stored, or as float32 if the cine has a rescaling."""
        wanted = [self.frames[self.phases[frame]] for frame in frames]
        images: dict[Frame, NDArray] = {}
        for of_file in grouped(dict.fromkeys(wanted), lambda frame: frame.file):
            indices = [(frame.frame_number or 1) - 1 for frame in of_file]
            images.update(zip(of_file, of_file[0].pixel_data.decode(of_file[0].file, indices), strict=True))
        pixels = np.stack([images[frame] for frame in wanted])
        if any(frame.rescale != (1, 0) for frame in self.frames):
            slopes, intercepts = np.array([frame.rescale for frame in wanted], np.float32).T[..., None, None]
            pixels = pixels.astype(np.float32) * slopes + intercepts
        return pixels.swapaxes(1, 2)
