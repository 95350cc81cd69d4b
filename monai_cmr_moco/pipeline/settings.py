"""The options that decide a study's result, for the command, the Python call and the ``moco`` bundle alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Final, Literal

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.options import METHODS, PRECISIONS, Precision
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io import Choices

DEFAULT_OUTPUTS: Final = ("shifts", "cines", "labels", "function", "picture", "report")
OTHER_OUTPUTS: Final = ("all-labels", "surfaces", "volume", "planes", "dicom", "seg", "mesh")
OUTPUTS: Final = DEFAULT_OUTPUTS + OTHER_OUTPUTS

Frames = tuple[int, ...] | Literal["all"]


@dataclass(frozen=True)
class Settings:
    """How to correct a study.

    Attributes:
        method: ``"joint"``, the paper's ``"ssd"``, or its image-based baseline ``"nmi"``.
        in_plane_only: Move no plane along its normal.
        frames: The frames to estimate the shifts on, from 0, or ``"all"``. By default the first; or end-diastole,
            if the cine turns out to start in systole.
        use_labels: Use the label files beside the images, and segment only what they leave out.
        outputs: Any of ``shifts``, ``cines``, ``labels``, ``function``, ``picture`` and ``report``, which together
            are ``default``; and ``all-labels``, ``surfaces``, ``volume``, ``planes``, ``dicom``, ``seg`` and ``mesh``.
        bundles: A retrained bundle, or a folder of them, to use in place of the shipped networks.
        shape_model: A file from ``cmr-moco build-shape-model``, to fit in place of the shipped model.
        device: ``"auto"``, ``"cpu"``, ``"cuda"`` for all GPUs, or one GPU such as ``"cuda:1"``.
        precision: The number type that the networks compute in, such as ``"float32"``.
        choices: Overrides of what is read, and as which view.
    """

    method: str = "joint"
    in_plane_only: bool = False
    frames: Frames | None = None
    use_labels: bool = False
    outputs: frozenset[str] = frozenset(DEFAULT_OUTPUTS)
    bundles: Path | None = None
    shape_model: Path | None = None
    device: str = "auto"
    precision: Precision = "auto"
    choices: Choices = field(default_factory=Choices)

    def __post_init__(self) -> None:
        checks = ("method", [self.method], METHODS), ("precision", [self.precision], PRECISIONS)
        for option, given, known in (*checks, ("output", sorted(self.outputs), OUTPUTS)):
            for value in given:
                if value not in known:
                    raise MocoError(f"There is no {option} {value!r}; choose from {', '.join(known)}.")

    @classmethod
    def parse(cls, **options: Any) -> "Settings":
        """Settings from options as users give them: lists may be text with commas, and None means the default."""
        parsers: dict[str, Callable[[Any], object]] = {
            "frames": parse_frames,
            "outputs": parse_outputs,
            "device": str,
            "bundles": _absolute,
            "shape_model": _absolute,
        }
        given = {name: value for name, value in options.items() if value is not None}
        parsed: dict[str, Any] = {name: parsers[name](given[name]) for name in parsers.keys() & given}
        return cls(**given | parsed)

    def frames_of(self, study: Study) -> tuple[int, ...]:
        return tuple(range(study.frame_count)) if self.frames == "all" else self.frames or (0,)

    @property
    def shifts_only(self) -> bool:
        return self.outputs <= {"shifts"}

    @property
    def labels_heartbeat(self) -> bool:
        """Whether an output shows end-diastole or all frames' labels, and so is more than a copy of the input."""
        return not self.outputs <= {"shifts", "cines", "dicom"}

    @property
    def fits_ventricle(self) -> bool:
        return not self.outputs.isdisjoint({"function", "surfaces", "volume"})


def _absolute(path: str | PathLike[str]) -> Path | None:
    """Workers may run in another folder."""
    return Path(path).resolve() if path else None


def _items(values: object) -> list[str]:
    if isinstance(values, str):
        return values.lower().replace(",", " ").split()
    return [str(value).lower() for value in (values if isinstance(values, Iterable) else [values])]


def parse_outputs(names: str | Iterable[str]) -> frozenset[str]:
    """The outputs in a list or in text, with those that they need. The shifts are always among them.

    Examples:
        >>> sorted(parse_outputs("labels, seg"))
        ['dicom', 'labels', 'seg', 'shifts']
    """
    chosen = set(_items(names)) | {"shifts"}
    if "default" in chosen:
        chosen = chosen.union(DEFAULT_OUTPUTS) - {"default"}
    if "seg" in chosen:  # it refers to the corrected series
        chosen.add("dicom")
    return frozenset(chosen)


def parse_frames(frames: int | str | Iterable[int]) -> Frames:
    """The frame numbers in a list or in text, in order and each once.

    Examples:
        >>> parse_frames("12,0")
        (0, 12)
    """
    items = _items(frames)
    if items == ["all"]:
        return "all"
    if not items or not all(item.isdecimal() for item in items):
        raise MocoError(f"Frames are whole numbers from 0, such as 0,12, or all; got {frames!r}.")
    return tuple(sorted({int(item) for item in items}))
