"""``record.json``: a finished study's summary, notices and provenance."""

import json
import platform
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.pipeline.exam import Exam
from monai_cmr_moco.pipeline.provenance import Provenance
from monai_cmr_moco.pipeline.summary import Summary, summary_row

FORMAT_VERSION: Final = 2


@dataclass(frozen=True)
class Record:
    """A finished study.

    Attributes:
        summary: Its row of ``summary.csv``.
        notices: The severity, code, reason and planes of each notice.
        recipe: What it was made from.
        exam: Which exam it shows.
        environment: The device and precision, and the versions of Python and the libraries.
        left_out: The source and reason of each series or file that was not used.
        files: The SHA-256 of each other file of the result, by its name within the folder.
        label_frame: The study's frame that label files of one frame show.
    """

    summary: Summary
    notices: list[dict[str, Any]]
    recipe: Provenance
    exam: Exam
    environment: dict[str, str]
    left_out: list[dict[str, str]]
    files: dict[str, str]
    label_frame: int

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Record":
        try:
            content = json.loads(path.read_bytes())
            found = content.pop("format_version")
            if found in (1, FORMAT_VERSION):
                content = _from_version_1(content) if found == 1 else content
                return cls(**content | {"recipe": Provenance(**content["recipe"]), "exam": Exam(**content["exam"])})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise StudyError(f"{path} is damaged; delete its folder to redo the study.", "damaged result") from error
        raise StudyError(f"{path} has format {found}, which needs a later monai_cmr_moco.", "later format")


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Its notices were only the summary's message, and its labels showed frame 0."""
    provenance = Provenance(**content["recipe"])
    result = provenance.result_id(content["files"]["shifts.csv"])
    summary = summary_row(**content["summary"], version=provenance.release, result=result)
    return content | {"summary": summary, "notices": [], "exam": {}, "label_frame": 0}


@cache
def library_versions() -> dict[str, str]:
    names = ("torch", "onnxruntime", "monai", "numpy", "scipy", "nibabel", "pydicom")
    return {"python": platform.python_version()} | {name: version(name) for name in names}
