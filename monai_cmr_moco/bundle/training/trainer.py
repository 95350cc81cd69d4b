"""The training engine, on one process or under ``torchrun``."""

import os
import warnings
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.handlers import LrScheduleHandler
from monai.inferers import Inferer
from monai.losses import DiceCELoss
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR

from monai_cmr_moco.bundle.workflow import load_bundle_weights, path_of
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import RIGHT_VENTRICLE, left_ventricle, right_ventricle
from monai_cmr_moco.segmentation.weights import load_weights

_WARM_UP = 0.05  # the share of a falling schedule in which the rate first rises


def choose_recipe(recipes: dict[str, dict], name: str) -> dict:
    if name not in recipes:
        raise MocoError(f"There is no recipe {name!r}; choose from {', '.join(recipes)}.")
    return recipes[name]


def join_processes(device: str | torch.device) -> None:
    """Under ``torchrun``, connect to the other processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        on_gpu = torch.device(device).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if on_gpu else "gloo")
        # C15's 1×1 filters have the same bytes in either memory format; only their stated strides differ.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")


def leave_processes() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def is_first_process() -> bool:
    return not distributed.is_initialized() or distributed.get_rank() == 0


def has_bfloat16_gpu(device: str | torch.device) -> bool:
    return torch.device(device).type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def load_start(network: nn.Module, start_from: str, seed: int, bundle_root: str, metadata: dict) -> None:
    """Load the weights that ``start_from`` names: "bundle", "scratch" (random ones), or the path of a state dict."""
    if start_from == "bundle":
        load_bundle_weights(network, bundle_root, metadata)
    elif start_from == "scratch":
        torch.manual_seed(seed)
        for module in network.modules():
            if isinstance(module, nn.Conv2d):
                module.reset_parameters()
    else:
        load_weights(network, path_of(start_from) or Path())


class TrainingInferer(Inferer):
    """The forward pass of training.

    Args:
        mixed_precision: Compute in bfloat16, which needs no loss scaling and works alike on a GPU and a CPU.
        freeze_norm: Keep the batch normalisation's statistics, which small batches would make noisy.
    """

    def __init__(self, mixed_precision: bool, freeze_norm: bool) -> None:
        self.mixed_precision = mixed_precision
        self.freeze_norm = freeze_norm

    def __call__(self, inputs: Tensor, network: nn.Module) -> Tensor:  # type: ignore[override]
        network.train(not self.freeze_norm)
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.mixed_precision):
            return network(inputs).float()


class BothVentriclesLoss(nn.Module):
    """Cross-entropy plus Dice, of a softmax over the left ventricle's three outputs and a sigmoid of the right one's.

    The left ventricle is learnt too, since the right one is looked for beside it.
    """

    def __init__(self, dice_weight: float) -> None:
        super().__init__()
        self.left = DiceCELoss(False, to_onehot_y=True, softmax=True, batch=True, lambda_dice=dice_weight)
        self.right = DiceCELoss(sigmoid=True, batch=True, lambda_dice=dice_weight)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        left, right = logits.split(RIGHT_VENTRICLE, dim=1)
        return self.left(left, left_ventricle(labels)) + self.right(right, right_ventricle(labels).float())


class Trainer(SupervisedTrainer):
    """A supervised trainer whose random numbers and learning rate depend only on how far it has come.

    A run that resumes after an epoch therefore ends with the same weights as one that was never interrupted.

    Args:
        network: The network, which the processes of ``torchrun`` share.
        falling_rate: Lower the optimiser's rate linearly to 0, after a short warm-up. Otherwise it stays constant.
        seed: Decides the crops.
        trainer: The other arguments of ``SupervisedTrainer``.
    """

    def __init__(self, network: nn.Module, falling_rate: bool, seed: int, **trainer: Any) -> None:
        network = DistributedDataParallel(network) if distributed.is_initialized() else network
        super().__init__(network=network, non_blocking=True, decollate=False, optim_set_to_none=True, **trainer)
        self._seed, self._falling_rate = seed, falling_rate
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)

    def _start_epoch(self) -> None:
        torch.manual_seed(hash((self._seed, self.state.epoch, self.state.rank)) % 2**32)
        self.set_data(self.data_loader)

    def run(self) -> None:  # type: ignore[override]
        done, total = self.state.iteration, self.state.max_epochs * self.state.epoch_length
        if done >= total:  # ignite would take a finished run's state as a request to start over
            return
        if self._falling_rate:
            schedule = LambdaLR(self.optimizer, lambda step: _share_of_rate((done + step + 0.5) / total))
            LrScheduleHandler(schedule, print_lr=False, epoch_level=False).attach(self)  # type: ignore[arg-type]
        super().run()


def _share_of_rate(progress: float) -> float:
    return max(0, min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)))
