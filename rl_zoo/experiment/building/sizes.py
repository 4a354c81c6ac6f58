"""How large a run will be, judged from its settings before anything is built. Estimates err on the low side."""

import contextlib
import dataclasses
import itertools
import math
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import AlgoSpec, algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import flatten
from rl_zoo.core.console import size_text
from rl_zoo.core.errors import ConfigError, brief
from rl_zoo.core.machine import free_memory, used_memory
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.batches.vec_env import BatchVecEnv
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.replay.buffers import transition_bytes

_FLOAT = 4
# What a worker process holds of its own, beside the libraries that it shares.
_WORKER_BYTES = 20_000_000
# From this many envs on, a few are made first and weighed.
_MANY_ENVS, _SAMPLE_ENVS = 512, 8


def has_images(space: spaces.Space[Any]) -> bool:
    return any(map(is_image_space, space.values() if isinstance(space, spaces.Dict) else [space]))


class Sizes:
    """:param settings: flat, as `flatten` gives them"""

    def __init__(self, spec: AlgoSpec, settings: dict[str, Any], env: VecEnv) -> None:
        self.spec, self.env = spec, env
        self.settings = {**self.spec.defaults(), **settings}
        self.n_envs = env.num_envs if "n_envs" in settings else 1
        self.is_continuous = isinstance(env.action_space, spaces.Box)
        self.n_critics = self._policy("n_critics", 1) if self.spec.replays else 1
        self.n_quantiles = self._policy("n_quantiles", 1)
        is_recurrent = "Lstm" in self.spec.policies[0]
        self.lstm = self._policy("lstm_hidden_size", 256) * is_recurrent, self._policy("n_lstm_layers", 1)

    def _policy(self, key: str, default: Any) -> Any:
        value = self.settings.get(f"policy_kwargs.{key}")
        return value if isinstance(value, type(default)) else default

    def _networks(self) -> list[tuple[int, list[int]]]:
        """For each kind of network: how many there are, and the widths from its input to its output."""
        seen = self.env.observation_space
        is_extracted = has_images(seen) and "mlp" not in str(self.settings["policy"]).lower()
        is_extracted |= "policy_kwargs.features_extractor_class" in self.settings
        n_features = 1 if is_extracted else int(get_flattened_obs_dim(seen))
        n_inputs = self.lstm[0] or self._policy("features_extractor_kwargs.features_dim", n_features)
        n_actions = spaces.flatdim(self.env.action_space)
        shared = self._policy("net_arch", [64, 64])
        actor = [n_inputs, *self._policy("net_arch.pi", shared), n_actions]
        widths = self._policy("net_arch", list(self.spec.critic_widths))
        critic = [n_inputs, *self._policy("net_arch.qf", self._policy("net_arch.vf", widths)), self.n_quantiles]
        if self.spec.replays and not self.is_continuous:
            return [(1, [n_inputs, *shared, n_actions * self.n_quantiles])]
        return [(1, actor)] if "n_delta" in self.settings else [(1, actor), (self.n_critics, critic)]

    def weights(self) -> int:
        dense = sum(n * math.prod(pair) for n, widths in self._networks() for pair in itertools.pairwise(widths))
        width, layers = self.lstm
        return int(dense + 4 * width**2 * (2 * layers - 1))

    def needs(self, on_cpu: bool) -> dict[str, int]:
        """Bytes of the machine's memory, by what they are for. The replay buffer has a check of its own."""
        settings, env, network = self.settings, self.env, self.weights() * _FLOAT
        if "n_delta" in settings:
            # Each direction, and the two candidates that it gives.
            return {"the candidates' weights": network * (1 + 3 * settings["n_delta"] * on_cpu)}
        step = transition_bytes(env.observation_space, env.action_space, 1)
        rows = 0 if self.spec.replays else settings.get("n_steps", 1) * self.n_envs
        batch = settings.get("batch_size") or rows
        # An update holds each layer's outputs, each pair of quantiles, and the steps of each n-step return.
        floats = sum(n * sum(widths) for n, widths in self._networks())
        floats += (self.n_critics * self.n_quantiles) ** 2 if self.n_quantiles > 1 else 0
        floats += 2 * settings.get("n_steps", 1) * self.spec.replays
        return {
            # With its gradients, and the optimiser's state.
            "the network": network * (3 if on_cpu else 1),
            "a rollout": rows * (step + 4 * math.prod(self.lstm) * _FLOAT),
            "an update": min(batch, rows or batch) * (step + floats * _FLOAT * on_cpu),
        }


def _refusal(config: RunConfig, key: str, value: object, need: int, purpose: str) -> ConfigError:
    return config.error(
        key.partition(".")[0],
        f"{key}: {brief(value)} needs at least {size_text(need)} for {purpose}, and {size_text(free_memory())} is "
        "free. Lower it, or go on anyway with --ignore-memory-check.",
    )


def check_model_fits(config: RunConfig, env: VecEnv, on_cpu: bool) -> None:
    settings = flatten(config.hyperparams)

    def needs(without: str = "") -> dict[str, int]:
        kept = {key: value for key, value in settings.items() if key != without}
        parts = Sizes(algorithm_of(config), kept, env).needs(on_cpu)
        # A model that learns from a dataset has a budget of one step, and collects no rollout.
        return {**parts, "a rollout": 0} if settings.get("n_timesteps") == 1 else parts

    parts = needs()
    if sum(parts.values()) > free_memory() and not config.ignore_memory_check:
        # The setting whose default would save the most.
        sized = [key for key, value in settings.items() if isinstance(value, int | list)]
        savings = {key: sum(parts.values()) - sum(needs(without=key).values()) for key in sized}
        key = max(savings, key=savings.__getitem__)
        if savings[key] < sum(parts.values()) / 2 and settings.get("frame_stack"):
            key = "frame_stack"
        elif not savings[key]:
            key = "n_steps" if parts.get("a rollout") else "batch_size"
        value = {**algorithm_of(config).defaults(), **settings}.get(key)
        raise _refusal(config, key, value, sum(parts.values()), max(parts, key=parts.__getitem__))


def _bytes_per_env(config: RunConfig) -> int:
    hyperparams = {key: value for key, value in config.hyperparams.items() if key not in ("addons", "n_envs")}
    local = dataclasses.replace(config, vec_env="dummy", n_workers=0, hyperparams=hyperparams)
    # The first also pays for imports.
    with random_state_kept(), contextlib.closing(make_env(local, "train", 1, config.seed)) as first:
        step = transition_bytes(first.observation_space, first.action_space, 1)
        if isinstance(base_of(first), BatchVecEnv):
            # Its sub-envs can't be weighed apart from what they share.
            return step
        before = used_memory()
        with contextlib.closing(make_env(local, "train", _SAMPLE_ENVS, config.seed)):
            return max((used_memory() - before) // _SAMPLE_ENVS, step)


def check_envs_fit(config: RunConfig) -> None:
    counts = {"n_envs": config.n_envs, "n_eval_envs": config.n_eval_envs * (config.eval_freq >= 0)}
    if config.ignore_memory_check:
        return
    n_workers = sum(min(config.n_workers or count, count) for count in counts.values()) * config.has_workers
    need = n_workers * _WORKER_BYTES
    if sum(counts.values()) >= _MANY_ENVS and need <= free_memory() and not family_of(config.env).is_shared:
        need += _bytes_per_env(config) * sum(counts.values())
    if need > free_memory():
        key = max(counts, key=counts.__getitem__)
        raise _refusal(config, key, counts[key], need, "the envs and their processes" if n_workers else "the envs")
