import csv
import shutil

import pytest
from playwright.sync_api import expect

from monai_cmr_moco.report import write_picture
from monai_cmr_moco.simulation import simulate_study
from tests.report.cases import CUT_OFF, PHONE, summary_rows, write_cohort


@pytest.fixture
def rows():
    """s0 and s1 are ok, and s2, s3 and s4 are doubtful, in that order."""
    return summary_rows(ok=2, review=3, failed=1)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, folder=None):
    """The rows of the file that the key S saves, which is copied into ``folder``."""
    with page.expect_download() as download:
        press(page, "s")
    assert download.value.suggested_filename == "decisions.csv"
    if folder:
        download.value.save_as(folder / "decisions.csv")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        heading, *rows = csv.reader(file)
    assert heading == ["study", "decision", "note", "result"]
    return rows


def summarize(page, folder, rows):
    page.goto("about:blank")
    page.goto(write_cohort(folder, rows, "shifts.csv"))


def test_a_reviewer_sees_and_decides_each_doubtful_study_with_the_keyboard(page, tmp_path, rows, report):
    for study in ("s2", "s3", "s4"):
        (tmp_path / study).mkdir()
        shutil.copy(report, tmp_path / study)
    page.goto(write_cohort(tmp_path, rows))
    press(page, "g", "a", "n")
    page.keyboard.type('=bad, "ü" apex')
    press(page, "Enter", "r", "ArrowLeft")
    page.reload()
    expect(page.locator("#current")).to_have_text("s3")
    expect(page.locator("#decision")).to_have_text("reject")
    expect(page.locator("#note")).to_have_value('=bad, "ü" apex')
    assert page.get_attribute("iframe", "src").startswith("./s3/report.html")

    # The keys work on both sides of the frame.
    shown = page.frame_locator("iframe")
    shown.locator("body[data-ready]").wait_for()
    press(page, ".")
    expect(shown.locator("#frame-number")).to_have_text("Frame 1")
    shown.locator("h1").click()
    press(page, "ArrowRight")
    expect(page.locator("#current")).to_have_text("s4")
    assert saved(page) == [["s2", "accept", "", "r2"], ["s3", "reject", '\'=bad, "ü" apex', "r3"]]

    page.go_back()
    expect(page.locator("#all td:nth-child(3)")).to_have_text(["accept", "reject", "decide", "", "decide", "decide"])
    page.select_option("#decided", "reject")
    expect(page.locator("#all a")).to_have_text(["s3"])


def test_a_saved_file_reaches_the_summary_and_comes_back_unchanged(page, tmp_path, cmr_moco):
    study, output = simulate_study(1, labels_only=True).write(tmp_path / "-007"), tmp_path / "corrected"
    assert cmr_moco("correct", study, "--output", output, "--outputs", "report").code == 0
    page.goto((output / "-007" / "report.html").as_uri())
    page.click("text=Accept or reject")
    page.fill("#note", '+2 mm; "é", apex')
    press(page, "Enter", "r")
    first = saved(page, output)
    assert cmr_moco("summarize", output).code == 0
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("#decision")).to_have_text("reject")
    expect(page.locator("#note")).to_have_value('+2 mm; "é", apex')
    assert saved(page) == first


def test_the_picture_stands_in_for_a_report_also_on_a_phone(page, tmp_path, rows, aligned):
    (tmp_path / "s2").mkdir()
    write_picture(aligned, tmp_path / "s2" / "alignment.png")
    page.set_viewport_size(PHONE)
    page.goto(write_cohort(tmp_path, rows, "alignment.png"))
    page.click("#start")
    assert page.locator("#shown img").evaluate("(image) => image.decode().then(() => image.naturalWidth)") > 1000
    assert page.evaluate(CUT_OFF) == []


