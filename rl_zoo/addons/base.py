"""The hooks of an add-on, and what the harness hands to it."""

from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons.extension import Extension
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import Reader
from rl_zoo.core.errors import BadValue
from rl_zoo.envs.builder import Role
from rl_zoo.envs.wrappers.general import Env
from rl_zoo.runs.run_dir import RunDir


class Refusal(BadValue):
    """The add-on can't work with this algorithm, env or setting. The user sees the message, with no traceback."""


@dataclass
class Context:
    """The run as an add-on sees it, and the harness's tools.

    :param config: the run's settings, with `algo`, `env`, `seed`, `hyperparams` and `with_hyperparams(...)`
    :param source: the zip that is being played or fine-tuned, if any. The add-on's saved files lie beside it.
    :param is_resumed: whether a resume point is about to be put back
    :param addons: all those of the run, in the order in which their hooks are called
    :param make_env: `(config, role, n_envs, seed, addons=())` gives another vector env
    :param make_model: `(config, env)` gives another learner, without moving the global generators
    :param load_agent: as `rl_zoo.load`
    :param model_state: a learner's weights, optimisers and counters, for `state_dict`
    :param load_model_state: puts those back
    :param evaluate: `(context, steps, seed)` scores the model over about so many steps, in a copy of the training env
    :ivar model: the SB3 model in training, from `start` on
    :ivar run: the run, with its folder in `run.path`, once learning has begun
    """

    config: RunConfig
    source: Path | None
    is_resumed: bool
    addons: list["Addon"]
    make_env: Callable[..., VecEnv]
    make_model: Callable[[RunConfig, VecEnv], BaseAlgorithm]
    load_agent: Callable[..., Any]
    model_state: Callable[[BaseAlgorithm], dict[str, Any]]
    load_model_state: Callable[[BaseAlgorithm, dict[str, Any]], None]
    evaluate: Callable[["Context", int, int], Any]
    model: Any = field(init=False, default=None)
    run: RunDir | None = field(init=False, default=None)

    def saved_file(self, name: str) -> Path | None:
        """The file that `Addon.files` wrote under this name beside `source`, if there is one."""
        path = self.source and RunDir.companion(self.source, name)
        return path if path and path.is_file() else None


def setting(default: Any, read: Reader) -> Any:
    """A field of an add-on that is a dataclass. Its reader joins the class's `readers`."""
    return field(default=default, metadata={"read": read})


class Addon:
    """Every hook is optional. The settings in the config are the constructor's arguments, and it should only keep them.

    Resume points pickle the attributes, unless the class has `state_dict` and `load_state_dict`. They are put back
    after `start`, and before the first `drive`.

    :cvar goes_last: whether its hooks follow those of the others, wherever the config lists it
    :cvar allows_chunks: whether many steps may be taken at once. Its vec wrappers must then not read the model.
    :ivar context: is set before `wrap_vec`
    """

    # How settings are read and checked, by name, before the constructor gets them.
    readers: ClassVar[Mapping[str, Reader]] = {}
    goes_last: ClassVar[bool] = False
    allows_chunks: ClassVar[bool] = False
    context: Context

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, value in list(vars(cls).items()):
            if isinstance(value, Field) and "read" in value.metadata:
                cls.readers = {**cls.readers, name: value.metadata["read"]}

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        """Raise Refusal if training can't work. No env exists yet: refuse one in `wrap_vec` or `start`."""
        if changes_batches(self) and not issubclass(algorithm, OffPolicyAlgorithm):
            raise Refusal(f"it changes replayed batches, and {config.algo} has no replay buffer. Use dqn, sac or td3.")

    def wrap_env(self, env: Env, role: Role) -> Env:
        """Wrap one env, outside `env_wrapper`. `role` is `train` or `evaluate`, which includes enjoy and video.

        The env may live in a worker process, so this is called on a new add-on that has its settings and no context.
        """
        return env

    def wrap_vec(self, env: VecEnv, role: Role) -> VecEnv:
        """Wrap a vector env, outside `vec_env_wrapper` and inside `normalize` and `frame_stack`."""
        return env

    def start(self) -> None:
        """Set up for training, in a new run and a resumed one. `context.model` exists, and the run folder may not."""

    def callbacks(self) -> list[BaseCallback]:
        """SB3 callbacks for the model. They go before the user's."""
        return []

    def extension(self) -> Extension | None:
        """A change to the algorithm's losses, with any networks and columns that it needs. Called after `start`."""
        return None

    def on_batch(self, batch: Any) -> Any:
        """Return the batch that an off-policy update should use in place of this one. Change it with `_replace`."""
        return batch

    def drive(self) -> None:
        """Take the loop for a while, as for another learner's turn. Called before each rollout of the model."""

    def files(self) -> dict[str, bytes]:
        """What to write beside each saved model: `icm.pt` goes beside `best_model.zip` as `best_model.icm.pt`."""
        return {}

    def close(self) -> None:
        """Release what `start` opened, however training ends."""


def changes_losses(addon: Addon) -> bool:
    return type(addon).extension is not Addon.extension


def changes_batches(addon: Addon) -> bool:
    return type(addon).on_batch is not Addon.on_batch
