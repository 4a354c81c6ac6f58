"""Everything that a run must carry over a stop: capturing it, and putting it back."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import recursive_getattr

from rl_zoo.core.state import capture, get_random_state, restore, set_random_state
from rl_zoo.envs.vec_state import load_vec_env, save_vec_env, vec_layers
from rl_zoo.experiment.archive import check_weights
from rl_zoo.experiment.evaluator import Evaluator
from rl_zoo.experiment.resume_points import State
from rl_zoo.experiment.training import Training
from rl_zoo.replay.buffers import end_open_episodes
from rl_zoo.replay.store import ReplayStore

# Built again from the config, or saved another way. The batch-norm lists are aliases of the policy's buffers.
_NOT_MODEL_STATE = (
    "env", "_vec_normalize_env", "_logger", "_custom_logger", "device", "verbose", "start_time", "control", "_compiled",
    "policy_class", "policy_kwargs", "rollout_buffer", "replay_buffer", "batch_norm_stats", "batch_norm_stats_target",
    "options", "dueling_head", "actor_batch_norm_stats", "actor_batch_norm_stats_target", "critic_batch_norm_stats",
    "critic_batch_norm_stats_target",
    "population", "_watch",
)  # fmt: skip
_NOT_CALLBACK_STATE = ("model", "locals", "globals", "parent")


def _serialized(tensors: Any) -> bytes:
    content = io.BytesIO()
    torch.save(tensors, content)
    return content.getvalue()


def _deserialized(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)


def model_state(model: BaseAlgorithm) -> State:
    variable_names = model._get_torch_save_params()[1]
    tensors = (model.get_parameters(), {name: recursive_getattr(model, name) for name in variable_names})
    torch_parts = [
        name for name, value in vars(model).items() if isinstance(value, torch.nn.Module | torch.optim.Optimizer)
    ]
    head = getattr(model, "dueling_head", None)
    return {
        "tensors": _serialized(tensors),
        "dueling": head and _serialized(head.state_dict()),
        "attributes": capture({"model": model}, {}, (*_NOT_MODEL_STATE, *torch_parts, *variable_names)),
    }


def load_model_state(model: BaseAlgorithm, state: State) -> None:
    parameters, variables = _deserialized(state["tensors"])
    model.set_parameters(parameters, device=model.device)
    for name, value in variables.items():
        recursive_getattr(model, name).data.copy_(value.data)
    if state.get("dueling"):
        vars(model)["dueling_head"].load_state_dict(_deserialized(state["dueling"]))
    restore(state["attributes"], {"model": model}, {})


def _with_children(callbacks: list[BaseCallback]) -> dict[str, BaseCallback]:
    def walk(callback: BaseCallback, name: str) -> Iterator[tuple[str, BaseCallback]]:
        yield name, callback
        children = [
            getattr(callback, "callback", None),
            getattr(callback, "callback_on_new_best", None),
            *getattr(callback, "callbacks", ()),
        ]
        for index, child in enumerate(children):
            if isinstance(child, BaseCallback):
                yield from walk(child, f"{name}.{index}")

    return {
        name: found
        for index, callback in enumerate(callbacks)
        for name, found in walk(callback, f"{type(callback).__name__}{index}")
    }


class RunState:
    def __init__(
        self, training: Training, evaluator: Evaluator, callbacks: list[BaseCallback], replay: ReplayStore
    ) -> None:
        self.training = training
        self.model: Any = training.model
        self.evaluator = evaluator
        self.callbacks = callbacks
        self.replay = replay
        self.addons: dict[str, object] = {f"addon{index}": addon for index, addon in enumerate(training.addons)}

    def _outside_envs(self) -> dict[str, object]:
        """What an add-on's vec wrapper may refer to."""
        addons = self.training.addons
        return {**self.addons, "context": addons[0].context, "model": self.model} if addons else {}

    def _live(self) -> dict[str, object]:
        """What a callback may refer to, and must still refer to afterwards."""
        model = self.model
        envs = {"env": self.training.env, "eval_env": self.training.eval_env} if self.addons else {}
        return {
            **self._outside_envs(),
            **{
                f"{name}.{index}": part
                for name, env in envs.items()
                if env
                for index, part in enumerate(vec_layers(env))
            },
            "model": model,
            "env": model.env,
            "normalizer": model.get_vec_normalize_env(),
            "logger": model.logger,
            "tensorboard": model.logger.tensorboard,
            "tensorboard.writer": model.logger.tensorboard.writer,
            **{name: getattr(model, name, None) for name in ("replay_buffer", "rollout_buffer")},
            **{
                f"policy.{name}": part
                for name, part in (*model.policy.named_modules(), *model.policy.named_parameters())
            },
        }

    def capture(self, *, with_replay: bool = True, mid_rollout: bool = False) -> State:
        training, model, control = self.training, self.model, self.training.control
        check_weights(model)
        buffer = getattr(model, "replay_buffer", None) if with_replay else None
        return {
            "steps": model.num_timesteps,
            "mid_rollout": mid_rollout,
            "model": model_state(model),
            "replay": None if buffer is None else self.replay.save(buffer, model.num_timesteps // model.n_envs),
            "schedule": (control.budget, control.anchor_step, control.anchor_progress),
            "train_from": 0 if training.stopper.reason else control.train_from,
            "env": save_vec_env(training.env, self._outside_envs()),
            "eval_env": None if training.eval_env is None else save_vec_env(training.eval_env, self._outside_envs()),
            "callbacks": capture({**_with_children(self.callbacks), **self.addons}, self._live(), _NOT_CALLBACK_STATE),
            "evaluator": self.evaluator.state_dict(),
            "episodes": training.episodes.state_dict(),
            "logger": model.logger.state_dict(),
            "stopper": training.stopper.state_dict(),
            "stopwatch": dict(control.stopwatch.seconds),
            "random": get_random_state(),
        }

    def restore(self, state: State) -> list[str]:
        """Put back all but the callbacks, add-ons and generators. Returns the reasons why the run won't be exact."""
        training, model, control = self.training, self.model, self.training.control
        load_model_state(model, state["model"])
        control.budget, control.anchor_step, control.anchor_progress = state["schedule"]
        control.train_from = state["train_from"]
        control.stopwatch.seconds.update(state.get("stopwatch", {}))
        self.evaluator.load_state_dict(state["evaluator"])
        training.episodes.load_state_dict(state["episodes"])
        training.stopper.load_state_dict(state["stopper"])

        lost = [*state["model"]["attributes"].lost, *state["callbacks"].lost]
        problems = [f"{', '.join(lost)} can't be pickled"] if lost else []
        problems += [
            f"{type(part).__name__} depends on timing"
            for part in (*self.callbacks, *training.addons)
            if not getattr(part, "resumes_exactly", True)
        ]
        if state["replay"] is not None:
            self.replay.load(model.replay_buffer, state["replay"])
        elif getattr(model, "replay_buffer", None) is not None:
            refill = max(
                model.learning_starts,
                model.batch_size,
                *(
                    2 * info["l"] * model.n_envs
                    for info in model.ep_info_buffer
                    if hasattr(model.replay_buffer, "her_ratio")
                ),
            )
            control.train_from = model.num_timesteps + refill
            problems.append(f"its replay buffer was not kept, so it collects {refill:,} steps before it learns again")
        if training.eval_env is not None:
            problems += load_vec_env(training.eval_env, state["eval_env"], self._outside_envs())
        env_problems = load_vec_env(training.env, state["env"], self._outside_envs())
        if env_problems or state["mid_rollout"]:
            self._restart_episodes()
            env_problems.append("the open episodes start again")
        return list(dict.fromkeys(problems + env_problems))

    def _restart_episodes(self) -> None:
        model = self.model
        if getattr(model, "replay_buffer", None) is not None:
            end_open_episodes(model.replay_buffer)
        model.env.seed((self.training.config.seed + model.num_timesteps) % 2**32)
        reset_env(model)

    def restore_callbacks(self, state: State) -> None:
        """The last step, taken once every callback has started, as that is when they set up their state."""
        restore(state["callbacks"], {**_with_children(self.callbacks), **self.addons}, self._live())
        set_random_state(state["random"])


def has_plain_buffer(state: State | None) -> bool:
    """Whether a resume point holds whole observations, so that its run must go on with a buffer that does."""
    return state is not None and state["replay"] is not None and "frames" not in state["replay"].chunks


def reset_env(model: Any) -> None:
    """What `learn` does first. Done earlier, an env that can't reset fails before a run folder is made."""
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.n_envs, bool)
    if model.get_vec_normalize_env() is not None:
        model._last_original_obs = model.get_vec_normalize_env().get_original_obs()
