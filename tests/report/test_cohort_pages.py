import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.report.cases import A4, CUT_OFF, MARKUP, PHONE, summary_rows, write_cohort


def names(page):
    return page.locator("#all td:first-child").all_inner_texts()


def with_reports(folder, report, studies):
    for study in studies:
        (folder / study).mkdir()
        shutil.copy(report, folder / study)


def test_cards_causes_and_words_filter_the_table(page, tmp_path):
    rows = summary_rows(ok=3, review=2, failed=3)
    rows[-1]["study"] = "broken"
    page.goto(write_cohort(tmp_path, rows))
    assert names(page)[:5] == ["s3", "s4", "broken", "s5", "s6"]
    page.fill("#search", "ok")
    assert sorted(names(page)) == ["s0", "s1", "s2"]
    page.click(".card.failed")
    assert names(page) == ["broken", "s5", "s6"]
    expect(page.locator(".card.failed")).to_have_attribute("aria-pressed", "true")
    page.click("#causes >> text=no images")
    assert names(page) == ["s6"]
    page.click("#notices >> text=views disagree")
    assert names(page) == ["s3", "s4"]
    page.click("#clear")
    page.type("#search", "truncated s5")
    assert names(page) == ["s5"]


def test_names_sort_naturally_and_the_sorted_column_is_marked(page, tmp_path):
    rows = summary_rows(ok=11, failed=1)
    page.goto(write_cohort(tmp_path, sorted(rows, key=lambda row: row["study"])))
    page.click("th >> text=Study")
    assert names(page) == [f"s{number}" for number in range(12)]
    for _ in range(2):
        page.click("th :text-is('EF')")
    expect(page.locator("th[aria-sort=descending]")).to_have_text("EF")
    expect(page.locator("th[aria-sort]")).to_have_count(1)
    best = max(rows[:11], key=lambda row: row["ef_percent"])
    assert (names(page)[0], names(page)[-1]) == (best["study"], "s11")
    figures = [f"{best[f'mcd_{state}_mm']:.2f}" for state in ("before", "after", "written")]
    assert page.locator("#all tr").first.locator(".number").all_inner_texts() == [*figures, f"{best['ef_percent']:.0f}"]


def test_back_and_reload_keep_the_filter_the_order_and_the_page(page, tmp_path, report):
    with_reports(tmp_path, report, ["s52"])
    page.goto(write_cohort(tmp_path, summary_rows(ok=70, review=3)))
    page.fill("#search", "ok")
    page.click("th >> text=Study")
    page.click("#next")
    shown = names(page)
    page.click("a:text-is('s52')")
    page.wait_for_selector("#verdict")
    for move in (page.go_back, page.reload):
        move()
        assert names(page) == shown == [f"s{number}" for number in range(50, 70)]
        expect(page.locator("#search")).to_have_value("ok")


def test_reports_link_onward_in_the_tables_order_and_back(page, tmp_path, report):
    rows = summary_rows(ok=2, review=3)
    rows[3]["study"] = odd = "a b#1&ü%20"
    with_reports(tmp_path, report, ["s2", odd, "s4"])
    page.goto(write_cohort(tmp_path, rows))
    page.click(".card.review")
    page.click("a:text-is('s2')")
    for link, study in (("Next", odd), ("Next", "s4"), ("Previous", odd)):
        page.click(f"nav >> text={link}")
        page.wait_for_url(f"{(tmp_path / study).as_uri()}/report.html#*")
    page.click("text=All studies")
    expect(page.locator("tr[aria-current] a")).to_have_text(odd)
    assert names(page) == ["s2", odd, "s4"]


def test_a_report_opened_from_its_folder_leads_to_its_own_row(page, tmp_path, report):
    rows = summary_rows(ok=60)
    min(rows, key=lambda row: row["mcd_after_mm"])["study"] = MARKUP
    with_reports(tmp_path, report, ["folder"])
    write_cohort(tmp_path, rows)
    page.goto((tmp_path / "folder" / "report.html").as_uri())
    page.click("text=All studies")
    expect(page.locator("tr[aria-current] a")).to_have_text(MARKUP)
    expect(page.locator("#place")).to_contain_text("51 to 60")


@pytest.mark.parametrize(
    ("change", "words"), [({}, ""), ({"method": "ssd"}, "methods"), ({"version": None}, "versions")]
)
def test_both_pages_say_what_is_mixed(tmp_path, change, words):
    rows = summary_rows(ok=6, failed=1)
    rows[0] |= change
    write_cohort(tmp_path, rows)
    for path in tmp_path.glob("*.html"):
        assert re.findall(r"The (\w+) are mixed", path.read_text(encoding="utf-8")) == words.split()


@pytest.mark.parametrize("failed", [0, 1], ids=["empty", "all failed"])
def test_a_cohort_without_figures_has_a_page(page, tmp_path, failed):
    page.goto(write_cohort(tmp_path, summary_rows(ok=0, failed=failed)))
    page.keyboard.press("g")
    expect(page.locator(".card b").first).to_have_text(str(failed))
    assert len(names(page)) == failed


def test_nothing_is_cut_off_on_a_phone_or_on_paper(page, tmp_path):
    rows = summary_rows(ok=20, review=5, failed=5)
    for row in rows[:25]:
        row |= dict.fromkeys(["ssm_dice_after", "shift_max_mm", "edv_ml", "mass_g", "rv_ef_percent"], 123.0)
    rows[20] |= {"study": "a_long_name" * 6, "decision": "stale reject"}
    write_cohort(tmp_path, rows)
    for path in tmp_path.glob("*.html"):
        page.goto(path.as_uri())
        for media, size in (("screen", PHONE), ("screen", {"width": 1024, "height": 700}), ("print", A4)):
            page.emulate_media(media=media)
            page.set_viewport_size(size)
            assert page.evaluate(CUT_OFF) == []
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 3


def test_a_hundred_thousand_studies_show_one_page_with_the_doubtful_first(page, tmp_path):
    page.goto(write_cohort(tmp_path, summary_rows(ok=99_999, review=1)))
    expect(page.locator("#place")).to_contain_text("1 to 50 of 100000")
    assert len(names(page)) == 50
    expect(page.locator("#all tr").first).to_contain_text("the views <b>disagree</b>")
    page.fill("#search", "s77777")
    assert names(page) == ["s77777"]


def test_long_notes_are_shortened_on_screen_but_reasons_and_print_are_whole(page, tmp_path):
    rows = [row | {"message": "a long message; " * 30} for row in summary_rows(ok=1, review=1)]
    page.goto(write_cohort(tmp_path, rows))

    def heights():
        return [line.bounding_box()["height"] for line in page.locator("#all tr").all()]

    doubtful, sound = heights()
    assert sound < doubtful / 2
    page.emulate_media(media="print")
    assert heights()[1] == pytest.approx(heights()[0], abs=2)
