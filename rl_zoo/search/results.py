"""What a search leaves: `best.yml`, `trials.csv`, two plots and a summary."""

import math
import statistics
import warnings

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.yaml_io import dump_yaml
from rl_zoo.core import files
from rl_zoo.core.console import command, note
from rl_zoo.report.tables import csv_text
from rl_zoo.search.options import SearchOptions
from rl_zoo.search.space import current_value, with_settings
from rl_zoo.search.study import Study, excess_of, fresh_scores, ranking, sign_of

STATES = {
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
    TrialState.RUNNING: "unfinished",
    TrialState.WAITING: "unfinished",
}
# The options that are part of the task, and so of `best.yml`.
TASK_OPTIONS = (
    "algo", "algo_class", "env", "gym_packages", "eval_env", "eval_env_kwargs", "max_episode_steps", "vec_env",
    "metrics", "baselines", "eval_sets", "test_set", "best_by", "final_episodes",
)  # fmt: skip


def describe_trial(trial: FrozenTrial, objective: str) -> str:
    name = f"Trial {trial.number}{' (the current config)' if trial.number == 0 else ''}"
    if trial.state == TrialState.FAIL:
        return f"{name} failed: {trial.user_attrs['error']}"
    outcome = f"{objective} {trial.value:.4g}{' (breaks a limit)' * bool(excess_of(trial))}"
    return f"{name}{' pruned at' if trial.state == TrialState.PRUNED else ':'} {outcome}"


def write_trials(study: Study, config: RunConfig) -> None:
    fresh, ranked = fresh_scores(study.optuna), ranking(study.optuna)
    ranks = {trial.number: rank for rank, trial in enumerate(ranked, 1)}
    current, rows = {part.key: current_value(config, part.key) for part in study.space}, []
    metrics = list(dict.fromkeys(name for trial in study.trials() for name in trial.user_attrs.get("metrics", ())))
    for trial in study.trials():
        notes = trial.user_attrs
        tried = notes.get("settings", {})
        settings = [(tried | tried.get("train_only", {})).get(key, value) for key, value in current.items()]
        again = statistics.fmean(fresh[trial.number]) if trial.number in fresh else None
        about = [trial.number, STATES[trial.state], trial.value, again, ranks.get(trial.number)]
        kept = [not excess_of(trial, study.optuna) if "excess" in notes else None] * bool(config.limits)
        means = map(notes.get("metrics", {}).get, metrics)
        rows.append([*about, *settings, notes.get("seconds"), notes.get("error"), *means, *kept])
    header = ["number", "state", "value", "fresh_value", "rank", *current, "seconds", "error"]
    header += [*(f"mean_{name}" for name in metrics), *["keeps_limits"] * bool(config.limits)]
    files.write_text(study.folder / "trials.csv", csv_text(header, rows))


def write_tables(study: Study, config: RunConfig) -> None:
    write_trials(study, config)
    if ranked := ranking(study.optuna):
        best = with_settings(config, ranked[0].user_attrs["settings"])
        task = RunConfig(hyperparams=best.hyperparams, **{name: getattr(best, name) for name in TASK_OPTIONS})
        files.write_text(study.folder / "best.yml", f"# The settings of trial {ranked[0].number}.\n{task.to_yaml()}")


def _importances(study: Study) -> dict[str, float]:
    """PED-ANOVA (Watanabe et al. 2023), over the complete trials that lie in the space."""
    view = optuna.create_study(direction=study.optuna.direction)
    view.add_trials([trial for trial in ranking(study.optuna) if len(trial.params) == len(study.space)])
    if len({trial.value for trial in view.trials}) < 2:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shares = optuna.importance.get_param_importances(view)
    return {part.key: shares.get(part.name, 0.0) for part in study.space}


def _draw(study: Study, objective: str) -> None:
    from rl_zoo.report.plots.style import colour, label_axes, literal, new_figure, save_figure

    figure = new_figure(7, 4)
    axes = figure.subplots()
    for state, marker, tint in ((TrialState.PRUNED, "x", "grey"), (TrialState.COMPLETE, "o", colour(0))):
        trials = [trial for trial in study.trials() if trial.state == state]
        numbers, values = [trial.number for trial in trials], [trial.values[0] for trial in trials]
        if trials:
            axes.plot(numbers, values, marker, color=tint, markersize=4, label=STATES[state])
    best = sign_of(study.optuna) * np.maximum.accumulate(sign_of(study.optuna) * np.array(values))
    axes.step(numbers, best, where="post", color=colour(0), label="best so far")
    if fresh := fresh_scores(study.optuna):
        axes.plot(list(fresh), list(map(statistics.fmean, fresh.values())), "D", color=colour(1), label="fresh seeds")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend()
    label_axes(axes, study.optuna.study_name, "trial", objective)
    save_figure(figure, study.folder / "history.png")

    figure = new_figure(7, 1.5 + 0.3 * len(study.space))
    axes = figure.subplots()
    shares = dict(sorted(_importances(study).items(), key=lambda pair: pair[1]))
    axes.barh(list(map(literal, shares)), list(shares.values()), color=colour(0))
    label_axes(axes, "Importance (PED-ANOVA)" if shares else "Too few different scores to tell importance", "share")
    save_figure(figure, study.folder / "importance.png")


def conclude(study: Study, config: RunConfig, options: SearchOptions) -> None:
    if not options.no_optim_plots:
        _draw(study, options.goal.name)
    fresh, ranked = fresh_scores(study.optuna), ranking(study.optuna)
    for trial in ranked[: len(fresh) or 1]:
        line = f"{describe_trial(trial, options.goal.name)} in the search"
        if scores := fresh.get(trial.number):
            line += f", {statistics.fmean(scores):.4g}"
            if len(scores) > 1:
                line += f" +/- {statistics.stdev(scores) / math.sqrt(len(scores)):.2g} (standard error)"
            line += f" on {len(scores)} fresh seed{'s' * (len(scores) > 1)}"
        print(line)
    if excess_of(ranked[0], study.optuna):
        print("No trial keeps the limits, so the best is the one that comes nearest.")
    print(f"The best is trial {ranked[0].number}.")
    if settings := ranked[0].user_attrs["settings"]:
        print("".join(f"  {line}\n" for line in dump_yaml(settings).splitlines()), end="")
    # A config file can't name the model that the trials began from.
    parent = ["-i", config.trained_agent] if config.trained_agent else []
    note(f"Results: {study.folder}\n  Train it: {command('train', '-conf', study.folder / 'best.yml', *parent)}")
