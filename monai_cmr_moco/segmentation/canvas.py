"""What the networks see, in training and in use: a plane in one orientation, pixel size and intensity range."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.network import STRIDE

PIXEL_MM = 1.8
CANVAS_SIZE = 224
MAX_FIELD_OF_VIEW_MM = 1500
_PIXELS_AT_ONCE = 1_200_000  # more would leave the processor's cache between the steps

# Any direction serves to rank a plane's axes, as long as scanners have no reason to put an axis at right angles to it.
REFERENCE_DIRECTION = np.array([0.8317, 0.4793, 0.2803])


def affine_of(image: Section) -> Floats:
    return image.affine.cpu().numpy()


def zoom_of(canvas: Section) -> float:
    """The canvas's pixel size over the usual one: the size of a heart that looks like an adult's in it."""
    return float(geometry.pixel_spacing(affine_of(canvas)).mean() / PIXEL_MM)


def at_frames(image: Section, frames: Sequence[int]) -> Section:
    """The image at these frames. Indexing with a list would send it to the device, and wait."""
    return Section.of_image(image.view, image.affine, torch.stack([image.pixels[frame] for frame in frames]))


def _regridded(image: Section, pixels: Tensor, axes: Floats, origin: Floats) -> Section:
    """``pixels`` on a grid whose ``axes`` (2, 2; columns) and ``origin`` (2,) are given in the image's pixels."""
    change = np.eye(4)
    change[:2, :2], change[:2, 3] = axes, origin
    return Section.of_image(image.view, image.affine.new_tensor(affine_of(image) @ change), pixels)


def reorient(image: Section) -> Section:
    """The same pixels, in the one of their eight storage orders that the plane's place in the world singles out."""
    along = REFERENCE_DIRECTION @ geometry.unit(affine_of(image)[:3, :2].T).T
    backwards = along < 0
    pixels = image.pixels.flip([1 + axis for axis in (0, 1) if backwards[axis]])
    axes = np.diag(np.where(backwards, -1.0, 1.0))
    origin = backwards * (np.array(pixels.shape[1:]) - 1.0)
    if abs(along[1]) > abs(along[0]):
        pixels, axes = pixels.transpose(1, 2), axes[:, ::-1]
    return _regridded(image, pixels.contiguous(), axes, origin)


def resample(image: Section, pixel_mm: float = PIXEL_MM) -> Section:
    """The same field of view in pixels of about ``pixel_mm``. Pixels within 3% of that are spared the blur."""
    shape, spacing = np.array(image.pixels.shape[1:]), geometry.pixel_spacing(affine_of(image))
    if (shape * spacing).max() > MAX_FIELD_OF_VIEW_MM:
        raise StudyError(
            f"A {image.view} image is {(shape * spacing).max():.0f} mm wide, over the limit of "
            f"{MAX_FIELD_OF_VIEW_MM} mm; check the pixel spacing in its header.",
            "field of view too large",
        )
    if np.allclose(spacing, pixel_mm, rtol=0.03):
        return image
    # Not 0.5, where common spacings land exactly and a header's last digit would decide.
    size = np.maximum(shape * spacing / pixel_mm + 0.49, 1).astype(int)
    step = shape / size
    skips_pixels = bool(step.max() > 1.9)
    pixels = functional.interpolate(image.pixels[None], size.tolist(), mode="bilinear", antialias=skips_pixels)[0]
    return _regridded(image, pixels, np.diag(step), (step - 1) / 2)


def remove_hot_pixels(pixels: Tensor) -> Tensor:
    """A pixel that exceeds its neighbours by the image's whole range takes their value. Non-finite ones become 0."""
    padded = functional.pad(pixels, (1, 1, 1, 1)).nan_to_num_(0, 0, 0)
    pixels = padded[:, 1:-1, 1:-1]
    # One hot neighbour does not raise this.
    neighbours = torch.maximum(padded[:, :-2, 1:-1], padded[:, 2:, 1:-1])
    neighbours.clamp_(max=torch.maximum(padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]))
    low, high = _percentiles(neighbours[:, ::5, ::5])
    is_hot = (pixels - neighbours).gt_(high - low)  # as a number: torch.where is several times slower
    return torch.lerp(pixels, neighbours, is_hot, out=is_hot)


def _percentiles(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The 1st and the 99th percentile (frames, 1, 1) of each frame."""
    values = pixels.flatten(1)
    tail = values.shape[1] // 100 + 1
    low, high = values.topk(tail, largest=False, sorted=False).values, values.topk(tail, sorted=False).values
    return low.amax(1)[:, None, None], high.amin(1)[:, None, None]


def scale_intensity(pixels: Tensor) -> Tensor:
    """Each frame's 1st to 99th percentile as 0 to 1, clipped. A constant frame, or one of plain noise, becomes 0."""
    low, high = _percentiles(pixels[:, ::2, ::2])  # a quarter of the pixels tell as much
    scaled = (pixels - low).div_(high - low).nan_to_num_(0).clamp_(0, 1)
    return scaled.mul_(_shows_structure(scaled)[:, None, None])


def _shows_structure(pixels: Tensor) -> Tensor:
    """Per frame, whether points 5 mm apart are alike along both axes. Anatomy correlates by over 0.6, noise by 0."""
    points = pixels[:, ::3, ::3]
    points = points - points.mean((1, 2), keepdim=True)
    down, across = (points[:, 1:] * points[:, :-1]).mean((1, 2)), (points[..., 1:] * points[..., :-1]).mean((1, 2))
    return torch.minimum(down, across) > 0.15 * points.square().mean((1, 2))


def standardize(image: Section, pixel_mm: float = PIXEL_MM) -> Section:
    """The image reoriented, without hot pixels, resampled and scaled to 0–1."""
    canvases = []
    for frames in image.pixels.split(math.ceil(_PIXELS_AT_ONCE / math.prod(image.pixels.shape[1:]))):
        canvas = reorient(replace(image, image=frames.float()))
        canvas = resample(replace(canvas, image=remove_hot_pixels(canvas.pixels)), pixel_mm)
        canvases.append(scale_intensity(canvas.pixels))
    return replace(canvas, image=torch.cat(canvases))


def standardize_each(images: Sequence[Section], pixel_mm: float) -> list[Section]:
    """As ``standardize`` for each. Those whose grids differ only in position, as a stack's do, go through it as one."""
    alike = defaultdict(list)
    for image in images:
        alike[image.pixels.shape, affine_of(image)[:3, :3].tobytes()].append(image)
    canvases = {}
    for group in alike.values():
        joined = standardize(replace(group[0], image=torch.cat([image.pixels for image in group])), pixel_mm)
        for image, pixels in zip(group, joined.pixels.chunk(len(group)), strict=True):
            canvases[image] = replace(joined, image=pixels).shifted(image.affine[:3, 3] - group[0].affine[:3, 3])
    return [canvases[image] for image in images]


def pad_widths(length: int, size: int = CANVAS_SIZE, multiple: int = STRIDE) -> tuple[int, int]:
    """The zeros before and after an axis that centre it in at least ``size`` pixels, and a whole ``multiple``."""
    extra = -(-max(length, size) // multiple) * multiple - length
    return extra // 2, extra - extra // 2


def zero_pad(image: Section) -> Section:
    """The image centred in at least 224×224 pixels. Nothing is ever cut off."""
    first, second = (pad_widths(length) for length in image.pixels.shape[1:])
    pixels = functional.pad(image.pixels, (*second, *first))
    return _regridded(image, pixels, np.eye(2), -np.array([first[0], second[0]], dtype=float))
