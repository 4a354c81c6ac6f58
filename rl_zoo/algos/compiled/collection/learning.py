"""The updates that an off-policy learner makes within a stretch, between two of its steps."""

from typing import Any

import numpy as np

from rl_zoo.algos.compiled.collection.replay import Replay
from rl_zoo.algos.compiled.networks.batches import batches_at_once
from rl_zoo.engine.programs.copying import Tape, copy
from rl_zoo.engine.programs.program import Program, Timer, repeat
from rl_zoo.engine.value_losses import IS_STALE


class Learning:
    """`program` does what one call of the model's `train` would, after `plan` has drawn for it."""

    def __init__(self, model: Any, networks: Any, replay: Replay, gradient_steps: int) -> None:
        self.model, self.replay, self.gradient_steps, self.timer = model, replay, gradient_steps, Timer()
        self.update = update = model._ready_update(networks, model.batch_size)
        self.chosen = np.zeros(update.size, np.int64)
        self.rates = [part.optimizer().settings[:1] for part in networks.trained]
        self.tape = Tape([self.chosen, *update.drawn])
        # The most calls of `train` that a stretch can hold.
        fits = replay.can_sample and gradient_steps <= batches_at_once(update.size, networks.features.n_inputs)
        self.capacity = self.tape.capacity // gradient_steps if fits and not update.program.calls_python else 0
        steps = repeat(np.array([gradient_steps]), self.tape.play, replay.sample(self.chosen, update), update.program)
        staling = copy(np.ones(len(update.metrics)), update.metrics[:, IS_STALE:])
        self.program = self.timer.timed(Program(staling, steps))
        # The progress at each planned call.
        self.planned: list[float] = []

    def clear(self) -> None:
        self.tape.clear()
        self.planned.clear()

    def plan(self, added: int) -> None:
        """At the model's present progress, with `added` more rows in the buffer. It also fills `rates`."""
        model, size, progress = self.model, self.update.size, self.model._current_progress_remaining
        for target, rate in zip(self.rates, model._learning_rates(model.lr_schedule(progress)), strict=True):
            target[0] = rate
        chosen = self.replay.draw(self.gradient_steps * size, added)
        for step in range(self.gradient_steps):
            self.chosen[:] = chosen[step * size : (step + 1) * size]
            self.update.draw(model._n_updates + self.tape.length + 1, step)
            self.tape.record()
        self.planned.append(progress)

    def check_in(self, calls: int) -> None:
        """:param calls: how many of the planned ones were made"""
        model = self.model
        if calls:
            model._n_updates += calls * self.gradient_steps
            model._current_progress_remaining = self.planned[calls - 1]
            model._update_learning_rate(model._optimizers())
            model._record_update(self.update)
            model.control.stopwatch.seconds["learning"] += self.timer.take_seconds()
