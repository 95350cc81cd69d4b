"""The choices that decide a study's result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Final

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.io.choices import Choices

METHODS: Final = ("joint", "ssd", "nmi")  # as in alignment, whose torch a parent of workers does without
OUTPUTS: Final = ("shifts", "cines", "labels", "all-labels", "planes", "dicom", "picture", "report", "mesh")
DEFAULT_OUTPUTS: Final = frozenset({"shifts", "cines", "labels", "picture", "report"})


@dataclass(frozen=True)
class Settings:
    """How to correct a study. :func:`monai_cmr_moco.correct` describes each field."""

    method: str = "joint"
    in_plane_only: bool = False
    frames: tuple[int, ...] = (0,)
    use_labels: bool = False
    outputs: frozenset[str] = DEFAULT_OUTPUTS
    bundles: Path | None = None
    shape_model: Path | None = None
    device: str = "auto"
    choices: Choices = field(default_factory=Choices)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise MocoError(f"There is no method {self.method!r}; choose from {', '.join(METHODS)}.")
        if unknown := sorted(self.outputs.difference(OUTPUTS)):
            raise MocoError(f"There is no output {unknown[0]!r}; choose from {', '.join(OUTPUTS)}.")

    @classmethod
    def parse(
        cls,
        *,
        frames: int | str | Iterable[int],
        outputs: str | Iterable[str] | None,
        device: object,
        bundles: str | PathLike[str] | None,
        shape_model: str | PathLike[str] | None = None,
        **fields: Any,
    ) -> "Settings":
        """Settings from arguments as users give them. Paths become absolute, since workers may run elsewhere."""
        return cls(
            frames=parse_frames(frames),
            outputs=parse_outputs(outputs),
            device=str(device),
            bundles=Path(bundles).resolve() if bundles else None,
            shape_model=Path(shape_model).resolve() if shape_model else None,
            **fields,
        )

    @property
    def tables_only(self) -> bool:
        return self.outputs <= {"shifts"}


def _items(values: str | Iterable[object]) -> list[str]:
    return values.replace(",", " ").split() if isinstance(values, str) else [str(value) for value in values]


def parse_outputs(names: str | Iterable[str] | None) -> frozenset[str]:
    """The outputs named in a list or in text such as ``"default,dicom"``. The shifts are always among them."""
    chosen = {"default"} if names is None else {name.lower() for name in _items(names)}
    if "default" in chosen:
        chosen = chosen - {"default"} | DEFAULT_OUTPUTS
    return frozenset(chosen | {"shifts"})


def parse_frames(frames: int | str | Iterable[int]) -> tuple[int, ...]:
    """The frame numbers in a list or in text such as ``"0,12"``, in order and each once."""
    items = _items(frames if isinstance(frames, Iterable) else [frames])
    if not items or not all(item.isdecimal() for item in items):
        raise MocoError(f"Frames are whole numbers from 0, such as 0,12; got {frames!r}.")
    return tuple(sorted({int(item) for item in items}))
