"""Curricula: attributes of the training envs follow a schedule, or step up when a score is reached."""

import contextlib
import itertools
import math
import numbers
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.addons.base import Addon, Refusal
from rl_zoo.config import scoring
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings, read_fields
from rl_zoo.config.values import integer, number
from rl_zoo.core.errors import BadValue, ConfigError, brief, did_you_mean, errors_at
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.builder import Role
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.episode_metrics import METRICS
from rl_zoo.envs.wrappers.general import Env, Reset, Wrapper

# A schedule moves in this many increments between two points, so that workers are not called at every step.
_INCREMENTS = 1000
_EXAMPLES = "{schedule: [[0, 1.0], [1e5, 5.0]]} or {levels: [1, 2, 3], threshold: 100}"


@dataclass(frozen=True)
class Schedule:
    """Straight lines between (step, value) points, and level beyond them."""

    points: list[tuple[int, float]]

    def at(self, step: int) -> float:
        for (start, low), (end, high) in itertools.pairwise(self.points):
            if step < end:
                return low + (high - low) * (max(step - start, 0) * _INCREMENTS // (end - start)) / _INCREMENTS
        return float(self.points[-1][1])


@dataclass(frozen=True)
class Levels:
    """The next level begins once the mean of `metric` over `window` episodes of this one reaches its threshold."""

    levels: list[Any]
    thresholds: list[float]
    metric: scoring.Objective
    window: int


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _points(value: Any) -> list[tuple[int, float]]:
    pairs = list(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(pairs, list | tuple) or not pairs or not all(map(_is_pair, pairs)):
        raise BadValue(f"expected [step, value] points, as in [[0, 1.0], [1e5, 5.0]], not {brief(value)}.")
    points = [(integer(0)(step), level if type(level) is int else number()(level)) for step, level in pairs]
    if any(later[0] <= earlier[0] for earlier, later in itertools.pairwise(points)):
        raise BadValue("the steps must rise from point to point.")
    return points


def _level(value: Any) -> Any:
    """YAML takes 1e-3 for text."""
    with contextlib.suppress(BadValue):
        return number()(value) if isinstance(value, str) and "e" in value.lower() else value
    return value


def _levels(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple) or len(value) < 2:
        raise BadValue(f"expected a list of at least two values, not {brief(value)}.")
    return list(map(_level, value))


_READERS: dict[str, Callable[[Any], Any]] = {
    "schedule": _points,
    "levels": _levels,
    "threshold": lambda value: list(map(number(), value if isinstance(value, list | tuple) else [value])),
    "metric": scoring.Objective.parse,
    "window": integer(1, 100_000),
}


def _course(entry: Any) -> Schedule | Levels:
    if not isinstance(entry, Mapping):
        raise BadValue(f"expected {_EXAMPLES}.")
    for key in entry.keys() - _READERS.keys():
        raise BadValue(f"it has no '{key}'.{did_you_mean(key, _READERS)} Write {_EXAMPLES}.")
    given = read_fields(entry, _READERS)
    if given.keys() == {"schedule"}:
        return Schedule(given["schedule"])
    if "schedule" in given or not {"levels", "threshold"} <= given.keys():
        raise BadValue(f"give a schedule alone, or levels with a threshold: {_EXAMPLES}.")
    thresholds, count = given["threshold"], len(given["levels"]) - 1
    if len(thresholds) not in (1, count):
        raise BadValue(f"threshold: give one, or one for each of the {count} steps up.")
    metric = given.get("metric", scoring.Objective("return"))
    return Levels(given["levels"], thresholds * (count // len(thresholds)), metric, given.get("window", 20))


def _fitted(value: Any, present: Any, is_whole: bool) -> Any:
    """A schedule between whole numbers is rounded, unless the env keeps a float there."""
    return round(value) if is_whole and (callable(present) or isinstance(present, numbers.Integral)) else value


class Staged(Wrapper, ListedState, state="pending", rebuilt="whole"):
    """Gives an env its new values just before a reset, so that no episode changes midway."""

    def __init__(self, env: Env, first: Settings, whole: set[str]) -> None:
        super().__init__(env)
        self.whole, self.pending = whole, dict(first)
        # At once, as a resume replays the first episode without this wrapper.
        self._apply()

    def stage_values(self, values: Settings) -> None:
        self.pending.update(values)

    def _apply(self) -> None:
        for name, value in self.pending.items():
            head, *trail = name.split(".")
            try:
                chain = list(itertools.accumulate(trail, getattr, initial=self.env.get_wrapper_attr(head)))
            except AttributeError:
                known = did_you_mean(name, dir(self.env.unwrapped))
                raise Refusal(f"the env has no attribute '{name}'.{known} Set it in the env's __init__.") from None
            value = _fitted(value, chain[-1], name in self.whole)
            if callable(chain[-1]):
                chain[-1](value)
                continue
            try:
                setattr(chain[-2], trail[-1], value) if trail else self.env.set_wrapper_attr(head, value)
            except AttributeError:
                raise Refusal(f"the env's '{name}' can't be set. Name a method that takes the value.") from None
        self.pending = {}

    def reset(self, **kwargs: Any) -> Reset:
        self._apply()
        return self.env.reset(**kwargs)


class Progression(VecEnvWrapper, ListedState, state="steps values levels scores began_at", rebuilt="addon"):
    """Counts the steps and the scores of all the training envs, and hands them their values."""

    def __init__(self, venv: VecEnv, addon: "Curriculum") -> None:
        super().__init__(venv)
        self.addon, self.steps, self.values = addon, 0, Settings()
        self.levels = {name: 0 for name, course in addon.courses.items() if isinstance(course, Levels)}
        self.scores: dict[str, list[float]] = {name: [] for name in self.levels}
        # For each env, the levels at which its open episode began.
        self.began_at = [dict(self.levels) for _ in range(self.num_envs)]
        for name in () if venv.has_attr("stage_values") else addon.courses:
            if not venv.has_attr(name):
                raise Refusal(f"the env has no attribute '{name}'. Set it in the env's __init__.")

    def _hand_over(self) -> None:
        values = self.addon.values_at(self.steps, self.levels)
        if values == self.values:
            return
        changed = {name: value for name, value in values.items() if self.values.get(name, self) != value}
        is_first, self.values = not self.values, values
        # `Staged` begins with the first values.
        if not (is_first and self.venv.has_attr("stage_values")):
            self.addon.give(self.venv, changed)

    def reset(self) -> VecEnvObs:
        self._hand_over()
        self.began_at = [dict(self.levels) for _ in range(self.num_envs)]
        return self.venv.reset()

    def _count(self, name: str, course: Levels, info: dict[str, Any]) -> None:
        episode, level, metric = info["episode"], self.levels[name], course.metric
        known = {"return": episode["r"], "length": episode["l"], "success": info.get("is_success", math.nan)}
        score = float({**known, **episode.get(METRICS, {})}[metric.name])
        scores = self.scores[name] = [*self.scores[name], score][-course.window :]
        if level == 0 and sum(map(math.isnan, scores)) == course.window:
            raise ConfigError(
                f"addons: curriculum: {name} steps up by {metric.name}, which none of {course.window} episodes has "
                "reported. Put is_success in the info of each episode's last step, or choose another metric."
            )
        mean = statistics.fmean(0 if math.isnan(score) else score for score in scores)
        if len(scores) == course.window and metric.sign * mean >= metric.sign * course.thresholds[level]:
            self.levels[name], self.scores[name] = level + 1, []
            self.addon.context.config.say(
                f"Curriculum: {name} is {course.levels[level + 1]} from step {self.steps:,}, "
                f"as the mean {metric.name} reached {mean:.4g}."
            )

    def step_wait(self) -> VecEnvStepReturn:
        _, _, _, infos = result = self.venv.step_wait()
        self.steps += self.num_envs
        # The envs whose episodes have ended have begun their next ones already.
        present = dict(self.levels)
        for index, info in enumerate(infos):
            if "episode" not in info:
                continue
            for name, level in self.began_at[index].items():
                course = self.addon.courses[name]
                if isinstance(course, Levels) and level == self.levels[name] < len(course.thresholds):
                    self._count(name, course, info)
            self.began_at[index] = present
        self._hand_over()
        return result


class Curriculum(Addon, ListedState, rebuilt="courses whole progression"):
    """Each setting is named after an attribute of the env, or after a method that takes the value."""

    def __init__(self, /, **attributes: Any) -> None:
        if not attributes:
            raise Refusal(f"name an attribute of the env, as in gravity: {_EXAMPLES}.")
        self.courses: dict[str, Schedule | Levels] = {}
        for name, entry in attributes.items():
            with errors_at(name, BadValue):
                self.courses[name] = _course(entry)
        schedules = {name: course for name, course in self.courses.items() if isinstance(course, Schedule)}
        self.whole = {name for name, course in schedules.items() if all(type(y) is int for _, y in course.points)}
        self.progression: Progression | None = None

    def values_at(self, step: int, levels: Mapping[str, int]) -> Settings:
        return {
            name: course.at(step) if isinstance(course, Schedule) else course.levels[levels.get(name, 0)]
            for name, course in self.courses.items()
        }

    def give(self, env: VecEnv, values: Settings) -> None:
        if env.has_attr("stage_values"):
            env.env_method("stage_values", values)
            return
        # An env that is a vector already resets its own parts, so it gets each value at once.
        for name, value in values.items():
            present = env.get_attr(name)[0]
            (env.env_method if callable(present) else env.set_attr)(name, _fitted(value, present, name in self.whole))

    def keep_up(self, env: VecEnv) -> None:
        """Give the run's present values to the envs of another learner."""
        assert self.progression is not None
        self.give(env, self.progression.values)

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if family_of(config.env).is_shared:
            raise Refusal("a game is one instance for training and evaluation, so its evaluation could not stay fixed.")
        known = [*scoring.QUANTITIES, *config.metrics]
        for name, course in self.courses.items():
            if isinstance(course, Levels) and course.metric.name not in known:
                raise Refusal(
                    f"{name}: metric '{course.metric.name}' is not one of: {', '.join(known)}. See `metrics`."
                )

    def wrap_env(self, env: Env, role: Role) -> Env:
        # A blank env stands in for one that is a vector already.
        return Staged(env, self.values_at(0, {}), self.whole) if role == "train" and type(env) is not gym.Env else env

    def wrap_vec(self, env: VecEnv, role: Role) -> VecEnv:
        if role != "train":
            return env
        progression = Progression(env, self)
        self.progression = self.progression or progression
        return progression

    def drive(self) -> None:
        assert self.progression is not None
        for name, value in self.progression.values.items():
            shown = value if isinstance(value, numbers.Real) else self.progression.levels[name]
            self.context.model.logger.record(f"curriculum/{name}", float(shown))

    def close(self) -> None:
        for name, level in self.progression.levels.items() if self.progression and self.progression.steps else ():
            course = self.courses[name]
            if isinstance(course, Levels) and level < len(course.thresholds):
                self.context.config.say(
                    f"Curriculum: {name} got no further than {course.levels[level]}, as the mean "
                    f"{course.metric.name} there has not reached {course.thresholds[level]:g}."
                )
