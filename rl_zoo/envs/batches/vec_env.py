"""The vector env over batches.

SB3 takes a step from every slot at every step, but a slot can be idle: its agent has finished before the others, or its
sub-env spends this step on an autoreset. Such a slot shows the observation and the mask of one that is playing, so that
the policy has something valid to act on. Its action is dropped, its reward is 0, and its info has the key IDLE. Its
wait ends with a done, which clears a frame stack or a policy's memory. `idle.py` keeps the wait out of learning.
"""

import contextlib
import copy
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.core.errors import ConfigError
from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.state.generators import OwnGenerators, random_state_kept
from rl_zoo.core.state.modules import ModuleState
from rl_zoo.core.state.snapshot import is_stateful, pickled
from rl_zoo.envs.baselines import Rule
from rl_zoo.envs.batches.base import EnvBatch, Info, Outcome, Start, Stepped, parts_inside
from rl_zoo.envs.batches.monitor import SlotMonitor
from rl_zoo.envs.batches.saving import load_batch, save_batch
from rl_zoo.envs.snapshot import TRIAL_EPISODES, TRIAL_STEPS
from rl_zoo.envs.vector import standard_spaces
from rl_zoo.envs.vector.base import VecOptions, WatchedVecEnv
from rl_zoo.envs.vector.mistakes import NO_MASKS, EnvFault
from rl_zoo.envs.vector.sets import stated_sizes

_ADVICE = "(give it state_dict and load_state_dict methods)"


