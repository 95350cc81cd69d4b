"""Batched linear algebra that torch lacks, or that would make a GPU wait for the host.

Every matrix product in the aligners is in float64, which neither autocast nor TF32 touches.
"""

from functools import cache, lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize


def identity_like(other: Tensor, size: int) -> Tensor:
    """The identity matrix in float64, on the device of ``other``. It is shared, so must not be changed."""
    return _identity(size, other.device)


@cache
def _identity(size: int, device: torch.device) -> Tensor:
    return torch.eye(size, dtype=torch.float64, device=device)


@lru_cache(maxsize=1024)
def constant(values: tuple, device: torch.device) -> Tensor:
    """``values`` in float64, copied to the ``device`` only once. They are shared, so must not be changed."""
    return torch.tensor(values, dtype=torch.float64, device=device)


def shares(mask: Tensor) -> Tensor:
    """The weights (..., 1, N) of a mean over what ``mask`` (..., N) picks, or 0 if it picks none."""
    weights = mask.double().unsqueeze(-2)
    return weights / weights.sum(-1, keepdim=True).clamp(min=1.0)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean (..., 1, D) of the ``values`` (..., N, D) that ``mask`` (..., N) picks, or 0 if it picks none."""
    return shares(mask) @ values


def lengths(vectors: Tensor, keepdim: bool = False) -> Tensor:
    """Along the last axis, in half the time of ``Tensor.norm``."""
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=keepdim)


def perpendiculars(directions: Tensor) -> Tensor:
    """Two unit vectors (..., 2, 3) that make a right-handed frame with each of the unit ``directions`` (..., 3)."""
    tie_break = constant((0.001, 0.002, 0.003), directions.device)
    least_along = identity_like(directions, 3)[(directions.abs() + tie_break).argmin(-1)]
    first = normalize(torch.linalg.cross(directions, least_along), dim=-1)
    return torch.stack([first, torch.linalg.cross(directions, first)], -2)


def principal_axis(matrices: Tensor) -> Tensor:
    """The unit eigenvector (..., N) of the largest eigenvalue of symmetric ``matrices``, with either sign."""
    return torch.linalg.eigh(matrices).eigenvectors[..., -1]


def cholesky(matrices: Tensor) -> Tensor:
    """The lower factors of ``matrices`` that are positive definite by construction, so need no check."""
    return torch.linalg.cholesky_ex(matrices).L


def inverse_and_log_determinant(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Of positive definite ``matrices`` (..., N, N)."""
    factors = cholesky(matrices)
    identity = identity_like(factors, factors.shape[-1])
    halves = torch.linalg.solve_triangular(factors, identity, upper=False)
    return halves.mT @ halves, factors.diagonal(dim1=-2, dim2=-1).square().log_().sum(-1)


def block_diagonal(blocks: Tensor) -> Tensor:
    """(..., P, 3, 3) as (..., 3 P, 3 P)."""
    return torch.diag_embed(blocks.movedim(-3, -1), dim1=-4, dim2=-2).flatten(-4, -3).flatten(-2)


def kronecker(outer: Tensor, inner: Tensor) -> Tensor:
    """(..., P, P) and (..., 3, 3) as (..., 3 P, 3 P)."""
    return (outer[..., :, None, :, None] * inner[..., None, :, None, :]).flatten(-4, -3).flatten(-2)


def smoothing(size: int, widths: Tensor) -> Tensor:
    """The matrices (..., size, size) of Gaussian filters, whose standard deviations are ``widths`` (...) samples."""
    offsets = torch.arange(1 - size, size, dtype=widths.dtype, device=widths.device)
    heights = (offsets / widths.unsqueeze(-1)).square_().clamp_(max=40.0).mul_(-0.5).softmax(-1)
    return heights.unfold(-1, size, 1).flip(-2)


def blurred(images: Tensor, widths: Tensor) -> Tensor:
    """``images`` (..., X, Y) in float64, after a Gaussian filter of ``widths`` (..., 2) pixels."""
    rows, columns = map(smoothing, images.shape[-2:], widths.unbind(-1))
    return rows @ images.double() @ columns


def nan_median(values: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """The median of the values that are not NaN. Unlike ``Tensor.nanmedian``, it runs in CUDA's deterministic mode."""
    count = values.isnan().logical_not_().sum(dim, keepdim=True)
    middle = torch.cat([count, (count - 1).relu_()], dim) >> 1
    return values.sort(dim).values.gather(dim, middle).mean(dim, keepdim)
