"""What transforms tell later ones through a tensor's metadata. Each value is a scalar, so that batches can hold it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from io import BytesIO
from typing import Final

import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation import Segmenter

VIEW: Final = "view"
CHOSEN_FRAMES: Final = "chosen_frames"
"""Whether a tensor holds only frames that the user chose, so that later steps use them all."""
FIRST_FRAME: Final = "first_frame"
"""The channel from which frame numbers count."""
FRAME_INTERVAL_MS: Final = "frame_interval_ms"
"""0 where it is not known."""
NOTICES: Final = "notices"
SEGMENTATION: Final = "segmentation"
"""The labels that were needed to choose the planes, which hold as long as the pixels and the networks are the same."""
BEFORE_RESAMPLING: Final = "before_resampling"
"""The labels of slices that lay to the side of their stack, as they were, and how many pixels they were moved."""


def pack_notices(study: Study) -> str:
    keys = [(plane.view, plane.index) for plane in study.planes]
    return json.dumps([(*astuple(notice)[:3], [keys[n] for n in notice.planes]) for notice in study.notices])


def unpack_notices(tensor: MetaTensor, planes: Sequence[tuple[View, int]]) -> list[Notice]:
    """The notices from loading the study, for a table whose rows have these views and slice numbers."""
    return [
        Notice(severity, code, reason, tuple(planes.index(key) for key in map(tuple, keys) if key in planes))
        for severity, code, reason, keys in json.loads(tensor.meta.get(NOTICES, "[]"))
    ]


def pack(pixels: Iterable[Tensor], *values: Tensor, segmenter: Segmenter | None = None) -> bytes:
    """``values`` that hold only for these ``pixels`` and, if one is given, this ``segmenter``."""
    np.savez_compressed(packed := BytesIO(), *(value.cpu().numpy() for value in values))
    return _digest(pixels, segmenter) + packed.getvalue()


def unpack(packed: bytes | None, pixels: Iterable[Tensor], segmenter: Segmenter | None = None) -> list[Tensor]:
    """The values that were packed, on the CPU; none unless they hold for these ``pixels`` and this ``segmenter``."""
    if not packed or not packed.startswith(digest := _digest(pixels, segmenter)):
        return []
    return list(map(torch.from_numpy, np.load(BytesIO(packed[len(digest) :])).values()))


def _digest(planes: Iterable[Tensor], segmenter: Segmenter | None) -> bytes:
    digest = hashlib.sha256(str(segmenter and (segmenter.fingerprints, segmenter.precision)).encode())
    for plane in planes:
        digest.update(str(plane.shape).encode() + plane.cpu().numpy().tobytes())
    return digest.digest()
