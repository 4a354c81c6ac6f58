"""An env with any spaces, which writes down all that it gives and gets."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

OBSERVATIONS = {
    "float32": lambda: Box(-5, 9, (3,)),
    "float64": lambda: Box(-5, 9, (3,), np.float64),
    "float16": lambda: Box(0, 900, (3,), np.float16),
    "int32": lambda: Box(0, 10, (3,), np.int32),
    "int64": lambda: Box(-50, 900, (2,), np.int64),
    "uint8": lambda: Box(0, 10, (3,), np.uint8),
    "bool": lambda: Box(0, 1, (4,), bool),
    "grid": lambda: Box(-3, 3, (2, 3), np.int8),
    "picture": lambda: Box(0, 255, (36, 36, 3), np.uint8),
    "planes": lambda: Box(0, 255, (1, 36, 36), np.uint8),
    "discrete": lambda: Discrete(4, start=-1),
    "multi": lambda: MultiDiscrete([2, 3], start=[0, 5]),
    "binary": lambda: MultiBinary(3),
}
ACTIONS = {
    "unit": lambda: Box(-1, 1, (2,)),
    "wide": lambda: Box(np.float64([0, -30]), np.float64([0.5, 10]), dtype=np.float64),
    "matrix": lambda: Box(0, 2, (2, 2)),
    "boxes": lambda: Dict({"b": Box(-2, 0, (1,)), "a": Box(0, 3, (2,))}),
    "discrete": lambda: Discrete(3),
    "shifted": lambda: Discrete(3, start=-1),
    "count": lambda: Box(2, 9, (1,), np.int64),
    "counts": lambda: Box(-1, 1, (2, 2), np.int8),
    "multi": lambda: MultiDiscrete([2, 3], start=[4, 0]),
    "binary": lambda: MultiBinary(2),
    "choices": lambda: Tuple([Discrete(2, start=1), Box(0, 2, (1,), np.uint8)]),
    "mixed": lambda: Dict({"gear": Discrete(3), "force": Box(0, 4, (1,))}),
}


def observation_space(layout, kinds):
    parts = [OBSERVATIONS[kind]() for kind in kinds]
    if layout == "plain":
        return parts[0]
    return Tuple(parts) if layout == "tuple" else Dict({"z": parts[0], "in": Dict({"a": parts[1]})})


class Logged(gym.Env):
    """Episodes of 1 to 7 steps, which end either way. The log of the env with seed N is the file N.log."""

    def __init__(self, folder, layout, kinds, actions, mask_sizes=()):
        self.observation_space, self.action_space = observation_space(layout, kinds), ACTIONS[actions]()
        self.folder, self.mask_sizes, self.path = folder, mask_sizes, None

    def _logged(self, **entry):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        entry["observation"] = self.observation_space.sample()
        # One value of each entry of the action is forbidden.
        entry["mask"] = [np.arange(size) != self.np_random.integers(size) for size in self.mask_sizes]
        with self.path.open("ab") as file:
            pickle.dump(entry, file)
        return entry["observation"], {"action_mask": np.concatenate(entry["mask"])} if self.mask_sizes else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.path = Path(self.folder, f"{seed}.log")
            self.path.write_bytes(b"")
        self.left = self.np_random.integers(1, 8)
        return self._logged()

    def step(self, action):
        self.left -= 1
        reward, is_over = self.np_random.normal(1, 3), not self.left
        terminated = bool(is_over and self.np_random.random() < 0.5)
        ends = {"terminated": terminated, "truncated": is_over and not terminated}
        observation, info = self._logged(action=action, reward=reward, **ends)
        return observation, reward, *ends.values(), info


def together(num_envs, **arguments):
    return gym.vector.SyncVectorEnv([lambda: Logged(**arguments)] * num_envs, autoreset_mode="SameStep")


def read_episodes(path):
    """Each is a list of entries: that of the reset, and then one for each step."""
    episodes = []
    with path.open("rb") as file:
        while file.peek(1):
            entry = pickle.load(file)
            episodes += [[]] * ("action" not in entry)
            episodes[-1].append(entry)
    return episodes
