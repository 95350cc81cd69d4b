"""Random numbers for each crop of a batch, on the batch's device."""

import torch
from torch import Tensor
from torch.nn import functional


def uniform(batch: Tensor, low: float = -1, high: float = 1, count: int = 1) -> Tensor:
    """(N, 1, 1, count) numbers from ``low`` to ``high``."""
    return low + (high - low) * torch.rand(len(batch), 1, 1, count, device=batch.device)


def chance(batch: Tensor, share: float) -> Tensor:
    """(N, 1, 1, 1), true for about ``share`` of the crops."""
    return uniform(batch, 0, 1) < share


def smooth_field(batch: Tensor, size: int, knots: int, channels: int = 1) -> Tensor:
    """(N, channels, size, size), through ``knots`` × ``knots`` standard normal values."""
    values = torch.randn(len(batch), channels, knots, knots, device=batch.device)
    return functional.interpolate(values, size, mode="bicubic", align_corners=True)


def with_rician_noise(images: Tensor, deviation: Tensor) -> Tensor:
    """The noise of a magnitude image."""
    return torch.hypot(images + deviation * torch.randn_like(images), deviation * torch.randn_like(images))
