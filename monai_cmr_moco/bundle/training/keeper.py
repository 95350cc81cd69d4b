"""What a training run leaves on disk: a bundle with its best weights, its curves, and the state to resume from."""

import logging
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint
from ignite.metrics import Average
from monai.engines import Evaluator
from monai.handlers import CheckpointLoader, ValidationHandler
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


@dataclass
class _History:
    """A run so far. ``fixed`` is all that must be the same for it to resume."""

    fixed: dict[str, Any]
    curves: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, float] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def state_dict(self) -> dict[str, Any]:
        return vars(self)

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if changed := [key for key, value in self.fixed.items() if saved["fixed"].get(key) != value]:
            raise MocoError(f"--output_dir holds a run with other {', '.join(changed)}; give a new one.")
        vars(self).update(saved)


@dataclass(eq=False)
class Keeper:
    """Records each epoch, validates, keeps the best weights as a bundle, and resumes an earlier run.

    Attributes:
        folder: The new bundle.
        network: The network in training.
        validator: Gives ``dice`` on the subjects that were set aside.
        interval: The number of epochs between validations. The last epoch is always validated.
        split: The cases.
        settings: Those that must be the same for a run to resume.
        parent: The metadata of the bundle whose config is running.
    """

    folder: Path
    network: nn.Module
    validator: Evaluator
    interval: int
    split: Split
    settings: dict
    parent: dict

    def attach(self, engine: Engine) -> None:
        inputs = {
            "view": self.parent["view"],
            "starting weights": self.parent["weights_sha256"] if self.settings["start_from"] == "bundle" else None,
            "cases or labels": [fingerprint(cases) for cases in (self.split.training, self.split.set_aside)],
        }
        self._history = _History(self.settings | inputs)
        due = Events.EPOCH_COMPLETED(lambda _, epoch: epoch % self.interval == 0 or epoch == engine.state.max_epochs)
        Average(lambda output: output["loss"].detach(), engine.state.device).attach(engine, "loss")  # type: ignore[attr-defined]
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._note_loss)
        engine.add_event_handler(due, ValidationHandler(self.interval, self.validator))
        engine.add_event_handler(due, self._note_scores)

    def prepare(self, engine: Any) -> None:
        """Take up the run that the folder holds, or else note how good the starting weights are."""
        path, state = self.folder / _CHECKPOINT, {"history": self._history, "network": self.network}
        state["optimizer"], resuming = engine.optimizer, path.is_file()
        if distributed.is_initialized():
            distributed.barrier()  # no process writes before all have looked
        if resuming:
            _resume(engine, path, state)
            engine.state.epoch = len(self._history.curves) - 1
            engine.state.iteration = engine.state.epoch * engine.state.epoch_length
        else:
            self.validator.run()
            self._history.curves.append({"epoch": 0, **self.validator.state.metrics})
        if is_first_process():
            self._publish()
            engine.add_event_handler(
                Events.EPOCH_COMPLETED, Checkpoint(state, lambda saved, *_: _save(saved, path), n_saved=None)
            )
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._publish)
            engine.add_event_handler(Events.COMPLETED, self._conclude)

    def _note_loss(self, engine: Any) -> None:
        epoch, loss = engine.state.epoch, float(engine.state.metrics["loss"])
        if not math.isfinite(loss):
            raise MocoError(f"The loss is not a number in epoch {epoch}; lower --learning_rate, in a new --output_dir.")
        rate = engine.optimizer.param_groups[0]["lr"]
        self._history.curves.append({"epoch": epoch, "loss": loss, "learning_rate": rate})

    def _note_scores(self, engine: Engine) -> None:
        history, scores = self._history, self.validator.state.metrics
        history.curves[-1] |= scores
        if scores["dice"] >= history.best.get("dice", 0):
            history.best, history.best_weights = {"epoch": engine.state.epoch, **scores}, _halved(self.network)

    def _publish(self) -> None:
        history = self._history
        log.info(", ".join(f"{key.replace('_', ' ')} {value:.4g}" for key, value in history.curves[-1].items()))
        write_curves(history.curves, self.folder / _CHECKPOINT.parent)
        if history.best.get("epoch") == history.curves[-1]["epoch"]:
            _save(history.best_weights, self.folder / WEIGHTS_FILE)
            subjects = [len(subjects_of(cases)) for cases in (self.split.training, self.split.set_aside)]
            write_trained_bundle(self.folder, self.parent, self.settings, history.best, subjects)

    def _conclude(self) -> None:
        before, best = self._history.curves[0]["dice"], self._history.best
        log.info(
            "%s has the weights of epoch %d: Dice %.4f, from %.4f.", self.folder, best["epoch"], best["dice"], before
        )
        if best["dice"] < before:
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


def _resume(engine: Engine, path: Path, state: dict) -> None:
    log.info("Resuming from %s.", path)
    try:
        CheckpointLoader(str(path), state, map_location="cpu")(engine)  # type: ignore[arg-type]
    except MocoError:
        raise
    except Exception as error:  # unpickling a damaged file can raise nearly anything
        raise MocoError(f"{path} is damaged, or is another version's; give a new --output_dir.") from error
