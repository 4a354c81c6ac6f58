"""`--algo auto`: the algorithm that should reach a good agent soonest, from an env's spaces, masks and speed."""

from typing import NamedTuple

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.sections import find_section, load_config, shipped_config
from rl_zoo.config.settings import Settings
from rl_zoo.core.spaces import bounded_values, choices_of, parts_of, set_role
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.rescaling import rescaling_of
from rl_zoo.experiment.resolution.defaults import MASKED_ALGO, fitting_normalization, probe_env

AUTO = "auto"
# From about the time of one of XQC's updates, it pays to learn more from each step.
SLOW_STEP_SECONDS = 2e-3
# SAC's small critics learn on HalfCheetah, which shows 17 numbers, and not on Ant, which shows 105.
MANY_NUMBERS = 50


class Choice(NamedTuple):
    algo: str
    reason: str
    # None where the algorithm's usual settings apply.
    settings: Settings | None = None


def choose(config: RunConfig) -> Choice:
    """:param config: with the user's own settings, and any algorithm"""
    family = family_of(config.env)
    if family.is_shared:
        raise config.error(
            "algo", "--algo auto can't time a game that keeps its own time. Name an algorithm, such as dqn."
        )
    probe = probe_env(config, reset=True, timed=True)
    actions, parts = probe.action_space, parts_of(probe.observation_space).values()
    is_slow = probe.step_seconds > SLOW_STEP_SECONDS
    speed = f"a step takes {'over' if is_slow else 'under'} {1000 * SLOW_STEP_SECONDS:g} ms"
    if probe.has_masks:
        return Choice(MASKED_ALGO, "it says which actions are valid")
    if any(is_image_space(part) or set_role(part) for part in parts):
        return Choice("ppo", "it shows pictures or sets, on which each update is costly")
    if isinstance(actions, spaces.Discrete) and not family.is_two_player:
        return Choice("dqn" if is_slow else "ppo", f"its actions are discrete, and {speed}")
    if not isinstance(actions, spaces.Box) or choices_of(actions) or not bounded_values(actions).all():
        return Choice("ppo", "no off-policy algorithm suits its actions")
    algo, reason = "xqc" if is_slow else "sac", f"its actions are continuous, and {speed}"
    if family.is_simulator and not is_slow and (size := spaces.flatdim(probe.observation_space)) > MANY_NUMBERS:
        algo, reason = "ppo", f"it is a quick simulator that shows {size} numbers"
    # Small tasks have settings of their own, as for their exploration.
    if (
        not family.is_simulator
        and not find_section(load_config(shipped_config(algo)), config.env, None, any_version=True).is_default
    ):
        return Choice(algo, reason)
    settings = dict(load_config(shipped_config(AUTO)).data[algo])
    if not family.is_simulator and "n_envs" in settings:
        # Another env may not run twice in a process.
        settings["train_freq"] = settings.pop("n_envs")
    if fitting_normalization(probe.observation_space) is not True:
        settings["normalize"] = {"norm_obs": False}
    return Choice(algo, reason, settings | ({"rescale_actions": True} if rescaling_of(actions) else {}))
