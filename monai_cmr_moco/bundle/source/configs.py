"""The bundles' configs."""

import json
from dataclasses import fields
from typing import Any

from monai_cmr_moco.bundle.source.recipes import recipes_for
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.segmentation.weights import Task, bundle_name

Config = dict[str, Any]

MOCO = "moco"
TASK_OF = {bundle_name(task): task for task in TARGETS}
NAMES = (*TASK_OF, MOCO)

# What the configs' expressions call, by module.
_FUNCTIONS = {
    "workflow": ("checked_device", "default_device", "find_bundle_root", "load_bundle_weights", "path_of", "start_run"),
    "moco": ("MocoEvaluator", "check_weights"),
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


def _make(path: str, **arguments: Any) -> Config:
    return {"_target_": f"monai_cmr_moco.{path}", **arguments}


def _common(name: str, output_dir: str) -> Config:
    return {
        "bundle_root": f"$find_bundle_root('{name}')",
        "dataset_dir": None,
        "output_dir": f"output/{output_dir}",
        "device": "$default_device()",
    }


def _for_right_ventricle(task: Task, value: object = True) -> Config:
    return {"right_ventricle": value} if task == "sa_rv" else {}


def _network(task: Task, reader: Config) -> Config:
    steps = [reader, _make("bundle.preprocessing.Standardized")]
    steps.append(_make("transforms.pad.ZeroPadd", keys=["image", "label"], size=224, allow_missing_keys=True))
    return {
        "view": task,
        "precision": "auto",
        "torch_device": "$checked_device(@device)",
        "network_def": _make("segmentation.FCN", **_for_right_ventricle(task)),
        "network": "$@network_def.to(@torch_device)",
        "preprocessing": {"_target_": "monai.transforms.Compose", "transforms": steps},
        "inferer": _make("bundle.inferer.VentricleInferer", view="@view", precision="@precision"),
    }


def _labelled_data(task: Task) -> Config:
    values = {"blood_pool": BLOOD_POOL, "myocardium": MYOCARDIUM, "other_labels": []}
    values |= _for_right_ventricle(task, RIGHT_VENTRICLE)
    return {
        "datalist": None,
        **values,
        "set_aside": 0.2,
        "seed": 0,
        "convention": f"$label_convention({', '.join(f'@{key}' for key in values)})",
        "cases": "$find_cases(@view, @datalist, @dataset_dir, @convention, @set_aside, @seed)",
    }


def _dataset(data: str, preprocessing: str = "@preprocessing") -> Config:
    """The planes as they are read. The inferer standardises them itself, so the further steps are for training."""
    return {"_target_": "monai.data.Dataset", "data": data, "transform": f"${preprocessing}.transforms[0]"}


def _labelling(name: str, config: str, engine: str, **arguments: Any) -> Config:
    parts = {key: f"@{key}" for key in ("dataset", "network", "inferer", "output_dir")}
    return {
        "handlers": [],
        "evaluator": _make(engine, **parts, device="@torch_device", **arguments, val_handlers="@handlers"),
        **_stages(name, config, "$load_bundle_weights(@network_def, @bundle_root, @_meta_)"),
    }


def _stages(name: str, config: str, weights: str) -> Config:
    return {"initialize": [f"$start_run('{name}', '{config}')", weights], "run": ["$@evaluator.run()"]}


def _inference(name: str, task: Task) -> Config:
    reader = _make("bundle.inference.ReadView", view="@view", bundle_root="@bundle_root", device="@torch_device")
    return {
        **_common(name, "labels"),
        **_network(task, reader),
        "dataset": _dataset("$find_inputs(@dataset_dir, loose_files=True)"),
        **_labelling(name, "inference", "bundle.inference.Segmentation"),
    }


def _evaluation(name: str, task: Task) -> Config:
    return {
        **_common(name, f"{name}_evaluation"),
        **_labelled_data(task),
        "compare_with": None,
        "second_labels": "$find_second_labels(@view, @compare_with, @convention)",
        "subjects": "$'unseen' if @compare_with is None else 'all'",
        **_network(task, _make("bundle.cases.ReadCase", **_for_right_ventricle(task))),
        "dataset": _dataset("$@cases.for_evaluation(@subjects, @second_labels)"),
        **_labelling(name, "evaluate", "bundle.evaluation.evaluators.Evaluation", second_labels="@second_labels"),
    }


def _training(name: str, task: Task) -> Config:
    recipes = recipes_for(TARGETS[task].view)
    settings = list(recipes["fine_tune"])
    choices = ("recipe", *settings, "blood_pool", "myocardium", "set_aside", "seed")
    fixed = [key for key in choices if key not in ("max_epochs", "val_interval")]  # a run may resume with more epochs
    return {
        **_common(name, name),
        **_labelled_data(task),
        "recipe": "fine_tune",
        "recipes": recipes,
        **{key: f"$choose_recipe(@recipes, @recipe)['{key}']" for key in settings},
        "mixed_precision": "$has_bfloat16_gpu(@torch_device)",
        "tensorboard": False,
        **_network(task, _make("bundle.cases.ReadCase", **_for_right_ventricle(task))),
        "network": "$@network_def.to(@torch_device, memory_format=torch.channels_last)",
        "folder": "$training_folder(@output_dir, @bundle_root)",
        "split": "$@cases.for_training()",
        "keeper": "@train#handlers#2",
        "train": _train_section(task, fixed),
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


def _loss(task: Task) -> Config:
    if task == "sa_rv":
        return _make("bundle.training.trainer.BothVentriclesLoss", dice_weight="@dice_weight")
    settings = {"include_background": False, "to_onehot_y": True, "softmax": True, "batch": True}
    return {"_target_": "monai.losses.DiceCELoss", **settings, "lambda_dice": "@dice_weight"}


def _train_section(task: Task, fixed: list[str]) -> Config:
    return {
        "preprocessing": "@preprocessing",
        "dataset": _make("bundle.training.patches.Patches", data="$@split.training", transform="@train#preprocessing"),
        "dataloader": "$patch_loader(@train#dataset, @batch_size, @epoch_length, @torch_device)",
        "prepare_batch": "$Augmentation(@crop_size, **@augmentation)",
        "inferer": _make(
            "bundle.training.trainer.TrainingInferer", mixed_precision="@mixed_precision", freeze_norm="@freeze_norm"
        ),
        "loss": _loss(task),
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
    defaults = {field.name: field.default for field in fields(Settings) if field.name != "choices"}
    options = {name: value if isinstance(value, str | bool) else None for name, value in defaults.items()}
    options["outputs"] = "default"
    keywords = ", ".join(f"{key}=@{key}" for key in options)
    return {
        **_common(MOCO, "corrected"),
        **options,
        # The zoo checks and exports this network. The correction's workers load their own copies of it.
        "network_def": _make("bundle.moco.trained_network", bundle_root="@bundle_root"),
        "inferer": None,
        "dataset": "$find_inputs(@dataset_dir, loose_files=False)",
        # For any _target_, MONAI first searches all of its modules, which takes as long as the alignment.
        "evaluator": f"$MocoEvaluator(@dataset, path_of(@output_dir), path_of(@dataset_dir), {keywords})",
        **_stages(MOCO, "inference", "$check_weights(@bundle_root, @_meta_)"),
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
    return {stem: _with_imports(make(name, TASK_OF[name])) for stem, make in makers.items()}
