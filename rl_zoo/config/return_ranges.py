"""The least and the most that an episode of a well-known env can pay."""

import math
import re

from rl_zoo.config.run_config import RunConfig

Range = tuple[float, float]
UNBOUNDED: Range = (-math.inf, math.inf)

# By a pattern of env ids. A wrapper may end an episode early, so each range holds for a shorter one too.
_RANGES: dict[str, Range] = {
    "CartPole-v0": (0, 200),
    "CartPole(NoVel)?-v1": (0, 500),
    "Acrobot-v1": (-500, 0),
    "MountainCar(NoVel)?-v0": (-200, 0),
    "MountainCarContinuous(NoVel)?-v0": (-math.inf, 100),
    "Pendulum(NoVel)?-v1|CliffWalking(Slippery)?-v1": (-math.inf, 0),
    "FrozenLake(8x8)?-v1": (0, 1),
    "Blackjack-v1": (-1, 1),
    "Taxi-v[34]": (-2000, 20),
    "MiniGrid-.+": (-1, 1),
    r"ALE/Pong-v5|Pong(NoFrameskip|Deterministic)?-v[04]": (-21, 21),
}


def known_return_range(config: RunConfig) -> Range:
    """Any argument of the env may change what it pays."""
    if config.hyperparams.get("env_kwargs"):
        return UNBOUNDED
    return next((ends for ids, ends in _RANGES.items() if re.fullmatch(ids, config.env)), UNBOUNDED)


def quantity_range(quantity: str, returns: Range) -> Range:
    return {"return": returns, "success": (0, 1), "length": (0, math.inf)}.get(quantity, UNBOUNDED)
