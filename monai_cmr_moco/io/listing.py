"""Which files make up a study: those in its folders and archives, without results and hidden files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.staging import STATE_FOLDER
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import StudyFile, archive_members, is_archive, is_hidden
from monai_cmr_moco.io.names import is_volume

_REPEATED_IN_RESULTS: Final = ("planes", "dicom", "seg", "edits", "lv_3d.nii.gz", "image_3d.nii.gz")


def is_output_folder(path: str | Path) -> bool:
    """Whether results have been written to this folder, so that it is no part of the input around it."""
    return os.path.exists(f"{path}/{STATE_FOLDER}")  # noqa: PTH110 - Path's raises in a folder that is locked.


def is_result(names: Collection[str]) -> bool:
    """Whether these are the files of one study's result."""
    return "shifts.csv" in names and any(map(is_volume, names))


def leads_back(entry: os.DirEntry, root: Path) -> bool:
    """Whether a link leads to a folder above it, or to one that a search of the resolved ``root`` finds anyway."""
    if not entry.is_symlink() or not entry.is_dir():
        return False
    target, folder = Path(os.path.realpath(entry)), Path(entry.path).parent
    if any(Path(os.path.realpath(above)).is_relative_to(target) for above in (folder, *folder.parents)):
        return True
    return target.is_relative_to(root) and not any(map(is_hidden, target.relative_to(root).parts))


def list_files(location: StudyLocation) -> list[StudyFile]:
    """Every file of a study in the order of their names, with the members of archives in place of the archives.

    Only volumes and text files go by their names. Others may be DICOM, and go by their place in this listing.
    """
    files, unpacked = [], 0
    for path in location.paths:
        for file in study_files(path, prefix=f"{path.name}/" if len(location.paths) > 1 else ""):
            files.append(file)
            unpacked += file.size if file.member else 0
            limits.check_limit(location.name, len(files), limits.MAX_FILES, "files in one study")
            limits.check_limit(location.name, unpacked, limits.MAX_UNPACKED_BYTES, "unpacked bytes in one study")
    return [
        file if is_volume(file.name) or file.name.lower().endswith(".txt") else replace(file, alias=f"file {place}")
        for place, file in enumerate(sorted(files, key=lambda file: file.name), start=1)
    ]


def study_files(path: Path, prefix: str = "") -> Iterator[StudyFile]:
    """The files in a folder or an archive, or the file itself, lazily. Their names start with ``prefix``."""
    if not path.is_dir():
        file = StudyFile.at(path)
        yield from archive_members(path, prefix) if is_archive(file.name) and not file.member else [file]
        return
    archives = count(1)
    for name, entry in _tree(path, prefix):
        if entry.is_file() and is_archive(name):
            yield from archive_members(Path(entry.path), f"{name}/", f"zip file {next(archives)} in {path.name}")
        else:
            yield StudyFile(name, Path(entry.path), entry.stat().st_size if entry.is_file() else 0)


def walk(path: Path) -> Iterator[Path]:
    """The files on disk that make up the study at ``path``, in a fixed order. A file yields itself."""
    if path.is_dir():
        yield from (Path(entry.path) for _, entry in _tree(path, ""))
    else:
        yield path


def _tree(root: Path, prefix: str) -> Iterator[tuple[str, os.DirEntry]]:
    """The files under a folder with their names, broken links too: whoever needs those will say so."""
    pending, seen, resolved = [(root, prefix)], set(), root.resolve()
    while pending:
        folder, prefix = pending.pop()
        if (target := folder.resolve()) in seen:  # Two links can lead to one folder.
            continue
        seen.add(target)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            what = root.name if folder == root else f"A folder in {root.name}"
            raise StudyError(f"{what} cannot be opened: {error.strerror}.", "unreadable file") from None
        present = {entry.name for entry in entries}
        if STATE_FOLDER in present and folder != root:
            continue
        skipped = _REPEATED_IN_RESULTS if is_result(present) else ()
        for entry in entries:
            if is_hidden(entry.name) or entry.name in skipped:
                continue
            if not entry.is_dir():
                if entry.is_file() or not os.path.exists(entry):  # noqa: PTH110 - Opening a pipe would never return.
                    yield prefix + entry.name, entry
            elif not leads_back(entry, resolved):
                pending.append((folder / entry.name, f"{prefix}{entry.name}/"))
