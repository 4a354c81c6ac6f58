"""The picture that every run ends with."""

from matplotlib.figure import Figure

from rl_zoo.core.run_dir import RunDir
from rl_zoo.report.run_logs import evaluations, training_episodes
from rl_zoo.report.style import colour, dress, save_figure


def draw_learning_curve(run: RunDir, title: str) -> None:
    figure = Figure(figsize=(7, 4))
    axes = figure.add_axes((0.12, 0.13, 0.85, 0.78))
    if training := training_episodes(run).get("train/return"):
        window = min(max(len(training) // 10, 1), 100)
        every = max(len(training) // 2000, 1)
        axes.plot(training.steps[::every], training.values[::every], ".", color=colour(0), alpha=0.2, markersize=3)
        smooth = training.smoothed(window).values
        axes.plot(
            training.steps[::every], smooth[::every], color=colour(0), label=f"training (mean of {window} episodes)"
        )
    if evaluated := evaluations(run).get("eval/return"):
        axes.plot(evaluated.steps, evaluated.values, "o-", color=colour(1), markersize=4, label="evaluation")
    if training or evaluated:
        axes.legend(loc="lower right")
    else:
        axes.text(0.5, 0.5, "No episode ended", ha="center", transform=axes.transAxes)
    dress(axes, title, "steps", "return")
    save_figure(figure, run.learning_curve, dpi=100)
