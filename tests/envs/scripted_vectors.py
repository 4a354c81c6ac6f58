"""One scripted env, alone and as each kind of vector env. Its observation is its whole state."""

import threading
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from pettingzoo import ParallelEnv
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

OBSERVATIONS = spaces.Box(-100, 100, (4,))


def transition(state, action, length=None):
    """The next state, the reward, terminated and truncated. Lengths and kinds of ending differ from env to env."""
    index, episode, step, total = map(int, state)
    ends = step + 1 == (length or 2 + (index + episode) % 3)
    is_timeout = (index + episode // 2) % 2 == 1
    following = np.float32([index, episode, step + 1, total + int(action) + 1])
    return following, 1.0 + index + 0.25 * int(action), ends and not is_timeout, ends and is_timeout


class Scripted(gym.Env):
    """:param endless: the index of an env whose episodes never end"""

    observation_space = OBSERVATIONS

    def __init__(self, endless=None, nan_at=None, masked=False):
        self.action_space = spaces.Discrete(3)
        self.endless, self.nan_at, self.masked = endless, nan_at, masked

    def _info(self):
        return {"depth": int(self.state[2]), **({"action_mask": mask_of(self.state)} if self.masked else {})}

    def reset(self, *, seed=None, options=None):
        self.state = np.float32([self.state[0], self.state[1] + 1, 0, 0] if seed is None else [seed % 4, 0, 0, 0])
        # Many an env draws its start only `if options is None`.
        assert options is None
        return self.state, self._info()

    def step(self, action):
        assert not self.masked or mask_of(self.state)[action]
        self.state, reward, *ends = transition(self.state, action, -1 if self.state[0] == self.endless else None)
        return self.state, np.nan if self.state[2] == self.nan_at else reward, *ends, self._info()

    def render(self):
        return np.full((16, 16, 3), 20 * self.state[2], np.uint8)


def mask_of(state):
    return np.arange(3) != state[3] % 3


def sync(num_envs, mode="NextStep", endless=None, nan_at=None, masked=False):
    # With no copy, each step overwrites the array that the last one returned.
    return SyncVectorEnv([partial(Scripted, endless, nan_at, masked)] * num_envs, copy=False, autoreset_mode=mode)


def in_processes(shared_memory=True):
    return AsyncVectorEnv([Scripted] * 3, shared_memory=shared_memory, context="fork")


def wrapped(num_envs):
    return gym.wrappers.vector.RecordEpisodeStatistics(sync(num_envs))


def sb3(n_envs=3, endless=None):
    return DummyVecEnv([partial(Scripted, endless)] * n_envs)


def sb3_with_clipped_rewards():
    return make_vec_env(Scripted, 3, wrapper_class=partial(gym.wrappers.ClipReward, max_reward=0.5))


def sb3_normalized():
    return VecNormalize(sb3())


def layered(num_envs, outer=(), inner=(), mode="NextStep", in_processes=False):
    """With these of Gymnasium's wrappers around the vector env and around each sub-env, the innermost first."""
    arguments = {"ClipReward": {"max_reward": 0.5}}

    def wrap(env, names, module):
        for name in names:
            env = getattr(module, name)(env, **arguments.get(name, {}))
        return env

    kind = partial(AsyncVectorEnv, context="fork") if in_processes else SyncVectorEnv
    env = kind([lambda: wrap(Scripted(), inner, gym.wrappers)] * num_envs, autoreset_mode=mode)
    return wrap(env, outer, gym.wrappers.vector)


def no_vector(num_envs):
    return Scripted()


class Native(VectorEnv):
    """Three envs with next-step autoreset. Like Gymnasium's own CartPoleVectorEnv, it ignores a reset mask."""

    num_envs = 3
    single_observation_space = OBSERVATIONS

    def __init__(self, mode="NextStep", endless=None, masked=False, locked=False, continuous=False):
        self.metadata = {"autoreset_mode": AutoresetMode(mode)} if mode else {}
        self.single_action_space = spaces.Box(0, 3, (1,)) if continuous else spaces.Discrete(3)
        self.envs = [Scripted(endless, masked=masked) for _ in range(3)]
        self.lock = threading.Lock() if locked else None

    def action_masks(self):
        return np.array([mask_of(env.state) for env in self.envs])

    def reset(self, *, seed=None, options=None):
        self.ended = [False] * 3
        return np.array([env.reset(seed=None if seed is None else seed + i)[0] for i, env in enumerate(self.envs)]), {}

    def step(self, actions):
        steps = [
            (env.reset()[0], 0.0, False, False) if ended else env.step(action)[:4]
            for env, ended, action in zip(self.envs, self.ended, actions.ravel(), strict=True)
        ]
        self.ended = [step[2] or step[3] for step in steps]
        return *map(np.array, zip(*steps, strict=True)), {}


class SavesItself(Native):
    def __init__(self):
        super().__init__(locked=True)

    def state_dict(self):
        return {"states": [env.state for env in self.envs], "ended": self.ended}

    def load_state_dict(self, state):
        self.ended = state["ended"]
        for env, saved in zip(self.envs, state["states"], strict=True):
            env.state = saved


class DrawsFromTheSystem(Native):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, rewards + np.random.default_rng().random(), *rest


class Team(ParallelEnv):
    """Each agent plays a Scripted of its own.

    :param length: makes them all finish together, after this many steps
    :param late: whether the last agent joins only after the first step
    :param absent: an agent that never joins
    """

    possible_agents = ("a", "b", "c")

    def __init__(self, length=None, late=False, unlike=False, vanishes=False, absent=None):
        self.length, self.late, self.unlike, self.vanishes, self.absent = length, late, unlike, vanishes, absent

    def observation_space(self, agent):
        return OBSERVATIONS

    def action_space(self, agent):
        return spaces.Discrete(3 + (self.unlike and agent == "c"))

    def reset(self, seed=None, options=None):
        self.game = self.game + 1 if seed is None else 0
        self.first = self.first if seed is None else seed % 4
        self.states = {agent: np.float32([self.first + i, self.game, 0, 0]) for i, agent in enumerate("abc")}
        self.agents, self.coming = (["a", "b"], ["c"]) if self.late else (["a", "b", "c"], [])
        self.agents = [agent for agent in self.agents if agent != self.absent]
        return {agent: self.states[agent] for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        steps = {agent: transition(self.states[agent], action, self.length) for agent, action in actions.items()}
        steps |= {agent: (self.states[agent], 0.0, False, False) for agent in self.coming}
        self.states |= {agent: step[0] for agent, step in steps.items()}
        self.agents, self.coming = [agent for agent, step in steps.items() if not any(step[2:])][self.vanishes :], []
        columns = ({agent: step[column] for agent, step in steps.items()} for column in range(4))
        return *columns, {agent: {} for agent in steps}


class GoalTeam(Team):
    """A Team of goal envs, in which each agent's state is also the goal that it has achieved."""

    def observation_space(self, agent):
        return spaces.Dict(dict.fromkeys(("observation", "achieved_goal", "desired_goal"), OBSERVATIONS))

    def _with_goals(self, states):
        return {agent: dict.fromkeys(self.observation_space(agent), state) for agent, state in states.items()}

    def reset(self, seed=None, options=None):
        states, infos = super().reset(seed)
        return self._with_goals(states), infos

    def step(self, actions):
        states, *rest = super().step(actions)
        return self._with_goals(states), *rest

    def compute_reward(self, achieved, desired, infos):
        return -np.abs(achieved - desired).sum(axis=-1)
