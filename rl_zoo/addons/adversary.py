"""Robust adversarial training (Pinto et al. 2017): a second PPO learns, in turns, to lower the agent's return."""

import dataclasses
import io
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    unwrap_vec_normalize,
    unwrap_vec_wrapper,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.addons.base import Addon, Refusal, setting
from rl_zoo.addons.curriculum import Curriculum
from rl_zoo.addons.disturbance import Disturbed
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import HARNESS_KEYS
from rl_zoo.config.values import choice, integer, number, optional, text
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.builder import Role
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.normalization import get_statistics, set_statistics
from rl_zoo.envs.vector.stack import load_vec_env, save_vec_env

FILE = "adversary.zip"
# Far from the seeds of the training and evaluation envs.
_SEED_OFFSET = 2_000_003
# These fit the agent's observations and actions, which are not the adversary's.
_AGENT_ONLY = ("policy", "policy_kwargs", "use_sde", "sde_sample_freq", "rollout_buffer_class", "rollout_buffer_kwargs")
_LOGGED = ("train/value_loss", "train/entropy_loss", "train/approx_kl")


class AdversarySeat(VecEnvWrapper, ListedState, state="agent_observations choices", rebuilt="disturbed agent"):
    """An env as the adversary meets it: the agent is a part of it, and the reward is the opposite of the agent's."""

    def __init__(self, venv: VecEnv, agent: Any) -> None:
        disturbed = unwrap_vec_wrapper(venv, Disturbed)
        assert disturbed is not None
        super().__init__(venv, disturbed.observation_space, disturbed.choice_space())
        self.disturbed, self.agent = disturbed, agent

    def chosen(self, observations: Any) -> np.ndarray:
        return self.choices

    def reset(self) -> VecEnvObs:
        self.agent_observations = self.venv.reset()
        return self.disturbed.true_observations

    def step_async(self, actions: np.ndarray) -> None:
        self.choices = actions
        self.venv.step_async(self.agent.predict(self.agent_observations)[0])

    def step_wait(self) -> VecEnvStepReturn:
        self.agent_observations, _, dones, infos = self.venv.step_wait()
        for index in np.flatnonzero(dones):
            infos[index]["terminal_observation"] = self.disturbed.true_ends[index]
        return self.disturbed.true_observations, -self.disturbed.true_rewards, dones, infos


