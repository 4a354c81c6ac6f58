"""Small envs and rules for the tests of limits, sets and teachers."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Throttle(gym.Env):
    """The reward is the action, and so is the cost, in the given unit. Under a limit, the best agent uses all of it."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, unit=1.0):
        self.unit = unit

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([self.np_random.random()]), {}

    def step(self, action):
        self.steps, speed = self.steps + 1, float(action[0] + 1) / 2
        info = {"cost": self.unit * speed**2, "speed": speed}
        return np.float32([self.np_random.random()]), speed, False, self.steps == 8, info


class Largest(gym.Env):
    """Pays for picking the largest of 1 to `most` numbers. The last action passes, and an absent item is an error."""

    def __init__(self, most=4, passes=True, states_most=True, forbids_first=False, least=1):
        self.most, self.passes, self.least = most, passes, least
        item = spaces.Dict(size=spaces.Box(0, 1000, (1,)), kind=spaces.Discrete(2, start=1))
        self.observation_space = spaces.Dict(jobs=spaces.Sequence(item), clock=spaces.Box(0, 8, (1,)))
        self.action_space = spaces.Discrete(most + passes)
        if states_most:
            self.max_items = most
        if forbids_first:
            self.action_masks = lambda: np.arange(self.action_space.n) > 0

    def observe(self):
        self.sizes = np.float32(self.np_random.uniform(0, 1000, self.np_random.integers(self.least, self.most + 1)))
        jobs = tuple({"size": size[None], "kind": 1 + int(size) % 2} for size in self.sizes)
        return {"jobs": jobs, "clock": np.float32([self.steps])}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        assert action > 0 or not hasattr(self, "action_masks")
        reward = 0.0 if self.passes and action == self.most else float(self.sizes[action] == self.sizes.max())
        self.steps += 1
        return self.observe(), reward, self.steps == 8, False, {}


class Network(gym.Env):
    """A graph alone. It pays for the edges' mean weight or, with `picks`, for the node of the first edge."""

    def __init__(self, picks=False):
        self.observation_space, self.picks = spaces.Graph(spaces.Box(-1, 1, (2,)), spaces.Discrete(3)), picks
        self.action_space, self.max_items = (
            spaces.Discrete(5) if picks else spaces.Box(0, 2, (1,)),
            {"nodes": 5, "edges": 4},
        )

    def observe(self):
        n, n_edges = self.np_random.integers(2, 6), self.np_random.integers(0, 5)
        nodes, links = np.float32(self.np_random.uniform(-1, 1, (n, 2))), self.np_random.integers(n, size=(n_edges, 2))
        self.graph = spaces.GraphInstance(
            nodes, *((self.np_random.integers(3, size=n_edges), np.int32(links)) if n_edges else (None, None))
        )
        return self.graph

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        nodes, edges, links = self.graph
        if self.picks:
            reward = float(nodes[action][0] < 2 and links is not None and action == links[0, 0])
        else:
            reward = -abs(float(action[0]) - (0 if edges is None else edges.mean()))
        self.steps += 1
        return self.observe(), reward, self.steps == 8, False, {}


class OneOfTen(gym.Env):
    """Only the sign of the input named `signal` decides which action pays."""

    observation_space, action_space = spaces.Box(-500, 500, (10,)), spaces.Discrete(2)
    observation_names = (*"abcdef", "<b>signal</b>", *"hij")

    def observe(self):
        self.state = np.float32(self.np_random.uniform(-500, 500, 10))
        return self.state.copy()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.steps = float(action == (self.state[6] > 100)), self.steps + 1
        return self.observe(), reward, self.steps == 16, False, {}


def by_signal(observation, threshold=100):
    return int(observation[6] > threshold)


def half_throttle(observation):
    return [0.0]


class Alternate:
    """A rule with a memory."""

    def reset(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return self.steps % 2


class HideTheRest(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-500, 500, (2,))

    def observation(self, observation):
        return observation[5:7]
