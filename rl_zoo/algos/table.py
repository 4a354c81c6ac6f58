"""The table of algorithms. No other module asks for an algorithm by name. Importing it does not import torch."""

import dataclasses
import inspect
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from gymnasium import Space, spaces

from rl_zoo.config.imports import canonical_path, import_object, path_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.user_modules import extend_import_path
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean
from rl_zoo.core.libraries import is_stock
from rl_zoo.core.spaces import choices_of

_ANY = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_CONTINUOUS = (spaces.Box,)
_DISCRETE = (spaces.Discrete,)
# SB3's convolutions don't fit a smaller image, such as MiniGrid's.
_SMALLEST_CNN_SIDE = 36
# The harness sets these itself.
_RESERVED = ("env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model", "action_noise", "self")
# The methods by which a subclass of one of our algorithms changes what it learns.
LOSSES = ("loss", "actor_loss", "critic_loss")
_PRIORITIES = ("prioritized_replay",)
_DELAY_KEYS = ("policy_delay", "qf_learning_rate")
_Q_KEYS = (*_PRIORITIES, "action_masks")
_DQN_KEYS = (*_Q_KEYS, "double_q", "dueling", "loss", "clip_reward", "max_grad_value", "exploration", "temperature")


def constructor_parameters(kind: type) -> dict[str, Any]:
    """Those of a constructor with their defaults, and those of the constructors that it passes `**kwargs` on to."""
    found: dict[str, Any] = {}
    for base in [base for base in kind.__mro__ if "__init__" in vars(base)]:
        parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
        named = [part for part in parameters if part.kind not in (part.VAR_POSITIONAL, part.VAR_KEYWORD)]
        found |= {part.name: part.default for part in named if part.name not in (*found, *_RESERVED)}
        if not any(part.kind is part.VAR_KEYWORD for part in parameters):
            break
    return found


@dataclasses.dataclass(frozen=True)
class AlgoSpec:
    """All that the harness knows of an algorithm. Classes are given as dotted paths, and imported when needed."""

    stock: str
    actions: tuple[type, ...]
    # Our subclass of it, which the compiled engine can run, and the further settings that it takes.
    ours: str | None = None
    extra_keys: tuple[str, ...] = ()
    replays: bool = False
    masks: bool = False
    single_env: bool = False
    # The default policies for vector, image and Dict observations.
    policies: tuple[str, str, str] = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")
    # The critics' default layers, where those are large enough to count when memory and a device are chosen.
    critic_widths: tuple[int, ...] = (64, 64)
    # Policies beyond those of its class, by name.
    more_policies: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # A user's subclass of `stock`.
    subclass: type | None = None
    # Whether it can train a StructuredPolicy, which mixed actions need.
    structured: bool = False
    # Its policies for `critic_only` and for `action_items`, in `rl_zoo.policies`.
    asymmetric: str | None = None
    pointer: str | None = None

    @property
    def title(self) -> str:
        return self.subclass.__name__ if self.subclass else self.stock.rpartition(".")[2]

    @property
    def base(self) -> str:
        """The name under which its tuned settings and its default search space are found."""
        return next((name for name, spec in ALGORITHMS.items() if spec.stock == self.stock and not spec.subclass), "")

    def base_class(self) -> Any:
        return import_object(self.stock)

    def stock_class(self) -> Any:
        """The class as SB3 or the user wrote it."""
        return self.subclass or self.base_class()

    def defaults(self) -> dict[str, Any]:
        """The algorithm's own settings, with the default of each."""
        return constructor_parameters(self.stock_class())

    def own_keys(self) -> set[str]:
        """The settings that its class has beyond those of a built-in algorithm."""
        return self.defaults().keys() - (constructor_parameters(self.base_class()) if self.base else ())

    def has_own(self, *methods: str) -> bool:
        """Whether the user's subclass overrides any of them."""
        return not is_stock(self.subclass, *(name for name in methods if hasattr(self.subclass, name)))

    def has_our_base(self) -> bool:
        """Whether the user's subclass is built on a class of `rl_zoo.sb3`."""
        return bool(self.subclass and self.ours and issubclass(self.subclass, import_object(self.ours)))

    def clashes(self) -> list[str]:
        """The names that a subclass of SB3's class has added, and to which our class gives another meaning."""
        if not (self.subclass and self.ours) or self.has_our_base():
            return []
        return sorted(set(dir(self.subclass)) & set(dir(import_object(self.ours))) - set(dir(self.base_class())))

    def can_choose(self, actions: Space[Any]) -> bool:
        return self.structured if choices_of(actions) else isinstance(actions, self.actions)

    def default_policy(self, observations: Space[Any]) -> str:
        from stable_baselines3.common.preprocessing import is_image_space

        is_image = is_image_space(observations) and sorted(observations.shape or ())[1] >= _SMALLEST_CNN_SIDE
        return self.policies[2 if isinstance(observations, spaces.Dict) else 1 if is_image else 0]


