"""Population-based training's choices (Jaderberg et al. 2017): what may vary, who copies whom, and how it changes."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from optuna.distributions import IntDistribution
from optuna.samplers import RandomSampler

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.yaml_io import Document
from rl_zoo.core.errors import ConfigError
from rl_zoo.search.space import Dimension, Space, build_space, default_entries

FACTORS = (0.8, 1.2)
RESAMPLE_CHANCE = 0.25
# The share of the population that is replaced in each round, and the share that it copies.
TRUNCATION = 0.25

# Settings that can change under a learner without changing the shape of its weights or of its replay buffer.
_CHANGEABLE = (
    "learning_rate", "gamma", "gae_lambda", "vf_coef", "max_grad_norm", "clip_range", "clip_range_vf", "n_epochs",
    "batch_size", "target_kl", "n_critic_updates", "delta_std", "n_top", "tau", "train_freq", "gradient_steps",
    "target_update_interval", "exploration_fraction", "exploration_final_eps", "policy_delay", "target_policy_noise",
    "target_noise_clip", "top_quantiles_to_drop_per_net",
)  # fmt: skip
_CHANGEABLE_ON_POLICY = ("n_steps", "ent_coef")

# A member's place in the space, by key. None stands for the config's own value, where that lies outside.
Point = dict[str, Any]


def changeable_keys(config: RunConfig) -> list[str]:
    spec = algorithm_of(config)
    keys = [key for key in (*_CHANGEABLE, *(() if spec.replays else _CHANGEABLE_ON_POLICY)) if key in spec.defaults()]
    return keys + ["noise_std"] * bool(config.hyperparams.get("noise_type"))


def mutation_space(config: RunConfig, document: Document | None, pins: Collection[str]) -> Space:
    """By default, the ranges of the search's default space that can change during training."""
    keys = changeable_keys(config)
    defaults = {key: part for key, part in default_entries(config).items() if key in keys and isinstance(part[0], dict)}
    space = build_space(config, defaults, document, pins)
    for dimension in space:
        if dimension.key not in keys:
            raise ConfigError(
                f"{dimension.place}: {dimension.key} can't change during training. These can: {', '.join(keys)}."
            )
    return space


def sample(dimension: Dimension, generator: np.random.Generator) -> Any:
    sampler: Any = RandomSampler(int(generator.integers(2**31)))
    return sampler.sample_independent(None, None, dimension.name, dimension.distribution)


def perturb(dimension: Dimension, param: Any, generator: np.random.Generator) -> Any:
    """Mostly a near value: a range's is scaled, and a list's gives way to its neighbour."""
    if param is None or generator.random() < RESAMPLE_CHANCE:
        return sample(dimension, generator)
    is_up = bool(generator.integers(2))
    values: Any = dimension.distribution
    if dimension.choices:
        index = int(values.to_internal_repr(param)) + (1 if is_up else -1)
        return values.choices[min(max(index, 0), len(values.choices) - 1)]
    change = abs(param * (FACTORS[is_up] - 1))
    if values.step is not None:
        change = max(round(change / values.step), 1) * values.step
    moved = min(max(param + (change if is_up else -change), values.low), values.high)
    return int(moved) if isinstance(values, IntDistribution) else float(moved)


def choose_parents(scores: Sequence[float | None], generator: np.random.Generator) -> list[int]:
    """The member that each goes on from: itself or, if it is among the worst or has failed, one of the best."""
    values = np.array([-np.inf if score is None else score for score in scores])
    shuffled = generator.permutation(len(values))
    ranking = shuffled[np.argsort(-values[shuffled], kind="stable")].tolist()
    count = max(int(len(values) * TRUNCATION), 1)
    strong = [index for index in ranking[:count] if scores[index] is not None]
    parents = list(range(len(values)))
    for index in ranking:
        if index in ranking[-count:] or scores[index] is None:
            parent = int(generator.choice(strong))
            parents[index] = parent if values[parent] > values[index] else index
    return parents
