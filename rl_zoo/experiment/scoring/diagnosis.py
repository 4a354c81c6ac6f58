"""Why a run is not learning, in a few plain lines from its logs and its final score. A healthy run gets none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scoring import RANDOM
from rl_zoo.core.console import command
from rl_zoo.core.spaces import UNBOUNDED, scalable_values
from rl_zoo.envs.registry import find_spec
from rl_zoo.report.run_logs import Series, logged_metrics, training_episodes
from rl_zoo.report.standings import Standing, standings
from rl_zoo.report.tables import number_text
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

# Fewer training episodes than this show no trend.
MIN_EPISODES = 20


class Actions(NamedTuple):
    """Continuous actions that the final model took, a row for each step."""

    space: spaces.Box
    taken: np.ndarray

    def positions(self) -> np.ndarray:
        """For each bounded value, where it lay: 0 at its lower bound, and 1 at its upper one."""
        low, high = (end.astype(float).ravel() for end in (self.space.low, self.space.high))
        kept = scalable_values(self.space).ravel()
        return (self.taken.reshape(len(self.taken), -1)[:, kept] - low[kept]) / (high - low)[kept]


@dataclass(frozen=True)
class Evidence:
    config: RunConfig
    run: RunDir
    scores: Scores | None
    actions: Actions | None

    @cached_property
    def returns(self) -> Series:
        return training_episodes(self.run).get("train/return") or Series(*np.zeros((3, 0)))

    @cached_property
    def logged(self) -> dict[str, Series]:
        return logged_metrics(self.run)

    @cached_property
    def rivals(self) -> dict[str, Standing]:
        """Never those of the test set, as the advice is for choosing settings."""
        found = standings([self.scores], self.scores.validation_set, "return") if self.scores else []
        return {part.baseline: part for part in found}

    @cached_property
    def is_solved(self) -> bool:
        """Whether it reached the return that the env is registered with."""
        threshold = find_spec(self.config.for_evaluation().env).reward_threshold
        if threshold is None or self.scores is None:
            return False
        return self.scores.validation_return >= threshold

    @property
    def is_like_random(self) -> bool:
        """A wide interval alone is no fault: the agent must also lie within the spread of random play."""
        if (rival := self.rivals.get(RANDOM)) is None or self.is_solved:
            return False
        return rival.outcome() < 1 and bool(rival.own_mean <= rival.their_mean + np.std(rival.theirs))

    def between(self, start: float, end: float) -> np.ndarray:
        """The returns of the training episodes that ended between these shares of the run."""
        shares = self.returns.steps / self.returns.steps[-1]
        return np.asarray(self.returns.values[(shares > start) & (shares <= end)])

    @cached_property
    def has_fallen(self) -> bool:
        """Whether the training return has lost most of what it had gained."""
        if len(self.returns) < MIN_EPISODES:
            return False
        means = [part.mean() for start in np.arange(10) / 10 if len(part := self.between(start, start + 0.1))]
        return bool(max(means) - means[-1] > max(0.75 * (max(means) - min(means)), 2 * self.between(0.9, 1).std()))

    @property
    def struggles(self) -> bool:
        """A policy that is sure of itself, or acts at its bounds, is a fault only in a run that does badly."""
        is_behind = any(rival.is_behind for rival in self.rivals.values())
        return not self.is_solved and (self.is_like_random or is_behind or self.has_fallen)

    def setting(self, key: str) -> Any:
        return {**algorithm_of(self.config).defaults(), **self.config.hyperparams}.get(key)

    def lower_rate(self) -> str:
        rate = str(self.setting("learning_rate")).removeprefix("lin_")
        is_number = rate[0].isdigit()
        return f"learning_rate: {min(float(rate) / 3, 3e-4):.1g}" if is_number else "a lower learning_rate"

    def scaling_advice(self) -> list[str]:
        is_plain = not str(self.setting("policy")).startswith("Cnn") and not self.setting("normalize")
        return ["normalize: true"] * is_plain


def _no_reward(run: Evidence) -> str | None:
    returns = run.returns.values
    if not len(returns):
        return (
            "No training episode ended. Give the env a time limit, as with env_wrapper: gymnasium.wrappers.TimeLimit."
        )
    if len(returns) < 5 or np.ptp(returns) > 0 or (run.rivals and not run.is_like_random):
        return None
    return (
        f"No reward was ever seen: all {len(returns):,} training episodes returned {number_text(returns[0])}. "
        "Reward the steps towards the goal, or explore more, as with addons: [rnd]."
    )


def _narrow_actions(run: Evidence) -> str | None:
    if run.actions is None or not (positions := run.actions.positions()).size or run.setting("rescale_actions"):
        return None
    width = float(np.max((run.actions.space.high.astype(float) - run.actions.space.low).clip(max=UNBOUNDED)))
    share = float(np.ptp(positions, axis=0).max())
    # The policies of these algorithms are squashed to the bounds already.
    if algorithm_of(run.config).replays or width < 20 or share > 0.05:
        return None
    return f"The actions cover only {share:.2%} of their range, which is {width:g} wide. Try rescale_actions: true."


def _like_random(run: Evidence) -> str | None:
    if not run.is_like_random:
        return None
    rival, advice = run.rivals[RANDOM], " or ".join([*run.scaling_advice(), "a larger n_timesteps"])
    return (
        f"It is no better than random play: {number_text(rival.own_mean)} against "
        f"{number_text(rival.their_mean)}. Try {advice}, and look for mistakes: "
        f"{command('check', '-conf', run.run.path)}"
    )


def _entropy_collapsed(run: Evidence) -> str | None:
    # For continuous actions, the standard deviation stands for the entropy.
    series = run.logged.get("train/std") or run.logged.get("train/entropy_loss")
    if series is None or not run.struggles:
        return None
    sizes = np.abs(series.values)
    start = np.exp(run.config.hyperparams.get("policy_kwargs", {}).get("log_std_init", 0))
    start = start if "train/std" in run.logged else np.log(2)
    if np.median(sizes[len(sizes) // 2 :]) > 0.02 * start:
        return None
    step = series.steps[np.argmax(sizes <= 0.02 * start)]
    bonus = "ent_coef: 0.01, or " if run.setting("ent_coef") is not None and run.setting("ent_coef") < 0.01 else ""
    return f"The entropy collapsed by step {step:,.0f}, so the agent stopped exploring. Try {bonus}{run.lower_rate()}."


def _stuck_actions(run: Evidence) -> str | None:
    if run.actions is None or not (positions := run.actions.positions()).size or run.is_solved:
        return None
    # An agent that never leaves one corner may beat random play, and has still learned nothing.
    is_cornered = ((positions.max(axis=0) < 0.1) | (positions.min(axis=0) > 0.9)).all()
    share = 1.0 if is_cornered else float(np.mean((positions < 0.01) | (positions > 0.99)))
    if not is_cornered and (share < 0.9 or not run.struggles):
        return None
    is_unit = np.array_equal(run.actions.space.low, -run.actions.space.high) and (run.actions.space.high == 1).all()
    rescale = ["rescale_actions: true"] * (not is_unit and not algorithm_of(run.config).replays)
    advice = " or ".join([*rescale, *run.scaling_advice(), run.lower_rate()])
    return f"The actions are stuck at their bounds {share:.0%} of the time. Try {advice}."


def _values_diverge(run: Evidence) -> str | None:
    squared = run.logged.get("train/value_loss") or run.logged.get("train/critic_loss")
    series = squared or run.logged.get("train/loss")
    if series is None or len(series) < 4 or not len(run.returns):
        return None
    errors = np.abs(series.values) ** (0.5 if squared else 1)
    tenth = max(len(errors) // 10, 1)
    first, last = errors[: len(errors) // 2].min(), np.median(errors[-tenth:])
    # No value can be wrong by much more than a whole return. Normalised returns are a few units large.
    largest = max(np.abs(run.returns.values).max(), 10 if run.setting("normalize") else 0)
    if last < 10 * first or last < 3 * largest or run.is_solved:
        return None
    slower = [
        key for key in ("target_update_interval",) if "exploration_fraction" in algorithm_of(run.config).defaults()
    ]
    advice = " or ".join([run.lower_rate(), *(f"a larger {key}" for key in slower), "a lower gamma"])
    return f"The values diverge: their error grew to {last:.2g}, and no return was beyond {largest:.3g}. Try {advice}."


def _still_improving(run: Evidence) -> str | None:
    if len(run.returns) < MIN_EPISODES or run.is_solved or run.run.record()["steps"] < run.config.n_timesteps:
        return None
    first, *earlier, last = (run.between(end - 0.15, end) for end in np.linspace(0.1, 1, 7))
    if min(map(len, (first, *earlier, last))) < 3:
        return None
    # Coming back from a dip is no progress.
    before, worst = max(earlier, key=np.mean), min(map(np.mean, (first, *earlier)))
    gain, error = last.mean() - before.mean(), np.hypot(*(part.std() / len(part) ** 0.5 for part in (before, last)))
    # A straight line from the start would gain 17% of the whole in this last stretch.
    if gain < max(0.12 * (last.mean() - worst), 3 * error) or gain <= 0:
        return None
    # Where exploration is fading, training only catches up with what the final model already scores.
    final = run.scores.validation_return if run.scores else last.mean()
    if final - last.mean() > 3 * gain and final - last.mean() > last.mean() - first.mean():
        return None
    return (
        f"It was still improving at the end: the training return rose from {number_text(before.mean())} to "
        f"{number_text(last.mean())}. Try a larger budget, as with n_timesteps: {2 * run.config.n_timesteps}."
    )


DIAGNOSES: tuple[Callable[[Evidence], str | None], ...] = (
    _like_random, _no_reward, _narrow_actions, _entropy_collapsed, _stuck_actions, _values_diverge, _still_improving,
)  # fmt: skip


def diagnose(config: RunConfig, run: RunDir, scores: Scores | None, actions: Actions | None) -> list[str]:
    evidence = Evidence(config, run, scores, actions)
    return [line for test in DIAGNOSES if (line := test(evidence))]
