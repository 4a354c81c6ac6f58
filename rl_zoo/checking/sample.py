"""A few seconds of random play, in the env as training would build it."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.spaces import parts_of
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.random_play import random_steps
from rl_zoo.envs.vector.stack import base_of

SECONDS, MAX_STEPS, MAX_VALUES = 2.0, 20_000, 20_000_000
_NUMBERS = (int, float, np.number, np.bool_)


@dataclass(frozen=True)
class Subject:
    """The env under check: with the config's own wrappers, and nothing that scales or stacks."""

    config: RunConfig
    masks: bool = False

    @contextlib.contextmanager
    def opened(self, seed: int = 0) -> Iterator[VecEnv]:
        left_out = ("n_envs", "normalize", "rescale_actions", "frame_stack")
        kept = {key: value for key, value in self.config.hyperparams.items() if key not in left_out}
        bare = dataclasses.replace(self.config, hyperparams=kept, vec_env="dummy", n_workers=0)
        with contextlib.closing(build_env(bare, "train", n_envs=1, seed=seed, masks=self.masks)) as env:
            yield env

    def with_masks_found(self) -> "Subject":
        with self.opened() as env:
            env.reset()
            is_offered = env.has_attr("action_masks") or "action_mask" in base_of(env).reset_infos[0]
            return Subject(self.config, is_offered and not isinstance(env.action_space, spaces.Box))


@dataclass
class Sample:
    """What the first env gave."""

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    # By the key of a Dict observation, or None: a row for each step, from before that step.
    observations: dict[Any, np.ndarray] = field(default_factory=dict)
    rewards: list[float] = field(default_factory=list)
    # The length of each episode that ended, and whether it was truncated.
    episodes: list[tuple[int, bool]] = field(default_factory=list)
    # Those whose values are numbers.
    info_keys: set[str] = field(default_factory=set)
    steps_per_second: float = 0.0


def take_sample(subject: Subject) -> Sample:
    with subject.opened() as env:
        sample, parts = Sample(env.observation_space, env.action_space), parts_of(env.observation_space)
        size = env.num_envs * sum(np.prod(part.shape or (), dtype=int) for part in parts.values())
        seen: list[Any] = [env.reset()]
        start, deadline = 0, time.monotonic() + SECONDS
        steps = itertools.islice(random_steps(env, subject.masks, 0), min(MAX_STEPS, MAX_VALUES // size + 1))
        for count, (observations, rewards, dones, infos) in enumerate(steps, 1):
            seen.append(observations)
            sample.rewards.append(float(rewards[0]))
            sample.info_keys.update(str(key) for key, value in infos[0].items() if isinstance(value, _NUMBERS))
            if dones[0]:
                sample.episodes.append((count - start, bool(infos[0].get("TimeLimit.truncated"))))
                start = count
            if time.monotonic() > deadline:
                break
        sample.steps_per_second = base_of(env).total_steps / max(base_of(env).step_seconds, 1e-9)
    for key in parts:
        sample.observations[key] = np.stack([np.ravel((row if key is None else row[key])[0]) for row in seen[:-1]])
    sample.info_keys -= {"TimeLimit.truncated", "terminal_observation"}
    return sample
