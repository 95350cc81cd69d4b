import re

import numpy as np
import pytest

from monai_cmr_moco.pipeline.summary import summary_row
from monai_cmr_moco.report.cohort import cohort_pages
from tests.report.browser import rendered

ODD_NAME = '</script><img src=x onerror="document.title=1"> #1'


def cohort_of(count):
    rng = np.random.default_rng(0)
    rows = [
        summary_row(f"subject{number}", "ok", "", mcd_before_mm=2 + noise, mcd_after_mm=1 + noise / 2)
        for number, noise in enumerate(rng.uniform(-0.5, 0.5, count).round(3).tolist())
    ]
    rows[-1] |= {"study": ODD_NAME, "status": "review", "message": "slices <b>change</b> order"}
    return [*rows, summary_row("subject_bad", "failed", "secret.nii is truncated.", cause="damaged file")]


def test_the_aggregate_page_holds_nothing_of_one_study():
    rows = cohort_of(200)
    _, page = cohort_pages(rows, lambda study: f"{study}/report.html")
    assert not re.search("subject|secret|change|report.html", page)
    assert f"{np.mean([row['mcd_after_mm'] for row in rows[:-1]]):.3f} ±" in page
    assert "Wilcoxon test: p &lt; 1e-10, significant" in page
    assert re.search(r"damaged file</td><td[^>]*>&lt;5", page)


def test_too_few_studies_get_no_aggregate_statistics():
    full, aggregate = cohort_pages(cohort_of(4), lambda _: None)
    assert "±" in full
    assert "±" not in aggregate


@pytest.mark.parametrize("rows", [[], cohort_of(1)[1:]], ids=["empty", "all failed"])
def test_a_cohort_without_figures_has_a_page(rows):
    assert all(f"Studies<b>{len(rows) or 0}" in page.replace("&lt;5", "1") for page in cohort_pages(rows, str))


def test_a_hundred_thousand_studies_show_one_page_with_the_doubtful_first(tmp_path):
    page = tmp_path / "cohort.html"
    page.write_text(cohort_pages(cohort_of(100_000), lambda study: f"{study}/report.html")[0], encoding="utf-8")
    shown = re.sub(r"<script.*?</script>", "", rendered(page), flags=re.S)
    assert "1 to 50 of 100001" in shown
    assert shown.count("<tr>") < 100
    assert "<img" not in shown
    assert re.search(r'<a href="([^"]*)"', shown)[1].endswith("%20%231/report.html")
    assert "slices &lt;b&gt;change" in shown
