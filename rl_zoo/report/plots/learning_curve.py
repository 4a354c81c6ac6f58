"""The learning curve that every run ends with."""

from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.report.run_logs import evaluations, training_episodes
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

_MAX_POINTS = 2000


def draw_learning_curve(run: RunDir, title: str) -> None:
    # A search or a population has figures of its own, for all its many runs together.
    if run.record().get("config", {}).get("is_candidate"):
        return
    try:
        training, evaluated = training_episodes(run).get("train/return"), evaluations(run).get("eval/return")
        levels = scores.levels("return") if (scores := Scores.read(run)) else {}
    except ZooError as error:
        # The run itself is sound.
        return note(f"The learning curve is not drawn: {error}")
    # Imported late, as matplotlib takes a while to load.
    from rl_zoo.report.plots import style

    figure = style.new_figure(7, 4)
    # Fixed margins halve the time, as a layout draws the figure twice.
    figure.set_layout_engine("none")
    axes = figure.add_axes((0.12, 0.12, 0.85, 0.8))
    if training:
        window, rows = min(max(len(training) // 10, 1), 100), slice(None, None, max(len(training) // _MAX_POINTS, 1))
        steps, label = training.steps[rows], f"training (mean of {window} episodes)"
        axes.plot(steps, training.values[rows], ".", color=style.colour(0), alpha=0.2, ms=3)
        axes.plot(steps, training.smoothed(window).values[rows], color=style.colour(0), label=label)
    if evaluated:
        axes.plot(evaluated.steps, evaluated.values, "-o", color=style.colour(1), ms=3, label="evaluation")
    style.draw_levels(axes, levels)
    style.label_axes(axes, title if training or evaluated else f"{title}: no episode ended", "steps", "return")
    if training or evaluated or levels:
        axes.legend()
    style.save_figure(figure, run.learning_curve)
