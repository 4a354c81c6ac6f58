"""What a sample shows of an env's episodes, rewards and scales."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.checking.findings import Finding
from rl_zoo.checking.sample import Sample
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.spaces import BOUND_ACTIONS, bounded_values, choices_of, parts_of
from rl_zoo.envs.registry import find_spec

# From fewer steps than this, nothing follows about what never happened.
ENOUGH_STEPS = 1000
# A network's first weights suit values of about 1. These are the sizes beyond which learning suffers.
LARGE_OBSERVATION, LARGE_REWARD, TINY = 50, 100, 1e-3
WIDE_ACTIONS, NARROW_ACTIONS = 5, 0.1


def _size(values: Any) -> Any:
    return np.sqrt(np.mean(np.square(np.asarray(values, float)), axis=0))


def _listed(key: Any, indices: np.ndarray, sizes: np.ndarray) -> str:
    named = [f"{key or 'observation'}[{index}] is about {sizes[index]:.2g}" for index in indices[:4]]
    return ", ".join(named) + f", and {len(indices) - 4} more are alike" * (len(indices) > 4)


def _has_clock(sample: Sample, length: int) -> bool:
    """Whether some observed value depends on the step alone."""
    count = len(sample.episodes)
    rows = np.hstack(list(sample.observations.values()))[: count * length].reshape(count, length, -1)
    return bool(((rows == rows[0]).all(axis=(0, 1)) & (rows[0] != rows[0, 0]).any(axis=0)).any())


def episodes(sample: Sample, config: RunConfig) -> Iterator[Finding]:
    steps, lengths = len(sample.rewards), {length for length, _ in sample.episodes}
    has_limit = find_spec(config.env).max_episode_steps or "TimeLimit" in str(config.hyperparams.get("env_wrapper"))
    has_limit = has_limit or config.hyperparams.get("env_kwargs", {}).get("max_episode_steps")
    if not lengths and steps >= ENOUGH_STEPS and not has_limit:
        yield Finding(
            "warning",
            "episodes",
            f"No episode ended in {steps:,} steps of random play. Returns are logged and scored only at an end.",
            "Return truncated=True at a time limit, or add env_kwargs: {max_episode_steps: 1000}.",
        )
    is_fixed = len(sample.episodes) >= 5 and len(lengths) == 1 and min(lengths) > 1
    if is_fixed and not any(is_cut for _, is_cut in sample.episodes) and not _has_clock(sample, min(lengths)):
        yield Finding(
            "warning",
            "episodes",
            f"Every episode is terminated at step {min(lengths)}, and no observation shows the time. "
            "The agent learns that states are worthless for a reason that it can't see.",
            "If that is a time limit, return truncated=True and terminated=False. If not, observe the time left.",
        )


def rewards(sample: Sample, config: RunConfig) -> Iterator[Finding]:
    given, setting = [reward for reward in sample.rewards if reward], config.hyperparams.get("normalize")
    is_scaled = setting.get("norm_reward", True) if isinstance(setting, dict) else setting
    if not given and len(sample.rewards) >= ENOUGH_STEPS:
        yield Finding(
            "warning",
            "rewards",
            f"All {len(sample.rewards):,} rewards of random play were 0, so an agent has nothing to learn from.",
            "Check that step() returns the reward. If it is rare, reward progress too, or add addons: [rnd].",
        )
    if given and not is_scaled and (_size(sample.rewards) > LARGE_REWARD or np.abs(given).max() < TINY):
        yield Finding(
            "warning",
            "reward scale",
            f"Rewards are about {_size(given):.2g} in size, and value networks learn best from about 1.",
            "Set normalize: true. Scores stay in the env's own units.",
        )


def observations(sample: Sample, config: RunConfig) -> Iterator[Finding]:
    rows = sample.observations
    lasts = any(length > 1 for length, _ in sample.episodes) or not sample.episodes
    if lasts and len(sample.rewards) > 100 and all((part == part[0]).all() for part in rows.values()):
        yield Finding(
            "warning",
            "observations",
            f"The observation never changed in {len(sample.rewards):,} steps, so an agent can't tell states apart.",
            "Build the observation anew in step(), from the present state.",
        )
    for key, space in () if config.normalizes_observations else parts_of(sample.observation_space).items():
        if not isinstance(space, spaces.Box) or is_image_space(space):
            continue
        sizes = _size(rows[key])
        # Among many values, some always lie near 0.
        is_tiny = (sizes > 0) & (sizes < TINY) & (len(sizes) < 10 or sizes.max() < 100 * TINY)
        if len(bad := np.flatnonzero((sizes > LARGE_OBSERVATION) | is_tiny)):
            is_picture = len(space.shape) == 3 and min(space.shape) <= 4
            yield Finding(
                "warning",
                "observation scale",
                f"{_listed(key, bad, sizes)}. Networks learn best from values of about 1.",
                "For an image, declare Box(0, 255, dtype=np.uint8)." if is_picture else "Set normalize: true.",
            )


def actions(sample: Sample, config: RunConfig) -> Iterator[Finding]:
    if not isinstance(space := sample.action_space, spaces.Box):
        return
    if not bounded_values(space).all():
        yield Finding("error", "action scale", f"Some of the actions in {space} have no bounds.", BOUND_ACTIONS)
        return
    low, high = (end.astype(float).ravel()[len(choices_of(space)) :] for end in (space.low, space.high))
    width = high - low
    is_odd = (width > WIDE_ACTIONS) | (width < NARROW_ACTIONS) | (np.abs(low + high) > 2)
    if (is_odd := is_odd & (width > 0)).any() and not config.hyperparams.get("rescale_actions"):
        index = is_odd.argmax()
        yield Finding(
            "warning",
            "action scale",
            f"An action runs from {low[index]:g} to {high[index]:g}, and PPO and A2C begin by trying about -1 to 1.",
            "Set rescale_actions: true. The env still gets its own units.",
        )


SIGNALS = (episodes, rewards, observations, actions)
