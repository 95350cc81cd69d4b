"""Where bundles keep their weights, and how those are checked and loaded."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Final, Literal

import torch

from monai_cmr_moco.core.digests import file_sha256
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.views import VIEWS, View, image_name
from monai_cmr_moco.segmentation.network import FCN

WEIGHTS_FORMAT = 1
WEIGHTS_FILE = Path("models", "model.pt")
METADATA_FILE = "metadata.json"

Task = View | Literal["sa_rv"]
"""What a bundle labels: the left ventricle in one view, or the right one in the short axis. Its metadata's ``view``."""
TASKS: Final[tuple[Task, ...]] = (*VIEWS, "sa_rv")


def bundle_name(task: Task) -> str:
    return f"{task if task == 'sa_rv' else image_name(task)}_seg"


@cache
def shipped_bundles() -> Path:
    """The folder of the bundles that come with the package: inside it when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "bundles"
    return installed if installed.is_dir() else package.parent / "bundles"


def read_metadata(bundle: Path) -> dict:
    path = bundle / METADATA_FILE
    try:
        metadata = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise MocoError(f"{path} is missing or is not JSON, so {bundle} is not a bundle.") from error
    if not isinstance(metadata, dict):
        raise MocoError(f"{path} is not a JSON object, so {bundle} is not a bundle.")
    return metadata


def find_bundles(folder: Path | None) -> dict[Task, Path]:
    """Each task's bundle: the user's own where ``folder`` is one or holds one, else the shipped one."""
    shipped = {task: shipped_bundles() / bundle_name(task) for task in TASKS}
    if folder is None:
        return shipped
    own: dict[Task, Path] = {}
    is_bundle = (folder / METADATA_FILE).is_file()
    for bundle in [folder] if is_bundle else sorted(path.parent for path in folder.glob(f"[!.]*/{METADATA_FILE}")):
        view = read_metadata(bundle).get("view")
        if view not in TASKS:
            continue
        if view in own:
            raise MocoError(f"{own[view]} and {bundle} are both for the {view} view; keep one of them in {folder}.")
        own[view] = bundle.resolve()
    if not own:
        raise MocoError(f"{folder} is not a segmentation bundle and holds none; give the folder that training wrote.")
    return shipped | own


def file_hash(path: Path) -> str:
    """The file's SHA-256. It is read again only once it has changed."""
    if not path.is_file():
        raise MocoError(f"{path} is missing, so the bundle has no weights.")
    status = path.stat()
    return _hash(path.resolve(), status.st_mtime_ns, status.st_size)


@cache
def _hash(path: Path, _modified: int, _size: int) -> str:
    return file_sha256(path)


def weights_hash(network: torch.nn.Module) -> str:
    """The SHA-256 of the weights that ``network`` has now."""
    values = torch.cat([each.flatten().float() for each in network.state_dict().values()])
    return hashlib.sha256(values.cpu().numpy().data).hexdigest()


def checked_weights(bundle: Path, metadata: dict) -> Path:
    """The bundle's weights, provided that they are the ones that ``metadata`` describes."""
    path = bundle / WEIGHTS_FILE
    if metadata.get("weights_format") != WEIGHTS_FORMAT:
        raise MocoError(
            f"The metadata of {path} gives weights_format {metadata.get('weights_format')!r}, but this version "
            f"reads {WEIGHTS_FORMAT}; use the version that trained the bundle."
        )
    if file_hash(path) != metadata.get("weights_sha256"):
        raise MocoError(
            f"{path} is not the file that weights_sha256 in the bundle's {METADATA_FILE} names; "
            "pass the bundle's own folder as bundle_root, or restore its weights."
        )
    return path


def load_weights(network: torch.nn.Module, path: Path) -> None:
    try:
        network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling a damaged file can raise nearly anything
        raise MocoError(f"{path} cannot be read as a state dict of this network.") from error


def load_network(bundle: Path) -> FCN:
    """The bundle's network, in float32 on the CPU. Bundles with equal weights share it, so copy it to change it."""
    metadata = read_metadata(bundle)
    path = checked_weights(bundle, metadata)
    return _network(_Weights(file_hash(path), metadata.get("view") == "sa_rv", path))


@dataclass(frozen=True)
class _Weights:
    sha256: str
    right_ventricle: bool
    path: Path = field(compare=False)


@lru_cache(maxsize=len(TASKS))
def _network(weights: _Weights) -> FCN:
    with torch.random.fork_rng(devices=[]):  # building a network draws numbers that its weights then replace
        network = FCN(right_ventricle=weights.right_ventricle).float()
    load_weights(network, weights.path)
    return network.eval()
