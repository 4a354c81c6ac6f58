"""The table of algorithms. No other module asks for an algorithm by name."""

import inspect
from dataclasses import dataclass
from typing import Any

from gymnasium import Space, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig

_ANY = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_CONTINUOUS = (spaces.Box,)
_DISCRETE = (spaces.Discrete,)
# SB3's convolutions don't fit a smaller image, such as MiniGrid's.
_SMALLEST_CNN_SIDE = 36
# The harness sets these itself.
_RESERVED = ("env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model", "action_noise")
_PRIORITIES = ("prioritized_replay",)
_Q_KEYS = (*_PRIORITIES, "action_masks")
_DQN_KEYS = (*_Q_KEYS, "double_q", "dueling", "loss", "clip_reward", "max_grad_value", "exploration", "temperature")


@dataclass(frozen=True)
class AlgoSpec:
    stock: str
    actions: tuple[type, ...]
    compiled: str | None = None
    # Settings that SB3's class does not take, and its subclass that honours them on torch.
    extra_keys: tuple[str, ...] = ()
    extended: str | None = None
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
    "a2c": AlgoSpec("stable_baselines3.A2C", _ANY, compiled="rl_zoo.algos.compiled.on_policy.CompiledA2C"),
    "ppo": AlgoSpec("stable_baselines3.PPO", _ANY, compiled="rl_zoo.algos.compiled.on_policy.CompiledPPO"),
    "trpo": AlgoSpec("sb3_contrib.TRPO", _ANY),
    "ppo_lstm": AlgoSpec(
        "sb3_contrib.RecurrentPPO", _ANY, policies=("MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy")
    ),
    "maskable_ppo": AlgoSpec(
        "sb3_contrib.MaskablePPO",
        _ANY[1:],
        compiled="rl_zoo.algos.compiled.maskable_ppo.CompiledMaskablePPO",
        masks=True,
    ),
    "ars": AlgoSpec("sb3_contrib.ARS", _ANY[:2], single_env=True, policies=("MlpPolicy",) * 3),
    "dqn": AlgoSpec(
        "stable_baselines3.DQN",
        _DISCRETE,
        compiled="rl_zoo.algos.compiled.dqn.CompiledDQN",
        extra_keys=_DQN_KEYS,
        extended="rl_zoo.algos.dqn.learner.ExtendedDQN",
        replays=True,
    ),
    "qrdqn": AlgoSpec(
        "sb3_contrib.QRDQN",
        _DISCRETE,
        compiled="rl_zoo.algos.compiled.qrdqn.CompiledQRDQN",
        extra_keys=_Q_KEYS,
        extended="rl_zoo.algos.dqn.qrdqn.ExtendedQRDQN",
        replays=True,
    ),
    "ddpg": AlgoSpec(
        "stable_baselines3.DDPG",
        _CONTINUOUS,
        compiled="rl_zoo.algos.compiled.td3.CompiledDDPG",
        extra_keys=_PRIORITIES,
        extended="rl_zoo.algos.prioritized.PrioritizedDDPG",
        replays=True,
    ),
    "td3": AlgoSpec(
        "stable_baselines3.TD3",
        _CONTINUOUS,
        compiled="rl_zoo.algos.compiled.td3.CompiledTD3",
        extra_keys=_PRIORITIES,
        extended="rl_zoo.algos.prioritized.PrioritizedTD3",
        replays=True,
    ),
    "sac": AlgoSpec(
        "stable_baselines3.SAC",
        _CONTINUOUS,
        compiled="rl_zoo.algos.compiled.sac.CompiledSAC",
        extra_keys=_PRIORITIES,
        extended="rl_zoo.algos.prioritized.PrioritizedSAC",
        replays=True,
    ),
    "tqc": AlgoSpec("sb3_contrib.TQC", _CONTINUOUS, compiled="rl_zoo.algos.compiled.tqc.CompiledTQC", replays=True),
    "crossq": AlgoSpec("sb3_contrib.CrossQ", _CONTINUOUS, replays=True, policies=("MlpPolicy",) * 3),
}


def uses_masks(config: RunConfig) -> bool:
    return ALGORITHMS[config.algo].masks or bool(config.hyperparams.get("action_masks"))
