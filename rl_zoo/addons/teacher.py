"""Starting at a teacher's level, and improving from there.

The student first imitates, by DAgger (Ross et al. 2011). Then it learns from the reward, with a term that holds it
near the teacher and fades, as in kickstarting (Schmitt et al. 2018).
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import Tensor
from torch.distributions import Bernoulli, Categorical

from rl_zoo.addons.advice import Advice, advised
from rl_zoo.addons.base import Addon, Refusal
from rl_zoo.addons.extension import Batch, Extension
from rl_zoo.algos.learner import in_mode
from rl_zoo.algos.policies import QAdapter, adapt, mask_argument
from rl_zoo.algos.table import algorithm_of, uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components, is_saved_agent
from rl_zoo.core.spaces import check_same_spaces, choices_of, map_parts
from rl_zoo.core.state.listed import ListedState
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.datasets.transitions import Transitions
from rl_zoo.envs.baselines import build_rule
from rl_zoo.envs.builder import Role
from rl_zoo.envs.vector.view import EnvView, below_view
from rl_zoo.envs.wrappers.general import Env
from rl_zoo.replay.columns import columns_of, store_columns

# Imitation takes this share of the budget, within these numbers of steps. The teacher plays the first of its rounds.
SHARE, FEWEST_STEPS, MOST_STEPS, ROUNDS = 0.02, 1000, 20_000, 4
# After each round, the student takes so many supervised updates, on batches of this size.
UPDATES, BATCH, RATE = 800, 128, 2e-3
# The student must go on exploring: its noise in half ranges of the action, and the weight of its choices' entropy.
NOISE, ENTROPY = 0.35, 0.3
# DQN's exploration starts here, unless the config sets it.
EPSILON = 0.1
# By what the student learns: the first weight of the teacher's term, and the share of the budget over which it fades.
HOLDS = {
    "values": (0.2, 0.1),
    "choices": (0.3, 0.1),
    "on-policy actions": (3.0, 0.25),
    "off-policy actions": (3.0, 0.1),
}
# It falls by this factor, and then it ends.
DECAY = 100
# A squashed policy can only near a bound, and would give up all its entropy to get there.
REACH = 0.95
# An actor that is held can't gain entropy, so SAC's temperature would grow without end. This many rewards is its most.
MAX_TEMPERATURE = 0.02
# While the mean of so many episodes is too low, the fade runs backwards, so many times as fast.
RECENT, RETREAT = 10, 3


def disagreement(model: Any, observations: Any, advice: Tensor, masks: Any = None, margin: Any = 1.0) -> Tensor:
    """The loss of imitation.

    :param margin: by how much the value of the teacher's action must lead the others (Hester et al. 2018)
    """
    policy, space = model.policy, model.action_space
    if isinstance(adapter := adapt(policy), QAdapter):
        values = adapter.action_values(observations)
        is_advised = torch.arange(values.shape[1], device=values.device) == advice
        return ((values + margin * ~is_advised).amax(dim=1) - (values * is_advised).sum(dim=1)).mean()
    loss, n_choices, own = advice.new_zeros(()), len(choices_of(space)), None
    if hasattr(policy, "get_distribution"):
        distribution = policy.get_distribution(observations, **mask_argument(masks))
        inner = getattr(distribution, "distributions", None) or distribution.distribution
        for index, part in enumerate(inner if isinstance(inner, list) else [inner]):
            if isinstance(part, Categorical | Bernoulli):
                wanted = advice if isinstance(part, Bernoulli) else advice[:, index]
                # An action that a mask forbids has no finite loss.
                loss = loss - (part.log_prob(wanted).clamp(min=-30) + ENTROPY * part.entropy()).mean()
        if not isinstance(space, spaces.Box):
            return loss
        own = distribution.mode()[:, n_choices:]
    own = policy._predict(observations, deterministic=True) if own is None else own
    low, high = (torch.as_tensor(x.ravel()[n_choices:], device=own.device).float() for x in (space.low, space.high))
    centre, radius = (low + high) / 2, ((high - low) / 2).clamp(min=1e-6)
    wanted = (advice[:, n_choices:] - centre) / radius
    error = own - wanted.clamp(-REACH, REACH) if policy.squash_output else (own - centre) / radius - wanted
    return loss + error.square().mean()


def _size(rewards: Tensor) -> Tensor:
    return rewards.square().mean().sqrt() + 1e-3


class _StayNear(Extension):
    # Of the teacher's term, and of the actor's own loss, which is 0 while the critics catch up.
    weight: Tensor
    own_weight: Tensor
    # The size of a reward, as the critics see it.
    unit: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.columns = {"teacher_actions": (size,)}
        self.register_buffer("weight", torch.zeros(()))
        self.register_buffer("own_weight", torch.ones(()))
        self.register_buffer("unit", torch.ones(()))

    def loss(self, name: str, batch: Batch, inner: Callable[[Batch], Tensor]) -> Tensor:
        if name == "critic_loss":
            return inner(batch)
        # Values are in the reward's units, and an on-policy algorithm's advantages have none.
        unit = self.unit.copy_(_size(batch.rewards)) if hasattr(batch, "rewards") else self.unit
        own, masks = inner(batch), getattr(batch, "action_masks", None)
        if isinstance(adapt(self.model.policy), QAdapter):
            term = disagreement(self.model, batch.observations, batch.teacher_actions, margin=unit / 2)
        else:
            own, term = (
                self.own_weight * own,
                unit * disagreement(self.model, batch.observations, batch.teacher_actions, masks),
            )
        return own + self.weight * term


class _Imitation:
    """The rounds of DAgger. They are steps of the run's own env, and count against its budget."""

    def __init__(self, model: Any, config: RunConfig, advice: Advice) -> None:
        self.model, self.env, self.has_masks = model, model.env, uses_masks(config)
        self.advice = advice
        # Its statistics still move, so observations are kept raw where they can be.
        self.normalizer = self.env if isinstance(self.env, VecNormalize) else None
        self.optimizer = torch.optim.Adam(model.policy.parameters(), RATE, fused=model.device.type in ("cpu", "cuda"))
        self.seen: list[Any] = []
        self.advised: list[np.ndarray] = []

    def add_dataset(self, name: str, config: RunConfig) -> None:
        dataset, view = open_dataset(name), EnvView(self.env, normalized=self.normalizer is None)
        check_same_spaces(dataset.spaces, below_view(self.env), str(dataset.path), config.env_name)
        for batch in Transitions(dataset, list(range(len(dataset.episodes))), view).in_order(1024):
            self.seen.append(batch.observations)
            self.advised.append(np.reshape(batch.actions, (len(batch.actions), -1)).astype(np.float32))

    def step(self, by_teacher: bool) -> None:
        model, env, space = self.model, self.env, self.model.action_space
        self.seen.append(self.normalizer.get_original_obs() if self.normalizer else map_parts(np.copy, model._last_obs))
        self.advised.append(self.advice.rows())
        masks = np.stack(env.env_method("action_masks")) if self.has_masks else None
        actions = self.advice.actions() if by_teacher else model.predict(model._last_obs, **mask_argument(masks))[0]
        if not by_teacher and getattr(model, "action_noise", None) is not None:
            actions = model.policy.unscale_action(
                (model.policy.scale_action(actions) + model.action_noise()).clip(-1, 1)
            )
        observations, rewards, dones, infos = env.step(actions)
        model.num_timesteps += env.num_envs
        model._update_info_buffer(infos, dones)
        if model._is_off_policy:
            store_columns(model.replay_buffer, infos)
            stored = model.policy.scale_action(actions) if isinstance(space, spaces.Box) else actions
            model._store_transition(model.replay_buffer, stored, observations, rewards, dones, infos)
        model._last_obs, model._last_episode_starts = observations, dones

    def _noise_loss(self, observations: Any) -> Any:
        """An actor whose noise depends on the state must learn that too."""
        actor = getattr(self.model.policy, "actor", None)
        if self.model.use_sde or not hasattr(actor, "get_action_dist_params"):
            return 0
        return 0.1 * (actor.get_action_dist_params(observations)[1] - math.log(NOISE)).square().mean()  # type: ignore[union-attr]

    def fit(self, updates: int) -> float:
        model, seen = self.model, map_parts(lambda *parts: np.concatenate(parts), *self.seen)
        self.seen, self.advised = [seen], [advice := np.concatenate(self.advised)]
        with in_mode(model.policy, training=True):
            for update in range(updates):
                rows = np.random.randint(len(advice), size=BATCH)
                batch = map_parts(lambda part, rows=rows: part[rows], seen)
                batch = obs_as_tensor(self.normalizer.normalize_obs(batch) if self.normalizer else batch, model.device)
                loss = disagreement(model, batch, torch.as_tensor(advice[rows], device=model.device))
                self.optimizer.param_groups[0]["lr"] = RATE * min(2 * (1 - update / updates), 1)
                self.optimizer.zero_grad()
                (loss + self._noise_loss(batch)).backward()
                self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


