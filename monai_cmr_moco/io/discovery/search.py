"""Finding the studies in what the user gives, and naming them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io.discovery import biobank
from monai_cmr_moco.io.discovery.layout import studies_in
from monai_cmr_moco.io.discovery.list_file import is_list_file, read_list
from monai_cmr_moco.io.guide_points import is_guide_point_file

_UNSAFE: Final = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_RESERVED: Final = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|html|json)", re.IGNORECASE)
_LONGEST_NAME_BYTES: Final = 160


def find_studies(inputs: Sequence[Path], *, loose_files: bool = False) -> list[StudyLocation]:
    """The studies in ``inputs``, in a fixed order and under names that are unique and safe for folders.

    An input that is missing or empty becomes a location all the same, and fails when it is read.

    Args:
        inputs: Each a study (a folder, a zip file, or either of a UK Biobank pair of zip files), a folder of studies,
            or a file that lists such paths.
        loose_files: Whether a folder of unrelated NIfTI files is one study for each file.

    Examples:
        >>> from pathlib import Path
        >>> [location.name for location in find_studies([Path("patient_01")])]
        ['patient_01']
    """
    locations: list[StudyLocation] = []
    for given in inputs:
        path = _absolute(given)
        is_list = is_list_file(path.name) and not is_guide_point_file(path.name) and path.is_file()
        for listed in map(_absolute, read_list(path)) if is_list else [path]:
            locations += studies_in(listed, loose_files)
    return _uniquely_named(list({location.paths: location for location in biobank.paired(locations)}.values()))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - A link is named after itself, so it must not be resolved.


def _safe(name: str) -> str:
    name = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore").strip(". ") or "study"
    return f"{name.replace('.', '_')}_" if _RESERVED.fullmatch(name) else name


def _uniquely_named(locations: Sequence[StudyLocation]) -> list[StudyLocation]:
    """Names that clash get their parent folder's name in front, and if they still do, a hash of their path behind."""
    given = [_safe(location.name) for location in locations]
    counts = Counter(name.casefold() for name in given)
    longer = [
        name if counts[name.casefold()] == 1 else _safe(f"{location.paths[0].parent.name}_{name}")
        for name, location in zip(given, locations, strict=True)
    ]
    counts = Counter(name.casefold() for name in longer)
    return [
        StudyLocation(name if counts[name.casefold()] == 1 else f"{name}_{_digest(location)}", location.paths)
        for name, location in zip(longer, locations, strict=True)
    ]


def _digest(location: StudyLocation) -> str:
    return sha256(os.fsencode(location.paths[0])).hexdigest()[:8]