_STRUCTURED: Any = {"structured": True, "asymmetric": "StructuredPolicy", "pointer": "sets.PointerPolicy"}
ALGORITHMS = {
    "a2c": AlgoSpec("stable_baselines3.A2C", _ANY, ours="rl_zoo.algos.a2c.A2C", **_STRUCTURED),
    "ppo": AlgoSpec("stable_baselines3.PPO", _ANY, ours="rl_zoo.algos.ppo.PPO", **_STRUCTURED),
    "trpo": AlgoSpec("sb3_contrib.TRPO", _ANY),
    "ppo_lstm": AlgoSpec(
        "sb3_contrib.RecurrentPPO",
        _ANY,
        ours="rl_zoo.algos.recurrent_ppo.RecurrentPPO",
        extra_keys=("action_masks",),
        policies=("MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy"),
    ),
    "maskable_ppo": AlgoSpec(
        "sb3_contrib.MaskablePPO",
        _ANY[1:],
        ours="rl_zoo.algos.maskable_ppo.MaskablePPO",
        masks=True,
        pointer="sets.MaskablePointerPolicy",
    ),
    "ars": AlgoSpec("sb3_contrib.ARS", _ANY[:2], single_env=True, policies=("MlpPolicy",) * 3),
    "dqn": AlgoSpec(
        "stable_baselines3.DQN",
        _DISCRETE,
        ours="rl_zoo.algos.dqn.DQN",
        extra_keys=_DQN_KEYS,
        pointer="sets.PointerDQNPolicy",
        replays=True,
    ),
    "qrdqn": AlgoSpec(
        "sb3_contrib.QRDQN",
        _DISCRETE,
        ours="rl_zoo.algos.qrdqn.QRDQN",
        extra_keys=_Q_KEYS,
        replays=True,
    ),
    "ddpg": AlgoSpec(
        "stable_baselines3.DDPG",
        _CONTINUOUS,
        ours="rl_zoo.algos.td3.DDPG",
        extra_keys=_PRIORITIES,
        replays=True,
    ),
    "td3": AlgoSpec(
        "stable_baselines3.TD3",
        _CONTINUOUS,
        ours="rl_zoo.algos.td3.TD3",
        extra_keys=_PRIORITIES,
        replays=True,
    ),
    "sac": AlgoSpec(
        "stable_baselines3.SAC",
        _CONTINUOUS,
        ours="rl_zoo.algos.sac.SAC",
        extra_keys=(*_PRIORITIES, *_DELAY_KEYS),
        more_policies={"DroQPolicy": "rl_zoo.policies.DroQPolicy", "SimbaPolicy": "rl_zoo.policies.SimbaPolicy"},
        asymmetric="AsymmetricPolicy",
        replays=True,
    ),
    "tqc": AlgoSpec(
        "sb3_contrib.TQC",
        _CONTINUOUS,
        ours="rl_zoo.algos.tqc.TQC",
        extra_keys=_DELAY_KEYS,
        more_policies={"DroQPolicy": "rl_zoo.policies.DroQTQCPolicy", "SimbaPolicy": "rl_zoo.policies.SimbaTQCPolicy"},
        asymmetric="AsymmetricTQCPolicy",
        replays=True,
    ),
    "crossq": AlgoSpec(
        "sb3_contrib.CrossQ",
        _CONTINUOUS,
        ours="rl_zoo.algos.crossq.CrossQ",
        critic_widths=(1024, 1024),
        replays=True,
        policies=("MlpPolicy",) * 3,
    ),
    "xqc": AlgoSpec(
        "rl_zoo.algos.xqc.XQC",
        _CONTINUOUS,
        ours="rl_zoo.algos.xqc.XQC",
        replays=True,
        policies=("MlpPolicy", "MlpPolicy", "MultiInputPolicy"),
    ),
}


