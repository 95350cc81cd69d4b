"""``cmr-moco inspect``."""

import re

import pytest

from tests.reading.exports import flat, new_series, write_dicom


@pytest.fixture
def study(series, tmp_path):
    return write_dicom(flat(series) + new_series(series[0], 20, SeriesDescription="planted flow"), tmp_path / "[b]x")


def test_it_lists_views_and_reasons_and_no_identifier(cmr_moco, study):
    finished = cmr_moco("inspect", study)
    assert finished.code == 0
    assert finished.text.startswith("[b]x")
    assert re.search(r"3ch +0 +series 8 +96 x 88 +1.80 x 2.00 +5 ", finished.text)
    assert re.search(r"series 20 +a flow series", finished.text)
    assert "planted" not in finished.text
    assert "2.25." not in finished.text


def test_options_override_the_choices(cmr_moco, study):
    text = cmr_moco("inspect", study, "--view", "8=4Ch", "--leave-out", "9", "--leave-out", "1", "--keep", "20").text
    assert re.search(r"4ch +0 +series 8 ", text)
    assert re.search(r"sa +0 +series 20 ", text)
    assert re.search(r"series 9 +named by --leave-out", text)


def test_a_study_that_cannot_be_corrected_is_still_shown(cmr_moco, series, tmp_path):
    finished = cmr_moco("inspect", write_dicom(flat(series[6:]), tmp_path))
    assert finished.code == 1
    assert "series 9" in finished.text
    assert "no short-axis stack" in finished.text


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--view", "8", "SOURCE=VIEW"), ("--view", "8=5ch", "not a view"), ("--label-values", "1", "two whole numbers")],
)
def test_a_malformed_option_is_explained(cmr_moco, option, value, message, tmp_path):
    finished = cmr_moco("inspect", tmp_path, option, value)
    assert finished.code == 1
    assert message in finished.text


def test_it_shows_where_a_broken_archive_lies(cmr_moco, study):
    (study / "letters.zip").write_bytes(b"PK")
    assert re.search(r"zip file 1 +\S+letters\.zip", cmr_moco("inspect", study).text)
