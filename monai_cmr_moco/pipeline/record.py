"""``record.json``: what a result was made from, which also tells whether it is up to date."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final

from monai_cmr_moco import __version__
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io.files import walk
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary

FORMAT_VERSION: Final = 1


@dataclass(frozen=True)
class Recipe:
    """All that decides a result. The input appears as digests, since file names may hold identifiers.

    Attributes:
        input_place: Digest of where the input lies.
        input_state: Digest of the names, sizes and modification times of its files.
        release: The version of this package.
        settings: The settings that change a result.
        outputs: The outputs that were asked for.
        weights: The hash of each view's network, and of the user's shape model if there is one.
    """

    input_place: str
    input_state: str
    release: str
    settings: dict[str, Any]
    outputs: list[str]
    weights: dict[str, str]

    @classmethod
    def of(cls, location: StudyLocation, settings: Settings, weights: Mapping[str, str]) -> "Recipe":
        chosen = asdict(settings)
        del chosen["outputs"], chosen["device"], chosen["bundles"], chosen["shape_model"]
        return cls(
            input_place=place_digest(location.paths),
            input_state=_digest(_describe(file, path) for path in location.paths for file in walk(path)),
            release=__version__,
            settings=json.loads(json.dumps(chosen)),  # as it will read back: lists, not tuples
            outputs=sorted(settings.outputs),
            weights=dict(weights),
        )

    def has_input_of(self, other: "Recipe") -> bool:
        """Whether both name one input, which may have been changed or moved, but not both."""
        return self.input_place == other.input_place or self.input_state == other.input_state

    def gives_shifts_of(self, other: "Recipe") -> bool:
        """Whether the two differ in their outputs at most."""
        return replace(self, input_place=other.input_place, outputs=other.outputs) == other


@dataclass(frozen=True)
class Record:
    """A finished study.

    Attributes:
        summary: Its row of ``summary.csv``.
        recipe: What it was made from.
        environment: The device, and the versions of Python and the libraries.
        left_out: The source and reason of each series or file that was not used.
        files: The SHA-256 of each other file of the result, by its name within the folder.
    """

    summary: Summary
    recipe: Recipe
    environment: dict[str, str]
    left_out: list[dict[str, str]]
    files: dict[str, str]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Record":
        try:
            content = json.loads(path.read_bytes())
            found = content.pop("format_version")
            if found == FORMAT_VERSION:
                return cls(**content | {"recipe": Recipe(**content["recipe"])})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise StudyError(f"{path} is damaged; delete its folder to redo the study.", "damaged result") from error
        raise StudyError(f"{path} has format {found}, which needs a later monai_cmr_moco.", "later format")


@cache
def library_versions() -> dict[str, str]:
    names = ("torch", "monai", "numpy", "scipy", "nibabel", "pydicom")
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def place_digest(paths: Iterable[Path]) -> str:
    return _digest(str(path.resolve()) for path in paths)


def _describe(file: Path, root: Path) -> str:
    status = file.stat()
    return f"{str(file).removeprefix(str(root))} {status.st_size} {status.st_mtime_ns}"


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()
