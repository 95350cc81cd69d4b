"""What a training run leaves on disk: a bundle with its best weights, its curves, and the state to resume from."""

import logging
import math
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import Tensor, distributed, nn

from monai_cmr_moco.bundle.cases import Split, fingerprint, subjects_of
from monai_cmr_moco.bundle.source.files import write_trained_bundle
from monai_cmr_moco.bundle.training.curves import write_curves
from monai_cmr_moco.bundle.training.trainer import is_first_process
from monai_cmr_moco.bundle.workflow import path_of
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.segmentation.weights import WEIGHTS_FILE, shipped_bundles

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
_CHECKPOINT = Path("training", "checkpoint.pt")


def training_folder(output_dir: object, bundle_root: str) -> Path:
    """``output_dir``, provided that it is new, empty or an earlier run's, and holds no weights that must be kept."""
    folder = (path_of(output_dir) or Path()).resolve()
    if folder.is_relative_to(shipped_bundles()) or folder == Path(bundle_root).resolve():
        raise MocoError(
            f"Training never writes over the weights it starts from; give an --output_dir other than {folder}."
        )
    is_earlier_run = (folder / _CHECKPOINT).is_file()
    if folder.exists() and not is_earlier_run and {path.name for path in folder.iterdir()} - {_CHECKPOINT.parts[0]}:
        raise MocoError(f"{folder} holds other files and no run to resume; give a new or empty --output_dir.")
    return folder


class Keeper:
    """Records each epoch, validates, keeps the best weights as a bundle, and resumes an earlier run.

    Args:
        folder: The new bundle.
        network: The network in training.
        validator: Gives ``dice`` on the subjects that were set aside.
        interval: The number of epochs between validations. The last epoch is always validated.
        split: The cases.
        settings: All that must be the same for a run to resume.
        parent: The metadata of the bundle whose config is running.
    """

    def __init__(
        self,
        folder: Path,
        network: nn.Module,
        validator: Evaluator,
        interval: int,
        split: Split,
        settings: dict,
        parent: dict,
    ) -> None:
        self._folder, self._network, self._parent = folder, network, parent
        self._validator, self._interval = validator, interval
        self._settings = settings
        self._inputs = {
            "view": parent["view"],
            "starting weights": parent["weights_sha256"] if settings["start_from"] == "bundle" else None,
            "cases or labels": [fingerprint(cases) for cases in (split.training, split.set_aside)],
        }
        self._subjects = [len(subjects_of(cases)) for cases in (split.training, split.set_aside)]
        self._curves: list[dict[str, float]] = []
        self._best: dict[str, Any] = {}
        self._losses: list[Tensor] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        engine.add_event_handler(Events.COMPLETED, self._conclude)

    def prepare(self, engine: Any) -> None:
        """Take up the run that the folder holds, or else note how good the starting weights are."""
        path = self._folder / _CHECKPOINT
        resuming = path.is_file()
        if distributed.is_initialized():
            distributed.barrier()  # no process writes before all have looked
        if not resuming:
            self._validator.run()
            self._record({"epoch": 0, **self._validator.state.metrics})
            return
        saved = _read_checkpoint(path)
        fixed = self._settings | self._inputs
        if changed := [key for key, value in fixed.items() if saved["settings"].get(key) != value]:
            raise MocoError(f"{self._folder} holds a run with other {', '.join(changed)}; give a new --output_dir.")
        self._network.load_state_dict(saved["network"])
        engine.optimizer.load_state_dict(saved["optimizer"])
        self._curves, self._best = saved["curves"], saved["best"]
        engine.state.epoch = int(self._curves[-1]["epoch"])
        engine.state.iteration = engine.state.epoch * engine.state.epoch_length
        if is_first_process():
            self._write_bundle()
            log.info(
                "Resuming %s, which has done %d of %d epochs.",
                self._folder,
                engine.state.epoch,
                engine.state.max_epochs,
            )

    def _note_loss(self, engine: Any) -> None:
        self._losses.append(engine.state.output["loss"].detach())  # stays on the device, so that nothing waits for it

    def _end_epoch(self, engine: Any) -> None:
        epoch, loss = engine.state.epoch, float(torch.stack(self._losses).mean())
        self._losses.clear()
        if not math.isfinite(loss):
            raise MocoError(f"The loss is not a number in epoch {epoch}; lower --learning_rate, in a new --output_dir.")
        validated = epoch % self._interval == 0 or epoch == engine.state.max_epochs
        if validated:
            self._validator.run(epoch)
        scores = self._validator.state.metrics if validated else {}
        self._record({"epoch": epoch, "loss": loss, "learning_rate": engine.optimizer.param_groups[0]["lr"], **scores})
        improved = validated and scores["dice"] >= self._best.get("dice", 0)
        if improved:
            self._best = {"epoch": epoch, **scores, "weights": _halved(self._network)}
        if is_first_process():
            self._write_checkpoint(engine.optimizer)
            write_curves(self._curves, self._folder / _CHECKPOINT.parent)
            if improved:
                self._write_bundle()

    def _record(self, row: dict[str, float]) -> None:
        self._curves.append(row)
        if is_first_process():
            log.info(", ".join(f"{key.replace('_', ' ')} {value:.4g}" for key, value in row.items()))

    def _write_checkpoint(self, optimizer: torch.optim.Optimizer) -> None:
        state = {
            "format": CHECKPOINT_FORMAT,
            "settings": self._settings | self._inputs,
            "network": self._network.state_dict(),
            "optimizer": optimizer.state_dict(),
            "curves": self._curves,
            "best": self._best,
        }
        _save(state, self._folder / _CHECKPOINT)

    def _write_bundle(self) -> None:
        if not self._best:
            return
        _save(self._best["weights"], self._folder / WEIGHTS_FILE)
        scores = {key: value for key, value in self._best.items() if key != "weights"}
        write_trained_bundle(self._folder, self._parent, self._settings, scores, self._subjects)

    def _conclude(self) -> None:
        if not is_first_process():
            return
        before, after = self._curves[0]["dice"], self._best["dice"]
        log.info(
            "%s has the weights of epoch %d: Dice %.4f, from %.4f.", self._folder, self._best["epoch"], after, before
        )
        if after < before:
            log.warning("On the subjects that were set aside, training has not improved on its starting weights.")


def _halved(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: value.to("cpu", torch.half if value.is_floating_point() else value.dtype, copy=True).contiguous()
        for name, value in network.state_dict().items()
    }


def _save(state: dict, path: Path) -> None:
    # Given a file rather than a path, torch keeps the temporary name out of the bytes, and so out of their hash.
    with staged_file(path) as partial, partial.open("wb") as file:
        torch.save(state, file)


def _read_checkpoint(path: Path) -> dict:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # unpickling a damaged file can raise nearly anything
        raise MocoError(f"{path} is damaged, so the run cannot resume; give a new --output_dir.") from error
    if saved.get("format") != CHECKPOINT_FORMAT:
        raise MocoError(f"{path} was written by another version; resume with that one, or give a new --output_dir.")
    return saved
