"""The families that differ from a plain Gymnasium env in a few ways."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import note_once
from rl_zoo.core.errors import ZooError
from rl_zoo.envs.families.base import EnvFamily
from rl_zoo.envs.wrappers.general import Env, Reset, Wrapper


class Box2D(EnvFamily):
    def before_reset(self, base: Any) -> None:
        # A Box2D world remembers the order in which bodies came and went, and rounds differently for it. Gymnasium
        # makes a new one per episode for LunarLander, for that reason, but not for these two.
        if type(base).__module__.endswith(("bipedal_walker", "car_racing")):
            base._destroy()
            base.terrain = base.road = []
            base.world = type(base.world)(gravity=tuple(base.world.gravity))


class MuJoCo(EnvFamily):
    def wrap(self, env: Env) -> Env:
        # It would repeat a warning for each of the many envs that a run makes, and write it to a file as well.
        if (mujoco := sys.modules.get("mujoco")) is not None and mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(lambda text: note_once(f"MuJoCo warns: {text}"))
        return env

    def prepare_rendering(self) -> None:
        from ctypes.util import find_library

        if not os.environ.get("MUJOCO_GL") and not find_library("OSMesa"):
            raise ZooError(
                "MuJoCo can't draw without a display. Install OSMesa (Debian: libosmesa6), or set MUJOCO_GL=egl."
            )
        os.environ.setdefault("MUJOCO_GL", "osmesa")


class Bullet(EnvFamily):
    def optimize(self, env: Env) -> Env:
        if "pybullet_envs_gymnasium.gym_locomotion_envs" in sys.modules:
            from rl_zoo.envs.families.walkers import speed_up

            speed_up(env.unwrapped)
        return env


class MiniGrid(EnvFamily):
    def fit_config(self, config: RunConfig, spec: EnvSpec, say: Callable[[str], None]) -> RunConfig:
        if config.hyperparams.get("env_wrapper"):
            return config
        say("MiniGrid's observations hold text, which SB3 can't read: using minigrid.wrappers.FlatObsWrapper.")
        return config.with_hyperparams(env_wrapper=["minigrid.wrappers.FlatObsWrapper"])


class SeedEveryReset(Wrapper):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        return self.env.reset(seed=int(self.np_random.integers(2**31)) if seed is None else seed, options=options)


class Panda(EnvFamily):
    def wrap(self, env: Env) -> Env:
        """panda-gym draws its goals from system entropy unless each reset has a seed."""
        return SeedEveryReset(env)


class BlockSigintInReset(Wrapper):
    def reset(self, **kwargs: Any) -> Reset:
        # A child inherits blocked signals, whatever handlers it installs.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return self.env.reset(**kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class ViZDoom(EnvFamily):
    def wrap(self, env: Env) -> Env:
        """A reset starts a process. Ctrl-C would reach that one too, and end it before the run has saved."""
        return BlockSigintInReset(env) if hasattr(signal, "pthread_sigmask") else env
