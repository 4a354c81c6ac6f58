"""The table of algorithms. No other module asks for an algorithm by name."""

import inspect
from dataclasses import dataclass
from typing import Any

from gymnasium import Space, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.core.imports import import_object

_ANY = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_CONTINUOUS = (spaces.Box,)
_DISCRETE = (spaces.Discrete,)
# SB3's convolutions don't fit a smaller image, such as MiniGrid's.
_SMALLEST_CNN_SIDE = 36
# The harness sets these itself.
_RESERVED = ("env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model", "action_noise")


@dataclass(frozen=True)
class AlgoSpec:
    stock: str
    actions: tuple[type, ...]
    compiled: str | None = None
    replays: bool = False
    masks: bool = False
    single_env: bool = False
    # The default policies for vector, image and Dict observations.
    policies: tuple[str, str, str] = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")

    @property
    def title(self) -> str:
        return self.stock.rpartition(".")[2]

    def stock_class(self) -> type[BaseAlgorithm]:
        return import_object(self.stock)

    def defaults(self) -> dict[str, Any]:
        """The algorithm's own settings, with SB3's default for each."""
        parameters = inspect.signature(self.stock_class()).parameters
        return {name: parameter.default for name, parameter in parameters.items() if name not in _RESERVED}

    def default_policy(self, observations: Space[Any]) -> str:
        is_image = is_image_space(observations) and sorted(observations.shape or ())[1] >= _SMALLEST_CNN_SIDE
        return self.policies[2 if isinstance(observations, spaces.Dict) else 1 if is_image else 0]


ALGORITHMS = {
    "a2c": AlgoSpec("stable_baselines3.A2C", _ANY, compiled="rl_zoo.algos.on_policy.CompiledA2C"),
    "ppo": AlgoSpec("stable_baselines3.PPO", _ANY, compiled="rl_zoo.algos.on_policy.CompiledPPO"),
    "trpo": AlgoSpec("sb3_contrib.TRPO", _ANY),
    "ppo_lstm": AlgoSpec(
        "sb3_contrib.RecurrentPPO", _ANY, policies=("MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy")
    ),
    "maskable_ppo": AlgoSpec("sb3_contrib.MaskablePPO", _ANY[1:], masks=True),
    "ars": AlgoSpec("sb3_contrib.ARS", _ANY[:2], single_env=True, policies=("MlpPolicy",) * 3),
    "dqn": AlgoSpec("stable_baselines3.DQN", _DISCRETE, replays=True),
    "qrdqn": AlgoSpec("sb3_contrib.QRDQN", _DISCRETE, replays=True),
    "ddpg": AlgoSpec("stable_baselines3.DDPG", _CONTINUOUS, replays=True),
    "td3": AlgoSpec("stable_baselines3.TD3", _CONTINUOUS, replays=True),
    "sac": AlgoSpec("stable_baselines3.SAC", _CONTINUOUS, replays=True),
    "tqc": AlgoSpec("sb3_contrib.TQC", _CONTINUOUS, replays=True),
    "crossq": AlgoSpec("sb3_contrib.CrossQ", _CONTINUOUS, replays=True, policies=("MlpPolicy",) * 3),
}
