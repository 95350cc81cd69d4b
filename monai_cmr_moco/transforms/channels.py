"""What a tensor's channels hold: frames of a cine, or classes of a one-hot label."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Final, Literal

import torch
from monai.data import MetaTensor
from torch import Tensor

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.io.volumes import holds_labels
from monai_cmr_moco.transforms.metadata import CHOSEN_FRAMES, FIRST_FRAME

Frames = Sequence[int] | Literal["all"] | None

_ROUNDING: Final = 0.01  # how far from a whole number a label may lie, as after scaling by a file's slope


def pick_frames(tensor: MetaTensor, frames: Frames, of: int, name: str) -> list[int]:
    """The channels of ``tensor`` at the phases of ``frames``, which count among the stack's ``of`` frames."""
    count = len(tensor)
    if frames == "all" or (frames is None and tensor.meta.get(CHOSEN_FRAMES, False)):
        return list(range(count))
    frames = [0] if frames is None else frames
    if not frames or not all(isinstance(frame, int) and 0 <= frame < (of if count > 1 else 1) for frame in frames):
        raise MocoError(f"{name} has {count} frame(s), counted from 0, so frames={frames!r} cannot be used.")
    return [(int(tensor.meta.get(FIRST_FRAME, 0)) + matching_frame(frame, of, count)) % count for frame in frames]


def is_one_hot(pixels: Tensor) -> bool:
    """Whether the channels of ``pixels`` (planes, C, X, Y) are classes, or their probabilities, rather than frames."""
    if pixels.shape[1] == 1:
        return False
    for plane in pixels:  # of a cine, the first that shows anything settles it
        low, high = plane.aminmax()
        if not 0 <= low <= high < 1 + _ROUNDING or (high and plane.sum(0).amax() >= 1 + _ROUNDING):
            return False
    return bool(pixels.amax() > 0)


def has_background(one_hot: Tensor) -> bool:
    """Whether the classes of ``one_hot`` (planes, C, X, Y) fill its grid, but for any padding around them."""
    covered = one_hot.sum(1) > 0
    box = [covered.movedim(axis, 0).flatten(1).any(1).sum() for axis in range(3)]
    return bool(covered.sum() > 0.9 * box[0] * box[1] * box[2])


def looks_like_labels(pixels: Tensor) -> bool:
    """Whether ``pixels`` hold whole numbers that the command, too, would take for labels."""
    planes, channels = pixels.shape[:2]
    sample = torch.stack([pixels[n % planes, n % channels] for n in range(max(planes, channels))])  # each at least once
    return (classes := _whole_numbers(sample)) is not None and holds_labels(classes.cpu().numpy())


def label_maps(pixels: Tensor, name: str) -> Iterator[Tensor]:
    """Each plane's class values (frames, X, Y), of a label map or of a one-hot tensor (planes, C, X, Y)."""
    if is_one_hot(pixels):
        if not has_background(pixels):
            raise MocoError(f"{name} is one-hot without a background channel; keep that as channel 0.")
        pixels = pixels.float().argmax(1, keepdim=True)
    for plane in pixels:
        if (classes := _whole_numbers(plane.contiguous())) is None:
            message = f"{name} holds values that are not whole; give labels, and resample them with mode='nearest'."
            raise MocoError(message)
        yield classes


def _whole_numbers(pixels: Tensor) -> Tensor | None:
    if not pixels.is_floating_point():
        return pixels if pixels.dtype == torch.uint8 else pixels.int()
    rounded = pixels.round()
    return rounded.int() if (pixels - rounded).abs_().amax() <= _ROUNDING else None


@dataclass(frozen=True)
class LabelValues:
    """The user's classes for the ventricles. Without any, labels must be 0, 1 and 2 in our convention."""

    blood_pool: int | None = None
    myocardium: int | None = None
    right_ventricle: int | None = None

    def __post_init__(self) -> None:
        given = [value for value in astuple(self) if value is not None]
        if given and (None in (self.blood_pool, self.myocardium) or len(set(given)) < len(given)):
            raise MocoError("Give both blood_pool= and myocardium=, as two different classes, or neither.")

    def translate(self, pixels: Tensor, name: str) -> list[Tensor]:
        """Each of :func:`label_maps` as uint8 in our values, with other classes as background. It may be no copy."""
        return [self._in_our_values(classes, name).byte() for classes in label_maps(pixels, name)]

    def _in_our_values(self, classes: Tensor, name: str) -> Tensor:
        if self.blood_pool is None:
            low, high = classes.aminmax()
            if low < 0 or high > MYOCARDIUM:
                raise MocoError(
                    f"{name} has classes besides 0, 1 and 2; say which are the left ventricle's "
                    "with blood_pool= and myocardium=."
                )
            return classes
        labels = torch.zeros_like(classes)
        for theirs, ours in zip(astuple(self), (BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE), strict=True):
            if theirs is not None:
                labels.add_(classes.clone().eq_(theirs), alpha=ours)
        return labels
