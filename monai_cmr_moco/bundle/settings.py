"""Refusing overrides that nothing reads, or that have no usable value.

MONAI takes any override, and its command line guesses each one's type: ``false`` stays text, and so counts as true.
"""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

from monai_cmr_moco.core.errors import MocoError

_KINDS: list[tuple[str, Callable[[Any], bool], tuple[str, ...]]] = [
    (
        "True or False",
        lambda value: value in (True, False),
        ("falling_rate", "freeze_norm", "mixed_precision", "tensorboard", "use_labels", "in_plane_only"),
    ),
    (
        "a whole number above 0",
        lambda value: isinstance(value, Integral) and int(value) > 0,
        ("max_epochs", "epoch_length", "val_interval", "batch_size", "crop_size"),
    ),
    ("a whole number", lambda value: isinstance(value, Integral), ("seed",)),
    (
        "a number of at least 0",
        lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf,
        ("learning_rate", "weight_decay", "dice_weight"),
    ),
    ("a share from 0 to under 1", lambda value: isinstance(value, Real) and 0 <= float(value) < 1, ("set_aside",)),
    (
        "a path, with ./ before a name that reads as a number or a list",
        lambda value: isinstance(value, str | os.PathLike | int) and not isinstance(value, bool),
        ("dataset_dir", "datalist", "output_dir", "compare_with", "start_from", "bundles", "shape_model"),
    ),
]
_OPTIONAL = ("epoch_length", "dataset_dir", "datalist", "compare_with", "bundles", "shape_model")


def check_ids(config: Mapping[str, Any], known: Collection[str]) -> None:
    """Refuse an id that is not ``known``, unless another part of the config refers to it."""
    referred_to = re.findall(r"@(\w+)", json.dumps(config, default=lambda _: ""))
    for key in config:
        if key not in known and key not in referred_to:
            hint = "".join(f"; did you mean --{match}" for match in get_close_matches(key, known, n=1))
            raise MocoError(f"This config has no setting --{key}{hint}{'?' if hint else '.'}")


def check_values(config: Mapping[str, Any]) -> None:
    """Refuse a plain value of the wrong kind. Expressions and references are left to MONAI."""
    for kind, is_valid, keys in _KINDS:
        for key in filter(config.__contains__, keys):
            value = config[key]
            is_expression = isinstance(value, str) and value.startswith(("$", "@", "%"))
            if not (is_expression or is_valid(value) or (value is None and key in _OPTIONAL)):
                raise MocoError(f"--{key} must be {kind}, not {value!r}.")
    if config.get("tensorboard") is True and not find_spec("tensorboard"):
        raise MocoError("--tensorboard needs a package that is not installed: pip install tensorboard.")
