"""Files and folders that appear whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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
def staged_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes ``path`` if the block ends without an error. ``path`` must be new or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise MocoError(f"{path} already exists; choose a new or empty folder.")
    path = path.resolve()
    # A folder that exists is filled, not replaced: it may be the working directory, or a mount point.
    partial = _beside(path / path.name if path.exists() else path)
    partial.mkdir(parents=True)
    try:
        yield partial
        if partial.parent == path:
            for entry in list(partial.iterdir()):
                entry.rename(path / entry.name)
        else:
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
