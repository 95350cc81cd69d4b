"""The engines that score labels: a quick one for training, and one that writes the tables."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from monai_cmr_moco.bundle.cases import Case
from monai_cmr_moco.bundle.engine import LabellingEvaluator
from monai_cmr_moco.bundle.evaluation.scores import COUNTS, Row, dice_scores, mean, score_case, summarize
from monai_cmr_moco.bundle.evaluation.worst import WorstCases
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.io.table import write_table

log = logging.getLogger(__name__)


class Validation(LabellingEvaluator):
    """Sets a metric for each region, such as ``dice_blood_pool``, and their mean, ``dice``.

    Each is a mean over subjects, of Dice over all of a subject's cases, so that a single apical slice weighs little.
    """

    def begin(self) -> None:
        self._subjects: dict[str, tuple[list[Tensor], list[Tensor]]] = {}

    def use(self, source: Case, planes: list[dict], labels: list[Tensor]) -> None:
        truths, found = self._subjects.setdefault(source.subject, ([], []))
        truths += [plane["truth"] for plane in planes]
        found += labels

    def finish(self) -> None:
        subjects = [dice_scores(self.target, *pair) for pair in self._subjects.values()]
        scores = {name: mean([subject[name] for subject in subjects]) for name in self.target.dice_names}
        self.state.metrics = {"dice": float(np.nan_to_num(mean(list(scores.values())))), **scores}


class Evaluation(LabellingEvaluator):
    """Writes ``table.csv``, ``cases.csv`` and ``worst.png`` to ``output_dir``.

    Args:
        second_labels: Other labels of the same images, which are scored in place of the network's.
        engine: The arguments of ``LabellingEvaluator``.
    """

    def __init__(self, second_labels: Sequence[Case] | None = None, **engine: Any) -> None:
        super().__init__(**engine)
        self._second = second_labels

    def begin(self) -> None:
        self._rows: list[Row] = []
        self._worst = WorstCases(self.target)

    def label(self, source: Case, planes: list[dict]) -> list[Tensor]:
        if (second := source.counterpart(self._second or ())) is None:
            return super().label(source, planes)
        others = second.read()
        grids = [(plane["truth"].shape, plane["original"].affine.numpy()) for plane in planes]
        if len(others) != len(planes) or any(
            labels.shape != shape or not np.allclose(plane.affine, affine, atol=0.05)
            for (plane, labels), (shape, affine) in zip(others, grids, strict=True)
        ):
            raise StudyError(f"Its {source.phase} labels in --compare_with are on another grid.")
        return [labels for _, labels in others]

    def use(self, source: Case, planes: list[dict], labels: list[Tensor]) -> None:
        images = [(plane["original"], plane["truth"]) for plane in planes]
        reference = [Section(image.view, image.affine, truth, image.pixels) for image, truth in images]
        case = {"case": source.name, "subject": source.subject, "view": reference[0].view, "phase": source.phase}
        rows = score_case(self.target, reference, labels)
        self._rows += [case | row for row in rows]
        if not math.isnan(score := mean([rows[0][name] for name in self.target.dice_names])):
            name = source.name if source.name.endswith(source.phase) else f"{source.name} {source.phase}"
            self._worst.add(name, score, reference, labels)

    def finish(self) -> None:
        if not self._rows:
            return
        measures = self.target.measures
        table, cases = summarize(self.target, self._rows), _row_per_case(self._rows, [*measures, *COUNTS])
        write_table(self.output / "table.csv", list(table[0]), table)
        write_table(self.output / "cases.csv", list({key: None for row in cases for key in row}), cases)
        self._worst.save(self.output / "worst.png")
        self.state.metrics = {key: mean([row[key] for row in cases]) for key in measures}
        log.info("phase     part    cases  %s", "  ".join(measures))
        for row in table:
            cells = "  ".join(f"{row[key]:{len(key)}.3f}" for key in measures)
            log.info("%-9s %-7s %5d  %s", row["phase"], row["part"], row["cases"], cells)
        log.info("Wrote table.csv, cases.csv and worst.png to %s", self.output)


def _row_per_case(rows: Sequence[Row], keys: list[str]) -> list[Row]:
    """Each case's row for all slices, with those of its parts, which follow it, as further columns."""
    cases: list[Row] = []
    for row in rows:
        if row["part"] == "all":
            cases.append({key: value for key, value in row.items() if key != "part"})
        else:
            cases[-1] |= {f"{row['part']}_{key}": row[key] for key in keys}
    return cases
