"""The final score of a run whose model is on disk, and not in this process."""

from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.agent import Agent, play_agent
from rl_zoo.experiment.evaluation import Evaluation
from rl_zoo.experiment.scoring.final import allowed_seconds
from rl_zoo.experiment.scoring.players import FINAL_SEED, Baselines, IsEnough, play_sets
from rl_zoo.runs.scores import Scores


def final_scores(agent: Agent, config: RunConfig, training_seconds: float) -> Scores:
    def play(played: RunConfig, episodes: int, is_enough: IsEnough | None) -> Evaluation:
        return play_agent(agent, played, episodes, FINAL_SEED, None, config.n_eval_envs, is_enough)

    baselines = Baselines(agent.addons, FINAL_SEED, config.n_eval_envs)
    sets = play_sets(config, baselines, play, allowed_seconds(training_seconds))
    return Scores(agent.path.name, FINAL_SEED, sets, config.held_out_set)
