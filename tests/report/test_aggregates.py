import re
from html import unescape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.report.cohort import cohort_pages
from monai_cmr_moco.report.disclosure import groups
from monai_cmr_moco.report.distributions import Distributions
from tests.report.cases import summary_rows


def aggregate_page(rows):
    return unescape(cohort_pages(rows, lambda study: f"{study}/report.html")[1].partition("<body>")[2])


def counts_on(page):
    return [int(count) for count in re.findall(r"(?:≈ |<title>)(\d+)", page)]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=20))
def test_groups_hold_every_study_and_at_least_five_each(counts):
    found = groups(counts, 5)
    truths = [sum(counts[group.start : group.stop]) for group in found]
    assert sum(truths) == (sum(counts) if sum(counts) >= 5 else 0)
    assert abs(sum(group.count for group in found) - sum(truths)) <= 2
    for group, truth in zip(found, truths, strict=True):
        assert min(truth, group.count) >= 5
        assert group.count % 5 == 0
        assert abs(group.count - truth) < 5
    assert [group.count for group in groups(counts, 1)] == [count for count in counts if count]


def test_the_aggregate_page_holds_nothing_of_one_study():
    rows = summary_rows(ok=200, review=1, failed=1)
    rows[0] |= {"decision": "reject", "decision_note": "secret"}
    page = aggregate_page(rows)
    assert not re.search(r"\bs\d|secret|disagree|reject|damaged|report.html|<script", page)
    assert f"{np.mean([row['mcd_written_mm'] for row in rows[:-1]]):.2f} ±" in page
    assert re.search(r"test,\s+p < 0.001,\s+significant", page)


@pytest.mark.parametrize("statuses", [(23, 3, 2), (26, 0, 2), (20, 7, 1), (2, 1, 25), (40, 6, 7)])
def test_no_small_count_follows_by_subtraction(statuses):
    rows = summary_rows(*statuses)
    rows[0]["ef_percent"] = None
    page = aggregate_page(rows)
    counts = counts_on(page)
    assert abs(counts[0] - len(rows)) <= 2
    assert all(count >= 5 and count % 5 == 0 for count in counts)
    total, *cards = (int(count) for count in re.findall(r'class="card.*?<b>(?:≈ )?(\d+)', page))
    assert sum(cards) == total


def test_cohorts_that_differ_in_a_small_count_show_the_same_counts():
    pages = [aggregate_page(summary_rows(ok=28, failed=failed)) for failed in (1, 2, 3, 4)]
    assert len(set(pages)) == 1


def test_too_few_studies_get_no_counts_and_no_statistics():
    full, aggregate = cohort_pages(summary_rows(ok=3, review=1), lambda _: None)
    assert "±" in full
    assert not re.search("±|≈|<svg", aggregate)


def test_histograms_draw_every_study_and_reach_the_poor_results_without_placing_one():
    rows = summary_rows(ok=25, review=3)
    rows[-1]["mcd_after_mm"] = 4.3
    after = Distributions(rows).charts(5)[0].series[1]
    assert sum(bar.count for bar in after.bars) == after.count == 30
    assert after.bars[-1].high == 5
    assert all(bar.height * (bar.high - bar.low) / 0.25 == pytest.approx(bar.count) for bar in after.bars)
    assert all(title in aggregate_page(rows) for title in (">Studies per 0.25<", ">LV ejection fraction (%)<"))
