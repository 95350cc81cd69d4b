"""What transforms tell later ones through a tensor's metadata. Each value is a scalar, so that batches can hold it."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import astuple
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


def pack_notices(study: Study) -> str:
    keys = [(plane.view, plane.index) for plane in study.planes]
    return json.dumps([(*astuple(notice)[:3], [keys[n] for n in notice.planes]) for notice in study.notices])


def unpack_notices(tensor: MetaTensor, planes: Sequence[tuple[View, int]]) -> list[Notice]:
    """The notices from loading the study, for a table whose rows have these views and slice numbers."""
    return [
        Notice(severity, code, reason, tuple(planes.index(key) for key in map(tuple, keys) if key in planes))
        for severity, code, reason, keys in json.loads(tensor.meta.get(NOTICES, "[]"))
    ]


def pack_labels(labels: Tensor, images: Tensor, view: View, segmenter: Segmenter) -> bytes:
    """The ``labels`` that ``segmenter`` found in ``images`` of the same shape."""
    return _digest(images, view, segmenter) + zlib.compress(labels.numpy(force=True).tobytes(), 1)


def unpack_labels(tensor: MetaTensor, images: Tensor, view: View, segmenter: Segmenter) -> Tensor | None:
    """The labels in the tensor's metadata, if they are what ``segmenter`` finds in these ``images``."""
    packed = tensor.meta.get(SEGMENTATION)
    if not packed or not packed.startswith(digest := _digest(images, view, segmenter)):
        return None
    labels = np.frombuffer(zlib.decompress(packed[len(digest) :]), np.uint8)
    return torch.tensor(labels, device=images.device).view(images.shape)


def _digest(images: Tensor, view: View, segmenter: Segmenter) -> bytes:
    network = f"{view} {segmenter.fingerprints} {segmenter.precision} {tuple(images.shape)}"
    return hashlib.sha256(network.encode() + images.numpy(force=True).tobytes()).digest()
