"""A Gymnasium vector env as a batch, in each autoreset mode."""

import contextlib
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorRewardWrapper, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from rl_zoo.core.errors import BadValue, ZooError, brief
from rl_zoo.envs.batches.base import (
    EnvBatch,
    Info,
    Outcome,
    Start,
    Stepped,
    as_starts,
    split_numbers,
    split_observations,
    unpacked,
)
from rl_zoo.envs.vector.mistakes import EnvFault, check_reset

_DECLARE = "Set metadata['autoreset_mode'] to the gymnasium.vector.AutoresetMode that it follows."
_REWARD_WRAPPERS = (VectorRewardWrapper, gym.wrappers.vector.NormalizeReward)


def split_infos(infos: Any, size: int) -> list[Info]:
    """Gymnasium's dict of arrays, in which `_key` says which envs have `key`, as a dict for each env."""
    if isinstance(infos, list) and len(infos) == size:
        return infos
    if not isinstance(infos, dict):
        raise EnvFault(f"the info {brief(infos)}", "It must be a dict: return {} if there is nothing to say.")
    rows: list[Info] = [{} for _ in range(size)]
    for key, values in infos.items():
        if str(key).startswith("_") and key[1:] in infos:
            continue
        if isinstance(values, dict):
            values = split_infos(values, size)
        elif not (isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0) or len(values) != size:
            values = [values] * size
        for row, value, is_there in zip(rows, values, infos.get(f"_{key}", [True] * size), strict=True):
            if is_there:
                row[key] = value
    return rows


def _wrappers(env: object) -> list[Any]:
    return [env, *_wrappers(env.env)] if isinstance(env, VectorWrapper) else []


class _PlainReset(gym.Wrapper[Any, Any, Any, Any]):
    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        return self.env.reset()


