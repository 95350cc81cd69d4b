"""What a tensor's channels hold: frames of a cine, or classes of a one-hot label."""

from collections.abc import Sequence
from typing import Final, Literal

import torch
from monai.data import MetaTensor
from torch import Tensor

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.io.volumes import holds_labels

Frames = Sequence[int] | Literal["all"] | None

CHOSEN_FRAMES: Final = "chosen_frames"
"""The metadata key which says that a tensor holds only frames that the user chose, so later steps use them all."""


def pick_frames(tensor: MetaTensor, frames: Frames, of: int, name: str) -> list[int]:
    """The channels of ``tensor`` at the phases of ``frames``, which count among the stack's ``of`` frames."""
    count = len(tensor)
    if frames == "all" or (frames is None and tensor.meta.get(CHOSEN_FRAMES, False)):
        return list(range(count))
    frames = [0] if frames is None else frames
    if not frames or not all(isinstance(frame, int) and 0 <= frame < (of if count > 1 else 1) for frame in frames):
        raise MocoError(f"{name} has {count} frame(s), counted from 0, so frames={frames!r} cannot be used.")
    return [matching_frame(frame, of, count) for frame in frames]


def is_one_hot(pixels: Tensor) -> bool:
    """Whether the channels of ``pixels`` (planes, C, X, Y) are classes, or their probabilities, rather than frames."""
    return pixels.shape[1] > 1 and bool(pixels.float().amin() >= 0 and 0 < pixels.sum(1).amax() < 1.01)


def has_background(one_hot: Tensor) -> bool:
    """Whether the classes of ``one_hot`` (planes, C, X, Y) fill its grid, but for any padding around them."""
    covered = one_hot.sum(1) > 0
    box = [covered.movedim(axis, 0).flatten(1).any(1).sum() for axis in range(3)]
    return bool(covered.sum() > 0.9 * box[0] * box[1] * box[2])


def looks_like_labels(pixels: Tensor) -> bool:
    """Whether ``pixels`` hold whole numbers that the command, too, would take for labels."""
    return bool((pixels == pixels.long()).all()) and holds_labels(pixels.long().numpy(force=True))


def label_map(pixels: Tensor, name: str) -> Tensor:
    """The class values (planes, frames, X, Y) of a label map or of a one-hot tensor (planes, C, X, Y)."""
    if is_one_hot(pixels):
        if not has_background(pixels):
            raise MocoError(f"{name} is one-hot without a background channel; keep that as channel 0.")
        return pixels.float().argmax(1, keepdim=True)
    if pixels.is_floating_point() and not torch.equal(pixels, pixels.round()):
        raise MocoError(f"{name} holds values that are not whole; give labels, and resample them with mode='nearest'.")
    return pixels


def ventricle_labels(classes: Tensor, blood_pool: int | None, myocardium: int | None, name: str) -> Tensor:
    """``classes`` as uint8 in our convention, with any further class as background."""
    if blood_pool is None or myocardium is None:
        blood_pool, myocardium = BLOOD_POOL, MYOCARDIUM
        if classes.long().amax() > MYOCARDIUM or classes.long().amin() < 0:
            raise MocoError(
                f"{name} has classes besides 0, 1 and 2; say which are the left ventricle's "
                "with blood_pool= and myocardium=."
            )
    return (classes == blood_pool).to(torch.uint8) * BLOOD_POOL + (classes == myocardium).to(torch.uint8) * MYOCARDIUM
