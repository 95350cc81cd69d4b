"""Decathlon data lists, as users write them."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from monai.data import load_decathlon_datalist

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.io.descriptions import hinted_view
from monai_cmr_moco.io.table import read_text

_SECTIONS: Final = ("training", "validation")
_MAX_BYTES: Final = 100_000_000


def read_data_list(path: Path, base: Path, view: View) -> list[list[dict]]:
    """The training and the validation entries of ``view``, with paths that start at ``base``."""
    base = base.resolve()
    try:
        content = {section: [] for section in _SECTIONS} | json.loads(read_text(path, _MAX_BYTES))
        with TemporaryDirectory() as scratch:  # MONAI takes neither a byte-order mark nor a missing section
            (plain := Path(scratch, "list.json")).write_text(json.dumps(content))
            sections = [load_decathlon_datalist(plain, data_list_key=name, base_dir=base) for name in _SECTIONS]
        sections = [[_entry(entry, base) for entry in section] for section in sections]
    except OSError as error:
        raise MocoError(f"{path} cannot be read as a data list: {error.strerror}.") from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise MocoError(f"{path} is not JSON: {error}.") from error
    except (TypeError, KeyError) as error:
        raise MocoError(
            f'{path} must list {{"image": FILE, "label": FILE}} under "training" or "validation".'
        ) from error
    return [[entry for entry in section if _view(entry.get("view", view), path) == view] for section in sections]


def _entry(listed: dict, base: Path) -> dict:
    # MONAI turns any text into a path if a file or folder has that name, as a subject's often does.
    texts = {key: str(listed[key]).removeprefix(f"{base}{os.sep}").strip() for key in listed if listed[key] is not None}
    return {key: text for key, text in texts.items() if text} | {key: Path(listed[key]) for key in ("image", "label")}


def _view(name: str, path: Path) -> View:
    if (view := hinted_view(name)) is None:
        raise MocoError(f"{path} lists the unknown view {name!r}; choose from {', '.join(VIEWS)}.")
    return view
