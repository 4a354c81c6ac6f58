"""The layers of one env, and what they tell of its episodes and frames."""

import math
import time
from typing import Any

from gymnasium import spaces
from gymnasium.wrappers import NormalizeReward
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.envs.wrappers.general import Env


def layers_of(env: Env) -> list[Any]:
    """The wrappers from the outside in, and then the env itself."""
    layers = [env]
    while hasattr(layers[-1], "env") and layers[-1] is not env.unwrapped:
        layers.append(layers[-1].env)
    return layers


def gives_reward_vectors(env: Env) -> bool:
    """Whether it declares rewards of several objectives, as MO-Gymnasium's envs do, and has not yet weighed them."""
    space = getattr(env.unwrapped, "reward_space", None)
    is_weighed = any(type(layer).__name__ == "LinearReward" for layer in layers_of(env))
    return isinstance(space, spaces.Space) and bool(space.shape) and not is_weighed


def with_monitor_on_raw_rewards(monitor: Monitor) -> Env:
    """The same layers, with the Monitor moved beneath any that scales rewards by running statistics."""
    scalers = [layer for layer in layers_of(monitor) if isinstance(layer, NormalizeReward)]
    if not scalers:
        return monitor
    outermost, monitor.env, scalers[-1].env = monitor.env, scalers[-1].env, monitor
    return outermost


class EpisodeEnds:
    """Reports the episodes that a wrapper above the Monitor ends, and cuts those that pass `cap` steps."""

    def __init__(self, env: Env, cap: int | None) -> None:
        layers = layers_of(env)
        self.monitor = next((layer for layer in reversed(layers) if isinstance(layer, Monitor)), None)
        self.life_wrappers = [layer for layer in layers if "was_real_done" in vars(layer)]
        self.cap = cap
        self.steps = 0

    def is_game_over(self) -> bool:
        return all(wrapper.was_real_done for wrapper in self.life_wrappers)

    def abandon_game(self) -> None:
        """Make the next reset a real one, even if lives are left."""
        for wrapper in self.life_wrappers:
            wrapper.was_real_done = True

    def begin(self) -> None:
        if self.is_game_over():
            self.steps = 0

    def is_cut(self, info: dict[str, Any]) -> bool:
        """Count a step, and tell whether the cap ends the episode here."""
        self.steps += 1
        if self.steps != self.cap or "episode" in info:
            return False
        info["capped"] = True
        self.abandon_game()
        return True

    def report(self, info: dict[str, Any]) -> None:
        # A lost Atari life ends an episode for the learner, but the game and its score go on.
        if "episode" not in info and self.monitor is not None and self.is_game_over():
            rewards = self.monitor.rewards
            info["episode"] = {
                "r": round(sum(rewards), 6),
                "l": len(rewards),
                "t": round(time.time() - self.monitor.t_start, 6),
                **{key: info.get(key) for key in self.monitor.info_keywords},
            }


def frames_per_step(env: Env, counts_frames: bool) -> int:
    """How many of a game's frames pass in one step, over all the layers that skip them. 0 if it shows no screen."""
    layers = layers_of(env)
    seen = env.observation_space
    if not counts_frames and not any(map(is_image_space, seen.values() if isinstance(seen, spaces.Dict) else [seen])):
        return 0
    skips = [vars(layer).get(name) for layer in layers for name in ("skip", "_skip", "frame_skip", "_frameskip")]
    # A range of skips, as in old Atari ids, excludes its upper end.
    return math.prod(
        (sum(skip) - 1) // 2 if isinstance(skip, tuple) else skip for skip in skips if isinstance(skip, int | tuple)
    )
