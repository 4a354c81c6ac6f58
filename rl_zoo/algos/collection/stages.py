"""SB3's VecNormalize and VecFrameStack as programs.

The kernels work on copies of the wrappers' state. `check_out` takes that, and `check_in` gives it back.
"""

import math
from collections import OrderedDict
from operator import attrgetter
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from rl_zoo.compiler.errors import Unsupported
from rl_zoo.core.libraries import is_unpatched
from rl_zoo.core.spaces import Parts, parts_of
from rl_zoo.engine import observations as kernels
from rl_zoo.engine.programs.copying import DTYPES, copy
from rl_zoo.engine.programs.program import Program, call, repeat
from rl_zoo.envs.runners.base import ObservationPart, Runner
from rl_zoo.envs.vector.stack import built_in_layers

ObservationParts = dict[str | None, ObservationPart]
FLOATS = DTYPES[:2]
# Beyond this many numbers in an observation, the fixed costs of a step in Python no longer matter.
_MAX_NUMBERS = 2048
_SETTINGS = attrgetter("venv", "training", "norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")


def require(condition: object, otherwise: str) -> None:
    """:param otherwise: why steps must be taken singly, if the condition fails"""
    if not condition:
        raise Unsupported(otherwise)


def to_observations(parts: ObservationParts) -> Any:
    arrays = OrderedDict((key, part.to_array()) for key, part in parts.items())
    return arrays.get(None, arrays)


def load_observations(parts: ObservationParts, observations: Any) -> None:
    for key, part in parts.items():
        part.load(observations if key is None else observations[key])


class Normalizing:
    def __init__(self, layer: VecNormalize, inputs: ObservationParts, runner: Runner) -> None:
        self.layer, self.inputs, self.runner, n = layer, inputs, runner, layer.num_envs
        self.moments = {key: np.zeros((3, inputs[key].values.shape[1])) for key in self._trackers()}
        self.return_moments, (self.returns, zeros, self.rewards) = np.zeros((3, 1)), np.zeros((3, n, 1))
        self.parts = inputs | {key: ObservationPart.zeros(n, inputs[key].shape, np.float32) for key in self.moments}
        is_plain = all(type(tracker) is RunningMeanStd and is_unpatched(tracker) for tracker, _ in self._tracked())
        require(is_plain, "the normaliser has its own statistics")
        scratch, programs = np.zeros(n), list[Program | None]()
        for key, moments in self.moments.items():
            given, out = inputs[key], self.parts[key]
            require(given.dtype in FLOATS, "the normaliser is given whole numbers")
            updating = call(kernels.update_moments, given.values, given.dtype == np.float32, moments, scratch)
            finals = repeat(runner.any_done, self.normalize(key, given.finals, out.finals))
            programs += [updating if layer.training else None, self.normalize(key, given.values, out.values), finals]
        if layer.training:
            programs.append(call(kernels.discount_returns, self.returns, float(layer.gamma), runner.rewards))
            programs.append(call(kernels.update_moments, self.returns, False, self.return_moments, scratch))
        self.program = Program(
            *programs,
            copy(runner.rewards, self.rewards),
            self.normalize_rewards(self.rewards),
            repeat(runner.any_done, call(kernels.replace_rows, runner.dones, zeros, self.returns)),
        )

    def _trackers(self) -> Parts:
        return parts_of(self.layer.obs_rms) if self.layer.norm_obs else {}

    def _tracked(self) -> list[tuple[Any, np.ndarray]]:
        pairs = zip(self._trackers().values(), self.moments.values(), strict=True)
        return [*pairs, (self.layer.ret_rms, self.return_moments)]

    def normalize(self, key: str | None, values: np.ndarray, out: np.ndarray) -> Program:
        epsilon, clip = float(self.layer.epsilon), float(self.layer.clip_obs)
        return call(kernels.normalize, values, self.moments[key], True, epsilon, clip, out)

    def normalize_rewards(self, column: np.ndarray) -> Program | None:
        epsilon, clip = float(self.layer.epsilon), float(self.layer.clip_reward)
        normalizing = call(kernels.normalize, column, self.return_moments, False, epsilon, clip, column)
        return normalizing if self.layer.norm_reward else None

    def settings(self) -> list[Any]:
        """All that the program takes for granted."""
        trackers = (self.layer.ret_rms, *self._trackers().values())
        return [*_SETTINGS(self.layer), len(vars(self.layer)), *((type(part), len(vars(part))) for part in trackers)]

    def check_out(self) -> None:
        self.returns[:, 0] = self.layer.returns
        for tracker, moments in self._tracked():
            moments[0], moments[1], moments[2] = tracker.mean.ravel(), tracker.var.ravel(), tracker.count

    def check_in(self) -> None:
        layer = self.layer
        layer.returns = self.returns[:, 0].copy()
        layer.old_obs, layer.old_reward = to_observations(self.inputs), self.runner.rewards.copy()
        for tracker, moments in self._tracked():
            tracker.mean, tracker.var = moments[:2].reshape(2, *tracker.mean.shape).copy()
            tracker.count = float(moments[kernels.COUNT, 0])


