"""The comparison from start to end."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from monai_cmr_moco.comparison.experiments import Outcome, run_experiments, warm_up
from monai_cmr_moco.comparison.table import Comparison
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_folder
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import find_studies
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.ventricle.shape_model import ShapeModel

Work = Sequence[tuple[str, StudyLocation]]


def named_sets(paths: Iterable[Path]) -> dict[str, Path]:
    """Each path under its own name, with a number added where two share one."""
    sets: dict[str, Path] = {}
    for path in paths:
        stem = path.resolve().name if path.is_dir() else path.stem
        names = (stem if number == 1 else f"{stem} ({number})" for number in count(1))
        sets[next(name for name in names if name not in sets)] = path
    return sets


def compare_sets(
    sets: Mapping[str, Path],
    output: Path,
    settings: Settings | None = None,
    track: Callable[[Work], Iterable[tuple[str, StudyLocation]]] = iter,
) -> Comparison:
    """Run every experiment on every study, and write the tables and ``plots.png``. A bad study costs only its rows.

    Args:
        sets: By name, a folder of studies, a list file or one study. The first is the one that the table's marks
            compare the others with.
        output: A new or empty folder.
        settings: Of these, the frames, the bundles, the shape model, the device and the choices count.
        track: Wraps the loop over the studies, to show progress.

    Raises:
        MocoError: If no study gave any figure.
    """
    from monai_cmr_moco.comparison.plots import write_plots  # Matplotlib is slow to import.

    settings = settings or Settings()
    model = ShapeModel.load(settings.shape_model)
    work = [(name, location) for name, path in sets.items() for location in find_studies([path])]
    outcomes: dict[str, list[Outcome]] = {name: [] for name in sets}
    with staged_folder(output) as folder:
        warm_up(settings)
        for name, location in track(work):
            outcomes[name].extend(run_experiments(location, settings, model))
        comparison = Comparison(outcomes)
        if not comparison.groups:
            raise MocoError(" ".join(["No study could be compared.", *comparison.failures[:1]]))
        comparison.write(folder)
        write_plots(comparison, folder / "plots.png")
    return comparison
