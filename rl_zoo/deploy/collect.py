"""Recording a dataset from an agent, from a rule, or from a person at the keyboard."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.addons.advice import Advice
from rl_zoo.algos.table import uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, ZooError, errors_at
from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.process.children import handling_stop_signals
from rl_zoo.core.spaces import describe_spaces
from rl_zoo.datasets.folder import writing
from rl_zoo.datasets.recorder import EXECUTED_ACTION, Recorder
from rl_zoo.envs.batches.parallel import GAME
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.envs.vector.view import below_view, insert_below_view
from rl_zoo.envs.video import grab_frame
from rl_zoo.experiment.agent import Agent, make_addons
from rl_zoo.experiment.building.addons import check_addons
from rl_zoo.experiment.building.envs import check_spaces, make_env
from rl_zoo.experiment.stopping import Stopper
from rl_zoo.games.controls import Bindings, Controls
from rl_zoo.games.keyboard import KeyListener
from rl_zoo.games.window import NoDisplay, Window

# Where the env waits for a key, a press is one step, and it repeats once it has been held this long.
REPEAT_AFTER_SECONDS = 0.25

# Resets the env, and yields after each step, and also while it waits. It gets the env and a seed.
Player = Callable[[VecEnv, int], Iterator[object]]


@dataclass(frozen=True)
class Recording:
    path: Path
    episodes: int
    seed: int = 0
    verbose: bool = True


class _RecorderOfPresentAgents(Recorder):
    """An agent that has sat out a whole game hands an episode of its share to one that played, as it may never join."""

    def reset(self) -> VecEnvObs:
        self.has_played = np.zeros(self.num_envs, bool)
        return super().reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()
        self.has_played |= [IDLE not in info for info in infos]
        for slot, game in ((slot, info[GAME]) for slot, info in enumerate(infos) if GAME in info):
            agents = np.arange(game["agents"]) + slot - slot % game["agents"]
            for absent in agents[~self.has_played[agents]]:
                if self.owed[absent]:
                    self.owed[absent] -= 1
                    self.owed[min(agents[self.has_played[agents]], key=self.owed.__getitem__)] += 1
            self.has_played[agents] = False
        return observations, rewards, dones, infos


def _record(
    recording: Recording, config: RunConfig, env: VecEnv, name: str, player: Player, masks: bool = False
) -> None:
    inner, stopper, count = below_view(env), Stopper(config), 0
    with writing(recording.path, config, describe_spaces(inner), name, masks=masks) as writer:
        rescaling = base_of(env).rescaling()
        recorder = _RecorderOfPresentAgents(inner, writer, recording.episodes, rescaling.to_env if rescaling else None)
        env = insert_below_view(env, recorder)
        # Adding to a dataset with the same seed must not repeat its episodes, which would leak into the test split.
        seed = (recording.seed + writer.n_episodes) % 2**32
        env.seed(seed)
        with stopper.watching_env(), handling_stop_signals(stopper.on_signal), contextlib.ExitStack() as cleanup:
            cleanup.callback(recorder.flush)
            for _ in player(env, seed):
                for score, steps in recorder.games[count:] if recording.verbose else ():
                    count += 1
                    note(f"Episode {count}: return {score:.2f}, length {steps}")
                if not any(recorder.owed):
                    break
                if stopper.signal_number:
                    error = stopper.interruption()
                    error.add_note(f"What was played is in {recording.path}. The same command adds to it.")
                    raise error


def collect_from_agent(agent: Agent, recording: Recording, n_envs: int, deterministic: bool | None) -> None:
    with contextlib.closing(agent.make_env(n_envs)) as env:
        name = f"agent {'/'.join(agent.path.resolve().parts[-3:])}"
        player = functools.partial(agent.play, deterministic=deterministic)
        _record(recording, agent.config, env, name, player, uses_masks(agent.config))


def collect_from_rule(config: RunConfig, recording: Recording, n_envs: int) -> None:
    """:param config: its `teacher` plays"""
    played = config.with_hyperparams(train_only={}, normalize=False, frame_stack=None, addons=[], constraints={})
    check_addons(dataclasses.replace(played, algo="ppo", algo_class=""))
    with contextlib.closing(make_env(played, "train", n_envs, recording.seed, make_addons(played, None))) as advice:

        def player(env: VecEnv, _: int) -> Iterator[object]:
            env.reset()
            while True:
                yield env.step(cast(Advice, advice).actions())

        ((path, _),) = components(config.hyperparams, "teacher")
        name = f"scripted {Path(path).name}"
        _record(recording, config, advice, name, player, uses_masks(config))


def _in_window(window: Window, controls: Controls, env: VecEnv) -> Iterator[None]:
    env.reset()
    frame, has_begun, repeats_from = grab_frame(env), False, 0.0
    while window.show(frame, controls.rate):
        taps = window.taps() & controls.keys
        if taps and controls.idle is None:
            repeats_from = time.monotonic() + REPEAT_AFTER_SECONDS
        action = controls.action(window.held | taps) if taps or time.monotonic() > repeats_from else None
        # An episode begins with a key, so that the time it takes to reach the keyboard is not recorded as play.
        action = controls.idle if action is None and has_begun else action
        if action is not None:
            _, _, (is_done,), _ = env.step(action[None])
            frame, has_begun = grab_frame(env), not is_done
        yield


class _KeysDuringStep(VecEnvWrapper):
    """The person's keys reach the game by themselves, so a step's action is known only when the step is over."""

    def __init__(self, venv: VecEnv, listener: KeyListener, controls: Controls) -> None:
        super().__init__(venv)
        self.listener, self.controls = listener, controls

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self.listener.poll()
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        action = self.controls.action(self.listener.poll())
        # An episode's last step includes the reset, whose scripted menu keys were heard too.
        if not dones[0]:
            infos[0][EXECUTED_ACTION] = np.asarray(self.controls.idle if action is None else action)
        return observations, rewards, dones, infos


def _in_game_window(keys: _KeysDuringStep, env: VecEnv) -> Iterator[None]:
    env.reset()
    while True:
        held = keys.controls.action(keys.listener.held)
        env.step(np.array([keys.controls.idle if held is None else held]))
        yield


def collect_from_person(config: RunConfig, recording: Recording, keys: Bindings | None, rate: float | None) -> None:
    with contextlib.ExitStack() as cleanup:
        # Keys name actions in the env's own units.
        played = config.with_hyperparams(rescale_actions=False)
        env = make_env(played, "evaluate", 1, recording.seed, render_mode="rgb_array")
        cleanup.callback(env.close)
        check_spaces(config, env)
        # Nobody needs the policy's view, and a new normaliser has no statistics.
        env = below_view(env)
        with errors_at("--keys"):
            controls = Controls(env, config.env, keys, rate)
        player: Player
        if family_of(config.env).has_own_window(config.env):
            if keys or rate:
                raise ConfigError(
                    f"The keys and the pace of {config.env_name} are the game's. Remove --keys and --fps."
                )
            if controls.idle is None:
                raise ConfigError(f"{config.env_name} goes on while no key is down. Add `none` to its actions.")
            listener = cleanup.enter_context(contextlib.closing(KeyListener("collect --keyboard")))
            env.get_attr("unwrapped")[0].presses_keys = False
            env = heard = _KeysDuringStep(env, listener, controls)
            player, how = lambda env, _: _in_game_window(heard, env), "Play in the game's window. Ctrl-C here stops."
        else:
            try:
                window = cleanup.enter_context(contextlib.closing(Window(f"Recording {config.env_name}")))
            except NoDisplay as error:
                raise ZooError(f"{error}, and --keyboard needs a window. Run it on a desktop.") from None
            env.reset()
            grab_frame(env)
            player, how = lambda env, _: _in_window(window, controls, env), "A key begins each episode. Escape stops."
        note(f"Keys: {controls}\n{how}")
        _record(recording, config, env, "person", player)
