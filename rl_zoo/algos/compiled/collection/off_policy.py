"""Collecting for off-policy learners. Where the buffer allows it, acting and updates alternate within a stretch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFrequencyUnit
from stable_baselines3.common.utils import should_collect_more_steps

from rl_zoo.algos.compiled.collection.collector import Collector
from rl_zoo.algos.compiled.collection.learning import Learning
from rl_zoo.algos.compiled.collection.replay import Replay
from rl_zoo.algos.compiled.collection.stages import load_observations, require, to_observations
from rl_zoo.algos.leeway import NO_LIMIT, Leeway
from rl_zoo.engine.actions import squeeze_and_perturb
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.programs.copying import Tape
from rl_zoo.engine.programs.program import Program, call, repeat


class ReplayCollector(Collector):
    """A stretch's last update is left to the model's own loop, so that the run can pause after it."""

    def __init__(self, model: Any, networks: Any, may_compile: bool) -> None:
        super().__init__(model, networks, may_compile)
        self.replay, self.acting = Replay(model, self.pipeline), networks.player.acting(model.n_envs)
        self.frequency = model.train_freq.frequency if model.train_freq.unit == TrainFrequencyUnit.STEP else NO_LIMIT
        gradient_steps = model.gradient_steps if model.gradient_steps >= 0 else self.frequency * model.n_envs
        self.learning = Learning(model, networks, self.replay, max(min(gradient_steps, 2**31), 1))
        # gSDE's noise is drawn from weights that the update changes.
        self.alternates = gradient_steps > 0 and self.frequency < NO_LIMIT and not model.use_sde
        # What is planned for each step.
        self.flags = np.zeros((3, 1), np.int64)
        self.is_target_due, self.is_update_due, self.uses_policy = self.flags
        self.unscaled = np.zeros(self.acting.actions.shape)
        exploring, stored, planned = self._exploring()
        self.tape = Tape([self.flags, self.unscaled, *planned, *self.learning.rates])
        choosing = self.pipeline.unscale(self.acting.actions, True, self.unscaled)
        before = Program(
            self.tape.play,
            repeat(self.is_target_due, self._target_update()),
            repeat(self.is_update_due, self.learning.program),
            repeat(self.uses_policy, self.pipeline.show(self.acting.inputs), self.acting.program, choosing),
            exploring,
            self.replay.store_start(stored),
        )
        self.runner.prepare(before, Program(self.pipeline.program, self.replay.store_end()))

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
        """Set the model's progress, and what it works out from that, as after so many steps of this stretch."""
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
                if may_learn and (self.collected + step) % self.frequency == 0:
                    self.is_update_due[0] = 1
                    self.learning.plan(step)
            self._explore(model.num_timesteps < model.learning_starts)
            self.tape.record()

    def _plan_anew(self, steps: int) -> None:
        vars(self.model).update(self.at_start)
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
            load_observations(self.replay.flows, model._last_original_obs)
        self.replay.row[0], self.train_from = model.replay_buffer.pos, model.control.train_from
        # Planning moves these.
        names = vars(model).keys() & {"num_timesteps", "_current_progress_remaining", "exploration_rate"}
        self.at_start = {name: vars(model)[name] for name in names}

    def _check_in(self, steps: int) -> None:
        model = self.model
        self.learning.check_in(int(self.tape.rows[0][:steps, 1].sum()))
        vars(model).update(self.at_start)
        if steps > 1:
            self._catch_up(steps - 1)
        self.replay.check_in(steps)
        if steps:
            model._last_original_obs = to_observations(self.replay.flows)
        super()._check_in(steps)

    def _catch_up(self, steps: int) -> None:
        """Count steps for which the model's `_on_step` is not called."""
        self._after_steps(steps)

    def _more_rollouts(self, leeway: Leeway) -> int:
        """How many may follow this one with no pause."""
        model, learning = self.model, self.learning
        left = min(model._total_timesteps, leeway.timesteps) - model.num_timesteps - 1
        count = min(
            left // (self.frequency * model.n_envs), leeway.updates // learning.gradient_steps, learning.capacity
        )
        return max(count, 0) if self.alternates else 0

    def _limits(self, leeway: Leeway, episodes: int, log_interval: int | None) -> tuple[int, int]:
        """Of the next stretch, in steps and episodes."""
        model, steps = self.model, self.frequency - self.collected
        steps += 0 if self.collected else self.frequency * self._more_rollouts(leeway)
        to_update = NO_LIMIT if self.frequency < NO_LIMIT else model.train_freq.frequency - episodes
        to_log = NO_LIMIT if log_interval is None else log_interval - model._episode_num % log_interval
        return min(steps, leeway.steps), min(leeway.episodes, to_update, to_log)

    def _begin_stretch(self) -> None:
        pass

    def _end_episode(self, index: int) -> None:
        pass

    def collect(self, callback: Any, log_interval: int | None) -> RolloutReturn:
        model, self.collected, episodes = self.model, 0, 0
        callback.on_rollout_start()
        while should_collect_more_steps(model.train_freq, self.collected, episodes):
            self._begin_stretch()
            steps, limit = self._limits(callback.leeway(), episodes, log_interval)
            if (
                self.collected + steps > self.frequency
                and model.num_timesteps + steps * model.n_envs > model.learning_starts
            ):
                model._ready_update(model._bind_to_train(model.batch_size), model.batch_size)
            steps = self._stretch(steps, limit)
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


