"""Noticing what a user's code has done to a model: hooks, patched methods, and replaced parts.

The kernels run none of torch's or SB3's Python code for the policy, so they would miss all of these.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from operator import attrgetter, is_
from typing import Any

import torch
from stable_baselines3.common.buffers import RolloutBuffer
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from rl_zoo.core.console import note

_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_OPTIMIZER_HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")
_GLOBAL_HOOKS = (
    *(getattr(torch_module, f"_global{name}") for name in _MODULE_HOOKS),
    _global_optimizer_pre_hooks,
    _global_optimizer_post_hooks,
)
_TENSOR_FLAGS = attrgetter("requires_grad", *_TENSOR_HOOKS)
# What the kernels read once, of a policy and of its distribution.
_SETTINGS = ("normalize_images", "use_sde", "use_expln", "_squash_output", "clip_mean", "epsilon", "learn_features")
_LIBRARIES = ("stable_baselines3.", "sb3_contrib.", "torch.")
# The methods of algorithms, policies, distributions, optimisers and rollout buffers that the kernels stand in for.
REPLACED = {
    "train", "collect_rollouts", "predict", "_predict", "forward", "evaluate_actions", "predict_values",
    "extract_features", "get_distribution", "_get_action_dist_from_latent", "get_action_dist_params", "action_log_prob",
    "q1_forward", "proba_distribution", "log_prob", "entropy", "sample", "mode", "step", "add", "get", "_get_samples",
    "compute_returns_and_advantage",
}  # fmt: skip


@cache
def _method_names(kind: type) -> frozenset[str]:
    return frozenset(name for name, _ in inspect.getmembers_static(kind, inspect.isfunction))


def shadowed_methods(target: object) -> set[str]:
    """The methods of its class that the object hides behind attributes of its own."""
    return vars(target).keys() & _method_names(type(target))  # type: ignore[arg-type]


def _patched_methods(kind: type) -> Iterator[str]:
    """The methods that the kernels stand in for, where another's function has been put in the library's class."""
    for base in kind.__mro__:
        for name in REPLACED & vars(base).keys() if base.__module__.startswith(_LIBRARIES) else ():
            if not getattr(vars(base)[name], "__globals__", {}).get("__name__", "").startswith(_LIBRARIES):
                yield f"{base.__name__}.{name}"


def _parts(model: Any) -> dict[str, Any]:
    """By name, the objects whose work the kernels do."""
    parts = dict(model.policy.named_modules(prefix="policy"))
    for name, module in list(parts.items()):
        parts |= {f"{name}.{key}": vars(module).get(key) for key in ("optimizer", "action_dist")}
    parts |= {name: vars(model).get(name) for name in ("ent_coef_optimizer", "rollout_buffer")}
    return {name: part for name, part in parts.items() if part is not None}


def _parameters(model: Any) -> dict[str, torch.Tensor]:
    temperature = vars(model).get("log_ent_coef")
    parameters = dict(model.policy.named_parameters(prefix="policy"))
    return parameters if temperature is None else {**parameters, "log_ent_coef": temperature}


def _hooks(target: object) -> list[dict[int, Any]]:
    kinds = {nn.Module: _MODULE_HOOKS, torch.Tensor: _TENSOR_HOOKS, torch.optim.Optimizer: _OPTIMIZER_HOOKS}
    names = next((names for kind, names in kinds.items() if isinstance(target, kind)), ())
    return [hooks for name in names if (hooks := getattr(target, name)) is not None]


def _architecture(model: Any) -> dict[str, Any]:
    """By name, what each part of the policy is."""
    architecture: dict[str, Any] = {}
    for name, part in _parts(model).items():
        if not isinstance(part, torch.optim.Optimizer | RolloutBuffer):
            layer = part.extra_repr() if isinstance(part, nn.Module) else None
            architecture[name] = (type(part), layer, *map(vars(part).get, _SETTINGS))
    for name, parameter in model.policy.named_parameters(prefix="policy"):
        architecture[name] = (parameter.shape, parameter.dtype, parameter.device)
    return architecture


def describe_structure(model: Any) -> list[str]:
    """What the parts of a model are, and what has been attached to them. Its saved state does not bring this back."""
    parts = _parts(model)
    facts = [f"{name} being a {type(part).__name__}" for name, part in parts.items()]
    facts += [f"the patch of {name}.{method}" for name, part in parts.items() for method in shadowed_methods(part)]
    counts = {name: sum(map(len, _hooks(target))) for name, target in (parts | _parameters(model)).items()}
    return facts + [f"hook {number + 1} of {name}" for name, count in counts.items() for number in range(count)]


class Snapshot:
    """Tells in microseconds that nothing which `Watch.why_not` or a binding depends on has changed.

    It holds the live containers, so that a check walks no tree and runs no Python loop.
    """

    def __init__(self, model: Any) -> None:
        parts, self.tensors = list(_parts(model).values()), list(_parameters(model).values())
        self.sized: list[Any] = [*_GLOBAL_HOOKS, *chain.from_iterable(map(_hooks, [*parts, *self.tensors]))]
        self.collections: list[Any] = []
        owned = (nn.Module, torch.optim.Optimizer, RolloutBuffer)
        attributes = [(vars(model), key) for key, value in vars(model).items() if isinstance(value, owned)]
        attributes += [(vars(model), key) for key in ("log_ent_coef", "ent_coef_optimizer", "use_sde")]
        for part in parts:
            self.sized.append(vars(part))
            keys = shadowed_methods(part) | (vars(part).keys() & {"optimizer", "action_dist", *_SETTINGS})
            attributes += [(vars(part), key) for key in keys]
            if isinstance(part, nn.Module):
                for members in (part._modules.values(), part._parameters.values(), vars(part).get("q_networks")):
                    if members is not None:
                        (self.collections if members else self.sized).append(members)
            elif isinstance(part, torch.optim.Optimizer):
                self.collections += [vars(part).values(), part.param_groups, part.state.values()]
                self.collections += [state.values() for state in part.state.values()]
                for group in part.param_groups:
                    self.collections.append(group["params"])
                    attributes += [(group, key) for key in group.keys() - {"lr", "betas", "eps", "weight_decay"}]
        self.owners, self.keys = zip(*attributes, strict=True)
        self.members, self.numbers = self._members(), self._numbers()

    def _members(self) -> list[Any]:
        return [*chain.from_iterable(self.collections), *map(dict.get, self.owners, self.keys)]

    def _numbers(self) -> list[Any]:
        return [*map(len, self.sized), *map(_TENSOR_FLAGS, self.tensors), *map(torch.Tensor.data_ptr, self.tensors)]

    def is_current(self) -> bool:
        members = self._members()
        is_same = len(members) == len(self.members) and all(map(is_, members, self.members))
        return is_same and self._numbers() == self.numbers


def say_fallback(step: int, reason: str, say: Callable[[str], None] = note) -> None:
    say(f"Engine: torch takes over at step {step:,}, because {reason}.")


class Watch:
    """What a compiled model knows of changes to itself. None of it is saved."""

    def __init__(self, model: Any) -> None:
        self.architecture = _architecture(model)
        self.snapshot: Snapshot | None = None
        # Whether the next check must look at everything, whatever the snapshot says.
        self.is_due = False
        # Until this step, `learn` runs with no callback of a user's, so nothing needs watching.
        self.idle_until = 0
        # Called with the step and the reason, once for each reason.
        self.on_fallback: Callable[[int, str], None] = say_fallback
        self.reported: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the model starts afresh."""
        return {**vars(self), "snapshot": None, "idle_until": 0, "on_fallback": say_fallback}

    def why_not(self, model: Any) -> str | None:
        """What has been done to the model that only torch can honour."""
        parts, now = _parts(model), _architecture(model)
        changed = [name for name in (*now, *self.architecture) if now.get(name) != self.architecture.get(name)]
        if changed:
            return f"{changed[0]} has changed"
        if any(_GLOBAL_HOOKS):
            return "torch has a global hook"
        parameters = _parameters(model)
        if len({parameter.data_ptr() for parameter in parameters.values()}) < len(parameters):
            return "two parameters share their memory"
        for name, target in (parts | parameters).items():
            if any(_hooks(target)):
                return f"{name} has a hook"
        patched = [f"{name}.{method}" for name, part in parts.items() for method in shadowed_methods(part)]
        patched += chain.from_iterable(map(_patched_methods, {type(model), *map(type, parts.values())}))
        return f"{min(patched)} is patched" if patched else None

    def report(self, step: int, reason: str) -> None:
        if reason not in self.reported:
            self.reported.add(reason)
            self.on_fallback(step, reason)