class Teacher(
    Addon,
    ListedState,
    state="last_step level faded",
    rebuilt="context settings spec options stay_near advice",
):
    allows_chunks = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings, self.options = dict(settings), dict(settings.get("teaching", {}))
        (self.spec,) = components(settings, "teacher")
        # The step of the last look at the returns, and the one below which the student has fallen.
        self.last_step = -1
        self.level: float | None = None
        self.faded = 0.0

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if algorithm_of(config).ours is None or algorithm_of(config).base == "ppo_lstm":
            raise Refusal(f"{config.algo} can't learn from one. Use ppo, sac or dqn.")
        if "prefill" in dict(components(config.hyperparams, "addons")):
            raise Refusal("the teacher can't be asked about a dataset's states. Use teaching: {data: ...} for prefill.")
        if not is_saved_agent(self.spec[0]):
            build_rule(self.spec)
        elif self.spec[1]:
            raise Refusal("a saved agent takes no arguments. Give its path alone.")

    def wrap_env(self, env: Env, role: Role) -> Env:
        return advised(env, self.spec, self.settings) if role == "train" else env

    def wrap_vec(self, env: VecEnv, role: Role) -> VecEnv:
        if role == "train":
            env = self.advice = Advice(env)
        return env

    def start(self) -> None:
        model = self.context.model
        replays, is_continuous = hasattr(model, "learning_starts"), isinstance(model.action_space, spaces.Box)
        kind = f"{'off' if replays else 'on'}-policy actions" if is_continuous else "values" if replays else "choices"
        self.options = dict(zip(("weight", "fade"), HOLDS[kind], strict=True)) | self.options
        if replays:
            # Imitation takes the place of the random steps.
            model.learning_starts = min(model.learning_starts, self._steps())
        if hasattr(model, "exploration_schedule") and not self.settings.keys() & {
            "exploration_initial_eps",
            "exploration",
        }:
            model.exploration_initial_eps = model.exploration_schedule.start = max(EPSILON, model.exploration_final_eps)

    def extension(self) -> Extension:
        self.stay_near = _StayNear(math.prod(self.context.model.action_space.shape))
        self.stay_near.reads_infos = hasattr(self.context.model, "replay_buffer")
        return self.stay_near

    def _steps(self) -> int:
        budget = self.context.config.n_timesteps
        usual = min(max(int(SHARE * budget), FEWEST_STEPS), MOST_STEPS, budget // 2)
        return int(min(self.options.get("steps", usual), budget))

    def _set_noise(self) -> None:
        model, space = self.context.model, self.context.model.action_space
        is_chosen = "log_std_init" in self.settings.get("policy_kwargs", {})
        if isinstance(getattr(model.policy, "log_std", None), Tensor) and not (model.use_sde or is_chosen):
            radius = (space.high - space.low).ravel()[len(choices_of(space)) :] / 2
            model.policy.log_std.data.copy_(torch.as_tensor(NOISE * radius).clamp(min=1e-6).log())

    def _cool(self) -> None:
        if (temperature := getattr(self.context.model, "log_ent_coef", None)) is not None:
            temperature.data.clamp_(max=math.log(MAX_TEMPERATURE * self.stay_near.unit.item()))

    def _catch_up(self, updates: int) -> None:
        """An off-policy actor would follow its critics, so they first learn what the teacher's play is worth."""
        model = self.context.model
        if hasattr(model, "actor_target"):
            model.actor_target.load_state_dict(model.actor.state_dict())
        self.stay_near.own_weight.fill_(0)
        self.stay_near.unit.copy_(_size(model.replay_buffer.sample(1024, env=model.get_vec_normalize_env()).rewards))
        for _ in range(-(-updates // 50)):
            if hasattr(model, "_update_target"):
                model._update_target()
            self._cool()
            model.train(gradient_steps=50, batch_size=model.batch_size)
        self.stay_near.own_weight.fill_(1)

    def _imitate(self, steps: int) -> None:
        model, config = self.context.model, self.context.config
        imitation, first = _Imitation(model, config, self.advice), model.num_timesteps
        is_all = steps >= config.n_timesteps
        self._set_noise()
        for done in range(ROUNDS):
            while model.num_timesteps - first < steps * (done + 1) / ROUNDS:
                imitation.step(by_teacher=done == 0)
            if done == 0 and "data" in self.options:
                imitation.add_dataset(self.options["data"], config)
            with model.control.stopwatch.timing("learning"):
                loss = imitation.fit(min(max(UPDATES, steps // 20), steps))
        config.say(f"Step {model.num_timesteps:,}: imitated the teacher, to a loss of {loss:.3g}.")
        if model._is_off_policy and not is_all:
            self._catch_up(min(steps, 5000))

    def _recent_returns(self, count: int) -> np.ndarray:
        return np.array([episode["r"] for episode in self.context.model.ep_info_buffer][-count:])

    def _advance(self) -> None:
        """The term fades while training keeps the level at which it began, and comes back while it does not."""
        step, span = self.context.model.num_timesteps, max(self.options["fade"] * self.context.config.n_timesteps, 1e-9)
        has_fallen = self.level is not None and self._recent_returns(RECENT).mean() < self.level
        moved = self.faded + (step - self.last_step) / span * (-RETREAT if has_fallen else 1)
        self.faded, self.last_step = min(max(moved, 0), 1), step

    def drive(self) -> None:
        model, weight = self.context.model, self.options["weight"]
        if self.last_step < 0:
            self.stay_near.weight.fill_(weight)
            if steps := self._steps():
                self._imitate(steps)
            self.last_step = model.num_timesteps
            if len(returns := self._recent_returns(3 * RECENT)) > 1:
                self.level = float(returns.mean() - 2 * returns.std() / RECENT**0.5)
        if not self.stay_near.reads_infos:
            self.advice.column = iter(columns_of(model.rollout_buffer)["teacher_actions"])
        self._advance()
        if self.faded < 1:
            self._cool()
        self.stay_near.weight.fill_(weight * DECAY**-self.faded if self.faded < 1 else 0)
