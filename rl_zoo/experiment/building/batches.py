"""What a run needs where its env is a vector already, or has many agents."""

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.envs.batches.stand_ins import StoreStandInActions
from rl_zoo.envs.batches.vec_env import BatchVecEnv
from rl_zoo.envs.vector.stack import base_of


def skip_idle_rows(config: RunConfig, model: BaseAlgorithm) -> None:
    """Make the buffer of a new model leave out the steps that an env did not take. Stand-ins fill them all so far."""


def stand_in_callbacks(config: RunConfig, env: VecEnv) -> list[BaseCallback]:
    """They go before all the others, which then see the actions that were taken."""
    if not (isinstance(base := base_of(env), BatchVecEnv) and base.may_idle):
        return []
    if any(name.lower().endswith("adversary") for name, _ in components(config.hyperparams, "addons")):
        raise config.error(
            "addons",
            f"addons: an adversary can't learn in {config.env_name}, whose envs may wait for each other. "
            "Use a single env, or a vector env with same-step autoreset.",
        )
    return [StoreStandInActions()]
