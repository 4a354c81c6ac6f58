"""Chunks for off-policy learners. Where the buffer allows it, acting and updates alternate within one."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFrequencyUnit
from stable_baselines3.common.utils import should_collect_more_steps

from rl_zoo.algos.batches import UNIFORM, is_plain
from rl_zoo.algos.collection.chunks import Chunks
from rl_zoo.algos.collection.learning import Learning
from rl_zoo.algos.collection.replay import Replay
from rl_zoo.algos.collection.stages import load_observations, require, to_observations
from rl_zoo.algos.engine import COUNTERS
from rl_zoo.algos.step_budget import NO_LIMIT, StepBudget, count_steps, step_budget
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.core.libraries import is_stock
from rl_zoo.engine.actions import squeeze_and_perturb
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.programs.copying import Tape
from rl_zoo.engine.programs.program import Program, call, repeat

_TRAINING = ("train", "_update_learning_rate")


class ReplayChunks(Chunks):
    """A chunk's last update is left to the model's own loop, so that the run can pause after it."""

    replaces = (*Chunks.replaces, "_sample_action", "_store_transition", "_on_step", "predict")
    replaces += ("_update_current_progress_remaining",)

    @classmethod
    def settings(cls, model: Any) -> list[Any]:
        buffer, counts = model.replay_buffer, (model.train_freq, model.gradient_steps, model.batch_size)
        uses = (is_plain(buffer, *UNIFORM), model._can_compile_predict(), is_stock(model, *_TRAINING))
        return [
            *super().settings(model),
            buffer,
            (id(buffer.actions), getattr(buffer, "n_steps", 1), getattr(buffer, "gamma", None)),
            model.action_noise,
            counts,
            uses,
            model._all_parts_due(2),
        ]

    def __init__(self, model: Any) -> None:
        require(is_plain(model.replay_buffer, *UNIFORM), f"the replay buffer is a {type(model.replay_buffer).__name__}")
        require(model._can_compile_predict(), "the policy has its own way to predict")
        super().__init__(model)
        self.replay = Replay(model, self.pipeline)
        observations = self.pipeline.observations() if model._last_obs is None else model._last_obs
        self.act = self._use(model._record_acting(observations))
        self.frequency = model.train_freq.frequency if model.train_freq.unit == TrainFrequencyUnit.STEP else NO_LIMIT
        gradient_steps = model.gradient_steps if model.gradient_steps >= 0 else self.frequency * model.n_envs
        self.learning: Learning | None = None
        # gSDE's noise is drawn from weights that the update changes.
        if gradient_steps > 0 and self.frequency < NO_LIMIT and not model.use_sde and self._may_alternate():
            with contextlib.suppress(Unsupported):
                self.learning = Learning(model, self.replay, gradient_steps)
                self.recordings += self.learning.updates.values()
        # What is planned for each step.
        self.flags = np.zeros((3, 1), np.int64)
        self.is_target_due, self.is_update_due, self.uses_policy = self.flags
        self.unscaled = np.zeros((model.n_envs, self.act.outputs[0].size))
        exploring, stored, planned = self._exploring()
        self.tape = Tape(
            [self.flags, self.unscaled, *self.act.feeds, *planned, *([self.learning.rates] if self.learning else [])]
        )
        choosing = self.pipeline.unscale(self.act.outputs, True, self.unscaled)
        before = Program(
            self.tape.play,
            repeat(self.is_target_due, self._target_update()),
            repeat(self.is_update_due, self.learning.program) if self.learning else None,
            repeat(self.uses_policy, self.pipeline.show(self.act.inputs[0]), self.act.program, choosing),
            exploring,
            self.replay.store_start(stored),
        )
        self.runner.prepare(before, Program(self.pipeline.program, self.replay.store_end()))

    def _may_alternate(self) -> bool:
        return is_stock(self.model, *_TRAINING) and self.model._is_stock_below("train")

    def _exploring(self) -> tuple[Program, np.ndarray, list[np.ndarray]]:
        """From `unscaled` to the runner. Also gives the actions to store, and the arrays that `_explore` fills."""
        raise NotImplementedError

    def _explore(self, is_warming_up: bool) -> None:
        """Draw for one step."""
        raise NotImplementedError

    def _target_update(self) -> Program | None:
        """For a learner whose target network follows the steps, and not the updates."""
        return None

    def _after_steps(self, steps: int) -> None:
        """Set the model's progress, and what it works out from that, as after so many steps of this chunk."""
        model = self.model
        model.num_timesteps = self.first_step + steps * model.n_envs
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)

    def _act_at_random(self) -> None:
        self.uses_policy[0] = 0
        for row in self.unscaled:
            row.flat = self.model.action_space.sample()

    def _plan(self, start: int, stop: int) -> None:
        model = self.model
        for step in range(start, stop):
            self.flags.fill(0)
            self.uses_policy[0] = 1
            if step:
                self._after_steps(step)
                may_learn = model.num_timesteps > model.learning_starts and model.num_timesteps >= self.train_from
                if self.learning and may_learn and (self.collected + step) % self.frequency == 0:
                    self.is_update_due[0] = 1
                    self.learning.plan(step)
            self._explore(model.num_timesteps < model.learning_starts)
            self.tape.record()

    def _plan_anew(self, steps: int) -> None:
        vars(self.model).update(self.at_start)
        if self.learning:
            self.learning.clear()
        super()._plan_anew(steps)

    def _rewinder(self) -> Callable[[], None]:
        rewind, bits = super()._rewinder(), self.model.action_space.np_random.bit_generator
        torch_state, bits_state = torch.get_rng_state(), bits.state

        def rewind_all() -> None:
            rewind()
            torch.set_rng_state(torch_state)
            bits.state = bits_state

        return rewind_all

    def _check_out(self) -> None:
        model = self.model
        super()._check_out()
        if self.replay.normalizing:
            load_observations(self.replay.parts, model._last_original_obs)
        self.replay.row[0] = model.replay_buffer.pos
        self.train_from = model.control.train_from if hasattr(model, "control") else 0
        # Planning moves these.
        self.at_start = {name: vars(model)[name] for name in vars(model).keys() & COUNTERS - {"_n_updates"}}

    def _check_in(self, steps: int) -> None:
        model = self.model
        if self.learning:
            self.learning.check_in(int(self.tape.rows[0][:steps, 1].sum()))
        vars(model).update(self.at_start)
        if steps > 1:
            self._catch_up(steps - 1)
        self.replay.check_in(steps)
        if steps:
            model._last_original_obs = to_observations(self.replay.parts)
        super()._check_in(steps)

    def _catch_up(self, steps: int) -> None:
        """Count steps for which the model's `_on_step` is not called."""
        self._after_steps(steps)

    def _more_rollouts(self, budget: StepBudget) -> int:
        """How many may follow this one with no pause."""
        model, learning = self.model, self.learning
        if learning is None:
            return 0
        left = min(model._total_timesteps, budget.timesteps) - model.num_timesteps - 1
        limits = left // (self.frequency * model.n_envs), budget.updates // learning.gradient_steps, learning.capacity
        return max(min(limits), 0)

    def _limits(self, budget: StepBudget, episodes: int, log_interval: int | None) -> tuple[int, int]:
        """Of the next chunk, in steps and episodes."""
        model, steps = self.model, self.frequency - self.collected
        steps += 0 if self.collected else self.frequency * self._more_rollouts(budget)
        to_update = NO_LIMIT if self.frequency < NO_LIMIT else model.train_freq.frequency - episodes
        to_log = NO_LIMIT if log_interval is None else log_interval - model._episode_num % log_interval
        return min(steps, budget.steps), min(budget.episodes, to_update, to_log)

    def _begin_chunk(self) -> None:
        pass

    def _end_episode(self, index: int) -> None:
        pass

    def collect(self, callback: Any, log_interval: int | None) -> RolloutReturn:
        model, self.collected, episodes = self.model, 0, 0
        callback.on_rollout_start()
        if model.policy.training:
            model.policy.set_training_mode(False)
        while should_collect_more_steps(model.train_freq, self.collected, episodes):
            if self.collected and (again := self.of(model, model.env)) not in (self, None):
                # An env has changed something that the programs hold.
                again.collected, self = self.collected, again
            self._begin_chunk()
            steps, limit = self._limits(step_budget(callback) or StepBudget(1), episodes, log_interval)
            will_learn = model.num_timesteps + steps * model.n_envs > model.learning_starts
            if self.learning and will_learn and self.collected + steps > self.frequency:
                for update in self.learning.updates.values():
                    update.prepare()
            steps = self.take(steps, limit)
            count_steps(callback, steps - 1)
            self.collected = (self.collected + steps - 1) % self.frequency + 1
            if not callback.on_step():
                return RolloutReturn(self.collected * model.n_envs, episodes, continue_training=False)
            model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
            model._on_step()
            for index in [index for index, _, done in self.runner.reports if done]:
                episodes, model._episode_num = episodes + 1, model._episode_num + 1
                self._end_episode(index)
                if log_interval is not None and model._episode_num % log_interval == 0:
                    model.dump_logs()
        callback.on_rollout_end()
        return RolloutReturn(self.collected * model.n_envs, episodes, continue_training=True)


