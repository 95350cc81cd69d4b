"""``decisions.csv``: a reviewer's verdicts. It is the user's file, and is only ever read."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Final

from monai_cmr_moco.cohort.sheets import StudyNames
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import STATE_FOLDER, staged_file
from monai_cmr_moco.io.table import read_table

DECISIONS: Final = "decisions.csv"
_VERDICTS: Final = {"accept": "accept", "accepted": "accept", "reject": "reject", "rejected": "reject", "": ""}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    """One row of the file.

    Attributes:
        verdict: ``accept``, ``reject``, or empty for a note alone.
        note: The reviewer's words.
        stated_result: The row's ``result``, which the cohort page fills in and people leave empty.
        result: The id of the result that was judged.
    """

    verdict: str
    note: str
    stated_result: str
    result: str = ""

    def on(self, result: str) -> str:
        """The summary's ``decision`` for the study's present ``result``."""
        return f"stale {self.verdict}" if self.verdict and result != self.result else self.verdict


_WITHDRAWN: Final = Decision("", "", "")


def load_decisions(output: Path, results: Mapping[str, str]) -> dict[str, Decision]:
    """The decisions in an output folder, given the id of each study's present result.

    A typed decision does not say which result it judged, so that is noted when the decision is first seen.
    """
    ledger = output / STATE_FOLDER / "decisions.json"
    seen = {study: Decision(**row) for study, row in json.loads(ledger.read_bytes()).items()} if ledger.exists() else {}
    decisions = dict.fromkeys(seen, _WITHDRAWN)
    if (output / DECISIONS).exists() and (output / DECISIONS).stat().st_size:
        for study, decision in read_decisions(output / DECISIONS, StudyNames(results)).items():
            decisions[study] = replace(decision, result=_judged_result(decision, seen.get(study), results[study]))
    if decisions != seen:
        with staged_file(ledger) as path:
            path.write_text(json.dumps({study: asdict(row) for study, row in decisions.items()}), encoding="utf-8")
    return decisions


def _judged_result(decision: Decision, seen: Decision | None, present: str) -> str:
    if seen is None or decision.stated_result != seen.stated_result:
        return decision.stated_result or present
    return seen.result if decision.verdict == seen.verdict else present


def read_decisions(path: Path, names: StudyNames) -> dict[str, Decision]:
    """Each study's decision. Rows that name no study are reported and passed over."""
    table = read_table(path, "decision")
    keys = table.keys
    if "study" not in keys:
        raise MocoError(f"{path} has no column study; its headings are study, decision and note.")
    decisions: dict[str, Decision] = {}
    unknown = []
    for line, cells in table.rows:
        row = dict.fromkeys(("study", "decision", "note", "result"), "") | dict(zip(keys, cells, strict=False))
        if keys[-1] == "note":  # typed with commas and without quotes
            row["note"] = ", ".join(filter(str.strip, cells[len(keys) - 1 :]))
        verdict = _VERDICTS.get(row["decision"].strip().lower())
        if verdict is None:
            raise MocoError(f"{path}, line {line}: the decision is {row['decision'][:20]!r}, not accept or reject.")
        decision = Decision(verdict, row["note"].strip().removeprefix("'"), row["result"].strip().lower())
        if (study := names.find(row["study"])) is None:
            unknown.append(line)
        elif decisions.setdefault(study, decision).verdict != verdict:
            raise MocoError(f"{path}, line {line}: {study} has two different decisions; keep one row.")
    if unknown:
        lines = ", ".join(map(str, unknown[:10])) + ", ..." * (len(unknown) > 10)
        logger.warning("%s names studies that have no result here, and that were passed over: line %s.", path, lines)
    return decisions
