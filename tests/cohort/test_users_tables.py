"""What users type into an output folder: ``decisions.csv``, and their own columns of ``summary.csv``."""

import csv
import shutil

import pytest

from monai_cmr_moco import MocoError, correct
from monai_cmr_moco.cohort.overview import summarize
from tests.pipeline.results import rows_of


@pytest.fixture
def studies(cohort, tmp_path):
    return [shutil.copytree(cohort / f"s0{n}", tmp_path / "in" / name) for n, name in enumerate(("007", "=Zoë"))]


@pytest.fixture
def out(studies, tmp_path):
    correct(studies, tmp_path / "out", outputs="shifts", workers=0)
    return tmp_path / "out"


def column(out, name):
    summarize(out, pages=False)
    return [row[name] for row in rows_of(out / "summary.csv")]


def save(path, rows, encoding="utf-8", delimiter=","):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


SAVED_AS = [("utf-8", ","), ("utf-8-sig", ";"), ("cp1252", ";"), ("utf-16", "\t")]


@pytest.mark.parametrize(("encoding", "delimiter"), SAVED_AS)
def test_decisions_reach_the_summary_and_their_file_stays(studies, out, encoding, delimiter):
    rows = [["My review"], ["Study", "Decision ", "Note"], ["7", " Accepted", "=fine"], [], ["'=Zoë", "REJECT", "a, é"]]
    save(out / "decisions.csv", rows, encoding, delimiter)
    saved = (out / "decisions.csv").read_bytes()
    correct(studies, out, outputs="shifts", workers=0)
    assert column(out, "decision") == ["accept", "reject"]
    assert column(out, "decision_note") == ["'=fine", "a, é"]
    assert (out / "decisions.csv").read_bytes() == saved


def test_a_typed_decision_goes_stale_with_its_result_until_it_is_changed(studies, out):
    (out / "decisions.csv").write_text("study,decision,note\n007,reject,base, and apex\n", encoding="utf-8")
    correct(studies, out, outputs="shifts", workers=0, method="ssd")
    assert column(out, "decision") == ["stale reject", ""]
    assert column(out, "decision_note")[0] == "base, and apex"
    (out / "decisions.csv").write_text("study,decision,note\n007,accept\n")
    correct(studies, out, outputs="labels", workers=0, method="ssd")
    assert column(out, "decision") == ["accept", ""]
    (out / "decisions.csv").unlink()
    assert column(out, "decision") == ["", ""]


def test_a_decision_from_the_page_holds_for_the_result_that_it_names(out):
    ids = column(out, "result")
    rows = [
        ["study", "decision", "note", "result"],
        ["007", "accept", "", ids[0]],
        ["=Zoe\u0308", "accept", "", ids[0]],
    ]
    save(out / "decisions.csv", rows)
    assert column(out, "decision") == ["accept", "stale accept"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study,decision\n007,maybe", "line 2: the decision is 'maybe'"),
        ("study,decision\n007,accept\n007,reject", "line 3: 007 has two"),
        ("007,accept", "no column decision"),
    ],
)
def test_unclear_decisions_stop_a_run_before_it_starts(studies, out, text, message):
    (out / "decisions.csv").write_text(text)
    with pytest.raises(MocoError, match=message):
        correct(studies, out, outputs="labels", workers=0)
    assert not list(out.glob("*/lv_sa.nii.gz"))


def test_a_decision_on_no_study_is_reported(out, caplog):
    (out / "decisions.csv").write_text("study,decision\n008,accept")
    assert column(out, "decision") == ["", ""]
    assert "line 2" in caplog.text


@pytest.mark.parametrize(("encoding", "delimiter"), SAVED_AS)
def test_added_columns_survive_sorting_reruns_and_a_deleted_result(studies, out, encoding, delimiter):
    first, second = rows_of(out / "summary.csv")
    first |= {"study": "7", "decision": "accept"}
    rows = [["Site", *first, "z"], ["Köln", *second.values(), "-1,5"], ["Oslo", *first.values(), "", "stray"]]
    save(out / "summary.csv", rows, encoding, delimiter)
    correct(studies, out, outputs="shifts", workers=0, method="ssd")
    assert column(out, "method") == ["ssd", "ssd"]
    expected = {"Site": ["Oslo", "Köln"], "z": ["", "-1,5"], "unnamed": ["stray", ""], "decision": ["accept", ""]}
    assert {name: column(out, name) for name in expected} == expected
    shutil.rmtree(out / "=Zoë")
    assert column(out, "Site") == ["Oslo", "Köln"]