class ContinuousChunks(ReplayChunks):
    """For SAC, TQC, CrossQ, TD3 and DDPG."""

    def _noises(self) -> list[Any]:
        noise = self.model.action_noise
        return [] if noise is None else noise.noises if type(noise) is VectorizedActionNoise else [noise]

    def _exploring(self) -> tuple[Program, np.ndarray, list[np.ndarray]]:
        kinds, bounds = set(map(type, self._noises())), self.pipeline.bounds
        require(kinds <= {NormalActionNoise, OrnsteinUhlenbeckActionNoise}, "the action noise is of a kind of its own")
        assert bounds is not None
        self.has_memory, stored = OrnsteinUhlenbeckActionNoise in kinds, aligned_zeros(*self.unscaled.shape)
        self.noise = np.zeros_like(stored) if kinds else aligned_zeros(0, 0)
        perturbing = call(squeeze_and_perturb, self.unscaled, bounds, self.noise, stored)
        return Program(perturbing, self.pipeline.send(stored, True)), stored, [self.noise]

    def _explore(self, is_warming_up: bool) -> None:
        model = self.model
        if is_warming_up and not (model.use_sde and model.use_sde_at_warmup):
            self._act_at_random()
        else:
            self.act.feed()
        if self.noise.size:
            self.noise.reshape(self.runner.actions.shape)[:] = model.action_noise()

    def _rewinder(self) -> Callable[[], None]:
        rewind, memories = super()._rewinder(), [(noise, dict(vars(noise))) for noise in self._noises()]

        def rewind_all() -> None:
            rewind()
            for noise, memory in memories:
                vars(noise).update(memory)

        return rewind_all

    def _limits(self, budget: StepBudget, episodes: int, log_interval: int | None) -> tuple[int, int]:
        (steps, limit), period = super()._limits(budget, episodes, log_interval), self.model.sde_sample_freq
        if self.model.use_sde and period > 0:
            steps = min(steps, period - self.collected % period)
        # Noise with a memory is reset when an episode ends.
        return steps, 1 if self.has_memory else limit

    def _begin_chunk(self) -> None:
        model, period = self.model, self.model.sde_sample_freq
        # SB3 draws at the start of a rollout, and then again for its first step.
        for _ in range((self.collected == 0) + (period > 0 and self.collected % period == 0) if model.use_sde else 0):
            model.actor.reset_noise(model.n_envs)
        if model.use_sde:
            self.act.load(self.act.inputs[0], model._sde_noise())

    def _end_episode(self, index: int) -> None:
        if noises := self._noises():
            noises[index].reset()


