"""The output folder: a subfolder for each finished study, which appears whole or not at all."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final
from uuid import uuid4

from monai_cmr_moco.core.digests import file_sha256
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.staging import STATE_FOLDER, staged_file
from monai_cmr_moco.pipeline.record import FORMAT_VERSION, Recipe, Record
from monai_cmr_moco.pipeline.summary import Summary, summary_row

RECORD: Final = "record.json"
SHIFTS: Final = "shifts.csv"
REPORT: Final = "report.html"
PICTURE: Final = "alignment.png"
MESH: Final = "lv_model.vtk"
_NAME_TAKEN: Final = "name taken"


@dataclass(frozen=True)
class Results:
    """An output folder. Any number of processes may work in it at once, each on its own studies.

    A failure is noted apart from the results, so that it never costs an earlier result of that study.
    """

    folder: Path

    @property
    def exists(self) -> bool:
        return (self.folder / STATE_FOLDER).is_dir()

    def create(self) -> None:
        (self.folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)

    def record(self, study: str) -> Record | None:
        path = self.folder / study / RECORD
        return Record.load(path) if path.is_file() else None

    def earlier_result(self, study: str, recipe: Recipe) -> Record | None:
        """The record of the result that this input already has here, if any.

        Raises:
            StudyError: If something else has the study's name.
        """
        place, record = self.folder / study, self.record(study)
        if record is None and place.exists() and (not place.is_dir() or any(place.iterdir())):
            raise StudyError(f"{place} exists and is no result; choose another output folder.", _NAME_TAKEN)
        if record and not record.recipe.has_input_of(recipe):
            message = f"{place} is the result of another input of that name; choose another output folder or delete it."
            raise StudyError(message, _NAME_TAKEN)
        return record

    def is_whole(self, study: str, record: Record) -> bool:
        paths = (self.folder / study / name for name in record.files)
        return all(path.is_file() and path.stat().st_size for path in paths)

    @contextmanager
    def replacing(self, study: str) -> Iterator[Path]:
        """A folder to fill, which becomes the study's result if the block ends without an error."""
        place, workspace = self.folder / study, self.folder / STATE_FOLDER / "partial" / study
        new, old = workspace / uuid4().hex, workspace / "old"
        claim = new.with_suffix(".claim")

        def clear_workspace() -> None:
            if old.exists() and not place.exists():  # stopped between the two renames below
                old.rename(place)
            shutil.rmtree(workspace, ignore_errors=True)

        clear_workspace()  # of what a killed attempt left
        new.mkdir(parents=True)
        claim.touch()
        try:
            yield new
            if not claim.exists():
                raise StudyError(f"Another run took over {study}; start only one at a time.", "run twice at once")
            if place.exists():
                self._keep_users_work(study, new)
                place.rename(old)
            new.rename(place)
        finally:
            if claim.exists():
                clear_workspace()

    def note_failure(self, study: str, message: str, cause: str) -> Summary:
        summary = summary_row(study, "failed", message, cause=cause)
        with staged_file(self._failures / f"{study}.json") as path:
            path.write_text(json.dumps({"format_version": FORMAT_VERSION, "summary": summary}), encoding="utf-8")
        return summary

    def forget_failure(self, study: str) -> None:
        (self._failures / f"{study}.json").unlink(missing_ok=True)

    def summaries(self) -> list[Summary]:
        """The latest outcome of every study here, by name."""
        found: dict[str, Summary] = {}
        for path in self.folder.glob(f"*/{RECORD}"):
            study = path.parent.name
            try:
                found[study] = {**Record.load(path).summary, "study": study}
            except StudyError as error:
                found[study] = summary_row(study, "failed", str(error), cause=error.cause)
        failures = [json.loads(path.read_bytes())["summary"] for path in self._failures.glob("[!.]*.json")]
        for failure in failures:
            if failure["cause"] != _NAME_TAKEN:  # in that case, the result is another input's and still holds
                found.pop(failure["study"], None)
        return sorted([*found.values(), *failures], key=lambda summary: summary["study"])

    @property
    def _failures(self) -> Path:
        return self.folder / STATE_FOLDER / "failed"

    def _keep_users_work(self, study: str, new: Path) -> None:
        """Copy what the user has added to the study's result into its successor, and refuse to lose an edit."""
        place, record = self.folder / study, self.record(study)
        ours = record.files if record else {}
        for name in _files_below(place):
            path = place / name
            if name == RECORD or (name in ours and (not path.stat().st_size or file_sha256(path) == ours[name])):
                continue
            if name in ours or (new / name).exists():
                message = f"{path} holds your own changes, which redoing the study would lose; move it away."
                raise StudyError(message, "edited result")
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, new / name, follow_symlinks=False)


def file_digests(folder: Path) -> dict[str, str]:
    return {name: file_sha256(folder / name) for name in _files_below(folder)}


def _files_below(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)
