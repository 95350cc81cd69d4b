import csv

import pytest
from PIL import Image
from scipy import stats

from monai_cmr_moco.comparison import Comparison, compare_sets, named_sets
from monai_cmr_moco.comparison.experiments import Outcome
from monai_cmr_moco.comparison.table import Group
from monai_cmr_moco.simulation import simulate_study
from tests.alignment.cases import middle, normal, with_ball


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_experiment_runs_where_it_can_and_a_bad_study_stops_none(cmr_moco, tmp_path):
    simulated = simulate_study(2, motion_mm=5, spacing=2)
    simulated.write(tmp_path / "=set/both", labels=True, truth=True)
    simulated.write(tmp_path / "=set/unlabelled")
    simulated.write(tmp_path / "=set/drawn", images=False)
    simulate_study(views=("sa",)).write(tmp_path / "=set/no_long_axis")
    (tmp_path / "=set/broken").mkdir()
    (tmp_path / "=set/broken/sa.nii.gz").write_text("not an image")
    run = cmr_moco("compare", tmp_path / "=set", "-o", tmp_path / "out")
    assert run.code == 1
    assert "Failed: broken" in run.text

    rows = {(row["study"], row["experiment"]): row for row in rows_of(tmp_path / "out/studies.csv")}
    done = {study: [e for (s, e), row in rows.items() if s == study and not row["failure"]] for study, _ in rows}
    assert done == {
        "both": ["none", "nmi", "own_ssd", "own_joint", "fcn_ssd", "fcn_joint"],
        "unlabelled": ["none", "nmi", "fcn_ssd", "fcn_joint"],
        "drawn": ["none", "own_ssd", "own_joint"],
        "no_long_axis": ["none", "fcn_joint"],
        "broken": [],
    }
    assert [rows[study, "nmi"]["scored_on"] for study in ("both", "unlabelled")] == ["own", "fcn"]
    before = rows["both", "none"]
    assert before["set"] == "'=set"
    assert float(before["error_mm"]) == pytest.approx(simulated.errors().in_plane.mean(), abs=1e-4)
    assert float(before["mcd_pixels"]) == pytest.approx(float(before["mcd_mm"]) / 2, abs=1e-4)
    assert not rows["unlabelled", "none"]["error_mm"]
    for after in (rows["both", "own_joint"], rows["both", "fcn_joint"]):
        assert float(after["mcd_mm"]) < float(before["mcd_mm"]) / 2
        assert float(after["error_mm"]) < float(before["error_mm"]) / 2
        assert float(after["ssm_dice"]) > float(before["ssm_dice"]) + 0.05
    assert Image.open(tmp_path / "out/plots.png").width > 1000
    assert (tmp_path / "out/table.md").read_text(encoding="utf-8") in run.text


def test_a_ring_that_joint_rejects_is_not_fitted(tmp_path):
    simulated = simulate_study(3, motion_mm=0, labels_only=True)
    simulated.write(tmp_path / "set/clean")
    first, second = simulated.sections()[:2]
    assert not first.labels.any()
    simulated.study.planes[0].labels.pixels[:] = with_ball(first, middle(second) - 10 * normal(first), 10, 14).labels
    simulated.write(tmp_path / "set/with_aortic_root")
    outcomes = compare_sets({"set": tmp_path / "set"}, tmp_path / "out").groups[Group("set", "none")]
    assert outcomes[1].ssm_dice == pytest.approx(outcomes[0].ssm_dice, abs=1e-3)


def test_a_name_that_looks_like_markup_stays_text(tmp_path):
    study = simulate_study(labels_only=True).write(tmp_path / "study")
    comparison = compare_sets({r"$\oops$ <b>|x": study}, tmp_path / "out")
    assert r"| \$\\oops\$ \<b\>\|x | No correction" in comparison.markdown()


def test_nothing_to_compare_is_an_error_and_writes_nothing(cmr_moco, tmp_path):
    run = cmr_moco("compare", tmp_path / "missing", "-o", tmp_path / "out")
    assert run.code == 1
    assert "missing" in run.text
    assert not list(tmp_path.iterdir())


def test_sets_of_one_name_are_kept_apart(tmp_path):
    assert list(named_sets([tmp_path / "a/set.txt", tmp_path / "b/set.txt"])) == ["set", "set (2)"]


def test_the_table_pairs_by_study_and_marks_what_differs(tmp_path):
    spread = dict(enumerate(stats.norm.ppf([(n + 0.5) / 12 for n in range(12)]) / 10))

    def outcomes(experiment, mean, scale=1.0):
        return [Outcome(f"s{n}", experiment, mcd_mm=mean + scale * offset) for n, offset in spread.items()]

    # The gain is far below the spread between studies, so only a test that pairs them can find it.
    shuffled = [*outcomes("own_joint", 0.98, 1.01)[:0:-1], Outcome("s0", "own_joint", "it broke")]
    comparison = Comparison(
        {
            "still": [*outcomes("none", 1), *outcomes("own_ssd", 1, 1.1), *shuffled],
            "moving": [*outcomes("none", 3), *outcomes("own_ssd", 1)],
        }
    )
    test = comparison.tests["mcd_mm", Group("still", "none"), Group("still", "own_joint")]
    assert (test.test, test.count, test.significant) == ("paired t", 11, True)
    cells = [line.split("|")[4].strip() for line in comparison.markdown().splitlines()[2:7]]
    assert cells == ["1.00 ± 0.10", "1.00 ± 0.11", r"1.00 ± 0.09 \*‡", "3.00 ± 0.10 †", r"1.00 ± 0.10 \*"]
    assert comparison.failures == ["s0: it broke"]
    comparison.write(tmp_path)
    assert [row["test"] for row in rows_of(tmp_path / "tests.csv")].count("unpaired t") == 2
