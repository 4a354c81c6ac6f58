"""What a callback may have done to a model that its saved state does not bring back."""

import inspect
from typing import Any

import torch
from torch import nn

_HOOKS = {
    nn.Module: ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
    torch.Tensor: ("_backward_hooks", "_post_accumulate_grad_hooks"),
    torch.optim.Optimizer: ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"),
}


def _count_hooks(target: object) -> int:
    return sum(
        len(getattr(target, name) or ()) for kind, names in _HOOKS.items() if isinstance(target, kind) for name in names
    )


def describe_structure(model: Any) -> list[str]:
    """What the parts of a model are, and the patches and hooks on them."""
    parts = dict(model.policy.named_modules(prefix="policy"))
    for name, module in list(parts.items()):
        parts |= {f"{name}.{key}": vars(module).get(key) for key in ("optimizer", "action_dist")}
    parts |= {name: vars(model).get(name) for name in ("ent_coef_optimizer", "rollout_buffer")}
    parts = {name: part for name, part in parts.items() if part is not None}
    facts = [f"{name} being a {type(part).__name__}" for name, part in parts.items()]
    for name, part in parts.items():
        patched = [key for key in vars(part) if inspect.isfunction(inspect.getattr_static(type(part), key, None))]
        facts += [f"the patch of {name}.{method}" for method in patched]
    parts |= dict(model.policy.named_parameters(prefix="policy"), log_ent_coef=vars(model).get("log_ent_coef"))
    return facts + [f"hook {k + 1} of {name}" for name, target in parts.items() for k in range(_count_hooks(target))]
