"""A vector env whose envs live in worker processes."""

import contextlib
import math
import os
import pickle
import sys
from collections.abc import Iterable, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle
import numpy as np
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn
from stable_baselines3.common.vec_env.util import dict_to_obs, obs_space_info

from rl_zoo.config.imports import extend_import_path
from rl_zoo.config.user_modules import imported_files
from rl_zoo.core.errors import ZooError
from rl_zoo.core.libraries import format_traceback
from rl_zoo.core.process.children import become_helper, child_process, how_it_ended, process_context
from rl_zoo.core.state.generators import get_random_state, set_random_state
from rl_zoo.envs.vector.base import VecOptions, WatchedVecEnv
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.mistakes import EnvFault

# The arguments for each env that is asked, or an array with a row for every env, which is quicker to pickle.
Calls = dict[int, tuple[Any, ...]] | np.ndarray


class EnvWorkerError(RuntimeError):
    """An env raised in its worker. The message holds the worker's traceback."""


def _shared_arrays(memory: SharedMemory | None, space: Any, n_envs: int) -> tuple[dict[Any, np.ndarray], int]:
    """The parts of all the envs' observations, laid out in `memory` if there is one, and the bytes that they take."""
    keys, shapes, dtypes = obs_space_info(space)
    arrays, size = {}, 0
    for key in keys:
        if memory is not None:
            arrays[key] = np.ndarray((n_envs, *shapes[key]), dtypes[key], memory.buf, size)
        size += -(-n_envs * math.prod(shapes[key]) * np.dtype(dtypes[key]).itemsize // 64) * 64
    return arrays, size


class _WorkerEnv(LocalVecEnv):
    """One env on the worker's side. It writes its observations straight into the memory that the parent reads."""

    def __init__(self, factory: bytes, options: VecOptions) -> None:
        super().__init__([pickle.loads(factory)], options)
        # The agent is in another process.
        self._generators = None

    def describe(self) -> tuple[Any, ...]:
        return self.observation_space, self.action_space, self.metadata

    def describe_env(self) -> dict[str, Any]:
        return {**super().describe_env(), "user_files": imported_files()}

    def share(self, name: str, index: int, space: Any, n_envs: int) -> None:
        self.memory = SharedMemory(name)
        arrays, _ = _shared_arrays(self.memory, space, n_envs)
        self.buf_obs.update({key: array[index : index + 1] for key, array in arrays.items()})

    def step_with_infos(self, action: Any) -> tuple[Any, ...]:
        (info,) = self._step_each([action])
        return float(self.buf_rews[0]), bool(self.buf_dones[0]), info, self.reset_infos[0]

    def reset_with(self, seed: int | None, options: dict[str, Any]) -> dict[str, Any]:
        self._seeds, self._options = [seed], [options]
        if seed is not None:
            set_random_seed(seed % 2**32)
        self._reset_envs()
        return self.reset_infos[0]

    def save_envs(self) -> list[dict[str, Any]]:
        return [{**state, "random": get_random_state()} for state in super().save_envs()]

    def load_envs(self, states: list[dict[str, Any]], again: bool) -> list[str]:
        problems = super().load_envs(states, again)
        set_random_state(states[0]["random"])
        return problems


class _Worker:
    """Each env has process-wide generators of its own, so that it does not matter which envs share a process."""

    def __init__(self, factories: dict[int, bytes], seed: int, options: VecOptions) -> None:
        self.factories, self.seed, self.options = factories, seed, options
        self.envs: dict[int, _WorkerEnv] = {}
        self.generators: dict[int, Any] = {}
        self.present: int | None = None

    def _env(self, index: int) -> _WorkerEnv:
        # A swap takes as long as many an env's step.
        if index in self.envs and not self.envs[index]._may_draw:
            self.present = index
        if index != self.present:
            if self.present is not None:
                self.generators[self.present] = get_random_state()
            self.present = index
            if index in self.generators:
                set_random_state(self.generators[index])
        if index not in self.envs:
            set_random_seed((self.seed + index) % 2**32)
            self.envs[index] = _WorkerEnv(self.factories[index], self.options)
        return self.envs[index]

    def answer(self, method: str, calls: Calls, kwargs: dict[str, Any]) -> bytes:
        calls = calls if isinstance(calls, dict) else {index: (calls[index],) for index in self.factories}
        try:
            results = {index: getattr(self._env(index), method)(*args, **kwargs) for index, args in calls.items()}
            return bytes(cloudpickle.dumps((results, None)))
        except EnvFault as fault:
            return pickle.dumps(({}, EnvFault(fault.what, fault.advice, self.present or 0)))
        except Exception as error:
            # SB3 asks for attributes to learn whether they exist.
            is_plain = isinstance(error, ZooError) or (isinstance(error, AttributeError) and method == "get_attr")
            problem = EnvWorkerError(f"An env raised in its worker process:\n\n{format_traceback(error)}")
            return pickle.dumps(({}, type(error)(str(error)) if is_plain else problem))


def _serve(pipe: Connection, worker: _Worker, import_path: list[str], parent_pid: int) -> None:
    become_helper(parent_pid)
    if sys.platform == "linux":
        # Or the first worker to wake would take the parent's core before the others have their actions.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # The factories name the user's modules, and a forkserver may have started before their folders were known.
    extend_import_path(import_path)
    with contextlib.suppress(EOFError, ConnectionError):
        while (request := pipe.recv()) is not None:
            pipe.send_bytes(worker.answer(*request))
    for env in worker.envs.values():
        env.close()


class WorkerVecEnv(WatchedVecEnv):
    """SubprocVecEnv's job, with workers that share out the envs, report errors, can be saved, and end with us."""

    def __init__(
        self, env_fns: list[Any], options: VecOptions, seed: int, n_workers: int, start_method: str | None = None
    ) -> None:
        context = process_context(start_method, preload="rl_zoo.envs.builder")
        self.pipes: list[Connection] = []
        self.processes: list[Any] = []
        self.options, self.num_envs = options, len(env_fns)
        self.n_workers = min(n_workers, self.num_envs)
        if context.get_start_method() == "fork":
            # Or each worker would start one of its own, which would report the shared memory as leaked.
            resource_tracker.ensure_running()
        try:
            for worker in range(self.n_workers):
                pipe, far_end = context.Pipe()
                factories = {index: cloudpickle.dumps(env_fns[index]) for index in self._envs_of(worker)}
                arguments = (far_end, _Worker(factories, seed, options), sys.path, os.getpid())
                process = child_process(context, _serve, *arguments, daemon=True)
                process.start()
                far_end.close()
                self.pipes.append(pipe)
                self.processes.append(process)
            observation_space, action_space, metadata = self._call(None, "describe")[0]
            super().__init__(len(env_fns), observation_space, action_space)
            self._share_observations()
        except BaseException:
            self.close()
            raise
        self.metadata = metadata

    def _envs_of(self, worker: int) -> range:
        return range(worker, self.num_envs, self.n_workers)

    def _share_observations(self) -> None:
        self.memory = SharedMemory(
            create=True, size=_shared_arrays(None, self.observation_space, self.num_envs)[1] or 1
        )
        try:
            layout = (self.observation_space, self.num_envs)
            self._call_each("share", [(self.memory.name, index, *layout) for index in range(self.num_envs)])
        finally:
            # Once it has no name, the memory goes with the last process, however that ends.
            self.memory.unlink()
        self.shared, _ = _shared_arrays(self.memory, self.observation_space, self.num_envs)

    def _observations(self) -> VecEnvObs:
        return dict_to_obs(self.observation_space, {key: array.copy() for key, array in self.shared.items()})

    def _died(self, worker: int) -> ZooError:
        self.processes[worker].join(2)
        envs = ", ".join(map(str, self._envs_of(worker)))
        return ZooError(f"The worker process of env {envs} died ({how_it_ended(self.processes[worker].exitcode)}).")

    def _send(self, method: str, calls: Calls, kwargs: dict[str, Any]) -> None:
        self.asked = list(calls if isinstance(calls, dict) else range(self.num_envs))
        for worker in sorted({index % self.n_workers for index in self.asked}):
            own = {i: calls[i] for i in self._envs_of(worker) if i in calls} if isinstance(calls, dict) else calls
            try:
                self.pipes[worker].send((method, own, kwargs))
            except ConnectionError:
                raise self._died(worker) from None

    def _receive(self) -> list[Any]:
        results, errors = {}, []
        for worker in sorted({index % self.n_workers for index in self.asked}):
            try:
                answers, error = self.pipes[worker].recv()
            except (EOFError, ConnectionError):
                raise self._died(worker) from None
            results.update(answers)
            errors += [] if error is None else [error]
        if errors:
            raise errors[0]
        return [results[index] for index in self.asked]

    def _call(self, indices: VecEnvIndices, method: str, *args: Any, **kwargs: Any) -> list[Any]:
        self._send(method, {range(self.num_envs)[index]: args for index in self._get_indices(indices)}, kwargs)
        return self._receive()

    def _call_each(self, method: str, arguments: Iterable[tuple[Any, ...]]) -> list[Any]:
        self._send(method, dict(enumerate(arguments)), {})
        return self._receive()

    def step_async(self, actions: np.ndarray) -> None:
        self._send("step_with_infos", np.asarray(actions), {})

    def _step_envs(self) -> VecEnvStepReturn:
        rewards, dones, infos, self.reset_infos = map(list, zip(*self._receive(), strict=True))
        return self._observations(), np.array(rewards, np.float32), np.array(dones), infos

    def _reset_envs(self) -> VecEnvObs:
        self.reset_infos = self._call_each("reset_with", zip(self._seeds, self._options, strict=True))
        self._reset_seeds()
        self._reset_options()
        return self._observations()

    def describe_env(self) -> dict[str, Any]:
        return dict(self._call(0, "describe_env")[0])

    def close(self) -> None:
        for pipe in self.pipes:
            with contextlib.suppress(OSError):
                pipe.send(None)
        for pipe, process in zip(self.pipes, self.processes, strict=True):
            pipe.close()
            process.join(5)
            if process.is_alive():
                process.kill()
                process.join()
        self.pipes, self.processes = [], []

    def save_envs(self) -> list[dict[str, Any]]:
        return [state for (state,) in self._call(None, "save_envs")]

    def load_envs(self, states: list[dict[str, Any]], again: bool) -> list[str]:
        answers = self._call_each("load_envs", [([state], again) for state in states])
        return [problem for problems in answers for problem in problems]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [image for (image,) in self._call(None, "get_images")]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [value for (value,) in self._call(indices, "get_attr", attr_name)]

    def has_attr(self, attr_name: str) -> bool:
        return all(self._call(None, "has_attr", attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._call(indices, "set_attr", attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        with self.faults_explained():
            return [result for (result,) in self._call(indices, "call_method", method_name, None, *args, **kwargs)]

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [answer for (answer,) in self._call(indices, "env_is_wrapped", wrapper_class)]
