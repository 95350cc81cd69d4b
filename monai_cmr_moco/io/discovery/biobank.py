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
    matches = [(location, _NAME.fullmatch(location.paths[0].name)) for location in locations]
    places = defaultdict(set)  # Of each field of each visit.
    for location, match in matches:
        if match and match["field"] in _OTHER_FIELD:
            places[match.group("eid", "visit", "copy"), match["field"]].add(location.paths[0])
    studies = []
    for location, match in matches:
        if not match or not places:
            studies.append(location)
        elif other := _OTHER_FIELD.get(match["field"]):
            path, visit = location.paths[0], match.group("eid", "visit", "copy")
            is_unique = len(places[visit, other]) == len(places[visit, match["field"]]) == 1
            pair = [path, *(places[visit, other] if is_unique else _partner_nearby(path, match, other))]
            pair.sort(key=lambda half: half.name)
            studies.append(StudyLocation(f"{match['eid']}_{match['visit']}", tuple(pair)))
    return studies


def _partner_nearby(path: Path, match: re.Match[str], other: str) -> list[Path]:
    """The other half, if it lies beside ``path`` or at the same place under the other field's number or title."""
    field = match["field"]
    name = path.name[: match.start("field")] + other + path.name[match.end("field") :]
    parts = (part.replace(field, other).replace(_FOLDERS[field], _FOLDERS[other]) for part in path.parent.parts[-2:])
    folders = (path.parent, Path(*path.parent.parts[:-2], *parts))
    return [folder / name for folder in folders if (folder / name).exists()][:1]