class ContinuousCollector(ReplayCollector):
    """For SAC, TQC, CrossQ, TD3 and DDPG."""

    def _noises(self) -> list[Any]:
        noise = self.model.action_noise
        return [] if noise is None else noise.noises if type(noise) is VectorizedActionNoise else [noise]

    def _exploring(self) -> tuple[Program, np.ndarray, list[np.ndarray]]:
        kinds, bounds = set(map(type, self._noises())), self.pipeline.bounds
        require(kinds <= {NormalActionNoise, OrnsteinUhlenbeckActionNoise})
        assert bounds is not None
        self.has_memory, stored = OrnsteinUhlenbeckActionNoise in kinds, np.zeros_like(self.acting.actions)
        self.noise = np.zeros_like(stored) if kinds else aligned_zeros(0, 0)
        perturbing = call(squeeze_and_perturb, self.unscaled, bounds, self.noise, stored)
        return Program(perturbing, self.pipeline.send(stored, True)), stored, [self.acting.noise, self.noise]

    def _explore(self, is_warming_up: bool) -> None:
        model = self.model
        if is_warming_up and not (model.use_sde and model.use_sde_at_warmup):
            self._act_at_random()
        else:
            self.networks.player.draw(self.acting.noise)
        if self.noise.size:
            self.noise.reshape(self.runner.actions.shape)[:] = model.action_noise()

    def _rewinder(self) -> Callable[[], None]:
        rewind, memories = super()._rewinder(), [(noise, dict(vars(noise))) for noise in self._noises()]

        def rewind_all() -> None:
            rewind()
            for noise, memory in memories:
                vars(noise).update(memory)

        return rewind_all

    def _limits(self, leeway: Leeway, episodes: int, log_interval: int | None) -> tuple[int, int]:
        (steps, limit), period = super()._limits(leeway, episodes, log_interval), self.model.sde_sample_freq
        if self.model.use_sde and period > 0:
            steps = min(steps, period - self.collected % period)
        # Noise with a memory is reset when an episode ends.
        return steps, 1 if self.has_memory else limit

    def _begin_stretch(self) -> None:
        model, period = self.model, self.model.sde_sample_freq
        # SB3 draws at the start of a rollout, and then again for its first step.
        for _ in range((self.collected == 0) + (period > 0 and self.collected % period == 0) if model.use_sde else 0):
            model.actor.reset_noise(model.n_envs)

    def _end_episode(self, index: int) -> None:
        if noises := self._noises():
            noises[index].reset()


class GreedyCollector(ReplayCollector):
    """For DQN and QR-DQN, with epsilon-greedy exploration."""

    def _exploring(self) -> tuple[Program, np.ndarray, list[np.ndarray]]:
        require(self.model.options.exploration != "softmax" and not self.model.options.action_masks)
        return self.pipeline.send(self.unscaled, True), self.unscaled, []

    def _explore(self, is_warming_up: bool) -> None:
        if is_warming_up or np.random.rand() < self.model.exploration_rate:
            self._act_at_random()

    def _target_update(self) -> Program:
        return self.networks.follower.follow(self.model.tau)

    def _after_steps(self, steps: int) -> None:
        super()._after_steps(steps)
        model = self.model
        self.is_target_due[0] = (model._n_calls + steps) % max(model.target_update_interval // model.n_envs, 1) == 0
        model.exploration_rate = model._epsilon()

    def _catch_up(self, steps: int) -> None:
        super()._catch_up(steps)
        self.model._n_calls += steps
        self.model.logger.record("rollout/exploration_rate", self.model.exploration_rate)
