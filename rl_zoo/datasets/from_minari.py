"""Minari's datasets, read where they lie."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import read_setting
from rl_zoo.core.errors import ConfigError, ZooError, describe, require
from rl_zoo.core.spaces import describe_spaces
from rl_zoo.datasets.types import Dataset, Episode, Piece

METADATA = Path("data", "metadata.json")


def _env_settings(spec: Any) -> dict[str, Any]:
    """The arguments and wrappers of the recorded env, less the arguments that its registration gives anyway."""
    registered = gym.registry.get(spec.id)
    given = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps}
    usual = {**registered.kwargs, "max_episode_steps": registered.max_episode_steps} if registered else {}
    arguments = {key: value for key, value in given.items() if key != "render_mode" and value != usual.get(key)}
    wrappers = [{wrapper.entry_point.replace(":", "."): wrapper.kwargs or {}} for wrapper in spec.additional_wrappers]
    settings = {"env_kwargs": arguments, "env_wrapper": wrappers}
    return {key: read_setting(key, value) for key, value in settings.items() if value}


def _refuse_to_make_env(path: Path, metadata: dict[str, Any]) -> None:
    """Where a dataset lacks its spaces, Minari makes its env, from whichever code the dataset names."""
    if {"observation_space", "action_space"} <= metadata.keys():
        return
    spec = json.loads(metadata["env_spec"])
    usual = gym.registry.get(spec["id"])
    has_own_arguments = any(isinstance(value, str) and key != "render_mode" for key, value in spec["kwargs"].items())
    if usual is None or spec["entry_point"] != usual.entry_point or spec["additional_wrappers"] or has_own_arguments:
        raise ZooError(
            f"{path / METADATA} lacks observation_space and action_space, so Minari would run the code that it names. "
            "Save the dataset again with today's Minari, which records them."
        )


class MinariDataset(Dataset):
    def __init__(self, path: Path) -> None:
        self.path = path
        minari = require("minari", "minari", f"{path}, a Minari dataset,")
        try:
            metadata = json.loads((path / METADATA).read_bytes())
            _refuse_to_make_env(path, metadata)
            self.stored = metadata.get("env_spec")
            self._data = minari.MinariDataset(path / METADATA.parent)
            self.episodes = [
                self._describe(index, metadata)
                for index, metadata in enumerate(self._data.storage.get_episode_metadata(self._data.episode_indices))
            ]
            spec = self._data.env_spec
            self.config = RunConfig(env=spec.id, hyperparams=_env_settings(spec)) if spec else RunConfig(env="")
        except (OSError, ValueError, KeyError, TypeError, AssertionError, ImportError, ConfigError) as error:
            raise ZooError(f"Minari can't open {path} ({describe(error)}).") from None
        self.spaces = describe_spaces(self._data)

    def _describe(self, index: int, metadata: dict[str, Any]) -> Episode:
        score = metadata["rewards_sum"] if "rewards_sum" in metadata else self._data[index].rewards.sum()
        return Episode(int(metadata["total_steps"]), float(score))

    def read(self, episode: int) -> Iterator[Piece]:
        try:
            data = self._data[episode]
        except (OSError, ValueError, KeyError) as error:
            raise ZooError(f"Minari can't read episode {episode} of {self.path} ({describe(error)}).") from None
        yield Piece(data.observations, np.asarray(data.actions), data.rewards, bool(data.terminations[-1]))
