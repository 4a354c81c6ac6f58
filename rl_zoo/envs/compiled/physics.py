"""Compiled envs on MuJoCo, whose kernels call the simulator's C functions on the env's own model and data."""

import ctypes
import inspect
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.utils import EzPickle
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from rl_zoo.core.errors import ZooError
from rl_zoo.engine.programs.callbacks import address_of
from rl_zoo.envs.compiled.env import CompiledSteps
from rl_zoo.envs.compiled.equations import METHODS
from rl_zoo.envs.compiled.stepper import Stepper

# The arrays of `mjData` that stay in one place, as those of contacts and constraints do not.
_FIELDS = (
    "qpos", "qvel", "qacc", "act", "ctrl", "userdata", "sensordata", "mocap_pos", "mocap_quat", "qfrc_applied",
    "xfrc_applied", "xpos", "xquat", "xmat", "xipos", "geom_xpos", "site_xpos", "site_xmat", "subtree_com", "cinert",
    "cvel", "cfrc_ext", "actuator_force", "qfrc_actuator", "qfrc_constraint", "ten_length", "ten_velocity",
)  # fmt: skip
# `simulator` has the addresses of the model, the data, `mj_step` and `mj_rnePostConstraint`, and the frame skip.
Data = NamedTuple("Data", [(name, np.ndarray) for name in (*_FIELDS, "body_mass", "simulator")])  # type: ignore[misc]


@cache
def _c_functions() -> tuple[int, ...]:
    (file,) = [
        path for path in Path(mujoco.__file__).parent.iterdir() if path.name.startswith(("libmujoco.", "mujoco.dll"))
    ]
    library = ctypes.CDLL(str(file))
    return address_of(library.mj_step), address_of(library.mj_rnePostConstraint)


def data_of(env: Any) -> Any:
    simulator = np.array([env.model._address, env.data._address, *_c_functions(), env.frame_skip], np.int64)
    return Data(*(getattr(env.data, name) for name in _FIELDS), env.model.body_mass, simulator)  # type: ignore[call-arg]


def _call(function: int, model: int, data: int) -> None:
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(int(function))(int(model), int(data))


@intrinsic
def _call_in_kernel(typing_context: Any, function: Any, model: Any, data: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), generate


overload(_call)(lambda function, model, data: lambda function, model, data: _call_in_kernel(function, model, data))  # type: ignore[call-arg]


@register_jitable
def simulate(data: Any, control: np.ndarray) -> None:
    """Set the actuators, and advance the physics by the env's `frame_skip` steps, as Gymnasium's envs do."""
    if len(control) != len(data.ctrl):
        raise ValueError("simulate needs one value for each of the model's actuators.")
    for k in range(len(control)):
        data.ctrl[k] = control[k]
    model, own, step, find_forces, frames = data.simulator
    for _ in range(frames):
        _call(step, model, own)
    _call(find_forces, model, own)


class PhysicsSteps(CompiledSteps):
    compiled_methods = METHODS[1:]

    @classmethod
    def stepper_for(cls, env: Any, *arrays: np.ndarray) -> Stepper:
        return Stepper(cls, env, data_of(env), *arrays, holders=("model", "data", "frame_skip"))  # type: ignore[misc, arg-type]


class CompiledMujocoEnv(PhysicsSteps, MujocoEnv, EzPickle):  # type: ignore[misc]
    """A Gymnasium MuJoCo env whose steps numba compiles. A subclass writes three methods:

        def start(self, data, rng): ...                 # Changes the model's first state. It is plain Python.
        def transition(self, data, action, rng): ...    # Calls `simulate`, and returns reward, terminated, truncated.
        def observe(self, data, observation): ...       # Fills the observation.

    `data` has the arrays of MuJoCo's `mjData`, such as `qpos`, `qvel`, `xpos` and `sensordata`. Keep any other state in
    `data.userdata`. The rest is as in `CompiledEnv`.

    :param xml_file: the model, which is looked for beside the subclass's file and then in the working folder
    :param observation_size: the number of floats in an observation
    :param frame_skip: the steps of the physics that `simulate` takes
    :param rendering: those of Gymnasium's `MujocoEnv`, such as `render_mode`
    """

    metadata = {"render_modes": ["human", "rgb_array", "depth_array"]}  # noqa: RUF012
    start: Any
    observe: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A copy is made anew from these, and a resume plays the open episode again.
        EzPickle.__init__(env := super().__new__(cls), *args, **kwargs)
        return env

    def __init__(self, xml_file: str | Path, observation_size: int, frame_skip: int = 1, **rendering: Any) -> None:
        own = Path(getattr(inspect.getmodule(type(self)), "__file__", None) or ".").parent / Path(xml_file).expanduser()
        path = (own if own.is_file() else Path(xml_file)).resolve()
        if not path.is_file():
            raise ZooError(f"{type(self).__name__}: there is no file {xml_file}, in {own.parent} or in this folder.")
        observations = spaces.Box(-np.inf, np.inf, (observation_size,), np.float64)
        MujocoEnv.__init__(self, str(path), frame_skip, observations, **rendering)
        self.metadata = {**self.metadata, "render_fps": round(1 / self.dt)}

    def _set_action_space(self) -> spaces.Box:
        """An actuator with no `ctrlrange` has a range of 0 to 0, in which Gymnasium would let the agent do nothing."""
        low, high = np.where(self.model.actuator_ctrllimited[:, None], self.model.actuator_ctrlrange, (-1, 1)).T
        self.action_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        return self.action_space

    def reset_model(self) -> np.ndarray:
        self.start(data := data_of(self), self.np_random)
        mujoco.mj_forward(self.model, self.data)
        self.observe(data, observation := np.full(self.observation_space.shape or (), np.nan))
        return self._checked(observation)
