"""Box plots of a comparison."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from monai_cmr_moco.comparison.experiments import EXPERIMENTS
from monai_cmr_moco.comparison.table import Comparison, Group


def write_plots(comparison: Comparison, path: Path) -> None:
    """A panel for each measure, with a box and a dot per study for each experiment and set."""
    measures = [measure for measure in comparison.measures if measure.name != "mcd_pixels"]
    experiments = [e for e in EXPERIMENTS if any(group.experiment == e.name for group in comparison.groups)]
    names = list(comparison.outcomes)
    height = 0.8 / len(names)
    figure = Figure(figsize=(1.5 + 3.2 * len(measures), 1.5 + len(experiments) * (0.25 + 0.25 * len(names))))
    figure.set_layout_engine("constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]

    for panel, measure in zip(panels, measures, strict=True):
        for row, experiment in enumerate(experiments):
            for number, name in enumerate(names):
                values = comparison.values(Group(name, experiment.name), measure.name)
                place, line = row - 0.4 + (number + 0.5) * height, {"color": f"C{number}"}
                spread = np.linspace(-0.2, 0.2, len(values) + 2)[1:-1] * height
                panel.plot(values, place + spread, ".", alpha=0.5, markersize=5, **line)
                if len(values) > 2:
                    low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100])
                    panel.barh(place, third - first, 0.8 * height, first, alpha=0.25, **line)
                    panel.errorbar(median, place, xerr=[[median - low], [high - median]], fmt="|", lw=0.6, **line)
        panel.use_sticky_edges = False
        panel.set_xlabel(measure.title)
        panel.grid(axis="x", alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(experiments)), [experiment.title for experiment in experiments])
    panels[0].invert_yaxis()
    handles = [Patch(color=f"C{number}") for number in range(len(names))]
    legend = figure.legend(handles, names, loc="outside upper center", ncols=min(len(names), 5), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path, dpi=130)
