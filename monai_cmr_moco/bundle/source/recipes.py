"""The training recipes that ``--recipe`` chooses from."""

from typing import Any

from monai_cmr_moco.core.views import View

_STRONG_AUGMENTATION = {
    "degrees": 180,
    "scale": 0.3,
    "shift": 16,
    "flip": True,
    "warp": 1.5,
    "on_heart": 0.85,
    "roam": 64,
    "coarse": 0.12,
    "contrast": 1,
    "corrupt": 0.02,
    "resized": 0.25,
    "sizes": [0.5, 1.6],
    "artefacts": 0.06,
}


def recipes_for(view: View) -> dict[str, dict[str, Any]]:
    fine_tune = {
        "start_from": "bundle",
        "max_epochs": 20,
        "epoch_length": 50,
        "val_interval": 2,
        "batch_size": 16,
        "crop_size": 96,
        "learning_rate": 0.0001,
        "falling_rate": True,
        "weight_decay": 0.05,
        "dice_weight": 1,
        "freeze_norm": True,
        "augmentation": _STRONG_AUGMENTATION,
    }
    scratch = fine_tune | {
        "start_from": "scratch",
        "max_epochs": 100,
        "epoch_length": 172,
        "val_interval": 5,
        "batch_size": 96,
        "crop_size": 128,
        "learning_rate": 0.002,
        "freeze_norm": False,
    }
    paper = scratch | {
        "max_epochs": 500,
        "epoch_length": None,
        "batch_size": 20 if view == "sa" else 5,
        "crop_size": 224,
        "learning_rate": 0.001,
        "falling_rate": False,
        "weight_decay": 0,
        "dice_weight": 0,
        "augmentation": {"degrees": 180, "scale": 0.2, "shift": 20},
    }
    return {"fine_tune": fine_tune, "scratch": scratch, "paper": paper}
