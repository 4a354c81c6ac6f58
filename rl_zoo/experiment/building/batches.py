"""What a run needs where some envs of its vector may be idle, as a PettingZoo agent is once it has left the game."""

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.her import HerReplayBuffer

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.errors import ConfigError
from rl_zoo.envs.batches.idle import SkipIdleSteps, keep_idle_out_of_statistics, may_idle
from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.replay.idle import HerBufferWithIdleRows, skipping_idle_rows

# These read or play every row of a rollout.
_ADDONS_OF_WHOLE_ROLLOUTS = ("adversary", "episodiccuriosity")
_LIBRARIES = ("stable_baselines3.", "sb3_contrib.", "rl_zoo.")


def _refusal(config: RunConfig, key: str, subject: str) -> ConfigError:
    return config.error(
        key,
        f"{key}: some envs or agents of {config.env_name} sit out steps, and {subject} would learn from those too. "
        "Remove it, or use an env in which all take every step, such as a vector env with same-step autoreset.",
    )


def skip_idle_rows(config: RunConfig, model: BaseAlgorithm) -> None:
    """Make the buffer of a new model leave out the steps that an env did not take."""
    if model.env is None or not may_idle(model.env):
        return
    for name, _ in components(config.hyperparams, "addons"):
        if name.lower().replace("_", "").endswith(_ADDONS_OF_WHOLE_ROLLOUTS):
            raise _refusal(config, "addons", name)
    if config.hyperparams.get("optimize_memory_usage"):
        raise _refusal(config, "optimize_memory_usage", "that buffer")
    rollout, replay = getattr(model, "rollout_buffer", None), getattr(model, "replay_buffer", None)
    # The class changes in place, so that the zip goes on naming a stock buffer and plain SB3 loads it.
    if rollout is not None:
        if not type(rollout).get.__module__.startswith(_LIBRARIES):
            raise _refusal(config, "rollout_buffer_class", f"the `get` of {type(rollout).__name__}")
        rollout.__class__ = skipping_idle_rows(rollout.__class__)
        rollout.reset()
    elif type(replay) is HerReplayBuffer:
        replay.__class__ = HerBufferWithIdleRows
    elif not isinstance(replay, ExtendedReplayBuffer) or replay.idle is None:
        raise _refusal(config, "replay_buffer_class", type(replay).__name__)


def idle_callbacks(env: VecEnv) -> list[BaseCallback]:
    """They go before all the others, which then see the right count of steps."""
    if not may_idle(env):
        return []
    # Now, as the first reset comes before training starts.
    keep_idle_out_of_statistics(env)
    return [SkipIdleSteps()]
