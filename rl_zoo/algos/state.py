"""Saving and restoring a model in place: its weights, its optimisers and its attributes."""

import io
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from rl_zoo.algos.dueling import DuelingHead
from rl_zoo.core.errors import ZooError, describe
from rl_zoo.core.process.startup import torch_compiler_skipped
from rl_zoo.core.state.snapshot import capture, restore

# Built again from the config, or saved another way. The batch-norm lists are aliases of the policy's buffers.
_NOT_STATE = (
    "env", "_vec_normalize_env", "_logger", "_custom_logger", "device", "verbose", "start_time", "control", "_engine",
    "policy_class", "policy_kwargs", "rollout_buffer", "replay_buffer", "batch_norm_stats", "batch_norm_stats_target",
    "options", "dueling_head", "actor_batch_norm_stats", "actor_batch_norm_stats_target", "critic_batch_norm_stats",
    "critic_batch_norm_stats_target", "population", "_loaded_modules",
)  # fmt: skip
# `learn` sets these for its own call.
_OF_THIS_CALL = ("_total_timesteps", "_num_timesteps_at_start")
_NOISE = ("exploration_mat", "exploration_matrices")


def _serialized(tensors: Any) -> bytes:
    content = io.BytesIO()
    torch.save(tensors, content)
    return content.getvalue()


def _deserialized(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)


def _torch_parts(model: BaseAlgorithm) -> dict[str, Any]:
    """The networks and optimisers that SB3 saves, and those that a subclass or a callback has added."""
    parts = {name: recursive_getattr(model, name) for name in model._get_torch_save_params()[0]}
    known = {*map(id, parts.values()), *map(id, model.policy.modules())}
    kinds = torch.nn.Module | torch.optim.Optimizer | DuelingHead
    return parts | {
        name: part for name, part in vars(model).items() if isinstance(part, kinds) and id(part) not in known
    }


def _optimizers(model: BaseAlgorithm) -> dict[str, torch.optim.Optimizer]:
    return {name: part for name, part in _torch_parts(model).items() if isinstance(part, torch.optim.Optimizer)}


def _layout(model: BaseAlgorithm) -> dict[str, Any]:
    """What a callback may change besides the weights. A parameter that is not the policy's stands as its value."""
    parameters = dict(model.policy.named_parameters())
    names = {id(parameter): name for name, parameter in parameters.items()}
    optimizers = _optimizers(model)
    stepped = {
        id(part) for optimizer in optimizers.values() for group in optimizer.param_groups for part in group["params"]
    }
    return {
        "kinds": {name: type(optimizer).__name__ for name, optimizer in optimizers.items()},
        # Nothing zeroes these, so they add up, and count when gradients are clipped.
        "gradients": {
            name: part.grad for name, part in parameters.items() if id(part) not in stepped and part.grad is not None
        },
        "trainable": {name: parameter.requires_grad for name, parameter in parameters.items()},
        "groups": {
            name: [[names.get(id(part), part.detach()) for part in group["params"]] for group in optimizer.param_groups]
            for name, optimizer in optimizers.items()
        },
        # gSDE's noise is drawn anew for each rollout, but an add-on may let the policy act before that.
        "noise": {
            name: {key: vars(part)[key].detach() for key in _NOISE if key in vars(part)}
            for name, module in model.policy.named_modules()
            if (part := getattr(module, "action_dist", None))
        },
        "numbers": {
            name: {
                key: value
                for key, value in vars(module).items()
                if type(value) in (int, float, bool) and key != "training"
            }
            for name, module in model.policy.named_modules()
        },
    }


