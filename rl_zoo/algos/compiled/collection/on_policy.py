"""Collecting the rollouts of PPO and A2C."""

from typing import Any

import numpy as np

from rl_zoo.algos.compiled.collection.collector import Collector
from rl_zoo.algos.leeway import NO_LIMIT
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine import actor_critic
from rl_zoo.engine.jit import F, aligned_zeros
from rl_zoo.engine.programs.copying import Tape, copy
from rl_zoo.engine.programs.program import Program, advance, call, repeat


class RolloutCollector(Collector):
    def __init__(self, model: Any, networks: Any, may_compile: bool) -> None:
        super().__init__(model, networks, may_compile)
        pipeline, runner, network, n = self.pipeline, self.runner, networks.acting, model.n_envs
        # Training replaces the buffer's arrays by flat ones, and each rollout puts these back.
        buffer = model.rollout_buffer
        buffer.reset()
        self.empty_buffer = dict(vars(buffer))
        self.noise, actions = aligned_zeros(n, networks.noise_dim), aligned_zeros(n, networks.action_dim)
        self.tape, self.row = Tape([self.noise]), np.zeros(1, np.int64)
        self.starts, log_probs, rewards = aligned_zeros(3, n)
        outputs, latent, values = (part[:n] for part in network.outputs)

        def store(source: np.ndarray, target: np.ndarray) -> Program:
            return copy(source, target, to_rows=self.row)

        before = Program(
            self.tape.play,
            pipeline.show(network.inputs[:n]),
            network.forward_pass(network.inputs[:n]),
            call(actor_critic.act, networks.head, outputs, latent, aligned_zeros(0, 0), self.noise, actions, log_probs),
            pipeline.send(actions, model.policy.squash_output),
            *(store(pipeline.flows[key].values, array) for key, array in parts_of(buffer.observations).items()),
            store(actions, buffer.actions),
            store(values, buffer.values),
            store(log_probs, buffer.log_probs),
            store(self.starts, buffer.episode_starts),
        )
        after = Program(
            pipeline.program,
            copy(pipeline.normalizing.rewards if pipeline.normalizing else runner.rewards, rewards),
            repeat(runner.any_done, self._bootstrapping(rewards)),
            store(rewards, buffer.rewards),
            copy(runner.dones, self.starts),
            call(advance, self.row, NO_LIMIT),
        )
        runner.prepare(before, after)

    def _bootstrapping(self, rewards: np.ndarray) -> Program:
        critic, runner, gamma = self.networks.critic, self.runner, F(self.model.gamma)
        finals = np.zeros_like(critic.inputs[: len(rewards)])
        network = (critic.forward_table, critic.inputs, critic.outputs[0])
        return Program(
            self.pipeline.encode({key: flow.finals for key, flow in self.pipeline.flows.items()}, finals),
            call(actor_critic.bootstrap, *network, finals, runner.timeouts, runner.has_final, gamma, rewards),
        )

    def _plan(self, start: int, stop: int) -> None:
        model, draw = self.model, self.networks.draw_noise
        # For an env that reads it between two steps.
        model.num_timesteps = self.first_step + start * model.n_envs
        if not model.use_sde:
            return self.tape.extend(draw((stop - start) * model.n_envs))
        for row in range(model.rollout_buffer.pos + start, model.rollout_buffer.pos + stop):
            if row == 0 or (model.sde_sample_freq > 0 and row % model.sde_sample_freq == 0):
                self.noise[:] = draw(model.n_envs)
            self.tape.record()

    def collect(self, callback: Any, log_interval: int | None) -> bool:
        model, buffer = self.model, self.model.rollout_buffer
        vars(buffer).update(self.empty_buffer)
        self.starts[:], self.row[0] = model._last_episode_starts, 0
        callback.on_rollout_start()
        while buffer.pos < buffer.buffer_size:
            leeway = callback.leeway()
            buffer.pos += self._stretch(min(buffer.buffer_size - buffer.pos, leeway.steps), leeway.episodes)
            model._last_episode_starts = self.starts.astype(bool)
            if not callback.on_step():
                return False
        last_values = self.networks.values(model._last_obs, None, None, None)
        self.networks.finish_rollout(buffer, last_values, model._last_episode_starts)
        callback.on_rollout_end()
        return True
