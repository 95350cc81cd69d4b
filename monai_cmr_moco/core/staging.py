"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from uuid import uuid4

from monai_cmr_moco.core.errors import MocoError

STATE_FOLDER = ".cmr-moco"
"""Marks an output folder, and holds its failures and its work in progress."""


def _beside(path: Path) -> Path:
    # Hidden, so that no search for studies or results finds it. The name's end keeps the file's format.
    return path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces ``path`` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _beside(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def staged_files(folder: Path, replacing: Collection[str] = ()) -> Iterator[Path]:
    """A folder to fill, whose files move into ``folder`` if the block ends without an error.

    Raises:
        MocoError: If a file is there already, unless its relative name is among ``replacing``. Then none moves.
    """
    folder = folder.resolve()
    # A folder that exists is filled, not replaced: it may be the working directory, or a mount point.
    partial = _beside(folder / folder.name if folder.exists() else folder)
    partial.mkdir(parents=True)
    try:
        yield partial
        if partial.parent != folder:
            partial.rename(folder)
            return
        names = files_below(partial)
        for name in names:
            if os.path.lexists(folder / name) and name not in replacing:
                raise MocoError(f"{folder / name} already exists and is never replaced; choose another output folder.")
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).replace(folder / name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def staged_folder(folder: Path) -> AbstractContextManager[Path]:
    """:func:`staged_files` for a ``folder`` that must be new or empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MocoError(f"{folder} already exists; choose a new or empty folder.")
    return staged_files(folder)


def files_below(folder: Path) -> list[str]:
    """The names of a folder's files and links, at any depth and relative to it."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)
