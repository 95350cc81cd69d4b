"""The bundles' configs."""

import json
from typing import Any

from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.segmentation.weights import bundle_name

Config = dict[str, Any]

MOCO = "moco"
VIEW_OF: dict[str, View] = {bundle_name(view): view for view in VIEWS}
NAMES = (*VIEW_OF, MOCO)

LOGGING = """\
[loggers]
keys=root,plugin,ignite

[handlers]
keys=console

[formatters]
keys=plain

[logger_root]
level=WARNING
handlers=

[logger_plugin]
qualname=monai_cmr_moco
level=INFO
handlers=console

[logger_ignite]
qualname=ignite
level=CRITICAL
handlers=

[handler_console]
class=StreamHandler
formatter=plain
args=(sys.stderr,)

[formatter_plain]
format=%(message)s
"""

# What the configs' expressions call, by module.
_FUNCTIONS = {
    "workflow": ("checked_device", "default_device", "find_bundle_root", "load_bundle_weights", "path_of", "start_run"),
    "convention": ("label_convention",),
    "inference": ("find_inputs",),
    "labelled_data": ("find_cases", "find_second_labels"),
    "training.augmentation": ("Augmentation",),
    "training.keeper": ("training_folder",),
    "training.patches": ("patch_loader",),
    "training.trainer": (
        "choose_recipe",
        "has_bfloat16_gpu",
        "is_first_process",
        "join_processes",
        "leave_processes",
        "load_start",
    ),
}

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
}


def _recipes(view: View) -> Config:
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


def _make(path: str, **arguments: Any) -> Config:
    return {"_target_": f"monai_cmr_moco.{path}", **arguments}


def _common(name: str) -> Config:
    return {
        "bundle_root": f"$find_bundle_root('{name}')",
        "dataset_dir": None,
        "device": "$default_device()",
    }


def _network(view: View, reader: Config) -> Config:
    steps = [reader, _make("bundle.preprocessing.Standardized")]
    steps.append(_make("transforms.pad.ZeroPadd", keys=["image", "label"], size=224, allow_missing_keys=True))
    return {
        "view": view,
        "torch_device": "$checked_device(@device)",
        "network_def": _make("segmentation.FCN"),
        "network": "$@network_def.to(@torch_device)",
        "preprocessing": {"_target_": "monai.transforms.Compose", "transforms": steps},
        "inferer": _make("bundle.inferer.VentricleInferer", view="@view"),
    }


def _labelled_data() -> Config:
    return {
        "datalist": None,
        "blood_pool": 1,
        "myocardium": 2,
        "other_labels": [],
        "set_aside": 0.2,
        "seed": 0,
        "convention": "$label_convention(@blood_pool, @myocardium, @other_labels)",
        "cases": "$find_cases(@view, @datalist, @dataset_dir, @convention, @set_aside, @seed)",
    }


def _dataset(data: str, transform: str = "@preprocessing") -> Config:
    return {"_target_": "monai.data.Dataset", "data": data, "transform": transform}


def _labelling(name: str, config: str, engine: str, **arguments: Any) -> Config:
    parts = {key: f"@{key}" for key in ("dataset", "network", "inferer", "output_dir")}
    return {
        "handlers": [],
        "evaluator": _make(engine, **parts, device="@torch_device", **arguments, val_handlers="@handlers"),
        "initialize": [
            f"$start_run('{name}', '{config}')",
            "$load_bundle_weights(@network_def, @bundle_root, @_meta_)",
        ],
        "run": ["$@evaluator.run()"],
    }


def _inference(name: str, view: View) -> Config:
    reader = _make("bundle.inference.ReadView", view="@view", bundle_root="@bundle_root", device="@torch_device")
    return {
        **_common(name),
        "output_dir": "output/labels",
        **_network(view, reader),
        "dataset": _dataset("$find_inputs(@dataset_dir, loose_files=True)"),
        **_labelling(name, "inference", "bundle.inference.Segmentation"),
    }


def _evaluation(name: str, view: View) -> Config:
    return {
        **_common(name),
        "output_dir": f"output/{name}_evaluation",
        **_labelled_data(),
        "compare_with": None,
        "second_labels": "$find_second_labels(@view, @compare_with, @convention)",
        "subjects": "$'unseen' if @compare_with is None else 'all'",
        **_network(view, _make("bundle.cases.ReadCase")),
        "dataset": _dataset("$@cases.for_evaluation(@subjects, @second_labels)"),
        **_labelling(name, "evaluate", "bundle.evaluation.evaluators.Evaluation", second_labels="@second_labels"),
    }


