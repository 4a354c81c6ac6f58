"""Making torch's parameters and optimiser state views of the flat arrays that kernels work on.

The model stays an ordinary SB3 model: torch reads and saves the very memory that the kernels write.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from rl_zoo.algos.compiled.networks.acting import Acting
from rl_zoo.algos.compiled.tracing.builder import Unreadable, array_of
from rl_zoo.algos.compiled.tracing.network import TracedNetwork
from rl_zoo.algos.compiled.tracing.torch_layer import in_modes, modes_of
from rl_zoo.engine import optimizers
from rl_zoo.engine.jit import aligned_zeros, padded
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.engine.thread_pool import SINGLE_THREAD, ThreadPool

_KINDS: dict[type, int] = {
    torch.optim.Adam: optimizers.ADAM,
    torch.optim.AdamW: optimizers.ADAMW,
    torch.optim.RMSprop: optimizers.RMSPROP,
    RMSpropTFLike: optimizers.RMSPROP_TF,
}
# The flat weights that each first parameter was last put in.
_FLAT_WEIGHTS: Any = WeakIdKeyDictionary()


def why_not_optimizer(optimizer: torch.optim.Optimizer, parameters: Iterable[torch.Tensor]) -> str | None:
    """:param parameters: those that SB3 gives this optimiser"""
    if type(optimizer) not in _KINDS:
        return f"the optimiser {type(optimizer).__name__} is not Adam, AdamW or RMSprop"
    if len(optimizer.param_groups) != 1:
        return "the optimiser has several parameter groups"
    for option in ("amsgrad", "momentum", "centered", "maximize"):
        if optimizer.param_groups[0].get(option):
            return f"the optimiser uses {option}"
    if list(map(id, optimizer.param_groups[0]["params"])) != list(map(id, parameters)):
        return "the optimiser's parameters are not those of its network"
    if not all(parameter.requires_grad for parameter in optimizer.param_groups[0]["params"]):
        return "some parameters are frozen"
    return None


@contextlib.contextmanager
def in_mode(policy: Any, *, training: bool) -> Iterator[None]:
    """As SB3 has the policy for an update, or for acting."""
    with in_modes(modes_of(policy)):
        policy.set_training_mode(training)
        yield


def _adopt(view: np.ndarray, value: Any) -> torch.Tensor:
    if value is not None:
        view[...] = value.detach().numpy() if isinstance(value, torch.Tensor) else value
    return torch.from_numpy(view)


class FlatParameters:
    """The parameters of one optimiser, with their gradients and moments."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.parameters = list(optimizer.param_groups[0]["params"])
        starts = np.cumsum([0, *(padded(parameter.numel()) for parameter in self.parameters)])
        self.offsets = {parameter: int(start) for parameter, start in zip(self.parameters, starts, strict=False)}
        self.ends = starts[1:].astype(np.int64)
        # Weights that are in place stay there, as a user's code may hold views of them, such as a `state_dict`.
        self.weights = _FLAT_WEIGHTS.get(self.parameters[0], aligned_zeros(0))
        if len(self.weights) != starts[-1] or not all(map(self._is_in_place, self.parameters)):
            self.weights = _FLAT_WEIGHTS[self.parameters[0]] = aligned_zeros(int(starts[-1]))
            for parameter in self.parameters:
                parameter.data = _adopt(self.view(self.weights, parameter), parameter.data)
        self._adopt_state(optimizer)

    def _is_in_place(self, parameter: torch.Tensor) -> bool:
        return parameter.is_contiguous() and parameter.data_ptr() == self.view(self.weights, parameter).ctypes.data

    def view(self, flat: np.ndarray, parameter: torch.Tensor) -> np.ndarray:
        start = self.offsets[parameter]
        return flat[start : start + parameter.numel()].reshape(parameter.shape)

    def with_gradient(self, parameter: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        return np.atleast_2d(self.view(self.weights, parameter), self.view(self.gradients, parameter))

    def gradient_of(self, weights: np.ndarray) -> np.ndarray | None:
        """Flat, and None if those are not among these weights."""
        start = (weights.ctypes.data - self.weights.ctypes.data) // 4
        return self.gradients[start : start + weights.size] if 0 <= start < len(self.weights) else None

    def _adopt_state(self, optimizer: torch.optim.Optimizer) -> None:
        self.torch_optimizer = optimizer
        self.gradients, mean, square = (aligned_zeros(len(self.weights)) for _ in range(3))
        kind = _KINDS[type(optimizer)]
        if optimizer.param_groups[0].get("decoupled_weight_decay"):
            kind = optimizers.ADAMW
        self.is_adam = kind in (optimizers.ADAM, optimizers.ADAMW)
        square[:] = kind == optimizers.RMSPROP_TF
        steps = np.zeros(len(self.parameters), np.float32)
        self._optimizer = optimizers.Optimizer(
            kind, self.weights, self.gradients, mean, square, steps, self.ends, np.zeros(5)
        )
        moments = {"exp_avg": mean, "exp_avg_sq": square} if self.is_adam else {"square_avg": square}
        self._gradient_views = [torch.from_numpy(self.view(self.gradients, parameter)) for parameter in self.parameters]
        self._state_views = []
        for index, parameter in enumerate(self.parameters):
            state = optimizer.state.get(parameter, {})
            arrays = {name: self.view(flat, parameter) for name, flat in moments.items()}
            arrays = {"step": steps[index : index + 1].reshape(()), **arrays}
            views = {name: _adopt(array, state.get(name)) for name, array in arrays.items()}
            self._state_views.append(views)
            if state:
                state.update(views)
        self._state, self.is_shared = optimizer.state, False

    def share_with_torch(self, again: bool) -> None:
        """Before an update, set each `.grad` and the optimiser's state. As in torch, there are none until then.

        :param again: whether a user's code may have replaced a `.grad` since the last call
        """
        if not self.is_shared:
            for parameter, views in zip(self.parameters, self._state_views, strict=True):
                self._state[parameter].update(views)
        if again or not self.is_shared:
            for parameter, view in zip(self.parameters, self._gradient_views, strict=True):
                if parameter.grad is not view:
                    parameter.grad = view
        self.is_shared = True

    def is_bound_to(self, optimizer: torch.optim.Optimizer) -> bool:
        return optimizer is self.torch_optimizer and optimizer.state is self._state

    def optimizer(self) -> optimizers.Optimizer:
        """The kernels' optimiser, with the settings that torch's has now."""
        group = self.torch_optimizer.param_groups[0]
        decays = group["betas"] if self.is_adam else (0, group["alpha"])
        self._optimizer.settings[:] = (group["lr"], *decays, group["eps"], group["weight_decay"])
        return self._optimizer

    def step(self, max_norm: float = math.inf) -> Program:
        """It has the settings of the last call of `optimizer`."""
        return call(optimizers.step, self._optimizer, max_norm)


class Target:
    """A target network, which follows another."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        # The tables hold only addresses.
        self._kept_alive = [part.detach() for net in (target, online) for part in (*net.parameters(), *net.buffers())]
        self.weights = self._pairs(target.parameters(), online.parameters())
        # SB3 knows the running statistics by their names, and copies them.
        running = ([part for name, part in net.named_buffers() if "running_" in name] for net in (target, online))
        self.statistics = self._pairs(*running)

    @staticmethod
    def _pairs(targets: Iterable[torch.Tensor], sources: Iterable[torch.Tensor]) -> np.ndarray:
        rows = []
        for target, source in zip(targets, sources, strict=True):
            if target.shape != source.shape or target.dtype != torch.float32:
                raise Unreadable("a target network differs from the one that it follows")
            rows.append((array_of(target).ctypes.data, array_of(source).ctypes.data, target.numel()))
        return np.array(rows, np.int64).reshape(-1, 3)

    def update(self, tau: float) -> None:
        optimizers.polyak_update(self.weights, float(tau))
        optimizers.polyak_update(self.statistics, 1.0)

    def follow(self, tau: float) -> Program:
        """The same, as a program."""
        polyak = optimizers.polyak_update
        return Program(call(polyak, self.weights, float(tau)), call(polyak, self.statistics, 1.0))


class BoundNetworks:
    """A model's networks as the kernels see them, for batches of up to `capacity` rows."""

    features: Any
    # What acts. It has a `network`, and the methods `acting` and `draw` of a SoftActor.
    player: Any
    # An off-policy learner's Update, and the settings that it was written for.
    update: Any = None
    update_settings: Any = None

    def __init__(self, model: Any, capacity: int) -> None:
        self._acting: dict[int, Acting] = {}
        self.policy, self.capacity = model.policy, capacity
        self.trained = [FlatParameters(optimizer) for optimizer in model._optimizers()]
        self.networks: list[TracedNetwork] = []
        own = [parameter for part in self.trained for parameter in part.parameters]
        self._tensors = list({id(part): part for part in (*model.policy.parameters(), *own)}.values())
        self._addresses = self._current_addresses()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the model gets None, as these tables hold the addresses of the original's weights."""
        return type(None), ()

    def trace(self, *arguments: Any, **options: Any) -> TracedNetwork:
        self.networks.append(TracedNetwork(*arguments, **options))
        return self.networks[-1]

    def act(self, observations: Any, n: int, deterministic: bool) -> np.ndarray:
        """The player's actions, which live here until the next call."""
        acting = self._acting.get(n) or self._acting.setdefault(n, self.player.acting(n))
        acting.inputs[:] = self.features(observations)
        if deterministic:
            acting.noise.fill(0)
        else:
            self.player.draw(acting.noise)
        self.player.network.draw_dropout()
        acting.program()
        return acting.actions

    def acting_networks(self) -> list[TracedNetwork]:
        return [self.player.network]

    def finish(self) -> None:
        """Once all the networks are traced."""
        if any(part.torch_optimizer.param_groups[0]["weight_decay"] for part in self.trained):
            self._check_all_used()
        self._probes = [probe for network in self.networks for probe in network.probes]
        self._settings = [probe() for probe in self._probes]

    def _check_all_used(self) -> None:
        """Torch lets no weight decay that has no gradient."""
        used = set[int]().union(*(network.weights_in_use() for network in self.networks))
        cnns = [module for module in self.policy.modules() if type(module) is NatureCNN]
        used.update(part.data_ptr() for cnn in cnns for part in cnn.parameters())
        for name, parameter in self.policy.named_parameters():
            if parameter.data_ptr() not in used and not name.endswith("log_std"):
                raise Unreadable(f"the optimiser has weight decay, and {name} is not used")

    def _current_addresses(self) -> list[int]:
        return [parameter.requires_grad and parameter.data_ptr() for parameter in self._tensors]

    def is_bound_to(self, model: Any) -> bool:
        """False once loading has replaced or frozen something."""
        is_trained = all(map(FlatParameters.is_bound_to, self.trained, model._optimizers()))
        return is_trained and self._current_addresses() == self._addresses

    def has_same_settings(self) -> bool:
        """Whether the Python values that the traces took for constants are still the same."""
        return [probe() for probe in self._probes] == self._settings

    def left_to_torch(self) -> list[str]:
        """The names of the modules that torch runs."""
        modules = {layer.module for network in self.networks for layer in network.torch_layers}
        return [name for name, module in self.policy.named_modules() if module in modules]


def clip_and_step(
    parts: Sequence[FlatParameters], max_norm: float = math.inf, pool: ThreadPool = SINGLE_THREAD
) -> None:
    """Clip the gradients of all `parts` by their joint norm, and take the optimisers' step."""
    if len(parts) == pool.size == 1:
        return optimizers.step(parts[0].optimizer(), max_norm)
    jobs = [(part.optimizer(), share) for part in parts for share in pool.split(len(part.weights), padded(1))]
    squared = sum(pool.map(lambda job: optimizers.squared_norm(job[0].gradients[job[1]]), jobs))
    scale = optimizers.clipping_scale(squared, max_norm)
    for part in parts:
        part.optimizer().steps[:] += 1
    pool.map(lambda job: optimizers.apply_gradients(job[0], scale, job[1].start, job[1].stop), jobs)