class _NoneOncePickled(dict[str, Any]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()


def reset_by_mask(env: Any, mask: np.ndarray) -> Any:
    """Gymnasium takes the mask out of the options, and hands each sub-env the `{}` that is left. They get None here, as
    in an autoreset, since many an env draws its start only `if options is None`.
    """
    base, options = env.unwrapped, {"reset_mask": mask}
    if type(base).reset is AsyncVectorEnv.reset:
        return env.reset(options=_NoneOncePickled(options))
    if type(base).reset is not SyncVectorEnv.reset:
        return env.reset(options=options)
    sub_envs, base.envs = base.envs, list(map(_PlainReset, base.envs))
    try:
        return env.reset(options=options)
    finally:
        base.envs = sub_envs


class _RewardTap(VectorWrapper):
    """Adds up the rewards that pass through it, and passes on what `change` makes of them."""

    def __init__(self, env: Any, change: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(env)
        self.change, self.total = change, np.zeros(())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def step(self, actions: Any) -> Any:
        observations, rewards, *rest = self.env.step(actions)
        self.total = self.total + np.asarray(rewards, float)
        return observations, self.change(rewards), *rest


class GymnasiumBatch(EnvBatch):
    """With next-step autoreset, an ended sub-env is reset at once if that is known to be safe, or else idles a step."""

    saved = ("waiting",)

    def inspect(self) -> None:
        env = self.env
        for name in ("num_envs", "single_observation_space", "single_action_space"):
            if not hasattr(env, name):
                raise BadValue(f"a vector env needs the attribute {name}. Set it in __init__.")
        self.size = int(env.num_envs)
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.batched_space = batch_space(self.observation_space, self.size)
        # The attribute goes first, as some envs write their mode into a dict that all their instances share.
        declared = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        if declared is None:
            raise BadValue(f"it does not say when it resets a sub-env, and a guess would corrupt its data. {_DECLARE}")
        self.mode = AutoresetMode(declared)
        # Without shared memory, AsyncVectorEnv spends a step on an autoreset even if it has been reset since.
        self.keeps_waiting = isinstance(env.unwrapped, AsyncVectorEnv) and not env.unwrapped.shared_memory
        is_next_step = self.mode is AutoresetMode.NEXT_STEP
        self.resets_by_mask = self.mode is AutoresetMode.DISABLED or (is_next_step and self._follows_reset_mask())
        self.may_idle = is_next_step and not self.resets_by_mask and self.size > 1
        # The sub-envs whose next step is an autoreset.
        self.waiting: list[int] = []
        # Gymnasium's RecordEpisodeStatistics and SB3's Monitor have the first, and SB3's EpisodicLifeEnv the second.
        self.sub_envs_keep_score, self.has_lives = map(self.is_in_sub_envs, ("episode_returns", "was_real_done"))

    def _scored_env(self) -> Any:
        """What lies beneath the vector wrappers that clip or scale rewards, if there are any."""
        return next((part.env for part in _wrappers(self.env)[::-1] if isinstance(part, _REWARD_WRAPPERS)), None)

    def _for_learning(self, rewards: np.ndarray) -> np.ndarray:
        """From those of `_scored_env`."""
        return rewards

    @contextlib.contextmanager
    def _tapped(self) -> Iterator[_RewardTap | None]:
        """The tap is there for one step only, so that the env is saved and searched as the user made it."""
        if (scored := self._scored_env()) is None:
            yield None
            return
        holder = next(part for part in (self, *_wrappers(self.env)) if vars(part).get("env") is scored)
        holder.env = tap = _RewardTap(scored, self._for_learning)
        try:
            yield tap
        finally:
            holder.env = scored

    def _follows_reset_mask(self) -> bool:
        """Other envs may reset all their sub-envs, and a wrapper may count on the step that it would not get."""
        own, *stock = ((kind.step, kind.reset) for kind in (type(self.env), SyncVectorEnv, AsyncVectorEnv))
        return own in stock and not self.keeps_waiting

    def _split(self, observations: Any, infos: Any) -> tuple[list[Any], list[Info]]:
        return split_observations(self.batched_space, observations, self.size), split_infos(deepcopy(infos), self.size)

    def reset(self, seed: int | None, options: Info | None) -> dict[int, Start]:
        if self.has_lives:
            self.set_attr("was_real_done", True, list(range(self.size)))
        result = check_reset(self.env.reset(seed=seed, **({"options": options} if options else {})))
        self.waiting = self.waiting if self.keeps_waiting else []
        return as_starts((slot for slot in range(self.size) if slot not in self.waiting), *self._split(*result))

    def _reset_some(self, slots: list[int], shown: list[Any]) -> dict[int, Start]:
        """:param shown: the observations of the last step"""
        result = reset_by_mask(self.env, np.isin(np.arange(self.size), slots))
        observations, infos = self._split(*check_reset(result))
        for slot in () if self._follows_reset_mask() else set(range(self.size)) - set(slots):
            try:
                np.testing.assert_equal(observations[slot], shown[slot])
            except AssertionError:
                advice = "With autoreset disabled, reset() must leave alone the envs outside options['reset_mask']."
                raise EnvFault("a new observation when another env was reset,", advice, slot) from None
        return as_starts(slots, observations, infos)

    def _step(self, actions: list[Any]) -> list[Outcome]:
        space, size = self.action_space, self.size
        if space.shape is None:
            empty: Any = create_empty_array(space, size)
            joined: Any = concatenate(space, actions, empty)
        else:
            joined = np.array(actions, space.dtype).reshape(size, *space.shape)
        names = "observations, rewards, terminations, truncations, infos"
        with self._tapped() as tap:
            observations, rewards, terminations, truncations, infos = unpacked(self.env.step(joined), names)
        # A wrapper may be what turns a vector of rewards into one number.
        scores = tap.total.ravel().tolist() if tap and tap.total.size == size else [None] * size
        observations, infos = self._split(observations, infos)
        columns = (
            split_numbers(rewards, float, size, "rewards"),
            split_numbers(terminations, bool, size, "terminations"),
            split_numbers(truncations, bool, size, "truncations"),
        )
        return list(map(Outcome._make, zip(observations, *columns, infos, [True] * size, scores, strict=True)))

    def _before_autoreset(self, slot: int, step: Outcome) -> Outcome:
        """With same-step autoreset, the end of an episode is in the info."""
        if step.info.get("final_obs") is None:
            advice = f"An env with same-step autoreset must give it. {_DECLARE}"
            raise EnvFault("no 'final_obs' in the info of an episode's last step,", advice, slot)
        last = step.info.pop("final_obs")
        return step._replace(observation=last, info=dict(step.info.pop("final_info", step.info)))

    def step(self, actions: list[Any]) -> Stepped:
        steps = self._step(actions)
        observations, infos = [step.observation for step in steps], [step.info for step in steps]
        ended = [slot for slot, step in enumerate(steps) if step.terminated or step.truncated]
        outcomes = {slot: step for slot, step in enumerate(steps) if slot not in self.waiting}
        starts = as_starts(self.waiting, observations, infos)
        if self.options.next_masks and self.mode is not AutoresetMode.SAME_STEP:
            # The reset would lose the mask of the last observation.
            for slot in (slot for slot in ended if "action_mask" not in infos[slot] and self.has_attr("action_masks")):
                infos[slot]["action_mask"] = np.array(self.masks()[slot])
        if self.mode is AutoresetMode.SAME_STEP:
            outcomes |= {slot: self._before_autoreset(slot, steps[slot]) for slot in ended}
            starts = as_starts(ended, observations, infos)
        elif wrong := [slot for slot in ended if slot in self.waiting or infos[slot].get("final_obs") is not None]:
            raise EnvFault(f"the end of an episode in a way that does not fit {self.mode},", _DECLARE, wrong[0])
        elif self.resets_by_mask:
            starts = self._reset_some(ended, observations) if ended else {}
        elif len(ended) == self.size:
            # No sub-env is left that would take an action, so their autoreset can be spent at once.
            starts = {slot: Start(step.observation, step.info) for slot, step in enumerate(self._step(actions))}
        else:
            self.waiting = ended
        return {slot: self._scored(step) for slot, step in outcomes.items()}, starts

    def _scored(self, step: Outcome) -> Outcome:
        """The sub-envs' own records of episodes stand, as they may lie beneath a wrapper that changes rewards."""
        if self.sub_envs_keep_score:
            return step._replace(ends_game="episode" in step.info or not self.has_lives)
        # The vector RecordEpisodeStatistics miscounts around a reset by mask, so episodes are counted anew.
        step.info.pop("episode", None)
        if self.has_lives:
            return step._replace(ends_game=step.truncated or not step.info.get("lives"))
        return step

    def images(self) -> list[Any]:
        frames = self.env.render()
        return [None] if frames is None else list(frames)

    def is_in_sub_envs(self, name: str) -> bool:
        base = self.env.unwrapped
        return isinstance(base, SyncVectorEnv | AsyncVectorEnv) and all(base.call("has_wrapper_attr", name))

    def has_attr(self, name: str) -> bool:
        return self.is_in_sub_envs(name) or super().has_attr(name)

    def get_attr(self, name: str, slots: list[int]) -> list[Any]:
        return (
            self.call("get_wrapper_attr", slots, name) if self.is_in_sub_envs(name) else super().get_attr(name, slots)
        )

    def set_attr(self, name: str, value: Any, slots: list[int]) -> None:
        if self.is_in_sub_envs(name):
            self.call("set_wrapper_attr", slots, name, value)
        else:
            super().set_attr(name, value, slots)

    def call(self, name: str, slots: list[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        base = self.env.unwrapped
        if not self.is_in_sub_envs(name):
            return super().call(name, slots, *args, **kwargs)
        if isinstance(base, SyncVectorEnv):
            return [base.envs[slot].get_wrapper_attr(name)(*args, **kwargs) for slot in slots]
        if len(set(slots)) < self.size and name not in ("get_wrapper_attr", "compute_reward"):
            raise ZooError(f"AsyncVectorEnv can't call {name} on only some of its envs. Leave out `indices`.")
        results = base.call(name, *args, **kwargs)
        return [results[slot] for slot in slots]

    def masks(self) -> list[Any]:
        is_each = self.is_in_sub_envs("action_masks")
        return self.call("action_masks", list(range(self.size))) if is_each else super().masks()