def _training(name: str, view: View) -> Config:
    recipes = _recipes(view)
    settings = list(recipes["fine_tune"])
    choices = ("recipe", *settings, "blood_pool", "myocardium", "set_aside", "seed")
    fixed = [key for key in choices if key not in ("max_epochs", "val_interval")]  # a run may resume with more epochs
    return {
        **_common(name),
        "output_dir": f"output/{name}",
        **_labelled_data(),
        "recipe": "fine_tune",
        "recipes": recipes,
        **{key: f"$choose_recipe(@recipes, @recipe)['{key}']" for key in settings},
        "mixed_precision": "$has_bfloat16_gpu(@torch_device)",
        "tensorboard": False,
        **_network(view, _make("bundle.cases.ReadCase")),
        "network": "$@network_def.to(@torch_device, memory_format=torch.channels_last)",
        "folder": "$training_folder(@output_dir, @bundle_root)",
        "split": "$@cases.for_training()",
        "keeper": "@train#handlers#2",
        "train": _train_section(fixed),
        "validate": {
            "preprocessing": "@preprocessing",
            "inferer": "@inferer",
            "dataset": _dataset("$@split.set_aside", "@validate#preprocessing"),
            "handlers": [_tensorboard(iteration_log=False)],
            "evaluator": _make(
                "bundle.evaluation.evaluators.Validation",
                dataset="@validate#dataset",
                network="@network",
                inferer="@validate#inferer",
                device="@torch_device",
                val_handlers="@validate#handlers",
            ),
        },
        "initialize": [
            f"$start_run('{name}', 'train')",
            "$load_start(@network_def, @start_from, @seed, @bundle_root, @_meta_)",
        ],
        "run": [
            "$join_processes(@torch_device)",
            "@folder",
            "$@cases.check_for_training()",
            "$@keeper.prepare(@train#trainer)",
            "$@train#trainer.run()",
        ],
        "finalize": ["$leave_processes()"],
    }


def _tensorboard(**arguments: Any) -> Config:
    return {
        "_target_": "monai.handlers.TensorBoardStatsHandler",
        "_disabled_": "$not (@tensorboard and is_first_process())",
        "log_dir": "$str(@folder / 'training')",
        **arguments,
    }


def _train_section(fixed: list[str]) -> Config:
    return {
        "preprocessing": "@preprocessing",
        "dataset": _make("bundle.training.patches.Patches", data="$@split.training", transform="@train#preprocessing"),
        "dataloader": "$patch_loader(@train#dataset, @batch_size, @epoch_length, @torch_device)",
        "prepare_batch": "$Augmentation(@crop_size, **@augmentation)",
        "inferer": _make(
            "bundle.training.trainer.TrainingInferer", mixed_precision="@mixed_precision", freeze_norm="@freeze_norm"
        ),
        "loss": {
            "_target_": "monai.losses.DiceCELoss",
            "include_background": False,
            "to_onehot_y": True,
            "softmax": True,
            "batch": True,
            "lambda_dice": "@dice_weight",
        },
        "optimizer": {
            "_target_": "torch.optim.AdamW",
            "params": "$@network.parameters()",
            "lr": "@learning_rate",
            "weight_decay": "@weight_decay",
        },
        "handlers": [
            _make("bundle.training.curves.ProgressBar"),
            _tensorboard(output_transform="$lambda output: output['loss']"),
            _make(
                "bundle.training.keeper.Keeper",
                folder="@folder",
                network="@network",
                validator="@validate#evaluator",
                interval="@val_interval",
                split="@split",
                settings={key: f"@{key}" for key in fixed},
                parent="@_meta_",
            ),
        ],
        "trainer": _make(
            "bundle.training.trainer.Trainer",
            device="@torch_device",
            max_epochs="@max_epochs",
            train_data_loader="@train#dataloader",
            network="@network",
            optimizer="@train#optimizer",
            loss_function="@train#loss",
            prepare_batch="@train#prepare_batch",
            inferer="@train#inferer",
            train_handlers="@train#handlers",
            falling_rate="@falling_rate",
            seed="@seed",
        ),
    }


def _correction() -> Config:
    options = {
        "method": "joint",
        "outputs": None,
        "use_labels": False,
        "frames": [0],
        "in_plane_only": False,
        "bundles": None,
    }
    return {
        **_common(MOCO),
        "output_dir": "output/corrected",
        **options,
        # The zoo requires these ids. The correction runs four networks, and has no single one of its own.
        "network_def": None,
        "inferer": None,
        "dataset": "$find_inputs(@dataset_dir, loose_files=False)",
        "evaluator": _make(
            "bundle.moco.MocoEvaluator",
            output_dir="$path_of(@output_dir)",
            **{key: f"@{key}" for key in ("dataset", "device", *options)},
        ),
        "initialize": [f"$start_run('{MOCO}', 'inference')"],
        "run": ["$@evaluator.run()"],
    }


def _with_imports(config: Config) -> Config:
    text = json.dumps(config)
    imports = [
        f"$from monai_cmr_moco.bundle.{module} import {function}"
        for module, functions in _FUNCTIONS.items()
        for function in functions
        if f"{function}(" in text
    ]
    return {"imports": imports, **config}


def configs_of(name: str) -> dict[str, Config]:
    """A bundle's configs, by the stems of their files."""
    if name == MOCO:
        return {"inference": _with_imports(_correction())}
    makers = {"inference": _inference, "train": _training, "evaluate": _evaluation}
    return {stem: _with_imports(make(name, VIEW_OF[name])) for stem, make in makers.items()}
