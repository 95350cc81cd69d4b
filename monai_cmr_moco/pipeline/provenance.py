"""What a result was made from. Inputs appear as digests, since their names and headers may hold identifiers."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from monai_cmr_moco import __version__
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io.listing import walk
from monai_cmr_moco.pipeline.settings import Settings

# Resuming a cohort must not read it all again, so the content is sampled. Two exams differ nearly everywhere.
_SAMPLED_FILES: Final = 16
_SAMPLED_BLOCKS: Final = 16
_BLOCK_BYTES: Final = 2**14


@dataclass(frozen=True)
class Provenance:
    """All that decides a result. A study is redone when it changes.

    Attributes:
        input_place: Digest of where the input lies.
        input_state: Digest of the names, sizes and modification times of its files.
        release: The version of this package.
        settings: The settings that change a result.
        outputs: The outputs that were asked for.
        weights: The hash of each network, and of the user's shape model if there is one.
        input_sample: Digest of a sample of the files' content.
        edits: The hash of each label file that the user has edited in the result.
    """

    input_place: str
    input_state: str
    release: str
    settings: dict[str, Any]
    outputs: list[str]
    weights: dict[str, str]
    input_sample: str = ""
    edits: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, location: StudyLocation, settings: Settings, weights: Mapping[str, str]) -> "Provenance":
        chosen = asdict(settings)
        del chosen["outputs"], chosen["device"], chosen["bundles"], chosen["shape_model"]
        files = [(file, root) for root in location.paths for file in walk(root)]
        sampled = files[:: -(-len(files) // _SAMPLED_FILES) or 1]
        return cls(
            input_place=place_digest(location.paths),
            input_state=text_digest(_describe(file, root) for file, root in files),
            release=__version__,
            settings=json.loads(json.dumps(chosen)),  # as it will read back: lists, not tuples
            outputs=sorted(settings.outputs),
            weights=dict(weights),
            input_sample=text_digest(block for file, _ in sampled for block in _block_digests(file)),
        )

    def has_input_of(self, other: "Provenance") -> bool:
        """Whether both name one input, which may have been changed or moved, but not both."""
        return self.input_place == other.input_place or self.input_state == other.input_state

    def equals(self, other: "Provenance", *ignored: str) -> bool:
        """Whether the two are the same but for the input's place, and the fields that are ``ignored``."""
        return replace(self, **{name: getattr(other, name) for name in ("input_place", *ignored)}) == other

    def result_id(self, shifts_digest: str) -> str:
        """A short name for the result, which more outputs leave as it is. No spreadsheet takes it for a number."""
        facts = [self.input_sample, self.release, self.settings, self.weights, self.edits, shifts_digest]
        return "r" + text_digest([json.dumps(facts, sort_keys=True)])[:8]


def place_digest(paths: Iterable[Path]) -> str:
    return text_digest(str(path.resolve()) for path in paths)


def text_digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()


def _describe(file: Path, root: Path) -> str:
    name = str(file).removeprefix(str(root))
    try:
        status = file.stat()
    except OSError:  # a broken link is for the readers to judge
        return name
    return f"{name} {status.st_size} {status.st_mtime_ns}"


def _block_digests(file: Path) -> Iterator[str]:
    """Of blocks spread evenly from the file's start to its end, where gzip and zip keep checksums of the whole."""
    try:
        with file.open("rb") as stream:
            last = max(0, stream.seek(0, os.SEEK_END) - _BLOCK_BYTES)
            count = min(_SAMPLED_BLOCKS, last // _BLOCK_BYTES + 2)
            for number in range(count):
                stream.seek(last * number // (count - 1))
                yield hashlib.sha256(stream.read(_BLOCK_BYTES)).hexdigest()
    except OSError:
        return
