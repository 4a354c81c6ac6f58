"""The updates that an off-policy learner makes within a chunk, between two of its steps."""

from typing import Any

import numpy as np

from rl_zoo.algos.batches import batches_at_once
from rl_zoo.algos.collection.replay import Replay
from rl_zoo.algos.collection.stages import require
from rl_zoo.algos.engine import COUNTERS
from rl_zoo.algos.metrics import Means
from rl_zoo.algos.step_budget import NO_LIMIT
from rl_zoo.compiler.recording import Recording
from rl_zoo.engine.programs.copying import Tape, copy
from rl_zoo.engine.programs.program import Program, Timer, advance, call, repeat


class Learning:
    """`program` does what one call of the model's `train` would, after `plan` has drawn for it."""

    def __init__(self, model: Any, replay: Replay, gradient_steps: int) -> None:
        self.model, self.replay, self.gradient_steps, self.timer = model, replay, gradient_steps, Timer()
        require(
            replay.can_sample and gradient_steps <= batches_at_once(model, model.batch_size), "sampling needs Python"
        )
        # There is a recording for each set of an update's parts that can be due together.
        self.updates: dict[tuple[bool, ...], Recording] = model._record_updates(gradient_steps)
        require(all(part and part.can_plan_ahead(COUNTERS) for part in self.updates.values()), "an update needs Python")
        self.chosen, self.is_due = np.zeros(model.batch_size, np.int64), np.zeros((len(self.updates), 1), np.int64)
        self.tape = Tape([self.chosen, self.is_due, *(x for update in self.updates.values() for x in update.feeds)])
        self.rates, optimizers = np.zeros((len(model._optimizers()), 1)), model._optimizers()
        self.metrics = [np.zeros((self.tape.capacity, len(part.outputs.names))) for part in self.updates.values()]
        self.row, setting, variants = np.zeros(1, np.int64), list[Program](), list[Program]()
        for update, is_due, metrics in zip(self.updates.values(), self.is_due, self.metrics, strict=True):
            groups = [group for step in update.steps for group in step.groups]
            setting += [copy(self.rates[optimizers.index(group.optimizer)], group.settings[:1]) for group in groups]
            logging = copy(update.outputs.values, metrics, to_rows=self.row)
            variants.append(repeat(is_due, replay.sample(self.chosen, update.inputs[0]), update.program, logging))
        steps = repeat(np.array([gradient_steps]), self.tape.play, *variants, call(advance, self.row, NO_LIMIT))
        self.program = self.timer.timed(Program(*setting, steps))
        # The most calls of `train` that a chunk can hold, and the progress at each that is planned.
        self.capacity, self.planned = self.tape.capacity // gradient_steps, list[float]()

    def clear(self) -> None:
        self.tape.clear()
        self.planned.clear()

    def plan(self, added: int) -> None:
        """At the model's present progress, with `added` more rows in the buffer. It also fills `rates`."""
        model, size, n_updates = self.model, len(self.chosen), self.model._n_updates
        self.rates[:, 0] = [rate for _, rate in model._learning_rates()]
        chosen, schedules = self.replay.draw(self.gradient_steps * size, added), list(self.updates)
        for step in range(self.gradient_steps):
            model._n_updates = n_updates + self.tape.length + 1
            schedule = model._parts_due(model._n_updates, step)
            self.chosen[:] = chosen[step * size : (step + 1) * size]
            self.is_due.fill(0)
            self.is_due[schedules.index(schedule)] = 1
            self.updates[schedule].feed()
            self.tape.record()
        model._n_updates = n_updates
        self.planned.append(model._current_progress_remaining)

    def check_in(self, calls: int) -> None:
        """:param calls: how many of the planned ones were made"""
        model, count, self.row[0] = self.model, self.gradient_steps, 0
        if not calls:
            return
        model._n_updates, model._current_progress_remaining = model._n_updates + calls * count, self.planned[calls - 1]
        model._update_learning_rate(model._optimizers())
        # The log keeps each metric's mean over the last call that had it.
        is_due = self.tape.rows[1][: calls * count, :, 0].astype(bool)
        for last in sorted({int(np.flatnonzero(column)[-1]) // count for column in is_due.T if column.any()}):
            means, rows = Means(), slice(last * count, (last + 1) * count)
            for update, metrics, column in zip(self.updates.values(), self.metrics, is_due.T, strict=True):
                if column[rows].any():
                    means.add(update.outputs, metrics[rows][column[rows]].tolist())
            model._record_training(means)
        if control := vars(model).get("control"):
            control.stopwatch.seconds["learning"] += self.timer.take_seconds()
