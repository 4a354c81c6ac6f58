"""A vector env whose envs live in worker processes."""

import contextlib
import os
import pickle
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.core.errors import ZooError
from rl_zoo.core.processes import become_helper, how_it_ended, process_context
from rl_zoo.core.state import get_random_state, set_random_state
from rl_zoo.envs.local import LocalVecEnv
from rl_zoo.envs.wrappers import Env


class EnvWorkerError(RuntimeError):
    """An env raised in its worker. The message holds the worker's traceback."""


class _Host(LocalVecEnv):
    """The worker's side: its env, and the process-wide generators that the env may draw from."""

    def describe(self) -> tuple[Any, ...]:
        return self.observation_space, self.action_space, self.metadata

    def step_with_infos(self, actions: np.ndarray) -> tuple[Any, ...]:
        return *self.step(actions), self.reset_infos

    def reset_with(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[Any, ...]:
        self._seeds, self._options = seeds, options
        if seeds[0] is not None:
            set_random_seed(seeds[0] % 2**32)
        return self.reset(), self.reset_infos

    def save_envs(self) -> list[Any]:
        return [(state, get_random_state()) for state in super().save_envs()]

    def load_envs(self, states: list[Any]) -> list[str | None]:
        problems = super().load_envs([state for state, _ in states])
        set_random_state(states[0][1])
        return problems


def _serve(pipe: Connection, factory: bytes, seed: int, parent_pid: int) -> None:
    become_helper(parent_pid)
    host = None
    with contextlib.suppress(EOFError, ConnectionError):
        method = None
        while method != "close":
            method, args, kwargs = pipe.recv()
            try:
                if host is None:
                    set_random_seed(seed)
                    host = _Host([pickle.loads(factory)])
                reply = cloudpickle.dumps((getattr(host, method)(*args, **kwargs), None))
            except Exception as error:
                # SB3 asks for attributes to learn whether they exist.
                is_plain = isinstance(error, ZooError) or (isinstance(error, AttributeError) and method == "get_attr")
                problem = EnvWorkerError(f"An env raised in its worker process:\n\n{traceback.format_exc()}")
                reply = pickle.dumps((None, type(error)(str(error)) if is_plain else problem))
            pipe.send_bytes(reply)


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)


class WorkerVecEnv(VecEnv):
    """SubprocVecEnv's job, with workers that report their errors, can be saved, and end with their parent."""

    def __init__(self, env_fns: list[Callable[[], Env]], start_method: str | None = None, seed: int = 0) -> None:
        context = process_context(start_method, preload="rl_zoo.envs.builder")
        self.pipes: list[Connection] = []
        self.processes: list[Any] = []
        self.num_envs = len(env_fns)
        try:
            for index, factory in enumerate(env_fns):
                pipe, far_end = context.Pipe()
                arguments = (far_end, cloudpickle.dumps(factory), (seed + index) % 2**32, os.getpid())
                process = context.Process(target=_serve, args=arguments, daemon=True)
                process.start()
                far_end.close()
                self.pipes.append(pipe)
                self.processes.append(process)
            observation_space, action_space, metadata = self._call(None, "describe")[0]
            super().__init__(len(env_fns), observation_space, action_space)
        except BaseException:
            self.close()
            raise
        self.metadata = metadata

    def _died(self, index: int) -> ZooError:
        self.processes[index].join(2)
        return ZooError(f"The worker process of env {index} died ({how_it_ended(self.processes[index].exitcode)}).")

    def _send(self, index: int, method: str, *args: Any, **kwargs: Any) -> None:
        try:
            self.pipes[index].send((method, args, kwargs))
        except ConnectionError:
            raise self._died(index) from None

    def _receive(self, indices: VecEnvIndices = None) -> list[Any]:
        replies = []
        for index in self._get_indices(indices):
            try:
                replies.append(self.pipes[index].recv())
            except (EOFError, ConnectionError):
                raise self._died(index) from None
        for _, error in replies:
            if error is not None:
                raise error
        return [result for result, _ in replies]

    def _call(self, indices: VecEnvIndices, method: str, *args: Any, **kwargs: Any) -> list[Any]:
        for index in self._get_indices(indices):
            self._send(index, method, *args, **kwargs)
        return self._receive(indices)

    def step_async(self, actions: np.ndarray) -> None:
        for index in range(self.num_envs):
            self._send(index, "step_with_infos", actions[index : index + 1])

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos, reset_infos = zip(*self._receive(), strict=True)
        self.reset_infos = [info for (info,) in reset_infos]
        return _join(observations), _join(rewards), _join(dones), [info for (info,) in infos]

    def reset(self) -> VecEnvObs:
        for index in range(self.num_envs):
            self._send(index, "reset_with", [self._seeds[index]], [self._options[index]])
        observations, reset_infos = zip(*self._receive(), strict=True)
        self.reset_infos = [info for (info,) in reset_infos]
        self._reset_seeds()
        self._reset_options()
        return _join(observations)

    def close(self) -> None:
        for pipe in self.pipes:
            with contextlib.suppress(OSError):
                pipe.send(("close", (), {}))
        for pipe, process in zip(self.pipes, self.processes, strict=True):
            pipe.close()
            process.join(5)
            if process.is_alive():
                process.kill()
                process.join()
        self.pipes, self.processes = [], []

    def save_envs(self) -> list[Any]:
        return [state for (state,) in self._call(None, "save_envs")]

    def load_envs(self, states: list[Any]) -> list[str | None]:
        for index, state in enumerate(states):
            self._send(index, "load_envs", [state])
        return [problem for (problem,) in self._receive()]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [image for (image,) in self._call(None, "get_images")]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [value for (value,) in self._call(indices, "get_attr", attr_name)]

    def has_attr(self, attr_name: str) -> bool:
        return all(self._call(None, "has_attr", attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._call(indices, "set_attr", attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [result for (result,) in self._call(indices, "env_method", method_name, *args, **kwargs)]

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [answer for (answer,) in self._call(indices, "env_is_wrapped", wrapper_class)]
