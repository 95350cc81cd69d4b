"""A run's progress: a bar on the terminal, and its curves as a table and a picture."""

from pathlib import Path

from ignite.engine import Engine, Events
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import Progress

from monai_cmr_moco.bundle.training.trainer import is_first_process
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.io.table import write_table


def write_curves(rows: list[dict[str, float]], folder: Path) -> None:
    scores = [key for key in rows[0] if key.startswith("dice_")]
    write_table(folder / "curves.csv", ["epoch", "loss", "learning_rate", "dice", *scores], rows)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, columns in zip(figure.subplots(1, 2), (["loss"], scores), strict=True):
        for column in columns:
            known = [row for row in rows if column in row]
            axes.plot([row["epoch"] for row in known], [row[column] for row in known], ".-", label=column)
        axes.set_xlabel("epoch")
        axes.legend()
    with staged_file(folder / "curves.png") as partial:
        figure.savefig(partial)


class ProgressBar:
    """Shows the share of all iterations that is done, and the time left, on the first process's terminal."""

    def attach(self, engine: Engine) -> None:
        console = Console(stderr=True)
        if not console.is_terminal or not is_first_process():
            return
        bar = Progress(console=console, transient=True)
        task = bar.add_task("Training", total=(engine.state.max_epochs or 0) * (engine.state.epoch_length or 0))
        # Shown only within an epoch, so that the log's lines have the terminal to themselves.
        engine.add_event_handler(Events.EPOCH_STARTED, bar.start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update(task, completed=engine.state.iteration))
        engine.add_event_handler(Events.EPOCH_COMPLETED, bar.stop)

        @engine.on(Events.EXCEPTION_RAISED)
        def restore_terminal(_: Engine, error: BaseException) -> None:
            bar.stop()
            raise error
