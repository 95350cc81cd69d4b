"""Each plane's frames, cropped to the heart and packed small enough for a page. ``planes.js`` unpacks them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, isqrt
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import interpolate

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.labels import BACKGROUND
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.report.drawing import for_display
from monai_cmr_moco.report.framing import Framing
from monai_cmr_moco.report.rendering import data_url

_JPEG_BLOCK: Final = 8
_LABEL_GREYS: Final = [grey for grey in (0, 85, 170, 255) for _ in "RGB"]


@dataclass(frozen=True)
class Packing:
    """What keeps a report of 13 planes and 50 frames under 2 MB.

    Attributes:
        margin: A crop's side in lengths of the ventricle, which leaves room for the right ventricle and the atria.
        pixels: The most in all frames together. Beyond that, images are reduced.
        sides: The least and the most that an image's side is reduced to, in pixels.
        frames: The most of one plane, which keeps a strip of them within browsers' limits.
        characters: The most for the changes of all frames, as text in the page.
        steps: The quantisation steps to try in turn, from nearly lossless to just usable.
    """

    margin: float = 1.65
    pixels: int = 7_000_000
    sides: tuple[int, int] = (64, 256)
    frames: int = 120
    characters: int = 1_150_000
    steps: tuple[int, ...] = (6, 9, 13, 20)


PACKING: Final = Packing()


def packed_planes(result: Result, framing: Framing) -> list[dict[str, object]]:
    """Each plane's width and height in mm, and three images as data URLs.

    ``mean`` is the mean of its frames. ``changes`` has the frames one below the other, each as 128 plus half its
    difference from the mean: most of the chest is still, so this takes half the room of the frames themselves.
    ``labels`` has the frames' labels, as 0, 85, 170 and 255.
    """
    moved = result.correction.apply(result.cines or result.sections)
    sections = [_upright(section, framing) for section in for_display([_cropped(one, framing) for one in moved])]
    side = np.clip(isqrt(PACKING.pixels // sum(len(section.labels) for section in sections)), *PACKING.sides)
    greys = [_reduced(section.pixels, side - side % _JPEG_BLOCK) for section in sections]
    means = [(grey.sum(0, dtype=np.uint16) // len(grey)).astype(np.uint8) for grey in greys]
    changes = _compressed([grey // 2 + (128 - mean // 2) for grey, mean in zip(greys, means, strict=True)])
    return [
        {
            "view": section.view,
            "size_mm": (geometry.pixel_spacing(section.affine.numpy()) * section.labels.shape[1:])[::-1].tolist(),
            "frames": len(section.labels),
            "mean": data_url(Image.fromarray(mean), "PNG", compress_level=1),
            "changes": change,
            "labels": _label_strip(section.labels.numpy()),
        }
        for section, mean, change in zip(sections, means, changes, strict=True)
    ]


def _cropped(section: Section, framing: Framing) -> Section:
    """A square around the heart, which grows to hold every label: a stray one is what a reviewer looks for."""
    affine, shape = section.affine.cpu().numpy(), np.array(section.labels.shape[1:])
    spacing, centre = geometry.pixel_spacing(affine), geometry.world_to_pixel(affine, framing.centre).clip(0, shape)
    reach = PACKING.margin * framing.size_mm / 2 / spacing
    labelled = (section.labels.amax(0) != BACKGROUND).nonzero().cpu().numpy()
    corners = np.vstack([centre - reach, centre + reach, labelled - 2, labelled + 2])
    low, high = corners.min(0), corners.max(0)
    size = np.minimum(np.round(((high - low) * spacing).max() / spacing / _JPEG_BLOCK + 0.25) * _JPEG_BLOCK, shape)
    first = np.round((low + high + 1 - size) / 2).clip(0, shape - size)
    frames = slice(None, None, ceil(len(section.labels) / PACKING.frames))
    box = (frames, *(slice(int(start), int(start + length)) for start, length in zip(first, size, strict=True)))
    cropped = replace(section, labels=section.labels[box], image=None if section.image is None else section.image[box])
    return cropped.shifted(torch.from_numpy(affine[:3, :2] @ first))


def _upright(section: Section, framing: Framing) -> Section:
    """The same pixels with X nearest to down and Y nearest to right. The affine keeps only their spacing."""
    affine = section.affine.numpy()
    cosines = framing.directions(geometry.plane_normal(affine))[::-1] @ geometry.unit(affine[:3, :2].T).T
    order = [0, 1] if abs(cosines[0, 0]) >= abs(cosines[0, 1]) else [1, 0]
    reversed_axes = tuple(1 + axis for axis in (0, 1) if cosines[axis, order[axis]] < 0)

    def turned(frames: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.flip(frames.numpy().transpose(0, 1 + order[0], 1 + order[1]), reversed_axes).copy())

    return Section(section.view, section.affine[:, [*order, 2, 3]], turned(section.labels), turned(section.pixels))


def _reduced(frames: torch.Tensor, side: int) -> NDArray:
    size = [min(length, int(side)) for length in frames.shape[1:]]
    if size == list(frames.shape[1:]):
        return frames.numpy()
    return interpolate(frames[None], size, mode="bilinear", antialias=True)[0].numpy()


def _compressed(changes: Sequence[NDArray]) -> list[str]:
    """JPEGs at the finest step that fits. A few frames of each plane predict their sizes."""

    def jpeg(frames: NDArray, step: int) -> str:
        return data_url(_strip(frames), "JPEG", qtables=[[step] * _JPEG_BLOCK**2], optimize=True)

    def characters(step: int) -> float:
        samples = (frames[:: ceil(len(frames) / 5)] for frames in changes)
        return sum(len(jpeg(few, step)) * len(frames) / len(few) for few, frames in zip(samples, changes, strict=True))

    step = next((step for step in PACKING.steps if characters(step) <= PACKING.characters), PACKING.steps[-1])
    return [jpeg(frames, step) for frames in changes]


def _label_strip(labels: NDArray) -> str:
    strip = _strip(labels)
    strip.putpalette(_LABEL_GREYS)
    return data_url(strip, "PNG", bits=2, compress_level=4)


def _strip(frames: NDArray) -> Image.Image:
    return Image.fromarray(frames.reshape(-1, frames.shape[-1]))
