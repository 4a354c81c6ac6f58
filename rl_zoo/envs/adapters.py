"""Wrappers that the builder adds by itself, to make an env behave as the harness expects."""

import math
import signal
import time
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.core.errors import ConfigError
from rl_zoo.envs.wrappers import Env, Reset, Step, Wrapper


def layers_of(env: Env) -> list[Any]:
    """The wrappers from the outside in, and then the env itself."""
    layers = [env]
    while hasattr(layers[-1], "env") and layers[-1] is not env.unwrapped:
        layers.append(layers[-1].env)
    return layers


class EpisodeReporter(Wrapper):
    """Reports the episodes that a wrapper above the Monitor ends, and cuts those that pass `cap` steps."""

    def __init__(self, env: Env, cap: int | None) -> None:
        super().__init__(env)
        layers = layers_of(env)
        self.monitor = next(layer for layer in reversed(layers) if isinstance(layer, Monitor))
        self.life_wrappers = [layer for layer in layers if "was_real_done" in vars(layer)]
        self.cap = cap
        self.steps = 0

    def _is_game_over(self) -> bool:
        return all(wrapper.was_real_done for wrapper in self.life_wrappers)

    def abandon_game(self) -> None:
        """Make the next reset a real one, even if lives are left."""
        for wrapper in self.life_wrappers:
            wrapper.was_real_done = True

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if self.steps == self.cap and "episode" not in info:
            info["capped"] = truncated = True
            self.abandon_game()
        # A lost Atari life ends an episode for the learner, but the game and its score go on.
        if (terminated or truncated) and "episode" not in info and self._is_game_over():
            rewards = self.monitor.rewards
            info["episode"] = {
                "r": round(sum(rewards), 6),
                "l": len(rewards),
                "t": round(time.time() - self.monitor.t_start, 6),
                **{key: info.get(key) for key in self.monitor.info_keywords},
            }
        return observation, reward, terminated, truncated, info

    def reset(self, **kwargs: Any) -> Reset:
        if self._is_game_over():
            self.steps = 0
        return self.env.reset(**kwargs)


class MaskFromInfo(Wrapper):
    """Offers Gymnasium's `info["action_mask"]` through the `action_masks()` method that sb3-contrib asks for."""

    def _keep(self, info: dict[str, Any]) -> None:
        if "action_mask" not in info:
            raise ConfigError(
                "Masking needs an env with an action_masks() method or an 'action_mask' entry in its info. "
                "Add one, or use --algo ppo in place of maskable_ppo, or remove `action_masks`."
            )
        self.mask = np.array(info["action_mask"], dtype=bool)

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        self._keep(info)
        return observation, info

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self._keep(result[4])
        return result

    def action_masks(self) -> np.ndarray:
        return self.mask


class MaskToInfo(Wrapper):
    """Gives a replay buffer the mask of the next state, which a reset at a time limit would otherwise lose."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        mask = np.ones(self.action_space.n) if terminated else self.env.get_wrapper_attr("action_masks")()  # type: ignore[attr-defined]
        return observation, reward, terminated, truncated, {**info, "action_mask": np.array(mask, bool)}


def frames_per_step(env: Env) -> int:
    """How many of a game's frames pass in one step, over all the layers that skip them. 0 if it shows no screen."""
    layers = layers_of(env)
    seen = env.observation_space
    if not hasattr(layers[-1], "ale") and not any(
        map(is_image_space, seen.values() if isinstance(seen, spaces.Dict) else [seen])
    ):
        return 0
    skips = [vars(layer).get(name) for layer in layers for name in ("skip", "_skip", "frame_skip", "_frameskip")]
    # A range of skips, as in old Atari ids, excludes its upper end.
    return math.prod(
        (sum(skip) - 1) // 2 if isinstance(skip, tuple) else skip for skip in skips if isinstance(skip, int | tuple)
    )


class SparesItsSimulator(Wrapper):
    """For an env whose reset starts a process. Ctrl-C reaches that one too, and would end it before the run saves."""

    def reset(self, **kwargs: Any) -> Reset:
        # A child inherits blocked signals, whatever handlers it installs.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return self.env.reset(**kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class SeedEveryReset(Wrapper):
    """panda-gym draws its goals from system entropy unless each reset has a seed."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        return self.env.reset(seed=int(self.np_random.integers(2**31)) if seed is None else seed, options=options)
