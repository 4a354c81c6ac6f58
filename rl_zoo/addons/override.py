"""A person takes over from an off-policy learner with the keyboard."""

import time
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.addons.base import Addon, Refusal
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import Reader, number
from rl_zoo.core.console import note
from rl_zoo.core.errors import errors_at
from rl_zoo.core.state.listed import ListedState
from rl_zoo.datasets.recorder import EXECUTED_ACTION
from rl_zoo.envs.builder import Role
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.video import grab_frame
from rl_zoo.envs.wrappers.general import Env
from rl_zoo.games.controls import Bindings, Controls, bindings
from rl_zoo.games.window import NoDisplay, Window

# The first takes over to do nothing, which no key at all can't mean here. The second switches full speed on and off.
IDLE_KEY, SPEED_KEY = "shift", "tab"
FULL_SPEED_REDRAW_SECONDS = 0.1


class _TakeOver(VecEnvWrapper, ListedState, rebuilt="addon action"):
    def __init__(self, venv: VecEnv, addon: "Override") -> None:
        super().__init__(venv)
        self.addon = addon

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self.action = self.addon.persons_action(self.venv)
        self.venv.step_async(actions if self.action is None else self.action[None])

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        infos[0]["override"] = self.action is not None
        if self.action is not None:
            infos[0][EXECUTED_ACTION] = self.action
        return observations, rewards, dones, infos


class _StoreExecuted(BaseCallback, ListedState, state="overrides"):
    """Puts the person's action in the replay buffer. SB3 calls this between the env's step and the storing of it."""

    def __init__(self) -> None:
        super().__init__()
        self.overrides = 0

    def _on_step(self) -> bool:
        model: Any = self.model
        (info,) = self.locals["infos"]
        model.replay_buffer.overrides[model.replay_buffer.pos] = info["override"]
        if info["override"]:
            action = self.locals["actions"][0] = info[EXECUTED_ACTION]
            is_scaled = isinstance(model.action_space, spaces.Box)
            self.locals["buffer_actions"][0] = model.policy.scale_action(action) if is_scaled else action
            self.overrides += 1
        self.logger.record("override/steps", self.overrides)
        return True


class Override(Addon, ListedState, rebuilt="context keys fps controls window is_full_speed is_taken_over next_redraw"):
    """Lets a person choose the actions. None of it is saved: the window and the held keys belong to this process.

    :param keys: the action of each key, in place of the env's usual ones
    :param fps: steps a second, in place of the env's own
    """

    readers: ClassVar[Mapping[str, Reader]] = {"keys": bindings, "fps": number(0, above=True)}
    resumes_exactly = False

    def __init__(self, keys: Bindings | None = None, fps: float | None = None) -> None:
        self.keys, self.fps = keys, fps
        self.window: Window | None = None
        self.is_full_speed, self.is_taken_over, self.next_redraw = False, False, 0.0

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, OffPolicyAlgorithm):
            raise Refusal(
                f"{config.algo} is on-policy: its update assumes that its own policy chose every action, so yours "
                "would bias it. Use dqn, sac or td3, or record your play with `rl-zoo collect --keyboard` and clone it."
            )
        if family_of(config.env).has_own_window(config.env):
            raise Refusal(
                "the agent plays this game with real key presses, which can't be told from yours. "
                "Record your play with `rl-zoo collect --keyboard`, and use the add-on prefill."
            )
        if config.n_envs > 1:
            raise Refusal(f"a person can play one env, not {config.n_envs}. Add: -params n_envs:1")
        if any(SPEED_KEY in keys for keys in self.keys or ()):
            raise Refusal(f"keys: {SPEED_KEY} switches full speed on and off. Choose another key.")

    def wrap_env(self, env: Env, role: Role) -> Env:
        if role == "train":
            env.unwrapped.render_mode = "rgb_array"
        return env

    def wrap_vec(self, env: VecEnv, role: Role) -> VecEnv:
        if role != "train":
            return env
        with errors_at("keys", Refusal):
            self.controls = Controls(env, self.context.config.env, self.keys, self.fps)
        return _TakeOver(env, self)

    def start(self) -> None:
        config, buffer = self.context.config, self.context.model.replay_buffer
        try:
            self.window = Window(f"Training {config.algo} on {config.env_name}")
        except NoDisplay as error:
            raise Refusal(f"{error}, and the keys are read in a window. Run it on a desktop.") from None
        # As an array with a row for each step, it is saved and restored with the buffer's own.
        buffer.overrides = np.zeros((buffer.buffer_size, 1), bool)
        idle = "" if self.controls.idle is None or IDLE_KEY in self.controls.keys else f" (for none, hold {IDLE_KEY})"
        note(f"Hold a key to take over: {self.controls}{idle}. Tab switches to full speed and back.")

    def callbacks(self) -> list[BaseCallback]:
        return [_StoreExecuted()]

    def persons_action(self, env: VecEnv) -> np.ndarray | None:
        """Show the env, wait for the step's time, and return the action of the keys that are down, if any."""
        is_paced = self.is_taken_over or not self.is_full_speed
        if self.window is None or (not is_paced and time.monotonic() < self.next_redraw):
            return None
        if not self.window.show(grab_frame(env), self.controls.rate if is_paced else 0):
            note("The window is closed. Training goes on at full speed.")
            self.close()
            return None
        self.next_redraw = time.monotonic() + FULL_SPEED_REDRAW_SECONDS
        taps = self.window.taps()
        self.is_full_speed ^= SPEED_KEY in taps
        down = self.window.held | taps
        action = self.controls.action(down)
        action = self.controls.idle if action is None and IDLE_KEY in down else action
        self.is_taken_over = action is not None
        return action

    def close(self) -> None:
        if self.window is not None:
            self.window.close()
            self.window = None
