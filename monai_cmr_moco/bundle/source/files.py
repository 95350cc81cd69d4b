"""Writing a bundle's folder, all but its weights."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from monai_cmr_moco.bundle.source.configs import MOCO, TASK_OF, configs_of
from monai_cmr_moco.bundle.source.metadata import Metadata, correction_metadata, segmentation_metadata
from monai_cmr_moco.bundle.source.shipped import RELEASES, TRAINING_DATA
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.segmentation.weights import METADATA_FILE, WEIGHTS_FILE, bundle_name, file_hash

_TERMS = ("LICENSE", "docs/data_license.txt")  # the user adds to these, so they are written only once
_TEMPLATES = Environment(
    loader=PackageLoader("monai_cmr_moco.bundle.source"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def _json(content: dict) -> str:
    return json.dumps(content, indent=2) + "\n"


def _files(name: str, metadata: Metadata, card: str, defaults: dict, **values: Any) -> dict[str, str]:
    """The text of a bundle's files, by path. ``defaults`` replace those of the configs; ``values`` fill the card."""
    values = {"name": name, "metadata": metadata, "target": TARGETS.get(metadata.get("view", ""))} | values
    configs = {
        f"{stem}.json": _json({key: defaults.get(key, value) for key, value in config.items()})
        for stem, config in configs_of(name).items()
    }
    configs |= {METADATA_FILE: _json(metadata), "logging.conf": _render("logging.conf", values)}
    templates = {"docs/README.md": card, "docs/data_license.txt": "data_license.txt", "LICENSE": "license.txt"}
    documents = {path: _render(template, values) for path, template in templates.items()}
    # The documented commands point at the root, and the zoo at configs/. Links would not survive on Windows.
    return configs | {f"configs/{path}": text for path, text in configs.items()} | documents


def _render(template: str, values: dict[str, Any]) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values)


def shipped_files(folder: Path) -> dict[str, str]:
    """The text of a shipped bundle's files, by path, for the weights that ``folder`` holds."""
    name, weights = folder.name, file_hash(folder / WEIGHTS_FILE)
    terms = {"inherits": True, "own_data": False}
    if name == MOCO:
        return _files(name, correction_metadata(weights, TRAINING_DATA), "moco_card.md", {}, **terms)
    task = TASK_OF[name]
    scores = dict(zip(TARGETS[task].dice_names, RELEASES[task].dice, strict=True))
    metadata = segmentation_metadata(task, weights, TRAINING_DATA, scores)
    return _files(name, metadata, "shipped_card.md", {}, release=RELEASES[task], **terms)


def write_trained_bundle(folder: Path, parent: Metadata, settings: dict, scores: dict, subjects: list[int]) -> None:
    """Describe the weights that a run of ``parent``'s train.json has put in ``folder``.

    Args:
        folder: The new bundle.
        parent: The metadata of the bundle whose config ran.
        settings: The run's settings.
        scores: The best epoch and its Dice scores.
        subjects: How many were learnt from, and how many set aside.
    """
    task = parent["view"]
    source = f"The user's own labelled images of {subjects[0]} subjects"
    metadata = segmentation_metadata(task, file_hash(folder / WEIGHTS_FILE), source, scores)
    metadata["changelog"] = {metadata["version"]: "Trained on the user's own data."}
    start = settings["start_from"] if settings["start_from"] in ("bundle", "scratch") else "file"
    listed = {key: value for key, value in settings.items() if key != "start_from"}
    values = {"parent": parent, "start": start, "settings": listed, "subjects": subjects}
    # With the run's own split, so that the new bundle's evaluate.json scores no subject that it learnt from.
    split = {key: settings[key] for key in ("seed", "set_aside")}
    terms = {"inherits": start != "scratch", "own_data": True}
    files = _files(bundle_name(task), metadata, "trained_card.md", split, **values, **terms)
    kept = [path for path in _TERMS if (folder / path).exists()]
    write_files(folder, {path: text for path, text in files.items() if path not in kept})


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        with staged_file(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", newline="\n")