class GreedyChunks(ReplayChunks):
    """For DQN and QR-DQN, with epsilon-greedy exploration."""

    @classmethod
    def settings(cls, model: Any) -> list[Any]:
        return [*super().settings(model), model.options]

    def _exploring(self) -> tuple[Program, np.ndarray, list[np.ndarray]]:
        options = self.model.options
        require(options.exploration != "softmax" and not options.action_masks, "exploration needs the actions' values")
        return self.pipeline.send(self.unscaled, True), self.unscaled, []

    def _explore(self, is_warming_up: bool) -> None:
        if is_warming_up or np.random.rand() < self.model.exploration_rate:
            self._act_at_random()
        else:
            self.act.feed()

    def _target_update(self) -> Program:
        self.target_update = self._use(self.model._engine.function(self.model._update_target).recording())
        return self.target_update.program

    def _begin_chunk(self) -> None:
        self.target_update.feed_numbers()

    def _may_alternate(self) -> bool:
        """A dueling head looks for changes to its layer before each call of `train`."""
        return super()._may_alternate() and self.model.dueling_head is None

    def _after_steps(self, steps: int) -> None:
        super()._after_steps(steps)
        model = self.model
        self.is_target_due[0] = model._is_target_due(model._n_calls + steps)
        model.exploration_rate = model._epsilon()

    def _catch_up(self, steps: int) -> None:
        super()._catch_up(steps)
        self.model._n_calls += steps
        self.model.logger.record("rollout/exploration_rate", self.model.exploration_rate)
