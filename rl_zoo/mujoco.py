"""What a compiled MuJoCo env is written with. It needs the extra `mujoco`."""

from rl_zoo.core.errors import require

require("mujoco", "mujoco", "rl_zoo.mujoco")

from rl_zoo.envs.compiled.physics import CompiledMujocoEnv, simulate  # noqa: E402

__all__ = ["CompiledMujocoEnv", "simulate"]
