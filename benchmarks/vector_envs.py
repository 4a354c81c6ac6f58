"""PPO on a cooperative PettingZoo task and on an EnvPool task, beside random actions. It takes about two minutes."""

import contextlib
import itertools
from pathlib import Path

import numpy as np
from common import ONE_THREAD, ZOO, fresh_folder, measure, print_table

import rl_zoo
from rl_zoo.experiment.agent import Agent
from rl_zoo.experiment.evaluation import score_episodes

EXAMPLES = Path(__file__).parent.parent.resolve() / "examples"
TASKS = {
    "Harvest (PettingZoo)": ["--env", f"{EXAMPLES / 'harvest.py'}:Harvest", "-conf", EXAMPLES / "harvest.yml"],
    "CartPole-v1 (EnvPool)": ["--env", "envpool:CartPole-v1"],
}
SEEDS = (0, 1, 2)
EPISODES, TEST_ENVS, TEST_SEED = 48, 24, 987_654


def random_return(agent: Agent, seed: int) -> float:
    with contextlib.closing(agent.make_env(TEST_ENVS, seed)) as env:
        env.reset()
        env.action_space.seed(seed)
        actions = (np.array([env.action_space.sample() for _ in range(env.num_envs)]) for _ in itertools.count())
        return score_episodes((enumerate(env.step(row)[3]) for row in actions), env.num_envs, EPISODES).mean_return


def row(task: str, seed: int) -> list[object]:
    folder = fresh_folder(f"vector_envs/{task.split()[0]}-{seed}")
    command = [*ZOO, "train", "--algo", "ppo", *TASKS[task], "--seed", seed, "--eval-freq", -1]
    measure(command, folder / "output.txt", **ONE_THREAD)
    agent = rl_zoo.load(next((folder / "logs" / "ppo").iterdir()))
    test_seed = TEST_SEED + seed * TEST_ENVS
    learnt = agent.evaluate(EPISODES, seed=test_seed, n_envs=TEST_ENVS).mean_return
    scores = (f"{score:.1f}" for score in (random_return(agent, test_seed), learnt))
    return [task, seed, f"{agent.run.record()['steps']:,}", *scores]


if __name__ == "__main__":
    header = ["Task", "Seed", "Steps", "Random return", "PPO's return"]
    print_table(header, itertools.starmap(row, itertools.product(TASKS, SEEDS)))
