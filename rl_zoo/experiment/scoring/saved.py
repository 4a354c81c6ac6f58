"""The final score of a run whose model is on disk, and not in this process."""

import contextlib

from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.agent import Agent
from rl_zoo.experiment.scoring.final import score_final_model
from rl_zoo.experiment.scoring.players import ModelPlayer
from rl_zoo.runs.scores import Scores


def player_of(agent: Agent) -> ModelPlayer:
    def open_env(config, n_envs, seed, **options):
        return contextlib.closing(agent._make_env(config, n_envs, seed, **options))

    return ModelPlayer(lambda: agent.model, open_env, agent.addons, agent.path.name)


def final_scores(agent: Agent, config: RunConfig, training_seconds: float) -> Scores:
    return score_final_model(player_of(agent), config, agent.run)