def _regroup(optimizer: Any, saved: list[list[Any]], named: dict[str, Any], device: torch.device) -> None:
    in_policy = set(map(id, named.values()))
    others = [part for group in optimizer.param_groups for part in group["params"] if id(part) not in in_policy]

    def parameter(entry: Any) -> Any:
        if isinstance(entry, str):
            return named[entry]
        found = others.pop(0) if others and others[0].shape == entry.shape else torch.nn.Parameter(entry.to(device))
        found.data.copy_(entry)
        return found

    groups = [list(map(parameter, group)) for group in saved]
    if [list(map(id, group)) for group in groups] != [
        list(map(id, group["params"])) for group in optimizer.param_groups
    ]:
        optimizer.param_groups = [{**optimizer.defaults, "params": group} for group in groups]


def _load_layout(model: BaseAlgorithm, layout: dict[str, Any]) -> None:
    parameters, modules = dict(model.policy.named_parameters()), dict(model.policy.named_modules())
    for name, is_trainable in layout["trainable"].items():
        parameters[name].requires_grad_(is_trainable)
    for name, gradient in layout["gradients"].items():
        parameters[name].grad = gradient.to(model.device)
    for name, numbers in layout["numbers"].items():
        vars(modules[name]).update(numbers)
    for name, noise in layout["noise"].items():
        vars(modules[name].action_dist).update({key: part.to(model.device) for key, part in noise.items()})
    for name, optimizer in _optimizers(model).items():
        if type(optimizer).__name__ != layout["kinds"][name]:
            raise ValueError(f"{name} was a {layout['kinds'][name]}")
        _regroup(optimizer, layout["groups"][name], parameters, model.device)


def live_parts(model: BaseAlgorithm) -> dict[str, object]:
    """By name, the parts of a model that others may refer to. A pickle only names them: they are restored in place."""
    live = {name: vars(model).get(name) for name in ("env", "replay_buffer", "rollout_buffer")}
    live |= {"model": model, "normalizer": model.get_vec_normalize_env(), "logger": vars(model).get("_logger")}
    for name, part in _torch_parts(model).items():
        if isinstance(part, torch.optim.Optimizer):
            parameters = [parameter for group in part.param_groups for parameter in group["params"]]
            live |= {name: part, **{f"{name}[{index}]": parameter for index, parameter in enumerate(parameters)}}
        elif isinstance(part, torch.nn.Module):
            live |= {f"{name}.{key}": inner for key, inner in (*part.named_modules(), *part.named_parameters())}
    return live


@torch_compiler_skipped()
def model_state(model: BaseAlgorithm) -> dict[str, Any]:
    variable_names = model._get_torch_save_params()[1]
    tensors = (
        {name: part.state_dict() for name, part in _torch_parts(model).items()},
        {name: recursive_getattr(model, name) for name in variable_names},
    )
    held = [name for name, part in vars(model).items() if isinstance(part, torch.nn.Module | torch.optim.Optimizer)]
    return {
        "tensors": _serialized(tensors),
        "layout": _serialized(_layout(model)),
        "attributes": capture({"model": model}, live_parts(model), (*_NOT_STATE, *held, *variable_names)),
    }


@torch_compiler_skipped()
def load_model_state(model: BaseAlgorithm, state: dict[str, Any], *, with_optimizers: bool = True) -> None:
    kept = {name: value for name in _OF_THIS_CALL if (value := getattr(model, name))}
    saved, variables = _deserialized(state["tensors"])
    if state.get("dueling"):  # Format 1
        saved["dueling_head"] = _deserialized(state["dueling"])
    try:
        if with_optimizers and "layout" in state:
            _load_layout(model, _deserialized(state["layout"]))
        restore(state["attributes"], {"model": model}, live_parts(model))
        vars(model).update(kept)
        for name, content in saved.items():
            part = recursive_getattr(model, name)
            if with_optimizers or not isinstance(part, torch.optim.Optimizer):
                part.load_state_dict(content)
    except (RuntimeError, ValueError, KeyError, AttributeError) as error:
        raise ZooError(
            f"The saved weights don't fit the model as it is built now ({describe(error)[:300]}). Undo the change to "
            "the network's code. A callback that changes the network must do so in _on_training_start."
        ) from None
    for name, value in variables.items():
        recursive_getattr(model, name).data.copy_(value.data)
