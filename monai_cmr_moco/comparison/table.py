"""The outcomes of a comparison as the paper tabulates and tests them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from math import nan
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np

from monai_cmr_moco.comparison.experiments import EXPERIMENTS, Outcome
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.evaluation.statistics import SIGNIFICANCE, Significance, paired_test, unpaired_test
from monai_cmr_moco.io.table import write_table


class Measure(NamedTuple):
    """A figure of an ``Outcome``, and how it is shown."""

    name: str
    title: str
    decimals: int


MEASURES: Final = (
    Measure("mcd_mm", "MCD (mm)", 2),
    Measure("mcd_pixels", "MCD (pixels)", 2),
    Measure("ssm_dice", "SSM Dice", 3),
    Measure("error_mm", "True error (mm)", 2),
    Measure("seconds", "Time (s)", 2),
)
_TESTED: Final = [measure.name for measure in MEASURES if measure.name != "seconds"]
_LEGEND: Final = (
    f"Mean ± SD over the studies. At p < {SIGNIFICANCE}, \\* differs from no correction in the same set, "
    "‡ from `ssd` on the same labels, and † from the same experiment in the first set."
)


class Group(NamedTuple):
    """One experiment on one set of studies."""

    set_name: str
    experiment: str


@dataclass(frozen=True, eq=False)
class Comparison:
    """The outcomes of every experiment on every study, by the name of their set."""

    outcomes: Mapping[str, Sequence[Outcome]]

    @cached_property
    def groups(self) -> dict[Group, list[Outcome]]:
        """The successful outcomes, of the groups that have any, in the order of the table."""
        groups = {
            Group(name, experiment.name): [o for o in outcomes if o.experiment == experiment.name and not o.failure]
            for name, outcomes in self.outcomes.items()
            for experiment in EXPERIMENTS
        }
        return {group: outcomes for group, outcomes in groups.items() if outcomes}

    @property
    def measures(self) -> list[Measure]:
        """Those that some study has a figure for."""
        return [measure for measure in MEASURES if any(len(self.values(group, measure.name)) for group in self.groups)]

    @property
    def failures(self) -> list[str]:
        """Each reason why an experiment failed, once."""
        every = (outcome for outcomes in self.outcomes.values() for outcome in outcomes)
        return list(dict.fromkeys(f"{outcome.study}: {outcome.failure}" for outcome in every if outcome.failure))

    @cached_property
    def tests(self) -> dict[tuple[str, Group, Group], Significance]:
        """For each measure, every two experiments within a set, paired by study, and each experiment across sets."""
        tests = {}
        for measure in _TESTED:
            for first, second in combinations(self.groups, 2):
                if first.set_name == second.set_name:
                    a, b = ({o.study: getattr(o, measure) for o in self.groups[group]} for group in (first, second))
                    tests[measure, first, second] = paired_test(list(a.values()), [b.get(study, nan) for study in a])
                elif first.experiment == second.experiment:
                    a_values, b_values = self.values(first, measure), self.values(second, measure)
                    tests[measure, first, second] = unpaired_test(a_values, b_values)
        return {key: test for key, test in tests.items() if test.test != "none"}

    def values(self, group: Group, measure: str) -> Floats:
        """The figures that could be measured."""
        values = np.array([getattr(outcome, measure) for outcome in self.groups.get(group, [])])
        return values[np.isfinite(values)]

    def markdown(self) -> str:
        """The table and its legend, lined up so that it also reads as plain text."""
        titles, measures = {experiment.name: experiment.title for experiment in EXPERIMENTS}, self.measures
        rows = [["Set", "Experiment", "n", *(measure.title for measure in measures)]]
        for group, outcomes in self.groups.items():
            cells = [self._cell(group, measure) for measure in measures]
            rows.append([_as_text(group.set_name), titles[group.experiment], str(len(outcomes)), *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
        return "\n".join([*lines, "", _LEGEND, ""])

    def write(self, folder: Path) -> None:
        """Write ``table.md``, and the figures behind it as ``table.csv``, ``studies.csv`` and ``tests.csv``."""
        (folder / "table.md").write_text(self.markdown(), encoding="utf-8", errors="replace")
        figures = [f"{measure.name}_{figure}" for measure in MEASURES for figure in ("mean", "sd")]
        write_table(folder / "table.csv", ["set", "experiment", "studies", *figures], self._summaries())
        studies = ({"set": name, **asdict(o)} for name, outcomes in self.outcomes.items() for o in outcomes)
        write_table(folder / "studies.csv", ["set", *Outcome.__annotations__], studies)
        columns = ["measure", "set_a", "experiment_a", "set_b", "experiment_b", "test", "n", "p_value", "significant"]
        tests = (
            (measure, *first, *second, test.test, test.count, f"{test.p_value:.3g}", test.significant)
            for (measure, first, second), test in self.tests.items()
        )
        write_table(folder / "tests.csv", columns, (dict(zip(columns, row, strict=True)) for row in tests))

    def _mean_and_sd(self, group: Group, measure: str) -> tuple[float, float]:
        values = self.values(group, measure)
        return float(values.mean()) if len(values) else nan, float(values.std(ddof=1)) if len(values) > 1 else nan

    def _summaries(self) -> Iterator[dict[str, object]]:
        for group, outcomes in self.groups.items():
            row = {"set": group.set_name, "experiment": group.experiment, "studies": len(outcomes)}
            for measure in MEASURES:
                row[f"{measure.name}_mean"], row[f"{measure.name}_sd"] = self._mean_and_sd(group, measure.name)
            yield row

    def _cell(self, group: Group, measure: Measure) -> str:
        figures = [f"{value:.{measure.decimals}f}" for value in self._mean_and_sd(group, measure.name) if value >= 0]
        baselines = {
            "\\*": group._replace(experiment="none"),
            "‡": group._replace(experiment=group.experiment.replace("joint", "ssd")),
            "†": group._replace(set_name=next(iter(self.outcomes))),
        }
        tests = {mark: self.tests.get((measure.name, baseline, group)) for mark, baseline in baselines.items()}
        marks = "".join(mark for mark, test in tests.items() if test and test.significant)
        return f"{' ± '.join(figures) or '–'} {marks}".rstrip()


def _as_text(name: str) -> str:
    """A user's name, with nothing left that Markdown would act on."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", lambda found: f"\\{found[0]}", " ".join(name.split()))
