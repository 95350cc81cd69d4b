"""Checks and choices made before a cohort's first study."""

import logging
import re
import shutil
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Final

from monai_cmr_moco import __version__
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io.listing import walk
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.provenance import place_digest

_SAMPLED_STUDIES: Final = 10
_COPIES_OF_THE_PIXELS: Final = frozenset({"cines", "planes", "dicom"})
_OUTPUT_BYTES: Final = {
    "shifts": 16e3,
    "labels": 40e3,
    "all-labels": 1e6,
    "picture": 400e3,
    "report": 1.5e6,
    "function": 10e3,
    "surfaces": 5e6,
    "volume": 30e6,
    "seg": 1e6,
    "mesh": 200e3,
}

logger = logging.getLogger(__name__)


def take_shard(locations: Sequence[StudyLocation], shard: str) -> list[StudyLocation]:
    """Share ``I`` of ``N``, given as ``"I/N"`` with I from 0.

    A study's share depends on its name alone, so it stays when studies are added between the jobs of an array.
    """
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard)
    if not match or int(match[1]) >= int(match[2]):
        raise MocoError(f"A shard is I/N with I from 0 to N-1, such as 0/8; got {shard!r}.")
    index, count = int(match[1]), int(match[2])
    return [place for place in locations if zlib.crc32(place.name.encode(errors="replace")) % count == index]


def check_output_is_apart(inputs: Iterable[Path], output: Path, studies: Collection[str] = ()) -> None:
    """Refuse an output folder that is an input, or that holds one where a result of ``studies`` would go."""
    if output.exists() and not output.is_dir():
        raise MocoError(f"The output {output} is a file; name a folder.")
    output = output.resolve()
    for path in inputs:
        if (real := path.resolve()).is_relative_to(output):
            below = real.relative_to(output).parts
            if not below or below[0] in studies:
                raise MocoError(f"The results would land on the input {path}; choose another output folder.")


def check_none_counts_twice(inputs: Sequence[Path], locations: Sequence[StudyLocation], folder: OutputFolder) -> None:
    """Refuse to add a folder's studies beside the result that it gave when it was taken for one study."""
    names = {location.name for location in locations}
    for path in inputs:
        if (name := path.absolute().name) not in names and path.is_dir():
            record = folder.record(name)
            if record and record.recipe.input_place == place_digest([path]):
                raise MocoError(f"{folder.path / name} is from when {path} was taken for one study; move it away.")
            folder.forget_failure(name)


def rename_earlier_results(locations: Sequence[StudyLocation], folder: OutputFolder) -> None:
    """Give a result of another release the name that its input has in this one."""
    names = {location.name for location in locations}
    unclaimed = {}
    for name in set(folder.studies()) - names:
        with suppress(StudyError):  # the summary reports a damaged record
            if (record := folder.record(name)) and record.recipe.release != __version__:
                unclaimed[record.recipe.input_place] = name
    for location in locations if unclaimed else ():
        if not (folder.path / location.name).exists() and (name := unclaimed.pop(place_digest(location.paths), "")):
            with suppress(FileNotFoundError):  # another job of the array was first
                (folder.path / name).rename(folder.path / location.name)
                logger.warning("The result %s is now called %s.", name, location.name)


def missing_bytes(locations: Sequence[StudyLocation], folder: OutputFolder, outputs: frozenset[str]) -> float:
    """About how much more disk space the studies without a result need than is free; 0 if they fit."""
    pending = [location for location in locations if not (folder.path / location.name).exists()]
    each = sum(_OUTPUT_BYTES.get(name, 0) for name in outputs)
    if pending and (copies := len(outputs & _COPIES_OF_THE_PIXELS)):
        sample = pending[:: max(1, len(pending) // _SAMPLED_STUDIES)]
        each += copies * fmean(_size(location) for location in sample)
    return max(0.0, each * len(pending) - shutil.disk_usage(folder.path).free)


def _size(location: StudyLocation) -> int:
    try:
        return sum(file.stat().st_size for path in location.paths for file in walk(path))
    except (OSError, StudyError):  # it will fail with its reason when its turn comes
        return 0
