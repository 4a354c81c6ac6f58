"""Job dispatch: one machine works through a queue, and each job costs its weight for as long as it is not done."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FAMILIES, SETUP = 3, 6.0


class Dispatch(gym.Env):
    """Action k starts job k. The machine must first be set up, if the last job was of another family."""

    def __init__(self, n_jobs=10):
        self.max_items = n_jobs
        job = {name: spaces.Box(0, 10, ()) for name in ("duration", "weight", "setup")}
        job["family"] = spaces.Discrete(FAMILIES)
        self.observation_space = spaces.Dict(jobs=spaces.Sequence(spaces.Dict(job), stack=True))
        self.action_space = spaces.Discrete(n_jobs)

    def observe(self):
        setup = np.float32(SETUP * (self.jobs["family"] != self.family))
        return {"jobs": {**{name: column.copy() for name, column in self.jobs.items()}, "setup": setup}}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        duration, weight = np.float32(self.np_random.uniform(1, 10, (2, self.max_items)))
        self.jobs = {
            "duration": duration,
            "weight": weight,
            "family": self.np_random.integers(FAMILIES, size=self.max_items),
        }
        self.family = self.np_random.integers(FAMILIES)
        return self.observe(), {}

    def step(self, action):
        jobs = self.jobs
        time = jobs["duration"][action] + SETUP * (jobs["family"][action] != self.family)
        cost, self.family = time * jobs["weight"].sum(), jobs["family"][action]
        self.jobs = {name: np.delete(column, action) for name, column in jobs.items()}
        return self.observe(), -float(cost), len(self.jobs["weight"]) == 0, False, {}


def rule(observation, caution=1.0):
    """The most weight for each unit of time, with the setup counted `caution` times."""
    jobs = observation["jobs"]
    return np.argmax(jobs["weight"] / (jobs["duration"] + caution * jobs["setup"]))