class Stacking:
    def __init__(self, layer: VecFrameStack, inputs: ObservationParts, runner: Runner) -> None:
        self.layer, parts = layer, parts_of(layer.observation_space)
        require(all(len(part.shape) == 1 for part in parts.values()), "the stacked frames are not vectors")
        self.parts = {key: ObservationPart.zeros(layer.num_envs, part.shape, part.dtype) for key, part in parts.items()}
        pairs = ((inputs[key], out) for key, out in self.parts.items())
        self.program = Program(
            *(call(kernels.stack_frames, x.values, x.finals, runner.dones, out.values, out.finals) for x, out in pairs)
        )

    def settings(self) -> list[Any]:
        return [self.layer.venv, len(vars(self.layer))]

    def _stackers(self) -> Parts:
        whole = self.layer.stacked_obs
        return {None: whole} if None in self.parts else dict(whole.sub_stacked_observations.items())

    def check_out(self) -> None:
        for key, stacker in self._stackers().items():
            self.parts[key].load(stacker.stacked_obs)

    def check_in(self) -> None:
        for key, stacker in self._stackers().items():
            stacker.stacked_obs = self.parts[key].to_array()


_STAGES: dict[type, Any] = {VecNormalize: Normalizing, VecFrameStack: Stacking}


class Stages:
    """`program` turns what a runner has received into `parts`, which the agent sees."""

    def __init__(self, env: VecEnv, runner: Runner) -> None:
        layers = built_in_layers(env)
        require(
            all(type(layer) in _STAGES and is_unpatched(layer) for layer in layers), "a vec wrapper transposes images"
        )
        require(all(part.dtype in DTYPES for part in runner.parts.values()), "an observation has a rare type")
        self.runner, self.parts, self.stages = runner, runner.parts, list[Any]()
        for layer in layers:
            self.stages.append(_STAGES[type(layer)](layer, self.parts, runner))
            self.parts = self.stages[-1].parts
        self.normalizing = next((stage for stage in self.stages if isinstance(stage, Normalizing)), None)
        self.program, self._settings = Program(*(stage.program for stage in self.stages)), self.settings()

    @staticmethod
    def check_size(env: VecEnv) -> None:
        size = sum(math.prod(part.shape) for part in parts_of(env.observation_space).values())
        require(size <= _MAX_NUMBERS, "the observations are large")

    def settings(self) -> list[Any]:
        return [self.runner.settings(), *(stage.settings() for stage in self.stages)]

    def is_current(self) -> bool:
        return self.settings() == self._settings

    def check_out(self, observations: Any) -> None:
        load_observations(self.parts, observations)
        for stage in self.stages:
            stage.check_out()

    def check_in(self) -> Any:
        """Returns the observations."""
        for stage in self.stages:
            stage.check_in()
        return to_observations(self.parts)
