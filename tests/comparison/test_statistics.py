import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from monai_cmr_moco.evaluation.statistics import paired_test, unpaired_test

NORMAL = stats.norm.ppf(np.linspace(0.02, 0.98, 30))
SKEWED = np.exp(2 * NORMAL)


def test_paired_t_on_students_sleep_data():
    # Student (1908): t = 4.06 with nine degrees of freedom.
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    paired, unpaired = paired_test(first, second), unpaired_test(first, second)
    assert (paired.test, paired.count, paired.significant) == ("paired t", 10, True)
    assert paired.p_value == pytest.approx(0.002833, abs=1e-6)
    assert (unpaired.test, unpaired.count, unpaired.significant) == ("unpaired t", 20, False)
    assert unpaired.p_value == pytest.approx(0.0794, abs=1e-4)


def test_skewed_differences_get_the_exact_signed_rank_test():
    outcome = paired_test(SKEWED, np.zeros(30))
    assert outcome.test == "Wilcoxon"
    assert outcome.p_value == pytest.approx(2 / 2**30)


def test_the_differences_decide_and_not_the_samples():
    assert paired_test(SKEWED + NORMAL, SKEWED).test == "paired t"


def test_one_skewed_set_is_enough_for_mann_whitney():
    outcome = unpaired_test(NORMAL - 5, SKEWED[:-3])
    assert (outcome.test, outcome.significant) == ("Mann-Whitney", True)


def test_missing_values_drop_their_pair():
    assert paired_test([*NORMAL, math.nan, 1, None], [*-NORMAL, 5, math.inf, 2]) == paired_test(NORMAL, -NORMAL)


def test_equal_samples_do_not_differ():
    assert paired_test(NORMAL + 0.1 + 0.2, NORMAL + 0.3).p_value == 1
    assert unpaired_test([2] * 5, [2] * 9).p_value == 1


@pytest.mark.parametrize("test", [paired_test, unpaired_test])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_tiny_samples_get_no_test(test, count):
    outcome = test(NORMAL[:count], SKEWED[:count])
    assert (outcome.test, outcome.significant) == ("none", False)


def test_a_biobank_of_rows_gives_no_warning_and_does_not_depend_on_their_order():
    before = np.random.default_rng(1).gamma(4, 0.5, 100_000).round(2)
    after = np.random.default_rng(2).gamma(4, 0.48, 100_000).round(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        outcome = paired_test(before, after)
    assert (outcome.test, outcome.significant) == ("Wilcoxon", True)
    assert paired_test(before[::-1], after[::-1]) == outcome


@given(st.lists(st.tuples(*[st.sampled_from([0.0, 0.5, 1.0, 7.0])] * 2), min_size=3, max_size=9))
def test_ties_give_a_probability_that_is_the_same_both_ways(pairs):
    a, b = zip(*pairs, strict=True)
    for test in (paired_test, unpaired_test):
        assert 0 <= test(a, b).p_value <= 1
        assert test(a, b).p_value == pytest.approx(test(b, a).p_value)
