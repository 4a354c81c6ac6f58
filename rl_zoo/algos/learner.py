"""What all our algorithms have in common. Each is written once, in torch, and the compiler runs it where it can."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback
from torch import Tensor, nn
from torch.optim import Optimizer

from rl_zoo.algos.engine import KERNELS, Engine
from rl_zoo.algos.metrics import Metrics, UpdateLog
from rl_zoo.algos.table import LOSSES
from rl_zoo.compiler import descent
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.compiler.function import as_arrays
from rl_zoo.compiler.noise import Source
from rl_zoo.compiler.recorder import current_recorder, preset, unrecorded
from rl_zoo.compiler.recording import Recording
from rl_zoo.core.errors import NOT_FINITE_ADVICE, NotFinite, describe
from rl_zoo.core.libraries import is_stock
from rl_zoo.core.process.startup import torch_compiler_skipped
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.engine.warm_up import warm_up

# On a larger batch, torch's cost of a call no longer matters to `predict`.
_MAX_PREDICTED = 64
_NOISE = ("exploration_mat", "exploration_matrices")


@contextlib.contextmanager
def in_mode(policy: Any, *, training: bool) -> Iterator[None]:
    """As SB3 has the policy for an update, or for acting."""
    with unrecorded():
        modes, was_training = [(vars(module), module.training) for module in policy.modules()], policy.training
        kinds, names = set(map(type, policy.modules())), ("train", "set_training_mode")
        is_plain = all(is_stock(kind, *(name for name in names if hasattr(kind, name))) for kind in kinds)
        if is_plain and current_recorder() is not None:
            policy.set_training_mode(not training)
            opposite = [module for module in policy.modules() if module.training != training]
            policy.set_training_mode(training)
            for module in [module for module in opposite if module.training == training]:
                preset(module, "training")
    # A user's own methods may set more than the modes, so a recording must see them.
    with unrecorded() if is_plain else contextlib.nullcontext():
        policy.set_training_mode(training)
    try:
        yield
    finally:
        if not is_plain:
            policy.set_training_mode(was_training)
        for attributes, mode in modes:
            attributes["training"] = mode


@torch.no_grad()
def polyak_update(online: nn.Module, target: nn.Module, tau: float) -> None:
    """The running statistics are copied whole, as in SB3."""
    for source, follower in zip(online.parameters(), target.parameters(), strict=True):
        follower.copy_(follower * (1 - tau) + source * tau)
    for (name, statistic), copied in zip(online.named_buffers(), target.buffers(), strict=True):
        if "running_" in name:
            copied.copy_(statistic)


def examples_of(space: spaces.Space[Any], count: int) -> Any:
    """A batch on which to record a function before there is a real one."""

    def sample(part: spaces.Space[Any]) -> np.ndarray:
        (own := copy.deepcopy(part)).seed(0)
        rows = np.array([own.sample() for _ in range(min(count, 16))])
        return np.resize(rows.clip(-3, 3) if rows.dtype.kind == "f" else rows, (count, *rows.shape[1:]))

    return map_parts(sample, space)


def _batch_length(observations: Any, space: spaces.Space[Any]) -> int:
    """How many there are, if they are arrays in just the shape that a vec env gives. Otherwise 0."""
    if isinstance(space, spaces.Dict):
        is_dict = isinstance(observations, dict) and len(observations) == len(space)
        return min(_batch_length(observations.get(key), part) for key, part in space.items()) if is_dict else 0
    is_batch = isinstance(observations, np.ndarray) and observations.ndim > 0 and observations.shape[1:] == space.shape
    return len(observations) if is_batch else 0


class Learner(BaseAlgorithm):
    """Goes before an SB3 class. A subclass writes `_gradient_step`, from losses that a user can override."""

    policy: Any
    # The class that collects for it in chunks.
    _chunks_class: Any
    # Only within an update.
    _update_log: UpdateLog | None = None
    # For the parameters that a subclass has added, and has given to no optimiser.
    added_optimizer: Optimizer | None = None
    # Whether it draws the normal numbers that SB3 would, and whether its counters move with each update.
    _is_off_policy = False
    # Whether its actions depend on the observation alone.
    _is_memoryless = True

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_engine", "added_optimizer", "_loaded_modules"]

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self)

    @torch_compiler_skipped()
    def _setup_model(self) -> None:
        # A subclass's own `_setup_model` is about to replace the networks of its own that `load` has just read.
        self._loaded_modules = {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}
        super()._setup_model()  # type: ignore[safe-super]

    @torch_compiler_skipped()
    def set_parameters(self, *args: Any, **kwargs: Any) -> None:
        for name, loaded in vars(self).pop("_loaded_modules", {}).items():
            getattr(self, name).load_state_dict(loaded.state_dict())
        super().set_parameters(*args, **kwargs)

    @torch_compiler_skipped()
    def get_parameters(self) -> dict[str, dict[Any, Any]]:
        return super().get_parameters()

    def _has_own_loss(self) -> bool:
        return not is_stock(type(self), *(name for name in LOSSES if hasattr(type(self), name)))

    @torch_compiler_skipped()
    def _adopt_added_parameters(self) -> None:
        named = nn.ModuleDict({name: part for name, part in vars(self).items() if isinstance(part, nn.Module)})
        found = [*named.named_parameters(), *((k, x) for k, x in vars(self).items() if isinstance(x, nn.Parameter))]
        holders = [*vars(self).values(), *(x for module in named.modules() for x in vars(module).values())]
        taken = set(descent.parameters_of(part for part in holders if isinstance(part, Optimizer)))
        if added := [part for name, part in found if part not in taken and "target" not in name]:
            policy = self.policy
            self.added_optimizer = policy.optimizer_class(added, lr=self.lr_schedule(1), **policy.optimizer_kwargs)

    def start_engine(self, is_compiled: bool = True) -> None:
        """Load the kernels, or compile them. Raises Unsupported if the engine can't be used at all."""
        if self._has_own_loss() and self.added_optimizer is None:
            self._adopt_added_parameters()
        self._engine.start(False, self._is_off_policy)
        if is_compiled and self.device.type != "cpu":
            raise Unsupported(f"the device is {self.device.type} (the kernels need the device 'cpu')")
        try:
            warm_up(KERNELS if is_compiled else (), self._engine.say)
        except Exception as error:  # numba, LLVM and the cache each fail in their own ways.
            raise Unsupported(f"compiling failed ({describe(error)[:160]})") from None
        self._engine.setting.is_compiled = is_compiled

    def compile(self) -> tuple[list[str], list[str]]:
        """Record on made-up batches, and change nothing. Returns why torch must act, and why it must update."""
        with random_state_kept(), in_mode(self.policy, training=False):
            with self._engine.refusals() as acting:
                self._record_acting(examples_of(self.observation_space, self.n_envs))
            with self._engine.refusals() as updating:
                self._record_updates()
        return acting, updating

    def _record_acting(self, observations: Any) -> object:
        raise NotImplementedError

    def _record_updates(self) -> object:
        raise NotImplementedError

    def _setup_learn(self, total_timesteps: int, callback: MaybeCallback = None, *args: Any, **kwargs: Any) -> Any:
        result = super()._setup_learn(total_timesteps, callback, *args, **kwargs)
        if not self._engine.has_started:
            try:
                self.start_engine()
            except Unsupported as reason:
                self._engine.refuse(str(reason))
        self._engine.setting.sealed = object() if self._engine.is_sealed else None
        self._check_step(self._last_obs)
        return result

    def _check_step(self, observations: Any, rewards: Any = (), infos: Iterable[dict[str, Any]] = ()) -> None:
        if self._engine.checks_env:
            seen = [observations, *(info["terminal_observation"] for info in infos if "terminal_observation" in info)]
            parts = [np.asarray(part) for whole in seen if whole is not None for part in parts_of(whole).values()]
            floats = [part for part in parts if part.dtype.kind == "f"]
            for what, arrays in (("a reward", [rewards]), ("an observation", floats)):
                if not all(np.isfinite(array).all() for array in arrays):
                    when = f"at step {self.num_timesteps:,}"
                    raise NotFinite(f"The env gave {what} that is NaN or infinite {when}. {NOT_FINITE_ADVICE}")

    def _is_stock_below(self, name: str) -> bool:
        """Whether SB3's own method, which ours replaces, has not been patched. If it has, it runs."""
        below = super(Learner, self)  # noqa: UP008
        if not (is_unchanged := is_stock(below, name)):
            self._engine.refuse(f"SB3's {name} is patched")
        return is_unchanged

    def _gradient_step(self, batch: Any, *schedule: bool) -> None:
        """One gradient step."""
        raise NotImplementedError

    def _logged_update(self, batch: Any, *schedule: bool) -> Metrics:
        log, logger = UpdateLog(), {"_logger": vars(self)["_logger"]} if "_logger" in vars(self) else {}
        vars(self).update(_logger=log, _update_log=log)
        preset(self, "_logger")
        try:
            with in_mode(self.policy, training=True):
                self._gradient_step(batch, *schedule)
        finally:
            del self._update_log
            vars(self).update(logger) if logger else vars(self).pop("_logger")
        return log.metrics(self.device)

    def _log_metrics(self, **values: Any) -> None:
        for name, value in values.items() if self._update_log else ():
            self.logger.record(f"train/{name}", value)

    def _loss_named(self, name: str, batch: Any) -> Tensor:
        """By the class's method, as a model may have a setting of the same name."""
        method = vars(self).get(name)
        loss = method(batch) if callable(method) else getattr(type(self), name)(self, batch)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            kind = f"a tensor of the shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise TypeError(f"{type(self).__name__}.{name} must return a tensor of one number, and returned {kind}.")
        return loss

    def _with_added(self, *optimizers: Optimizer | None) -> list[Optimizer]:
        return [optimizer for optimizer in (*optimizers, self.added_optimizer) if optimizer is not None]

    def _descend(self, loss: Tensor, optimizer: Optimizer, max_norm: Any = None, only_if: Tensor | None = None) -> None:
        descent.backward(loss, optimizers := self._with_added(optimizer))
        descent.step(optimizers, self.policy.parameters(), max_norm, only_if)

    def _noise_source(self, method: str) -> Source:
        """An update may need many numbers, for dropout, and hashes are the quickest."""
        return "torch" if self._is_off_policy else "hash" if "update" in method else "numpy"

    def _noise_holder(self) -> Any:
        """The object that holds gSDE's noise."""
        return getattr(self.policy, "actor", self.policy).action_dist

    def _sde_noise(self) -> tuple[Any, ...] | None:
        return as_arrays(tuple(getattr(self._noise_holder(), name) for name in _NOISE)) if self.use_sde else None

    def _set_noise(self, noise: Iterable[Tensor] | None) -> None:
        if noise is not None:
            vars(self._noise_holder()).update(zip(_NOISE, noise, strict=True))

    @torch.no_grad()
    def _choose_actions(self, observations: Any, noise: Any, deterministic: bool, masks: Any = None) -> Any:
        """The policy's actions, before they are scaled or clipped."""
        self._set_noise(noise)
        with in_mode(self.policy, training=False):
            options = {} if masks is None else {"action_masks": masks}
            return self.policy._predict(observations, deterministic=deterministic, **options)

    def _greedy_recording(self, n_envs: int) -> Recording | None:
        observations = examples_of(self.observation_space, n_envs)
        return self._engine.function(self._choose_actions).recording(observations, None, True)

    def _predicted_length(self, observation: Any) -> int:
        return _batch_length(observation, self.observation_space)

    def _can_compile_predict(self) -> bool:
        return is_stock(self.policy, "predict", "obs_to_tensor") and self._is_stock_below("predict")

    def _compiled_call(self, method: Callable[..., Any], observation: Any, *others: Any) -> Any:
        """For `predict`. None where torch should do it."""
        engine = self._engine
        # Within a chunk, only the env can be calling. It must see the model as SB3's loop has it.
        engine.takes_chunks &= not engine.is_in_chunk
        is_small = engine.setting.is_compiled and 0 < self._predicted_length(observation) <= _MAX_PREDICTED
        if not (is_small and self._can_compile_predict()):
            return None
        recording = engine.function(method).recording(observation, *others)
        return recording and recording(observation, *others)

    def _to_env_actions(self, actions: np.ndarray) -> np.ndarray:
        """The policy's actions as the env receives them."""
        space = self.action_space
        actions = actions.reshape(-1, *space.shape)  # type: ignore[misc]
        if not isinstance(space, spaces.Box):
            return actions.copy()
        if np.isnan(actions).any():
            raise NotFinite(f"Training has diverged: an action is NaN at step {self.num_timesteps:,}.")
        if self.policy.squash_output:
            return np.asarray(self.policy.unscale_action(actions))
        return np.asarray(np.minimum(np.maximum(actions, space.low), space.high))

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        actions = self._compiled_call(
            self._choose_actions, observation, None if deterministic else self._sde_noise(), bool(deterministic)
        )
        if actions is None:
            return super().predict(observation, state, episode_start, deterministic)
        return self._to_env_actions(actions), state

    def extend(self, settings: Any) -> Self:
        """Take the settings of the YAML that SB3's constructor does not."""
        return self
