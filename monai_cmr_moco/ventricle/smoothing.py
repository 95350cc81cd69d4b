"""Least squares over a heartbeat, with neighbouring frames tied together."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats


@dataclass(frozen=True)
class BeatPrior:
    """How a ventricle changes from frame to frame."""

    harmonics: float = 6.0  # of the heart rate: ejection, rapid filling and the atria's kick need about this many
    moving_share: float = 0.3  # the variance of the shape's change through the beat, over that of the shape itself
    largest_seam: float = 0.1  # of the largest cavity: a cine whose ends differ by more misses part of the beat


BEAT: Final = BeatPrior()


@dataclass(frozen=True, eq=False)
class Beat:
    """How T frames are tied together.

    Attributes:
        labelled: Which of the study's frames they are.
        roughness: (T, T): the penalty on a quantity's third differences, relative to the weight of one frame's data.
        stiffness: (T, T): the factor on a shape's prior precision, which is 1 for what all the frames share.
    """

    labelled: NDArray[np.bool_]
    roughness: Floats
    stiffness: Floats

    @classmethod
    def of(cls, sizes: Floats, drawn: Collection[int] = ()) -> "Beat":
        """For the frames whose cavity's size is not NaN. Those ``drawn`` by the user, among others, stand alone."""
        count, known = len(sizes), np.isfinite(sizes)
        tied = known & ~np.isin(np.arange(count), list(drawn))
        tied = tied if tied.sum() >= count / 2 else known
        identity = np.eye(count)
        differences = np.diff(identity[np.arange(count + 3) % count], 3, axis=0)
        if not abs(sizes[0] - sizes[-1]) <= BEAT.largest_seam * np.nanmax(sizes):
            differences = differences[:-3]
        differences = differences[~differences[:, ~tied].any(axis=1)] * (count / (2 * np.pi * BEAT.harmonics)) ** 3
        roughness = differences.T @ differences
        change = np.diag(tied) - np.outer(tied, tied) / tied.sum()
        stiffness = identity + (1 / BEAT.moving_share - 1) * change + roughness
        return cls(known, roughness[known][:, known], stiffness[known][:, known])

    def spread(self, values: NDArray) -> Floats:
        """``values`` (T, ...) among all the study's frames, with NaN for the others."""
        spread = np.full((len(self.labelled), *values.shape[1:]), np.nan)
        spread[self.labelled] = values
        return spread

    def smooth(self, values: Floats) -> Floats:
        """``values`` (T, ...) without their jitter."""
        flat = values.reshape(len(values), -1)
        return np.linalg.solve(np.eye(len(flat)) + self.roughness, flat).reshape(values.shape)

    def solve(self, precision: Floats, information: Floats, prior: Floats, start: Floats | None = None) -> Floats:
        """The likeliest coefficients (T, N), given each frame's normal equations and a ``prior`` precision (N, N).

        If all frames had the mean ``precision`` (T, N, N), the system would be diagonal in a product of two
        eigenbases. That solution preconditions conjugate gradients.
        """
        if len(precision) == 1:
            return np.linalg.solve(precision[0] + prior, information[0])[None]
        from scipy.sparse.linalg import LinearOperator, cg  # Slow to import, and not needed for shifts alone.

        mean, shape = precision.mean(axis=0, dtype=float), information.shape
        # SciPy's generalised eigh would wake the threads of its own BLAS, which then spin for a long time.
        whitening = np.linalg.inv(np.linalg.cholesky(prior))
        weights, modes = np.linalg.eigh(whitening @ mean @ whitening.T)
        modes = whitening.T @ modes
        stiffnesses, waves = np.linalg.eigh(self.stiffness)
        diagonal = np.outer(1 + np.diag(waves.T @ self.roughness @ waves), weights) + stiffnesses[:, None]

        def product(flat: Floats) -> Floats:
            x = flat.reshape(shape)
            own = precision @ x[..., None].astype(precision.dtype)
            return own[..., 0] + self.roughness @ x @ mean + self.stiffness @ x @ prior

        def approximate_inverse(flat: Floats) -> Floats:
            return waves @ (waves.T @ flat.reshape(shape) @ modes / diagonal) @ modes.T

        system, preconditioner = (
            LinearOperator((information.size,) * 2, function, dtype=float)
            for function in (product, approximate_inverse)
        )
        first = None if start is None else start.ravel()
        return cg(system, information.ravel(), first, M=preconditioner, atol=0, maxiter=40)[0].reshape(shape)
