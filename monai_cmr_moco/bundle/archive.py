"""A bundle as the model zoo's zip archive."""

import re
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from monai_cmr_moco.bundle.source.configs import NAMES
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.segmentation.weights import (
    METADATA_FILE,
    WEIGHTS_FILE,
    checked_weights,
    read_metadata,
    shipped_bundles,
)

_CONFIGS = ("inference.json", "train.json", "evaluate.json", "logging.conf", METADATA_FILE)
_REQUIRED = ("inference.json", "LICENSE", "docs/README.md", "docs/data_license.txt")
_EXPORTS = ("models/model.ts", "models/model.onnx")


def pack_bundle(bundle: Path, output: Path) -> Path:
    """Write ``output/<name>_v<version>.zip``, and return its path.

    Only the files of the zoo's layout go in. Checkpoints, curves and evaluations, which may name subjects, stay out.

    Args:
        bundle: A bundle's folder, or the name of a shipped one.
        output: The folder for the archive.
    """
    if str(bundle) in NAMES and not (bundle / METADATA_FILE).exists():
        bundle = shipped_bundles() / bundle
    bundle = bundle.resolve()
    metadata = read_metadata(bundle)
    version = str(metadata.get("version", ""))
    if not re.fullmatch(r"\w[\w.+-]*", version):
        raise MocoError(f"{bundle / METADATA_FILE} needs a version such as 1.0.0.")
    members = _members(bundle) | {WEIGHTS_FILE.as_posix(): checked_weights(bundle, metadata)}

    path = output / f"{bundle.name}_v{version}.zip"
    with staged_file(path) as partial, ZipFile(partial, "w") as archive:
        for name, file in sorted(members.items()):
            # Without a date, so that the same bundle always packs to the same checksum.
            entry = ZipInfo(f"{bundle.name}/{name}")
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, file.read_bytes(), ZIP_DEFLATED)
    return path


def _members(bundle: Path) -> dict[str, Path]:
    if missing := [name for name in _REQUIRED if not (bundle / name).is_file()]:
        raise MocoError(f"{bundle} lacks {missing[0]}, which the model zoo requires.")
    members = {name: bundle / name for name in (*_REQUIRED, *_CONFIGS, *_EXPORTS)}
    members |= {f"configs/{name}": bundle / name for name in _CONFIGS}
    return {name: file for name, file in members.items() if file.is_file()}
