"""UK Biobank's archives, of which the long-axis and the short-axis one make a study."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.study import StudyLocation

_NAME: Final = re.compile(r"(?P<eid>\w+?)_(?P<field>2\d{4})_(?P<visit>\d)_(?P<copy>\d)(?:\.zip)?")
_OTHER_FIELD: Final = {"20208": "20209", "20209": "20208"}
_FOLDERS: Final = {"20208": "Long axis", "20209": "Short axis"}  # On its research platform.


def is_archive_name(name: str) -> bool:
    """Whether this is the name of one field of a visit, packed or not."""
    return bool(_NAME.fullmatch(name))


def paired(locations: Sequence[StudyLocation]) -> list[StudyLocation]:
    """The locations with each pair of archives as one, wherever they lie, and without those of other fields."""
    matches = [_NAME.fullmatch(location.paths[0].name) for location in locations]
    halves = defaultdict(set)
    for location, match in zip(locations, matches, strict=True):
        if match and match["field"] in _OTHER_FIELD:
            halves[match.group("eid", "visit", "copy", "field")].add(location.paths[0])
    studies = []
    for location, match in zip(locations, matches, strict=True):
        if not match or not halves:
            studies.append(location)
        elif other := _OTHER_FIELD.get(match["field"]):
            path, found = location.paths[0], halves.get((*match.group("eid", "visit", "copy"), other), set())
            is_unique = len(found) == len(halves[match.group("eid", "visit", "copy", "field")]) == 1
            pair = [path, *(found if is_unique else _partner_nearby(path, match, other))]
            studies.append(StudyLocation(f"{match['eid']}_{match['visit']}", tuple(sorted(pair, key=lambda p: p.name))))
    return studies


def _partner_nearby(path: Path, match: re.Match[str], other: str) -> list[Path]:
    """The other half, if it lies beside ``path`` or at the same place under the other field's number or title."""
    field = match["field"]
    name = path.name[: match.start("field")] + other + path.name[match.end("field") :]
    parts = (part.replace(field, other).replace(_FOLDERS[field], _FOLDERS[other]) for part in path.parent.parts[-2:])
    folders = (path.parent, Path(*path.parent.parts[:-2], *parts))
    return [folder / name for folder in folders if (folder / name).exists()][:1]
