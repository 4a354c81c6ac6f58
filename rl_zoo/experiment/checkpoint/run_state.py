"""Everything that a run must carry over a stop: capturing it, and putting it back."""

import contextlib
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algos.state import live_parts, load_model_state, model_state
from rl_zoo.algos.table import algorithm_of
from rl_zoo.core.errors import ZooError
from rl_zoo.core.state.generators import get_random_state, set_random_state
from rl_zoo.core.state.modules import ModuleState
from rl_zoo.core.state.snapshot import capture, restore
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.vector.stack import load_vec_env, save_vec_env, vec_layers
from rl_zoo.experiment.building.envs import reset_env
from rl_zoo.experiment.callbacks.evaluator import Evaluator
from rl_zoo.experiment.checkpoint.points import State
from rl_zoo.experiment.checkpoint.structure import describe_structure
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.loading.archive import check_weights
from rl_zoo.replay.buffers import end_open_episodes
from rl_zoo.replay.store import ReplayStore

# A lost replay buffer refills for at most a third of the steps that are left.
REFILL_DIVISOR = 3
_NOT_CALLBACK_STATE = ("model", "locals", "globals", "parent")


def _with_children(callbacks: list[Any], parent: str = "") -> dict[str, BaseCallback]:
    """The callbacks and those inside them, by the names that resume points use."""
    found = {}
    for index, callback in enumerate(callbacks):
        if isinstance(callback, BaseCallback):
            name = f"{parent}.{index}" if parent else f"{type(callback).__name__}{index}"
            children = [getattr(callback, key, None) for key in ("callback", "callback_on_new_best")]
            found[name] = callback
            found |= _with_children([*children, *getattr(callback, "callbacks", ())], name)
    return found


