"""Chunks of a rollout of PPO or A2C."""

from typing import Any

import numpy as np
import torch

from rl_zoo.algos.collection.chunks import Chunks
from rl_zoo.algos.collection.stages import require
from rl_zoo.algos.step_budget import NO_LIMIT
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.engine.advantages import bootstrap
from rl_zoo.engine.jit import F, aligned_zeros
from rl_zoo.engine.programs.copying import Tape, copy
from rl_zoo.engine.programs.program import Program, advance, call, repeat


class RolloutChunks(Chunks):
    @classmethod
    def settings(cls, model: Any) -> list[Any]:
        return [*super().settings(model), type(model.rollout_buffer), model._owns_buffer("add")]

    def __init__(self, model: Any) -> None:
        require(model._owns_buffer("add"), f"the rollout buffer is a {type(model.rollout_buffer).__name__}")
        require(model._is_memoryless, "the policy has masks or a memory")
        super().__init__(model)
        pipeline, runner, n, buffer = self.pipeline, self.runner, model.n_envs, model.rollout_buffer
        observations = pipeline.observations() if model._last_obs is None else model._last_obs
        self.act = act = self._use(model._record_acting(observations))
        self.redraw = self._use(model._engine.function(model._new_noise).recording()) if model.use_sde else None
        actions, values, log_probs, _ = act.outputs
        self.is_redraw_due, self.row = np.zeros((2, 1), np.int64)
        self.starts, rewards = aligned_zeros(2, n)
        self.tape = Tape([*act.feeds, *([self.is_redraw_due, *self.redraw.feeds] if self.redraw else [])])
        # The buffer makes new arrays for each rollout, so a chunk fills these, which are then copied.
        self.rows: list[tuple[str, str | None, np.ndarray]] = []

        def store(name: str, source: np.ndarray, key: str | None = None) -> Program:
            like = parts_of(getattr(buffer, name))[key]
            shape = (min(self.tape.capacity, buffer.buffer_size), source.size)
            self.rows.append((name, key, np.zeros(shape, like.dtype)))
            return copy(source, self.rows[-1][2], to_rows=self.row)

        redrawing = self.redraw and Program(self.redraw.program, *map(copy, self.redraw.outputs, act.inputs[1]))
        before = Program(
            self.tape.play,
            repeat(self.is_redraw_due, redrawing) if redrawing else None,
            pipeline.show(act.inputs[0]),
            act.program,
            pipeline.send(actions, model.policy.squash_output),
            *(store("observations", part.values, key) for key, part in pipeline.parts.items()),
            *map(store, ("actions", "values", "log_probs"), (actions, values, log_probs)),
            store("episode_starts", self.starts),
        )
        after = Program(
            pipeline.program,
            copy(pipeline.normalizing.rewards if pipeline.normalizing else runner.rewards, rewards),
            repeat(runner.any_done, self._bootstrapping(observations, rewards)),
            store("rewards", rewards),
            copy(runner.dones, self.starts),
            call(advance, self.row, NO_LIMIT),
        )
        runner.prepare(before, after)

    def _bootstrapping(self, observations: Any, rewards: np.ndarray) -> Program:
        model, runner, env = self.model, self.runner, np.zeros(1, np.int64)
        one = map_parts(lambda part: part[:1], observations)
        self.critic = critic = self._use(model._engine.function(model._estimate_values).recording(one, None))
        require(not critic.from_numpy, "the critic draws random numbers")
        showing = (
            copy(self.pipeline.parts[key].finals, part, rows=env) for key, part in parts_of(critic.inputs[0]).items()
        )
        self.valuing, flags = Program(*showing, critic.program), (runner.timeouts, runner.has_final)
        return call(bootstrap, self.valuing.table, env, critic.outputs.ravel(), *flags, F(model.gamma), rewards)

    def _plan(self, start: int, stop: int) -> None:
        model, act, row = self.model, self.act, self.model.rollout_buffer.pos
        if not (self.redraw or act.numbers):
            # For an env that reads it between two steps.
            model.num_timesteps = self.first_step + start * model.n_envs
            return self.tape.extend(act.numpy_noise(stop - start)) if act.feeds else None
        for step in range(start, stop):
            model.num_timesteps = self.first_step + step * model.n_envs
            self.is_redraw_due[0] = model._noise_draws(row + step) > 0
            if self.redraw and self.is_redraw_due[0]:
                self.redraw.feed()
            act.feed()
            self.tape.record()

    def _check_out(self) -> None:
        super()._check_out()
        self.starts[:], self.row[0] = self.model._last_episode_starts, 0
        self.critic.feed_numbers()
        if self.redraw and self.model.rollout_buffer.pos:
            self.act.load(self.act.inputs[0], self.model._sde_noise())

    def _check_in(self, steps: int) -> None:
        super()._check_in(steps)
        model, buffer = self.model, self.model.rollout_buffer
        for name, key, rows in self.rows:
            target = parts_of(getattr(buffer, name))[key][buffer.pos : buffer.pos + steps]
            target[:] = rows[:steps].reshape(target.shape)
        buffer.pos, model._last_episode_starts = buffer.pos + steps, self.starts.astype(bool)
        if self.redraw:
            model._set_noise(map(torch.tensor, self.act.inputs[1]))