class BatchVecEnv(WatchedVecEnv):
    """:param batches: alike in size and spaces"""

    def __init__(self, batches: list[EnvBatch], options: VecOptions, monitor: SlotMonitor) -> None:
        self.batches, self.options, self.monitor = batches, options, monitor
        first = batches[0]
        self.batch_size, self.may_idle = first.size, first.may_idle and first.size > 1
        declared = standard_spaces.in_key_order(first.observation_space, options.key_order)
        sizes = stated_sizes(declared, options.max_items)
        self.read_observation = standard_spaces.observation_reader(declared, sizes)
        actions, self.convert_action = standard_spaces.agent_actions(
            first.action_space, options.rescale_actions, options.discrete_integers
        )
        observations = standard_spaces.standard_space(declared, options.widens_float16, sizes)
        super().__init__(first.size * len(batches), observations, actions)
        self.rules = [Rule(options.rule, first.action_space) for _ in range(self.num_envs)] if options.rule else []
        self.metadata = getattr(first.env, "metadata", {})
        # The observation and the info of each slot that is in an episode, and the slot that each slot shows.
        self.playing: dict[int, Start] = {}
        self.sources = list(range(self.num_envs))
        # The slots that were not idle in the last step.
        self.stepped: list[int] = []
        # After an episode is cut at the cap: the slots that only wait for the others, and then for a reset of all.
        self.uncounted: set[int] = set()
        self._generators, self._last_seeds = OwnGenerators(), self._seeds
        self._module_state = ModuleState(parts_inside(first.env))

    def _each_batch(self) -> Iterator[tuple[int, EnvBatch]]:
        return zip(range(0, self.num_envs, self.batch_size), self.batches, strict=True)

    def _read(self, offset: int, rows: dict[int, Any]) -> dict[int, Any]:
        """A batch's starts or outcomes, by our slots and with the agent's observations."""
        read = {}
        for slot, row in rows.items():
            if self.rules and isinstance(row, Start):
                self.rules[offset + slot].begin(row.observation)
            elif self.rules:
                self.rules[offset + slot].observation = row.observation
            try:
                read[offset + slot] = row._replace(observation=self.read_observation(row.observation))
            except EnvFault as fault:
                raise EnvFault(fault.what, fault.advice, offset + slot) from None
        return read

    def _reset_batches(self, seeds: Sequence[int | None], options: Sequence[Info | None]) -> dict[int, Start]:
        starts: dict[int, Start] = {}
        with self._generators:
            self._generators.include_python()
            for offset, batch in self._each_batch():
                starts |= self._read(offset, batch.reset(seeds[offset], options[offset]))
        self.uncounted = set()
        for slot in range(self.num_envs):
            self.monitor.clear(slot)
        return starts

    def _step_batches(self) -> Stepped:
        outcomes, starts = dict[int, Outcome](), dict[int, Start]()
        actions = list(map(self.convert_action, self.actions) if self.convert_action else np.array(self.actions))
        for slot in self.playing if self.rules else ():
            actions[slot] = self.rules[slot].act()
        with self._generators:
            for offset, batch in self._each_batch():
                stepped, started = batch.step(actions[offset : offset + batch.size])
                outcomes |= self._read(offset, stepped)
                starts |= self._read(offset, started)
        return outcomes, starts

    def _show(self, beginning: Sequence[int]) -> VecEnvObs:
        """The observations of all the slots. Those in `beginning` begin an episode or a wait."""
        first = min(self.playing)
        self.sources = [slot if slot in self.playing else first for slot in range(self.num_envs)]
        for slot in beginning:
            self.reset_infos[slot] = self.playing[self.sources[slot]].info
        rows = [self.playing[source].observation for source in self.sources]
        empty: Any = create_empty_array(self.observation_space, self.num_envs)
        return cast(VecEnvObs, concatenate(self.observation_space, rows, empty))

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._last_seeds = list(super().seed(seed))
        return self._seeds

    def _reset_envs(self) -> VecEnvObs:
        if not self.playing:
            # A first reset is seeded even after a resume point that had used the seeds up, but could not save the env.
            self._seeds = self._last_seeds
        if self._seeds[0] is not None:
            self._generators.seed(self._seeds[0])
        self.playing = self._reset_batches(self._seeds, self._options)
        self._reset_seeds()
        self._reset_options()
        return self._show(range(self.num_envs))

    def _count(self, outcomes: dict[int, Outcome], starts: dict[int, Start]) -> None:
        """Report the episodes that end, and cut those that reach the cap. Both arguments are changed to match."""
        for slot, step in outcomes.items():
            if slot in self.uncounted:
                step.info.pop("episode", None)
                continue
            self.monitor.add(slot, step.reward if step.score is None else step.score, step.info)
            done = step.terminated or step.truncated
            is_over = done and step.ends_game
            if is_cut := self.monitor.lengths[slot] == self.options.cap and not is_over:
                if not done:
                    starts[slot] = Start(step.observation, step.info)
                step = outcomes[slot] = step._replace(truncated=True, info={**step.info, "capped": True})
            if is_over or is_cut:
                self.monitor.report(slot, step.info)
            # Few vector envs can reset one sub-env, so the others play their episodes out first.
            if is_cut or (is_over and self.uncounted):
                self.uncounted.add(slot)
        self.monitor.report_games(outcomes)
        if len(self.uncounted) == self.num_envs:
            outcomes.update({slot: step._replace(truncated=True) for slot, step in outcomes.items()})
            starts.clear()
            starts.update(self._reset_batches([None] * self.num_envs, [None] * self.num_envs))

    def _idle_step(self, slot: int) -> Outcome:
        """It ends as the slot's own episode begins."""
        start = self.playing.get(slot)
        return Outcome(start and start.observation, 0.0, start is not None, False, {IDLE: True})

    @staticmethod
    def _info(step: Outcome) -> Info:
        info = {**step.info, "TimeLimit.truncated": step.truncated and not step.terminated}
        if step.terminated or step.truncated:
            info["terminal_observation"] = copy.deepcopy(step.observation)
        return info

    def _add_next_masks(self, outcomes: dict[int, Outcome]) -> None:
        going_on = [slot for slot, step in outcomes.items() if not (step.terminated or step.truncated)]
        masks = dict(zip(going_on, self._masks(going_on), strict=True))
        for slot, step in outcomes.items():
            mask = np.ones(self.action_space.n) if step.terminated else masks.get(slot, step.info.get("action_mask"))  # type: ignore[attr-defined]
            if mask is None:
                advice = (
                    "It has reset itself, so action_masks() comes too late. Add that key, or set action_masks: false."
                )
                raise EnvFault("no 'action_mask' in its info at a time limit,", advice, slot)
            self.check_mask(mask, slot, is_last=slot not in masks)
            step.info["action_mask"] = np.array(mask, bool)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def _step_envs(self) -> VecEnvStepReturn:
        outcomes, starts = self._step_batches()
        self._count(outcomes, starts)
        self.playing = {
            slot: Start(step.observation, step.info)
            for slot, step in outcomes.items()
            if not (step.terminated or step.truncated)
        } | starts
        if self.options.next_masks:
            self._add_next_masks(outcomes)
        self.stepped = sorted(outcomes)
        self.total_steps -= self.num_envs - len(outcomes)
        steps = [outcomes.get(slot) or self._idle_step(slot) for slot in range(self.num_envs)]
        rewards = np.array([step.reward for step in steps], np.float32)
        dones = np.array([step.terminated or step.truncated for step in steps])
        return self._show(np.flatnonzero(dones).tolist()), rewards, dones, list(map(self._info, steps))

    def _masks(self, slots: list[int]) -> list[np.ndarray]:
        masks = [self.playing[slot].info.get("action_mask") for slot in slots]
        if any(mask is None for mask in masks):
            if not self.batches[0].has_attr("action_masks"):
                raise ConfigError(NO_MASKS)
            every = [mask for batch in self.batches for mask in batch.masks()]
            masks = [every[slot] for slot in slots]
        for slot, mask in zip(slots, masks, strict=True):
            self.check_mask(mask, slot)
        return [np.array(mask, bool) for mask in masks]

    def _slots(self, indices: VecEnvIndices) -> list[int]:
        return [index % self.num_envs for index in self._get_indices(indices)]

    def _ask(self, indices: VecEnvIndices, ask: Any) -> list[Any]:
        """:param ask: takes a batch and some of its own slots, and returns an answer for each, or None"""
        slots, answers = self._slots(indices), dict[int, Any]()
        for offset, batch in self._each_batch():
            if own := [slot - offset for slot in slots if 0 <= slot - offset < batch.size]:
                answers.update(zip((offset + slot for slot in own), ask(batch, own) or (), strict=False))
        return [answers.get(slot) for slot in slots]

    def has_attr(self, attr_name: str) -> bool:
        return (attr_name == "action_masks" and self.options.masks) or self.batches[0].has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "render_mode":
            return [getattr(self.batches[0].env, attr_name, None)] * len(self._slots(indices))
        return self._ask(indices, lambda batch, slots: batch.get_attr(attr_name, slots))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._ask(indices, lambda batch, slots: batch.set_attr(attr_name, value, slots))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        with self._generators, self.faults_explained():
            if method_name == "action_masks":
                return self._masks([self.sources[slot] for slot in self._slots(indices)])
            return self._ask(indices, lambda batch, slots: batch.call(method_name, slots, *args, **kwargs))

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        kinds = [Monitor, *map(type, parts_inside(self.batches[0].env))]
        return [any(issubclass(kind, wrapper_class) for kind in kinds)] * len(self._slots(indices))

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [image for batch in self.batches for image in batch.images()]

    def close(self) -> None:
        self.monitor.close()
        for batch in self.batches:
            batch.env.close()

    def describe_env(self) -> dict[str, Any]:
        first = self.batches[0]
        return {
            "frames_per_step": 0,
            "observation_space": first.observation_space,
            "action_space": first.action_space,
            "key_order": standard_spaces.key_order(first.observation_space),
        }

    def save_envs(self) -> list[dict[str, Any]]:
        if not self.playing:
            # It was never reset, so it has no state yet.
            return [{"batches": []}]
        playing = {slot: tuple(start) for slot, start in self.playing.items()}
        slots = (playing, self.sources, self.uncounted, self.reset_infos, self.monitor.returns, self.monitor.lengths)
        state = {
            "batches": [save_batch(batch) for batch in self.batches],
            "slots": pickled(slots),
            "metrics": copy.deepcopy(self.monitor.metrics.totals),
            "generators": self._generators.state_dict(),
            "modules": self._module_state.changes(),
        }
        return [state]

    def _load(self, state: dict[str, Any], modules: dict[str, bytes]) -> bool:
        if state["slots"] is None or not all(map(load_batch, self.batches, state["batches"])):
            return False
        playing, self.sources, self.uncounted, self.reset_infos, *counts = pickle.loads(state["slots"])
        self.playing = {slot: Start(*start) for slot, start in playing.items()}
        self.monitor.returns, self.monitor.lengths = counts
        self.monitor.metrics.totals = copy.deepcopy(state.get("metrics", self.monitor.metrics.totals))
        self._generators.load_state_dict(state["generators"])
        self._module_state.restore(modules)
        return True

    def _trial(self) -> list[bytes | None]:
        """What the envs give for a few fixed actions, over a few resets."""
        actions, results = copy.deepcopy(self.action_space), []
        actions.seed(0)
        for _ in range(TRIAL_EPISODES):
            with contextlib.suppress(Exception):  # The env may refuse an action, as one with masks does.
                for _ in range(TRIAL_STEPS):
                    self.actions = np.array([actions.sample() for _ in range(self.num_envs)])
                    results.append(pickled(self._step_envs()[:3]))
                self.playing = self._reset_batches([None] * self.num_envs, [None] * self.num_envs)
                results.append(pickled(self._show(range(self.num_envs))))
        return results

    def load_envs(self, states: list[dict[str, Any]], again: bool) -> list[str]:
        (state,) = states
        if not state["batches"]:
            return []
        env = self.batches[0].env
        name, modules = type(env).__name__, {**self._module_state.contents(), **state["modules"]}
        if not self._load(state, modules):
            return [f"the state of {name} can't be saved"]
        if is_stateful(env):
            return []
        # The pickle may hold a copy of such a variable, which is then no longer shared.
        if changed := [*state["modules"], *self._module_state.streams()]:
            return [f"{name} has state in {changed[0]} {_ADVICE}"]
        trials = []
        for _ in range(0 if again else 2):
            with random_state_kept():
                trials.append(self._trial())
            self._load(state, modules)
        return [] if trials[:1] == trials[1:] else [f"{name} has state that a pickle misses {_ADVICE}"]
