"""Starting a new run from a saved model."""

from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.spaces import check_same_spaces
from rl_zoo.envs.vector.normalization import set_statistics
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.replay.buffers import end_open_episodes, fill_from_pickle
from rl_zoo.runs.run_dir import RunDir


def start_from_parent(config: RunConfig, model: BaseAlgorithm) -> None:
    """Give a new model its parent's weights, optimiser moments, statistics and, if it was saved, replay buffer."""
    path = Path(config.trained_agent)
    archive, parent = Archive(path), RunDir(path.parent)
    assert model.env is not None
    check_same_spaces(parent.record().get("spaces", {}), model.env, str(path), config.env_name)
    archive.load_policy(model, config.trust)
    archive.load_training_state(model, config.trust)
    trained_with = parent.config() if parent.exists() else config
    if trained_with.normalizes_observations != config.normalizes_observations:
        how = "normalised" if trained_with.normalizes_observations else "raw"
        raise ConfigError(
            f"{path} was trained on {how} observations, and would be lost on others. Keep its `normalize` setting."
        )
    # The scale of rewards is learnt again quickly, so a lone zip may come without it.
    has_statistics = parent.exists() or archive.has_statistics or archive.statistics_file(config.env_name)
    both_normalize = config.hyperparams.get("normalize") and trained_with.hyperparams.get("normalize")
    if both_normalize and (has_statistics or config.normalizes_observations):
        set_statistics(model.env, archive.statistics(config.env_name))
    buffer = getattr(model, "replay_buffer", None)
    saved = next(filter(Path.exists, (archive.checkpoint_file("replay_buffer"), parent.replay_buffer)), None)
    if buffer is not None and saved is not None:
        fill_from_pickle(buffer, saved)
        if config.truncate_last_trajectory:
            end_open_episodes(buffer)
        config.say(f"Loaded {buffer.size() * buffer.n_envs:,} transitions from {saved}.")
