"""Writing a bundle's folder, all but its weights."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from monai_cmr_moco.bundle.source.configs import LOGGING, MOCO, VIEW_OF, configs_of
from monai_cmr_moco.bundle.source.metadata import VIEW_NAMES, Metadata, correction_metadata, segmentation_metadata
from monai_cmr_moco.bundle.source.shipped import RELEASES, TRAINING_DATA
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.core.views import label_name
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


def _config_files(name: str, metadata: Metadata, **defaults: Any) -> dict[str, str]:
    """What lies at a bundle's root, where the documented commands point, and again in the zoo's ``configs/``."""
    configs = {
        f"{stem}.json": _json({key: defaults.get(key, value) for key, value in config.items()})
        for stem, config in configs_of(name).items()
    }
    return {**configs, METADATA_FILE: _json(metadata), "logging.conf": LOGGING}


def _documents(card: str, name: str, metadata: Metadata, **values: Any) -> dict[str, str]:
    if view := metadata.get("view"):
        values |= {"view_name": VIEW_NAMES[view], "label_name": label_name(view)}
    templates = {"docs/README.md": card, "docs/data_license.txt": "data_license.txt", "LICENSE": "license.txt"}
    values |= {"name": name, "metadata": metadata}
    return {path: _TEMPLATES.get_template(f"{template}.jinja").render(values) for path, template in templates.items()}


def shipped_files(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The text of a shipped bundle's configs and of its documents, by path, for the weights that ``folder`` holds."""
    name = folder.name
    if name == MOCO:
        metadata = correction_metadata()
        return _config_files(name, metadata), _documents("moco_card.md", name, metadata, inherits=True, own_data=False)
    release = RELEASES[VIEW_OF[name]]
    scores = dict(zip(("dice_blood_pool", "dice_myocardium"), release.dice, strict=True))
    metadata = segmentation_metadata(VIEW_OF[name], file_hash(folder / WEIGHTS_FILE), TRAINING_DATA, scores)
    documents = _documents("shipped_card.md", name, metadata, release=release, inherits=True, own_data=False)
    return _config_files(name, metadata), documents


def write_shipped_bundle(folder: Path) -> None:
    configs, documents = shipped_files(folder)
    _write(folder, configs | documents)
    (folder / "configs").mkdir(exist_ok=True)
    for name in configs:
        link = folder / "configs" / name
        link.unlink(missing_ok=True)
        link.symlink_to(Path("..", name))


def write_trained_bundle(folder: Path, parent: Metadata, settings: dict, scores: dict, subjects: list[int]) -> None:
    """Describe the weights that a run of ``parent``'s train.json has put in ``folder``.

    Args:
        folder: The new bundle.
        parent: The metadata of the bundle whose config ran.
        settings: The run's settings.
        scores: The best epoch and its Dice scores.
        subjects: How many were learnt from, and how many set aside.
    """
    view = parent["view"]
    source = f"The user's own labelled images of {subjects[0]} subjects"
    metadata = segmentation_metadata(view, file_hash(folder / WEIGHTS_FILE), source, scores)
    metadata["changelog"] = {metadata["version"]: "Trained on the user's own data."}
    start = settings["start_from"] if settings["start_from"] in ("bundle", "scratch") else "file"
    listed = {key: value for key, value in settings.items() if key != "start_from"}
    values = {"parent": parent, "start": start, "settings": listed, "subjects": subjects}
    # With the run's own split, so that the new bundle's evaluate.json scores no subject that it learnt from.
    configs = _config_files(bundle_name(view), metadata, seed=settings["seed"], set_aside=settings["set_aside"])
    documents = _documents(
        "trained_card.md", folder.name, metadata, inherits=start != "scratch", own_data=True, **values
    )
    documents = {path: text for path, text in documents.items() if path not in _TERMS or not (folder / path).exists()}
    # Copies, since not every file system has links.
    _write(folder, configs | documents | {f"configs/{name}": text for name, text in configs.items()})


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        with staged_file(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
