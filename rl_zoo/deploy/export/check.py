"""Checking an export: given the bare env's observations, it must take the live agent's actions."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from rl_zoo.core.errors import ZooError
from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.spaces import leaves_of, map_parts, parts_of
from rl_zoo.deploy.export.controller import MASK, Controller
from rl_zoo.deploy.export.ports import arrays_of
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.vector.action_parts import assembled
from rl_zoo.envs.vector.standard_spaces import agent_actions
from rl_zoo.envs.vector.view import insert_below_view
from rl_zoo.envs.wrappers.general import Env, Reset, Step, Wrapper
from rl_zoo.experiment.agent import Agent

STEPS = 500
TOLERANCE = 1e-3
# Rounding may tip a choice between two discrete actions of nearly equal worth.
MAX_TIPPED_SHARE = 0.005


class Played(NamedTuple):
    """One step, in the env's own terms."""

    observation: Any
    mask: np.ndarray | None
    action: Any


Episode = list[Played]
# For each step of an episode, the export's value of each output.
Player = Callable[[Episode], Iterator[list[np.ndarray]]]


class _Log:
    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self.observation: Any = None
        self.mask: np.ndarray | None = None

    def see(self, observation: Any, is_first: bool) -> None:
        self.episodes += [[]] * is_first
        self.observation = copy.deepcopy(observation)

    def act(self, action: Any) -> None:
        self.episodes[-1].append(Played(self.observation, self.mask, copy.deepcopy(action)))


class _EnvTap(Wrapper):
    def __init__(self, env: Env, log: _Log) -> None:
        super().__init__(env)
        self._log = log

    def reset(self, **kwargs: Any) -> Reset:
        self._log.see((result := self.env.reset(**kwargs))[0], True)
        return result

    def step(self, action: Any) -> Step:
        self._log.act(action)
        self._log.see((result := self.env.step(action))[0], False)
        return result


class _VecTap(VecEnvWrapper):
    """Where no single env can be reached. It follows the first of the vector's."""

    def __init__(self, controller: Controller, log: _Log) -> None:
        super().__init__(controller.seen)
        self.log, (self.declared, actions), options = log, controller.lower, controller.base.options
        is_direct = controller.blocker is None
        self.convert = (
            agent_actions(actions, options.rescale_actions, options.discrete_integers)[1] if is_direct else None
        )

    def _see(self, observations: Any, is_first: bool) -> None:
        parts, values = parts_of(map_parts(lambda part: part[0], observations)), {}
        for key, space in leaves_of(self.declared).items():
            values[key] = parts[key].reshape(space.shape) + getattr(space, "start", 0)
        self.log.see(assembled(self.declared, values), is_first)

    def reset(self) -> Any:
        self._see(observations := self.venv.reset(), True)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.log.act(self.convert(actions[0]) if self.convert else actions[0])
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, _, dones, infos = result = self.venv.step_wait()
        if is_idle := IDLE in infos[0]:
            self.log.episodes[-1].pop()
        self._see(observations, bool(dones[0]) or is_idle)
        return result


def live_play(agent: Agent, env: VecEnv, controller: Controller) -> list[Episode]:
    """Episodes from their start, of at least so many steps in all. The last may be cut."""
    log, envs = _Log(), getattr(controller.base, "envs", [])
    if controller.source is None:
        env = insert_below_view(env, _VecTap(controller, log))
    elif controller.source is envs[0]:
        envs[0] = _EnvTap(envs[0], log)
    else:
        layers = layers_of(envs[0])
        layers[layers.index(controller.source) - 1].env = _EnvTap(controller.source, log)
    steps = agent.play(env, deterministic=True)
    while sum(map(len, log.episodes)) < STEPS:
        if any(port.name == MASK for port in controller.inputs):
            log.mask = np.array(env.env_method("action_masks")[0], bool).ravel()
        next(steps)
    return [episode for episode in log.episodes if episode]


def batch_of(controller: Controller, step: Played) -> dict[str, np.ndarray]:
    """The export's inputs, as a batch of one."""
    return arrays_of(controller.observed, step.observation) | ({} if step.mask is None else {MASK: step.mask[None]})


def check(controller: Controller, player: Player, episodes: list[Episode]) -> str:
    """Returns the result in words."""
    found = [outputs for episode in episodes for outputs in player(episode)]
    wanted = [arrays_of(controller.outputs, step.action) for episode in episodes for step in episode]
    gaps, tipped, is_right = [], [], True
    for index, (port, space) in enumerate(
        zip(controller.outputs, leaves_of(controller.lower[1]).values(), strict=True)
    ):
        ours = np.array([np.ravel(outputs[index]) for outputs in found], float)
        theirs = np.array([arrays[port.name].ravel() for arrays in wanted], float)
        gap = np.abs(ours - theirs).max(axis=1)
        if isinstance(space, spaces.Box) and port.dtype.kind == "f":
            gaps.append(gap)
            is_right &= gap.max() <= TOLERANCE * max(np.abs(theirs).max(), 1)
        else:
            tipped.append(gap != 0)
    results = [f"the largest difference was {np.max(gaps):.1g}"] if gaps else []
    if tipped:
        differs = np.any(tipped, axis=0)
        results.append(f"{np.count_nonzero(differs)} actions differed{' in a discrete part' * bool(gaps)}")
        is_right &= differs.mean() <= MAX_TIPPED_SHARE
    if not is_right:
        raise ZooError(
            f"The export does not act as the live agent does ({', and '.join(results)}), so it was not saved."
        )
    return f"Checked against the live agent on {len(found)} steps: {', and '.join(results)}."
