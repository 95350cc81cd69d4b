"""What a config needs to know about the run that it is part of, and MONAI does not tell it."""

import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

import torch
from monai.bundle import ConfigWorkflow

from monai_cmr_moco.bundle.settings import check_ids, check_values
from monai_cmr_moco.bundle.source.configs import configs_of
from monai_cmr_moco.core.devices import resolve_device
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.startup import collect_garbage_rarely
from monai_cmr_moco.segmentation import weights

_IDS_OF_MONAI = ("_meta_", "finalize", "save_execute_config")


def _running_workflow() -> ConfigWorkflow | None:
    """The workflow that is evaluating a config. A config has no handle on it, so it is found among the callers."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
        frame = frame.f_back
    return None


def find_bundle_root(name: str) -> str:
    """The folder of the config being run, wherever it was copied; to a bare parser, that of the shipped bundle."""
    workflow = _running_workflow()
    if workflow is None:
        return str(weights.shipped_bundles() / name)
    folder = workflow.config_root_path.resolve()
    return str(folder.parent if folder.name == "configs" else folder)


def default_device() -> torch.device:
    return checked_device("auto")


def checked_device(device: str | torch.device) -> torch.device:
    """The device that a setting names. A GPU without a number is this process's own under ``torchrun``."""
    found = resolve_device(str(device))
    if found.type == "cuda" and ":" not in str(device):
        return resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
    return found


def start_run(name: str, config: str) -> None:
    """Begin a run of a bundle's ``config``: refuse bad overrides, and report errors briefly."""
    if (workflow := _running_workflow()) is None:
        return
    settings = workflow.parser.get()
    main = getattr(sys.modules["__main__"], "__spec__", None)
    if main and main.name == "monai.bundle.__main__":
        sys.excepthook = _print_briefly
        collect_garbage_rarely()
        if settings["device"] == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # torch's optimisers start CUDA if they can see a GPU
    check_ids(
        settings, [*configs_of(name)[config], *_IDS_OF_MONAI, workflow.init_id, workflow.run_id, workflow.final_id]
    )
    check_values(settings)


def load_bundle_weights(network: torch.nn.Module, bundle_root: str, metadata: dict) -> None:
    weights.load_weights(network, weights.checked_weights(Path(bundle_root), metadata))


def path_of(setting: object) -> Path | None:
    """A setting as a path. The command line turns a folder named ``2024`` into a number."""
    return None if setting is None else Path(str(setting)).expanduser()


def users_error(error: BaseException) -> MocoError | OSError | None:
    """The error that is the user's to fix, out of the layers in which MONAI wraps it."""
    return next((cause for cause in _causes(error) if isinstance(cause, MocoError | OSError)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _print_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := users_error(error):
        print(f"Error: {cause}", file=sys.stderr)
    elif isinstance(error, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