@dataclasses.dataclass(eq=False)
class Adversary(Addon):
    """Trains a second PPO to disturb the agent, in envs of its own, for as many steps as the agent has taken.

    It sees the true observation, has the agent's PPO settings, and is saved as `<model>.adversary.zip`.

    :param target: `action`, `observation`, or `force` for a PyBullet robot
    :param strength: the size of a disturbance; 0 turns the adversary off
    :param body: the part that a force pushes, by default the robot's main body
    :param turn: the rollouts that each player learns from before the other's turn
    """

    target: str = setting("action", choice("action", "observation", "force"))
    strength: float = setting(0.1, number(0))
    body: str | None = setting(None, optional(text))
    turn: int = setting(1, integer(1))

    def __post_init__(self) -> None:
        self.model: Any = None
        # Set to meet the agent in evaluation too. It is then also whether the adversary acts deterministically.
        self.in_evaluation: bool | None = None

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, PPO):
            raise Refusal(f"both players are PPO, and this run is of {config.algo}. Use --algo ppo.")
        if self.body is not None and self.target != "force":
            raise Refusal("body names what a force pushes. Add target: force, or remove it.")
        self.check_env(config)

    def check_env(self, config: RunConfig) -> None:
        if self.target == "force" and not family_of(config.env).has_pushable_robot:
            raise Refusal(f"a force needs a PyBullet robot, and {config.env_name} has none. Use target: action.")

    @property
    def _seed(self) -> int:
        return (self.context.config.seed + _SEED_OFFSET) % 2**32

    def choose(self, observations: Any) -> np.ndarray:
        return self.model.predict(observations, deterministic=bool(self.in_evaluation))[0]

    def wrap_vec(self, env: VecEnv, role: Role) -> VecEnv:
        if self.strength == 0 or (role != "train" and self.in_evaluation is None):
            return env
        disturbed = Disturbed(env, self.target, self.strength, self.body, self.choose, self._seed)
        if not isinstance(disturbed.choice_space(), spaces.Box) and self.strength > 1:
            raise Refusal(f"on discrete {self.target}s, strength is a probability. Give one from 0 to 1.")
        if role != "train" and self.model is None:
            self._make_model(AdversarySeat(disturbed, None))
        return disturbed

    def _make_model(self, env: VecEnv) -> None:
        config = self.context.config
        settings = {key: value for key, value in config.hyperparams.items() if key not in (*HARNESS_KEYS, *_AGENT_ONLY)}
        network = config.hyperparams.get("policy_kwargs", {})
        settings["policy_kwargs"] = {key: network[key] for key in ("net_arch", "activation_fn") if key in network}
        settings["policy"] = "CnnPolicy" if config.hyperparams.get("policy") == "CnnPolicy" else "MlpPolicy"
        if isinstance(env.observation_space, spaces.Dict):
            settings["policy"] = "MultiInputPolicy"
        engine = "sb3" if config.engine == "sb3" else "auto"
        own = dataclasses.replace(config, hyperparams=settings, seed=self._seed, engine=engine)
        self.model = self.context.make_model(own, env)
        if saved := self.context.saved_file(FILE):
            try:
                self.model.set_parameters(str(saved), device=self.model.device)
            except (RuntimeError, ValueError):
                raise Refusal(
                    f"{saved} is damaged, or does not fit this env and target. Use those that it was trained with."
                ) from None

    def start(self) -> None:
        if self.strength == 0:
            return
        config = self.context.config
        self.agent_env = self.context.make_env(config, "train", config.n_envs, self._seed, addons=[self])
        if normalizer := unwrap_vec_normalize(self.agent_env):
            normalizer.training = False
        seat = AdversarySeat(self.agent_env, self.context.model)
        seat.disturbed.choose, seat.disturbed.generator = seat.chosen, np.random.default_rng([self._seed, 1])
        self.env = VecNormalize(seat, norm_obs=False, gamma=self.context.model.gamma)
        self._make_model(self.env)
        self.model.set_logger(Logger(None, []))

    def drive(self) -> None:
        agent = self.context.model
        owed = 0 if self.strength == 0 else agent.num_timesteps - self.model.num_timesteps
        if owed < self.turn * agent.n_steps * agent.n_envs:
            return
        set_statistics(self.agent_env, get_statistics(agent.env))
        for addon in self.context.addons:
            if isinstance(addon, Curriculum):
                addon.keep_up(self.agent_env)
        # Its schedules follow the run's budget, and not the length of a turn.
        self.model.control = dataclasses.replace(agent.control, between_updates=lambda: None)
        self.model.learn(owed, log_interval=None, reset_num_timesteps=False)
        for name in _LOGGED:
            agent.logger.record(name.replace("train/", "adversary/"), self.model.logger.name_to_value[name])
        if episodes := self.model.ep_info_buffer:
            agent.logger.record("adversary/ep_rew_mean", -float(np.mean([episode["r"] for episode in episodes])))

    def files(self) -> dict[str, bytes]:
        if self.strength == 0:
            return {}
        content = io.BytesIO()
        self.model.save(content)
        return {FILE: content.getvalue()}

    def state_dict(self) -> dict[str, Any]:
        if self.strength == 0:
            return {}
        env = save_vec_env(self.env, {"agent": self.context.model})
        return {"model": self.context.model_state(self.model), "env": env}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state:
            self.context.load_model_state(self.model, state["model"])
            # The agent's env has the same trouble, and has reported it. Here too the episodes start again.
            if load_vec_env(self.env, state["env"], {"agent": self.context.model}):
                self.model._last_obs = None

    def close(self) -> None:
        if self.strength != 0:
            self.env.close()