def test_the_summarys_decisions_are_saved_again_and_stale_ones_stay_stale(page, tmp_path, rows):
    rows[0] |= {"decision": "reject", "decision_note": "typed by hand", "result": None}
    rows[2] |= {"decision": "accept"}
    rows[4] |= {"decision": "stale accept", "decision_note": "old"}
    rows[5] |= {"decision": "stale reject"}
    summarize(page, tmp_path, rows)
    press(page, "g", "r", "n", "End", "!", "Enter")
    assert saved(page) == [
        ["s0", "reject", "typed by hand", ""],
        ["s2", "accept", "", "r2"],
        ["s3", "reject", "", "r3"],
        ["s4", "accept", "old!", "earlier"],
        ["s5", "reject", "", "earlier"],
    ]
    press(page, "a", "k", "u")
    assert saved(page)[2] == ["s4", "accept", "old!", "r4"]


def test_an_unsaved_decision_becomes_stale_when_its_study_is_redone(page, tmp_path, rows):
    summarize(page, tmp_path, rows)
    press(page, "g", "a")
    rows[2]["result"] = "redone"
    summarize(page, tmp_path, rows)
    expect(page.locator("#all .stale")).to_have_text("stale accept")
    assert saved(page) == [["s2", "accept", "", "r2"]]


def test_an_edit_of_the_file_wins_over_saved_decisions_but_an_older_save_does_not(page, tmp_path, rows):
    summarize(page, tmp_path, rows)
    press(page, "g", "a", "a", "a")
    saved(page)
    press(page, "k", "r")
    saved(page)
    press(page, "r")
    rows[2] |= {"decision": "reject", "decision_note": "edited"}
    rows[3] |= {"decision": "accept"}
    rows[4] |= {"decision": "accept", "decision_note": "edited before the last key"}
    summarize(page, tmp_path, rows)
    assert [row[1:3] for row in saved(page)] == [["reject", "edited"], ["reject", ""], ["reject", ""]]


@pytest.mark.parametrize(("encoding", "separator"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_merging_keeps_what_was_typed_since_the_page_was_made(page, tmp_path, rows, encoding, separator):
    page.on("filechooser", lambda chooser: chooser.set_files(tmp_path / "decisions.csv"))
    summarize(page, tmp_path, rows)
    press(page, "g", "a")
    saved(page)
    press(page, "r", "a")
    typed = [
        ["Reader", "Study", "Decision", "Note"],
        ["Zoë", "s0", "reject", '"two\nlines, ""quoted"""'],
        ["Al", "s2", "reject", "changed after the save"],
        ["Al", "s3", "", "apex", " base"],
        ["Al", "not run yet", "accept"],
    ]
    (tmp_path / "decisions.csv").write_bytes("\r\n".join(map(separator.join, typed)).encode(encoding))
    with page.expect_download() as download:
        press(page, "m")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file, delimiter=separator)) == [
            ["Reader", "Study", "Decision", "Note", "result"],
            ["Zoë", "s0", "reject", 'two\nlines, "quoted"'],
            ["Al", "s2", "reject", "changed after the save"],
            ["Al", "s3", "reject", f"apex{separator} base", "r3"],
            ["Al", "not run yet", "accept", ""],
            ["", "s4", "accept", "", "r4"],
        ]


def test_another_file_is_not_merged(page, tmp_path, rows):
    summarize(page, tmp_path, rows)
    press(page, "g", "a")
    (tmp_path / "list.csv").write_text("path\ns0\n")
    page.on("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog") as dialog:
        page.set_input_files("#file", tmp_path / "list.csv")
    assert "no columns study and decision" in dialog.value.message
    expect(page.locator("#reviewer .tally")).to_contain_text("1 not saved")


def test_two_cohorts_keep_their_own_decisions(page, tmp_path, rows):
    summarize(page, tmp_path, rows)
    press(page, "g", "a")
    (tmp_path / "other").mkdir()
    summarize(page, tmp_path / "other", rows)
    assert saved(page) == []


def test_a_held_key_decides_one_study_and_a_browser_without_storage_says_so(page, tmp_path, rows):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    summarize(page, tmp_path, rows)
    press(page, "g")
    for _ in range(3):
        page.keyboard.down("a")
    expect(page.locator("#reviewer .tally")).to_contain_text("1 not saved, and this browser cannot keep them")
    assert saved(page) == [["s2", "accept", "", "r2"]]
