"""Batched linear algebra that torch lacks, or that would make a GPU wait for the host.

Every matrix product in the aligners is in float64, which neither autocast nor TF32 touches.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def identity_like(other: Tensor, size: int) -> Tensor:
    """The identity matrix, of the type and on the device of ``other``."""
    return torch.eye(size, dtype=other.dtype, device=other.device)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean (..., 1, D) of the ``values`` (..., N, D) that ``mask`` (..., N) picks, or 0 if it picks none."""
    return (values * mask[..., None]).sum(-2, keepdim=True) / mask.sum(-1).clamp(min=1)[..., None, None]


def perpendiculars(directions: Tensor) -> Tensor:
    """Two unit vectors (..., 2, 3) that make a right-handed frame with each of the unit ``directions`` (..., 3)."""
    least_along = identity_like(directions, 3)[(directions.abs() + 1e-3 * directions.new_ones(3).cumsum(0)).argmin(-1)]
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
    return halves.mT @ halves, 2 * factors.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def block_diagonal(blocks: Tensor) -> Tensor:
    """(..., P, 3, 3) as (..., 3 P, 3 P)."""
    return torch.diag_embed(blocks.movedim(-3, -1), dim1=-4, dim2=-2).flatten(-4, -3).flatten(-2)


def kronecker(outer: Tensor, inner: Tensor) -> Tensor:
    """(..., P, P) and (..., 3, 3) as (..., 3 P, 3 P)."""
    return (outer[..., :, None, :, None] * inner[..., None, :, None, :]).flatten(-4, -3).flatten(-2)


def nan_median(values: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """The median of the values that are not NaN. Unlike ``Tensor.nanmedian``, it runs in CUDA's deterministic mode."""
    return values.nanquantile(0.5, dim, keepdim)
