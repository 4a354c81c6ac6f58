"""Everything that a run must carry over a stop: capturing it, and putting it back."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algos.compiled.watch import describe_structure
from rl_zoo.algos.state import load_model_state, model_state, optimizers_of
from rl_zoo.core.errors import ZooError
from rl_zoo.core.state.generators import get_random_state, set_random_state
from rl_zoo.core.state.modules import ModuleState
from rl_zoo.core.state.snapshot import capture, restore
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.vector.stack import load_vec_env, save_vec_env, vec_layers
from rl_zoo.experiment.callbacks.evaluator import Evaluator
from rl_zoo.experiment.checkpoint.points import State
from rl_zoo.experiment.live_run import Training
from rl_zoo.experiment.loading.archive import check_weights
from rl_zoo.replay.buffers import end_open_episodes
from rl_zoo.replay.store import ReplayStore

_NOT_CALLBACK_STATE = ("model", "locals", "globals", "parent")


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
        self.modules = ModuleState([*_with_children(callbacks).values(), *training.addons, self.model.policy])
        # Only the user's code can change the run as it starts.
        parts = [*_with_children(callbacks).values()]
        self.has_user_callbacks = any(not type(part).__module__.startswith("rl_zoo.") for part in parts)
        self._env_problems: list[str] = []
        self._must_restart = False

    def _outside_envs(self) -> dict[str, object]:
        """What an add-on's vec wrapper may refer to."""
        addons = self.training.addons
        return {**self.addons, "context": addons[0].context, "model": self.model} if addons else {}

    def _live(self) -> dict[str, object]:
        """What a callback may refer to, and must still refer to afterwards."""
        model = self.model
        live = {
            **self.modules.shared(),
            **self._outside_envs(),
            "model": model,
            "normalizer": model.get_vec_normalize_env(),
            "logger": model.logger,
            "tensorboard": model.logger.tensorboard,
            "tensorboard.writer": model.logger.tensorboard.writer,
            **{name: getattr(model, name, None) for name in ("replay_buffer", "rollout_buffer")},
        }
        for name, env in {"env": self.training.env, "eval_env": self.training.eval_env}.items():
            layers = vec_layers(env) if env else []
            # Format 1 had one more wrapper above the vector env.
            live |= {f"{name}.{index}": layer for index, layer in enumerate(layers + layers[-1:])}
            for index, single in enumerate(getattr(layers[-1], "envs", ()) if layers else ()):
                live |= {f"{name}[{index}].{depth}": layer for depth, layer in enumerate(layers_of(single))}
        for name, optimizer in optimizers_of(model).items():
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            live |= {name: optimizer, **{f"{name}[{index}]": part for index, part in enumerate(parameters)}}
        live |= {
            f"policy.{name}": part for name, part in (*model.policy.named_modules(), *model.policy.named_parameters())
        }
        return {**live, "env": model.env}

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
            "modules": self.modules.changes(),
            "structure": describe_structure(model),
            "evaluator": self.evaluator.state_dict(),
            "episodes": training.episodes.state_dict(),
            "logger": model.logger.state_dict(),
            "stopper": training.stopper.state_dict(),
            "stopwatch": dict(control.stopwatch.seconds),
            "random": get_random_state(),
        }

    def restore(self, state: State) -> None:
        """Put back what the callbacks may read as they start. `finish_restore` follows once they have."""
        training, control = self.training, self.training.control
        # A callback that changed the policy's layers will do so again as it starts, and then the weights fit.
        with contextlib.suppress(ZooError) if self.has_user_callbacks else contextlib.nullcontext():
            load_model_state(self.model, state["model"], with_optimizers=not self.has_user_callbacks)
        control.budget, control.anchor_step, control.anchor_progress = state["schedule"]
        control.train_from = state["train_from"]
        control.stopwatch.seconds.update(state.get("stopwatch", {}))
        self.evaluator.load_state_dict(state["evaluator"])
        training.episodes.load_state_dict(state["episodes"], state["stopper"]["seconds"])
        training.stopper.load_state_dict(state["stopper"])
        self._env_problems = self._load_envs(state, again=False)

    def _load_envs(self, state: State, again: bool) -> list[str]:
        envs = {"eval_env": self.training.eval_env, "env": self.training.env}
        problems = {
            name: load_vec_env(env, state[name], self._outside_envs(), again=again) for name, env in envs.items() if env
        }
        self._must_restart = bool(problems["env"]) or (again and self._must_restart)
        return [problem for part in problems.values() for problem in part]

    def _load_replay_buffer(self, state: State) -> list[str]:
        model = self.model
        if state["replay"] is not None:
            self.replay.load(model.replay_buffer, state["replay"])
        elif getattr(model, "replay_buffer", None) is not None:
            is_her = hasattr(model.replay_buffer, "her_ratio")
            episodes = [2 * info["l"] * model.n_envs for info in model.ep_info_buffer] if is_her else []
            refill = max(model.learning_starts, model.batch_size, *episodes)
            self.training.control.train_from = max(self.training.control.train_from, model.num_timesteps + refill)
            return [f"its replay buffer was not kept, so it collects {refill:,} steps before it learns again"]
        return []

    def finish_restore(self, state: State) -> list[str]:
        """Undo what the callbacks did as they started, and restore them. Returns why the run won't be exact."""
        model, problems = self.model, self._env_problems
        if self.has_user_callbacks:
            load_model_state(model, state["model"])
            problems += self._load_envs(state, again=True)
        problems = self._load_replay_buffer(state) + problems
        if self._must_restart or state["mid_rollout"]:
            self._restart_episodes()
            problems.append("the open episodes start again")
        self.modules.restore(state.get("modules", {}))
        restore(state["callbacks"], {**_with_children(self.callbacks), **self.addons}, self._live())
        set_random_state(state["random"])

        if lost := [*state["model"]["attributes"]["lost"], *state["callbacks"]["lost"], *self.modules.streams()]:
            problems.insert(0, f"{', '.join(lost)} can't be pickled")
        if missing := sorted(set(state.get("structure", ())) - set(describe_structure(model))):
            problems.append(f"{missing[0]} can't be restored (make that change in _on_training_start)")
        parts = (*self.callbacks, *self.training.addons)
        problems += [
            f"{type(part).__name__} depends on timing" for part in parts if not getattr(part, "resumes_exactly", True)
        ]
        return list(dict.fromkeys(problems))

    def _restart_episodes(self) -> None:
        model = self.model
        if getattr(model, "replay_buffer", None) is not None:
            end_open_episodes(model.replay_buffer)
        model.env.seed((self.training.config.seed + model.num_timesteps) % 2**32)
        reset_env(model)


def has_plain_buffer(state: State | None) -> bool:
    """Whether a resume point holds whole observations, so that its run must go on with a buffer that does."""
    return state is not None and state["replay"] is not None and "frames" not in state["replay"]["chunks"]


def reset_env(model: Any) -> None:
    """What `learn` does first. Done earlier, an env that can't reset fails before a run folder is made."""
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.n_envs, bool)
    if model.get_vec_normalize_env() is not None:
        model._last_original_obs = model.get_vec_normalize_env().get_original_obs()