class RunState:
    def __init__(self, live: LiveRun, evaluator: Evaluator, callbacks: list[BaseCallback], replay: ReplayStore) -> None:
        self.live = live
        self.model: Any = live.model
        self.evaluator = evaluator
        self.callbacks = callbacks
        self.replay = replay
        self.addons: dict[str, object] = {f"addon{index}": addon for index, addon in enumerate(live.addons)}
        parts = [*_with_children(callbacks).values()]
        self.modules = ModuleState([*parts, *live.addons, self.model, self.model.policy])
        # Only the user's code can change the run as it starts.
        has_user_callback = any(not type(part).__module__.startswith("rl_zoo.") for part in parts)
        self.has_user_code = has_user_callback or algorithm_of(live.config).subclass is not None
        self._env_problems: list[str] = []
        self._must_restart = False

    def _outside_envs(self) -> dict[str, object]:
        """What an add-on's vec wrapper may refer to."""
        addons = self.live.addons
        return {**self.addons, "context": addons[0].context, "model": self.model} if addons else {}

    def _shared(self) -> dict[str, object]:
        """What a callback may refer to, and must still refer to afterwards."""
        tensorboard = self.model.logger.tensorboard
        named = {**self.modules.shared(), **self._outside_envs(), "run": self.live.run, "config": self.live.config}
        named |= {"tensorboard": tensorboard, "tensorboard.writer": tensorboard.writer}
        for name, env in {"env": self.live.env, "eval_env": self.live.eval_env}.items():
            layers = vec_layers(env) if env else []
            # Format 1 had one more wrapper above the vector env.
            named |= {f"{name}.{index}": layer for index, layer in enumerate(layers + layers[-1:])}
            for index, single in enumerate(getattr(layers[-1], "envs", ()) if layers else ()):
                named |= {f"{name}[{index}].{depth}": layer for depth, layer in enumerate(layers_of(single))}
        return named | live_parts(self.model)

    def capture(self, *, with_replay: bool = True, mid_rollout: bool = False, **extra: Any) -> State:
        live, model, control = self.live, self.model, self.live.control
        check_weights(model)
        buffer = getattr(model, "replay_buffer", None) if with_replay else None
        return {
            **extra,
            "steps": model.num_timesteps,
            "mid_rollout": mid_rollout,
            "model": model_state(model),
            "replay": None if buffer is None else self.replay.save(buffer, model.num_timesteps // model.n_envs),
            "train_from": 0 if live.stopper.reason else control.train_from,
            "env": save_vec_env(live.env, self._outside_envs()),
            "eval_env": None if live.eval_env is None else save_vec_env(live.eval_env, self._outside_envs()),
            "callbacks": capture(
                {**_with_children(self.callbacks), **self.addons}, self._shared(), _NOT_CALLBACK_STATE
            ),
            "modules": self.modules.changes(),
            "structure": describe_structure(model),
            "evaluator": self.evaluator.state_dict(),
            "episodes": live.episodes.state_dict(),
            "logger": model.logger.state_dict(),
            "stopper": live.stopper.state_dict(),
            "stopwatch": dict(control.stopwatch.seconds),
            "random": get_random_state(),
        }

    def restore(self, state: State) -> None:
        """Put back what the callbacks may read as they start. `finish_restore` follows once they have."""
        live, control = self.live, self.live.control
        # A callback that changed the policy's layers will do so again as it starts, and then the weights fit.
        with contextlib.suppress(ZooError) if self.has_user_code else contextlib.nullcontext():
            load_model_state(self.model, state["model"], with_optimizers=not self.has_user_code)
        self.model.num_timesteps = state["steps"]
        control.train_from = state["train_from"]
        control.stopwatch.seconds.update(state.get("stopwatch", {}))
        self.evaluator.load_state_dict(state["evaluator"])
        live.episodes.load_state_dict(state["episodes"], state["stopper"]["seconds"])
        live.stopper.load_state_dict(state["stopper"])
        self._env_problems = self._load_envs(state, again=False)

    def _load_envs(self, state: State, again: bool) -> list[str]:
        envs = {"eval_env": self.live.eval_env, "env": self.live.env}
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
            # Trained networks would forget much on a few new steps, so it collects as many as the budget can spare.
            spare = (self.live.config.n_timesteps - model.num_timesteps) // REFILL_DIVISOR
            had = min(model.num_timesteps, model.buffer_size)
            refill = max(min(had, spare), model.learning_starts, model.batch_size, *episodes)
            self.live.control.train_from = max(self.live.control.train_from, model.num_timesteps + refill)
            return [f"its replay buffer was not kept, so it collects {refill:,} steps before it learns again"]
        return []

    def finish_restore(self, state: State) -> list[str]:
        """Undo what the callbacks did as they started, and restore them. Returns why the run won't be exact."""
        model, problems = self.model, self._env_problems
        if self.has_user_code:
            load_model_state(model, state["model"])
            problems += self._load_envs(state, again=True)
        problems = self._load_replay_buffer(state) + problems
        if self._must_restart or state["mid_rollout"]:
            self._restart_episodes()
            problems.append("the open episodes start again")
        self.modules.restore(state.get("modules", {}))
        restore(state["callbacks"], {**_with_children(self.callbacks), **self.addons}, self._shared())
        set_random_state(state["random"])
        if state["stopper"]["limits"][0] != self.live.control.budget:
            model._update_current_progress_remaining(model.num_timesteps, self.live.control.budget)
        if state["had_bent_schedules"]:
            problems.append("its schedules now run straight from step 0 to the budget")

        if lost := [*state["model"]["attributes"]["lost"], *state["callbacks"]["lost"], *self.modules.streams()]:
            problems.insert(0, f"{', '.join(lost)} can't be pickled")
        if missing := sorted(set(state.get("structure", ())) - set(describe_structure(model))):
            problems.append(f"{missing[0]} can't be restored (make that change in _on_training_start)")
        parts = (*self.callbacks, *self.live.addons)
        problems += [
            f"{type(part).__name__} depends on timing" for part in parts if not getattr(part, "resumes_exactly", True)
        ]
        return list(dict.fromkeys(problems))

    def _restart_episodes(self) -> None:
        model = self.model
        if getattr(model, "replay_buffer", None) is not None:
            end_open_episodes(model.replay_buffer)
        model.env.seed((self.live.config.seed + model.num_timesteps) % 2**32)
        reset_env(model)
