"""Finding the studies in what the user gives, and naming them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Final

from monai_cmr_moco.io import names, sampling
from monai_cmr_moco.io.files import is_archive
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.list_file import is_list_file, read_list
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.sampling import Folder
from monai_cmr_moco.study import StudyLocation

_BIOBANK_NAME: Final = re.compile(r"(?P<eid>\w+?)_(?P<field>2\d{4})_(?P<visit>\d)_(?P<copy>\d)(?P<suffix>\.zip|)")
_CINE_FIELDS: Final = ("20208", "20209")  # Long axis, short axis.
_UNSAFE: Final = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_RESERVED: Final = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|html|json)", re.IGNORECASE)
_LONGEST_NAME_BYTES: Final = 160
_DEEPEST: Final = 6


def find_studies(inputs: Sequence[Path], *, loose_files: bool = False) -> list[StudyLocation]:
    """The studies in ``inputs``, in a fixed order and under names that are unique and safe for folders.

    Only a few files are opened, however many studies there are. An input that is missing or empty becomes a location
    all the same, and fails when it is read.

    Args:
        inputs: Each a study (a folder, a zip file, or either of a UK Biobank pair of zip files), a folder of studies,
            or a file that lists such paths.
        loose_files: Whether a folder of unrelated NIfTI files is one study for each file.

    Example:
        >>> [location.name for location in find_studies([Path("biobank")])]
        ['1000015_2', '1000027_2']
    """
    locations: list[StudyLocation] = []
    for given in inputs:
        path = _absolute(given)
        is_list = is_list_file(path.name) and not is_guide_point_file(path.name) and path.is_file()
        for listed in map(_absolute, read_list(path)) if is_list else [path]:
            locations += _locations(listed, loose_files)
    return _uniquely_named(list({location.paths: location for location in locations}.values()))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - A link is named after itself, so it must not be resolved.


def _locations(path: Path, loose_files: bool, depth: int = 0) -> list[StudyLocation]:
    if not os.path.isdir(path):  # noqa: PTH112 - Path's raises on a name that is too long.
        return [_one_study(path.parent if is_guide_point_file(path.name) or path.name == "DICOMDIR" else path)]
    folder = Folder.scan(path)
    if any(map(is_guide_point_file, folder.files)):
        return [_one_study(path)]
    if loose_files and folder.volumes and not sampling.are_one_study([path / name for name in folder.volumes]):
        return [_one_study(path / name) for name in folder.volumes if not VolumeName.of(name).is_labels]
    if subjects := _subjects(folder):
        if len(subjects) == 1 or None in subjects:
            return [_one_study(path)]
        return [StudyLocation(str(subject), tuple(files)) for subject, files in subjects.items()]
    fields = [match["field"] if (match := _BIOBANK_NAME.fullmatch(child.name)) else None for child in folder.children]
    if any(field in _CINE_FIELDS for field in fields):
        return [
            _one_study(c) for c, field in zip(folder.children, fields, strict=True) if field in (None, *_CINE_FIELDS)
        ]
    return list(_studies_within(folder, loose_files, depth)) or [_one_study(path)]


def _subjects(folder: Folder) -> dict[str | None, list[Path]]:
    """The folder's volumes that have standard names, by the subject in those names."""
    subjects = defaultdict(list)
    for file in folder.volumes:
        if (name := VolumeName.of(file)).view:
            subjects[name.subject].append(folder.path / file)
    return subjects


def _studies_within(folder: Folder, loose_files: bool, depth: int) -> Iterator[StudyLocation]:
    """The studies in a folder's subfolders and archives, or none if these are the parts of one study."""
    if not folder.children or depth > _DEEPEST or sampling.has_own_dicom(folder):
        return
    if len(folder.children) == 1 and not folder.volumes:
        (child,) = folder.children
        inner = _locations(child, loose_files, depth + 1)
        # A lone folder of DICOM is most often a level of one export's tree.
        if len(inner) > 1 or inner[0].paths != (child,) or is_archive(child.name) or sampling.is_named_study(child):
            yield from inner
    elif sampling.are_studies(folder):
        sample = [child for child in sampling.spread(folder.subfolders, 3) if not sampling.is_named_study(child)]
        is_nested = any(len(_locations(child, False, depth + 1)) > 1 for child in sample)
        for child in folder.children:
            yield from _locations(child, False, depth + 1) if is_nested else [_one_study(child)]


def _one_study(path: Path) -> StudyLocation:
    if (match := _BIOBANK_NAME.fullmatch(path.name)) and match["field"] in _CINE_FIELDS:
        eid, _, visit, copy, suffix = match.groups()
        pair = (path.with_name(f"{eid}_{field}_{visit}_{copy}{suffix}") for field in _CINE_FIELDS)
        return StudyLocation(f"{eid}_{visit}", tuple(half for half in pair if half == path or half.exists()))
    return StudyLocation(path.stem if is_archive(path.name) else names.volume_stem(path.name), (path,))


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
