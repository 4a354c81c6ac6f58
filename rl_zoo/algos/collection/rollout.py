"""The loop that collects an on-policy rollout. It hands control to Python as often as the callbacks need it."""

from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.collection.single_step import single_step
from rl_zoo.algos.policies import mask_argument
from rl_zoo.algos.step_budget import count_steps, has_hooks, step_budget
from rl_zoo.compiler.recording import map_leaves
from rl_zoo.core.spaces import map_parts
from rl_zoo.engine.advantages import estimate_advantages
from rl_zoo.replay.extended import store_row

MEMORIES = ("hidden_states_pi", "cell_states_pi", "hidden_states_vf", "cell_states_vf")


class Rollout:
    def __init__(self, model: Any, env: VecEnv, callback: BaseCallback) -> None:
        self.model, self.env, self.callback, self.buffer = model, env, callback, model.rollout_buffer
        self.act, self.value = map(model._engine.function, (model._act_and_value, model._estimate_values))
        self.is_watched = has_hooks(callback)
        self.tensor = torch.from_numpy if model.device.type == "cpu" else partial(torch.as_tensor, device=model.device)
        # Callbacks read these by the names that SB3's loop has for its variables.
        self.shown = {"self": model, "env": env, "callback": callback, "rollout_buffer": self.buffer}
        self.shown["n_rollout_steps"] = self.buffer.buffer_size

    def collect(self, *mask_options: Any) -> bool:
        model, callback, length, row = self.model, self.callback, self.buffer.buffer_size, 0
        if model.policy.training or self.is_watched:
            model.policy.set_training_mode(False)
        self.buffer.reset()
        callback.on_rollout_start()
        # A hook at the end of a rollout may read the variables of its last step.
        chunks_end = length - self.is_watched
        while row < length:
            budget = step_budget(callback) if row < chunks_end else None
            if budget and (chunks := model._chunks_class.of(model, self.env)):
                steps = chunks.take(min(chunks_end - row, budget.steps), budget.episodes)
                count_steps(callback, steps - 1)
                goes_on = callback.on_step()
            else:
                # If a callback must see this step, it must see them all.
                chunks_end = chunks_end if budget else 0
                steps, goes_on = 1, self._step(row, model._env_masks(self.env, *mask_options))
            if not goes_on:
                return False
            row += steps
        self._finish()
        callback.on_rollout_end()
        return True

    def _draw_noise(self, count: int, masks: Any, memory: Any) -> None:
        model, redraw = self.model, self.model._engine.function(self.model._new_noise).recording()
        if redraw and self.act.recording(model._last_obs, redraw.outputs, masks, memory):
            return model._set_noise(map(torch.tensor, redraw()))
        for _ in range(count):
            model.policy.reset_noise(model.n_envs)

    def _step(self, row: int, masks: Any) -> bool:
        model, shown, tensor, observations = self.model, self.shown, self.tensor, self.model._last_obs
        memory = model._current_memory(model._last_episode_starts)
        if count := model._noise_draws(row):
            self._draw_noise(count, masks, memory)
        *outputs, states = self.act(observations, model._sde_noise(), masks, memory)
        actions, values, log_probs = map(np.ndarray.copy, outputs)
        clipped_actions = model._to_env_actions(actions)
        new_obs, rewards, dones, infos = single_step(model._engine, self.env, clipped_actions)
        model.num_timesteps += self.env.num_envs
        model._check_step(new_obs, rewards, infos)

        shown.update(n_steps=row, actions=actions, clipped_actions=clipped_actions, action_masks=masks)
        shown.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos)
        if self.is_watched:
            shown.update(map_leaves(tensor, {"obs_tensor": observations, "values": values, "log_probs": log_probs}))
        if memory:
            states = map_leaves(lambda part: tensor(part.copy()), states)
            shown.update(lstm_states=states, episode_starts=tensor(memory[1]))
        self.callback.update_locals(shown)
        if not self.callback.on_step():
            return False

        ended = [index for index, done in enumerate(np.asarray(dones).tolist()) if done]
        if ended or any("episode" in info for info in infos):
            model._update_info_buffer(infos, dones)
        extras = mask_argument(masks)
        if memory:
            extras["lstm_states"], model._last_lstm_states = model._last_lstm_states, states
        for index in [index for index in ended if infos[index].get("TimeLimit.truncated")]:
            # A time limit is not a terminal state: keep bootstrapping from the last observation.
            if (last := infos[index].get("terminal_observation")) is not None:
                last, own = map_parts(lambda part: np.array([part]), last), slice(index, index + 1)
                rewards[index] += model.gamma * self.value(last, model._current_memory([0], own)).ravel()[0]
        self._store(actions.reshape(len(actions), -1), rewards, values, log_probs, extras)
        model._last_obs, model._last_episode_starts = new_obs, dones
        return True

    def _store(self, actions: Any, rewards: Any, values: Any, log_probs: Any, extras: dict[str, Any]) -> None:
        model, buffer, row = self.model, self.buffer, self.buffer.pos
        step = (model._last_obs, actions, rewards, model._last_episode_starts)
        if not model._owns_buffer("add"):
            return buffer.add(*step, self.tensor(values), self.tensor(log_probs), **extras)
        observations, buffer.actions[row], buffer.rewards[row], buffer.episode_starts[row] = step
        store_row(buffer.observations, row, observations)
        buffer.values[row], buffer.log_probs[row], buffer.pos = values.ravel(), log_probs, row + 1
        if "action_masks" in extras:
            store_row(buffer.action_masks, row, extras["action_masks"])
        for name, part in zip(MEMORIES, sum(extras.get("lstm_states", ()), ()), strict=False):
            getattr(buffer, name)[row] = part.numpy()

    def _finish(self) -> None:
        model, buffer, dones = self.model, self.buffer, np.asarray(self.model._last_episode_starts, bool)
        values, buffer.full = self.value(model._last_obs, model._current_memory(dones)).copy(), True
        if model._owns_buffer("compute_returns_and_advantage"):
            columns = (buffer.rewards, buffer.values, buffer.episode_starts, values.ravel(), dones)
            estimate_advantages(*columns, float(buffer.gamma), float(buffer.gae_lambda), buffer.advantages)
            buffer.returns = buffer.advantages + buffer.values
        else:
            buffer.compute_returns_and_advantage(last_values=self.tensor(values), dones=dones)
        self.callback.update_locals({**self.shown, "values": self.tensor(values), "n_steps": buffer.buffer_size})
