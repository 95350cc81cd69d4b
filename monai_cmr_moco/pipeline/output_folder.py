"""The output folder: a subfolder for each finished study, which appears whole or not at all."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final
from uuid import uuid4

from monai_cmr_moco.core.digests import file_sha256
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.staging import STATE_FOLDER, files_below, staged_file
from monai_cmr_moco.io.names import is_volume
from monai_cmr_moco.pipeline.provenance import Provenance
from monai_cmr_moco.pipeline.record import Record
from monai_cmr_moco.pipeline.summary import Summary, summary_row

RECORD: Final = "record.json"
SHIFTS: Final = "shifts.csv"
REPORT: Final = "report.html"
PICTURE: Final = "alignment.png"
MESH: Final = "lv_model.vtk"
NAME_TAKEN: Final = "name taken"
_FAILURE_FORMAT: Final = 1
_OLD: Final = "old"


@dataclass(frozen=True)
class OutputFolder:
    """An output folder. Any number of processes may work in it at once, each on its own studies.

    A failure is noted apart from the results, so that it never costs an earlier result of that study.
    """

    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / STATE_FOLDER).is_dir()

    def create(self) -> None:
        (self.path / STATE_FOLDER).mkdir(parents=True, exist_ok=True)

    def studies(self) -> list[str]:
        """The names of the studies that have a result."""
        return [path.parent.name for path in self.path.glob(f"*/{RECORD}")]

    def record(self, study: str) -> Record | None:
        path = self.path / study / RECORD
        return Record.load(path) if path.is_file() else None

    def earlier_result(self, study: str, recipe: Provenance) -> Record | None:
        """The record of the result that this input already has here, if any.

        Raises:
            StudyError: If something else has the study's name.
        """
        place, record = self.path / study, self.record(study)
        if record is None and place.exists() and (not place.is_dir() or any(place.iterdir())):
            raise StudyError(f"{place} exists and is no result; choose another output folder.", NAME_TAKEN)
        if record and not record.recipe.has_input_of(recipe):
            message = f"{place} is the result of another input of that name; choose another output folder or delete it."
            raise StudyError(message, NAME_TAKEN)
        return record

    def is_intact(self, study: str, record: Record) -> bool:
        """Whether the result has all its files, and no volume in it was edited, which must not go unnoticed."""
        written = (self.path / study / RECORD).stat().st_mtime_ns
        for name, digest in record.files.items():
            path = self.path / study / name
            if not path.is_file() or not path.stat().st_size:
                return False
            if is_volume(name) and path.stat().st_mtime_ns > written and is_changed(path, digest):
                return False
        return True

    @contextmanager
    def replacing(self, study: str, superseded: Collection[str] = ()) -> Iterator[Path]:
        """A folder to fill, which becomes the study's result if the block ends without an error.

        Files that the user has added or changed are never lost, but for the ``superseded``, which the caller keeps.
        """
        place, new = self.path / study, self._workspace(study) / uuid4().hex
        claim = new.with_suffix(".claim")
        self.clear_workspace(study)
        new.mkdir(parents=True)
        claim.touch()
        try:
            yield new
            if not claim.exists():
                raise StudyError(f"Another run took over {study}; start only one at a time.", "run twice at once")
            if place.exists():
                self._keep_users_work(study, new, superseded)
                place.rename(self._workspace(study) / _OLD)
            new.rename(place)
        finally:
            if claim.exists():
                self.clear_workspace(study)

    def clear_workspace(self, study: str) -> None:
        """Remove a study's work in progress, such as a killed attempt leaves."""
        place, old = self.path / study, self._workspace(study) / _OLD
        if old.exists() and not place.exists():  # stopped between the two renames
            old.rename(place)
        shutil.rmtree(self._workspace(study), ignore_errors=True)

    def note_failure(self, study: str, message: str, cause: str) -> Summary:
        summary = summary_row(study, "failed", message, cause=cause)
        with staged_file(self._failures / f"{study}.json") as path:
            path.write_text(json.dumps({"format_version": _FAILURE_FORMAT, "summary": summary}), encoding="utf-8")
        return summary

    def forget_failure(self, study: str) -> None:
        (self._failures / f"{study}.json").unlink(missing_ok=True)

    def summaries(self) -> list[Summary]:
        """The latest outcome of every study here, by name."""
        found: dict[str, Summary] = {}
        for study in self.studies():
            try:
                found[study] = {**Record.load(self.path / study / RECORD).summary, "study": study}
            except StudyError as error:
                found[study] = summary_row(study, "failed", str(error), cause=error.cause)
        failures = [
            summary_row(**json.loads(path.read_bytes())["summary"]) for path in self._failures.glob("[!.]*.json")
        ]
        for failure in failures:
            if failure["cause"] != NAME_TAKEN:  # in that case, the result is another input's and still holds
                found.pop(failure["study"], None)
        return sorted([*found.values(), *failures], key=lambda summary: summary["study"])

    def _workspace(self, study: str) -> Path:
        return self.path / STATE_FOLDER / "partial" / study

    @property
    def _failures(self) -> Path:
        return self.path / STATE_FOLDER / "failed"

    def _keep_users_work(self, study: str, new: Path, superseded: Collection[str]) -> None:
        """Copy what the user has added to the study's result into its successor, and refuse to lose an edit."""
        place, record = self.path / study, self.record(study)
        ours = record.files if record else {}
        for name in files_below(place):
            path = place / name
            if name == RECORD or name in superseded or (name in ours and not is_changed(path, ours[name])):
                continue
            if name in ours or (new / name).exists():
                message = (
                    f"{path} holds your own changes, which redoing the study would lose; move it away. "
                    "Only edits of the lv_ and rv_ files beside shifts.csv are taken up."
                )
                raise StudyError(message, "edited result")
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, new / name, follow_symlinks=False)


def is_changed(path: Path, digest: str) -> bool:
    """Whether a file of a result holds something else than was written. A missing or empty one holds nothing."""
    return path.is_file() and path.stat().st_size > 0 and file_sha256(path) != digest


def file_digests(folder: Path) -> dict[str, str]:
    return {name: file_sha256(folder / name) for name in files_below(folder)}