_BUILT_IN = {"recurrentppo": "ppo_lstm", **{name.replace("_", ""): name for name in ALGORITHMS}}
# For a class that is built on none of those.
_SKELETONS = (
    AlgoSpec("stable_baselines3.common.on_policy_algorithm.OnPolicyAlgorithm", _ANY),
    AlgoSpec("stable_baselines3.common.off_policy_algorithm.OffPolicyAlgorithm", _ANY, replays=True),
)


@cache
def _spec_of_class(kind: Any) -> AlgoSpec:
    """The row of its nearest base class."""
    rows = {spec.base_class(): spec for spec in (*_SKELETONS, *ALGORITHMS.values()) if not spec.subclass}
    spec = next((rows[base] for base in getattr(kind, "__mro__", ()) if base in rows), None)
    if spec is None:
        raise BadValue(f"{kind!r} is not an SB3 algorithm. Subclass one, or OnPolicyAlgorithm or OffPolicyAlgorithm.")
    if kind in rows or (spec.ours and kind is import_object(spec.ours)):
        return spec
    spec = dataclasses.replace(spec, subclass=kind)
    # Our extra settings would be lost on a class that has its own update, or its own argument of that name.
    is_open = not (spec.has_own("train") or spec.clashes())
    return dataclasses.replace(
        spec, extra_keys=tuple(key for key in spec.extra_keys if is_open and key not in spec.defaults())
    )


def register_algorithm(name: str, algorithm: type) -> None:
    """Give a subclass of an SB3 algorithm a name, which `rl_zoo.train` and `--algo` then take.

    It gets the tuned settings and the search space of its base class, and its own arguments are settings too.
    """
    if not re.fullmatch(r"\w[\w-]*", name) or _spelling(name) in (*_BUILT_IN, "her", "auto"):
        raise ConfigError(f"'{name}' can't name an algorithm. Use letters, digits and '_', and no built-in name.")
    ALGORITHMS[name] = _spec_of_class(algorithm)


def _spelling(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def algorithm_name(typed: str) -> str:
    """The name that the runs of an algorithm go by, from its name in any spelling or from the path of its class."""
    module, _, name = typed.strip().replace(":", ".").rpartition(".")
    if _spelling(name) not in _BUILT_IN:
        return name
    if not module or module.startswith(("stable_baselines3", "sb3", "rl_zoo.")):
        return _BUILT_IN[_spelling(name)]
    return re.split(r"[./\\]", module.removesuffix(".py"))[-1] + f"_{name}"


def with_algorithm_resolved(config: RunConfig) -> RunConfig:
    """With a name in `algo`, and the path of the user's class in `algo_class`."""
    name, path = algorithm_name(config.algo), config.algo_class
    if config.algo.endswith(".py"):
        raise BadValue(f"Name the algorithm in that file too: {config.algo}:MyPPO")
    if re.search("[.:]", config.algo):
        path = canonical_path(config.algo) if _spec_of_class(import_object(config.algo)).subclass else ""
    elif name in ALGORITHMS:
        path = path_of(ALGORITHMS[name].subclass) or ""
    config = dataclasses.replace(config, algo=name, algo_class=path)
    algorithm_of(config)
    return config


def algorithm_of(config: RunConfig) -> AlgoSpec:
    if config.algo_class:
        extend_import_path(config.import_paths)
        return _spec_of_class(import_object(config.algo_class))
    if config.algo.lower() == "her":
        raise BadValue(
            "HER is a replay buffer. Use --algo tqc, sac, td3, ddpg or dqn, with replay_buffer_class: HerReplayBuffer."
        )
    if config.algo not in ALGORITHMS:
        raise BadValue(
            f"There is no algorithm '{config.algo}'.{did_you_mean(config.algo, ALGORITHMS)} Use auto, one of "
            f"{', '.join(sorted(ALGORITHMS))}, path/to/file.py:Class, or a name given with rl_zoo.register_algorithm."
        )
    return ALGORITHMS[config.algo]


def without_own_keys(config: RunConfig) -> RunConfig:
    """Without the settings that a user's algorithm adds, whose names may be those of some of ours."""
    spec = algorithm_of(config)
    own = spec.own_keys() if spec.subclass and spec.base else ()
    return dataclasses.replace(
        config, hyperparams={key: part for key, part in config.hyperparams.items() if key not in own}
    )


def uses_masks(config: RunConfig) -> bool:
    return algorithm_of(config).masks or bool(without_own_keys(config).hyperparams.get("action_masks"))
