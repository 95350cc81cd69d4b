"""The ordinary troubles of cine MRI, drawn into crops (N, 1, X, X) on a scale of 0 to 1. Lengths are in pixels."""

import math

import torch
from torch import Tensor

from monai_cmr_moco.bundle.training.draws import chance, smooth_field, uniform, with_rician_noise


def low_contrast(images: Tensor) -> Tensor:
    """Blood that is hardly brighter than muscle, as after a contrast agent or in a spoiled gradient echo."""
    knee = uniform(images, 0.1, 0.3)
    flattened = images.minimum(knee) + uniform(images, 0.2, 0.55) * (images - knee).relu()
    return flattened * uniform(images, 1, 2) + uniform(images, 0, 0.15)


def dark_band(images: Tensor) -> Tensor:
    """The curved, off-resonance band of balanced SSFP."""
    across, _ = _axes(images)
    distance = across + 3 * smooth_field(images, images.shape[-1], 3) + 25 * uniform(images)
    return images * (1 - uniform(images, 0.5, 1) * _bell(distance / uniform(images, 1.5, 6)))


def flow_ripples(images: Tensor) -> Tensor:
    """Ripples that pulsatile flow leaves in a strip along the phase-encoding direction."""
    across, along = _axes(images)
    strip = _bell((across + 15 * uniform(images)) / uniform(images, 5, 18))
    phase = math.tau * along / uniform(images, 4, 16) + smooth_field(images, images.shape[-1], 8)
    return images + uniform(images, 0.1, 0.4) * strip * phase.sin() * (images + 0.25)


def ghost(images: Tensor) -> Tensor:
    """A faint, displaced copy, as from breathing."""
    return torch.lerp(images, _rolled(images, uniform(images, 5, images.shape[-1] / 2)), uniform(images, 0.1, 0.35))


def wrap_around(images: Tensor) -> Tensor:
    """Other anatomy, folded in from beyond a field of view that is too small."""
    across, _ = _axes(images)
    folded = images.roll(1, dims=0).flip(-1) * torch.sigmoid(across - uniform(images, 0, 35))
    return images + uniform(images, 0.3, 0.9) * folded


def hot_pixels(images: Tensor) -> Tensor:
    """Scattered bright pixels. Where they are many, they set the 99th percentile and darken the rest."""
    return torch.where(torch.rand_like(images) < uniform(images, 0.001, 0.015), 1, images * uniform(images, 0.3, 1))


def strong_noise(images: Tensor) -> Tensor:
    return with_rician_noise(images, uniform(images, 0.05, 0.14))


ARTEFACTS = (low_contrast, dark_band, flow_ripples, ghost, wrap_around, hot_pixels, strong_noise)


def with_artefacts(images: Tensor, labels: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Give each kind of artefact, and a tight field of view, to ``share`` of the crops. A crop may get several."""
    for artefact in ARTEFACTS:
        images = torch.where(chance(images, share), artefact(images).clamp(0, 1), images)
    inside = _tight_box(images) | ~chance(images, share)
    # Intensities are scaled before the padding is added, so a tight crop fills the whole range.
    brightest = (images * inside).amax((2, 3), keepdim=True).clamp(min=0.3)
    return torch.where(inside.all((2, 3), keepdim=True), images, images * inside / brightest), labels * inside


def _tight_box(images: Tensor) -> Tensor:
    steps = _steps(images)
    rows, columns = ((steps > -uniform(images, 18, 40)) & (steps < uniform(images, 18, 40)) for _ in range(2))
    return rows.mT & columns


def _steps(images: Tensor) -> Tensor:
    return torch.arange(images.shape[-1], device=images.device) - (images.shape[-1] - 1) / 2


def _axes(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's coordinates from the crop's centre, along two perpendicular axes at a random angle."""
    steps, angle = _steps(images), math.pi * uniform(images)
    return angle.cos() * steps[:, None] + angle.sin() * steps, angle.cos() * steps - angle.sin() * steps[:, None]


def _rolled(images: Tensor, distance: Tensor) -> Tensor:
    columns = (torch.arange(images.shape[-1], device=images.device) + distance.long()) % images.shape[-1]
    return images.gather(-1, columns.expand_as(images))


def _bell(distance: Tensor) -> Tensor:
    return torch.exp(-distance.square() / 2)
