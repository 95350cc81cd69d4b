"""The paper's tests: Shapiro-Wilk chooses between a t-test and its rank-based counterpart. All are two-tailed."""

from dataclasses import dataclass
from math import nan
from typing import Final, Literal

import numpy as np
from numpy.typing import ArrayLike

from monai_cmr_moco.core.geometry import Floats

SIGNIFICANCE: Final = 0.01

_MIN_COUNT: Final = 3
_MAX_SHAPIRO_COUNT: Final = 5000  # beyond which its p-value is not accurate
_DIGITS: Final = 12  # so that rounding error neither breaks a tie nor makes a difference

TestName = Literal["paired t", "Wilcoxon", "unpaired t", "Mann-Whitney", "none"]


@dataclass(frozen=True)
class Significance:
    """The outcome of a test.

    Attributes:
        test: Which test was chosen; ``"none"`` with fewer than three values in a sample.
        p_value: NaN if there was no test.
        count: The number of pairs, or of values in both samples, that were finite.
    """

    test: TestName
    p_value: float
    count: int

    @property
    def significant(self) -> bool:
        return self.p_value < SIGNIFICANCE


def paired_test(a: ArrayLike, b: ArrayLike) -> Significance:
    """Whether two measurements of the same studies differ. A pair that lacks either value is left out."""
    from scipy import stats

    first, second = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    if first.shape != second.shape:
        raise ValueError(f"Paired samples must be of one size, not {first.size} and {second.size}.")
    both = np.isfinite(first) & np.isfinite(second)
    differences = np.round(first[both] - second[both], _DIGITS)
    count = len(differences)
    if count < _MIN_COUNT:
        return Significance("none", nan, count)
    if _is_normal(differences):
        return Significance("paired t", float(stats.ttest_1samp(differences, 0).pvalue), count)
    return Significance("Wilcoxon", float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0, count)


def unpaired_test(a: ArrayLike, b: ArrayLike) -> Significance:
    """Whether two sets of studies differ. Missing values are left out, and the variances need not be equal."""
    from scipy import stats

    first, second = _finite(a), _finite(b)
    count = len(first) + len(second)
    if min(len(first), len(second)) < _MIN_COUNT:
        return Significance("none", nan, count)
    if _is_normal(first) and _is_normal(second):
        return Significance("unpaired t", float(stats.ttest_ind(first, second, equal_var=False).pvalue), count)
    all_tied = np.ptp(np.concatenate([first, second])) == 0
    return Significance("Mann-Whitney", 1.0 if all_tied else float(stats.mannwhitneyu(first, second).pvalue), count)


def _finite(values: ArrayLike) -> Floats:
    values = np.asarray(values, dtype=float)
    return np.round(values[np.isfinite(values)], _DIGITS)


def _is_normal(values: Floats) -> bool:
    from scipy import stats

    if len(values) > _MAX_SHAPIRO_COUNT:
        # Drawn from the sorted values, so that the choice of test does not depend on the order of the studies.
        values = np.random.default_rng(0).choice(np.sort(values), _MAX_SHAPIRO_COUNT, replace=False)
    return bool(np.ptp(values) > 0 and stats.shapiro(values).pvalue >= SIGNIFICANCE)
