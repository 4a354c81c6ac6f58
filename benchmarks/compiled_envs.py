"""Do agents learn as well on the compiled classic tasks as on Gymnasium's, and does the inventory example learn?

Usage: python benchmarks/compiled_envs.py [ENV ...]

PPO trains with its shipped settings, for ten seeds a side. Gymnasium's env scores each final model on 30 episodes.
The sides count as equal if their means differ by less than the margin, which is 5% of the distance between a random
policy and a good one.
"""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
from common import before_retuning, fresh_folder, mean_and_std, print_table

import rl_zoo

EXAMPLES = Path(__file__).parent.parent / "examples"
# The budget and the margin.
TASKS = {
    "CartPole-v1": (100_000, 24),
    "Pendulum-v1": (100_000, 50),
    "Acrobot-v1": (100_000, 21),
    "MountainCar-v0": (200_000, 4.5),
    "MountainCarContinuous-v0": (20_000, 6),
}
EPISODES, EVALUATION_SEED = 30, 987_654


def train(name: str, **options: object) -> Path:
    return rl_zoo.train(log_folder=str(fresh_folder(f"compiled-envs/{name}")), eval_freq=-1, verbose=0, **options)


def score(env: str, is_compiled: bool, seed: int) -> float:
    task = {"env": env, "conf": before_retuning("ppo", env), "n_timesteps": TASKS[env][0]}
    run = train(f"{env}-{is_compiled}-{seed}", compiled_env=is_compiled, seed=seed, **task)
    return rl_zoo.load(run).evaluate(EPISODES, seed=EVALUATION_SEED, n_envs=EPISODES).mean_return


def inventory_cost(seed: int) -> float:
    run = train(
        f"inventory-{seed}", env=f"{EXAMPLES}/inventory.py:Inventory", conf=EXAMPLES / "inventory.yml", seed=seed
    )
    return -rl_zoo.load(run).evaluate(500, seed=EVALUATION_SEED, n_envs=50).mean_return / 200


def base_stock_cost(level: int) -> float:
    """That of ordering up to `level`, counting what is on its way."""
    sys.path.insert(0, str(EXAMPLES))
    from inventory import Inventory

    env, total = Inventory(), 0.0
    for episode in range(500):
        observation, is_over = env.reset(seed=episode)[0], False
        while not is_over:
            observation, reward, _, is_over, _ = env.step(int(min(max(level - observation.sum(), 0), 10)))
            total -= reward
    return total / 500 / 200


if __name__ == "__main__":
    rows = []
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for env in sys.argv[1:] or TASKS:
            steps, margin = TASKS[env]
            jobs = [(env, is_compiled, seed) for is_compiled in (True, False) for seed in range(10)]
            compiled, stock = np.reshape(pool.starmap(score, jobs, 1), (2, -1))
            gap, equal = compiled.mean() - stock.mean(), int((compiled == stock).sum())
            cells = map(mean_and_std, (compiled, stock))
            rows.append([env, steps, *cells, f"{gap:.1f}", margin, abs(gap) < margin, equal])
        if not sys.argv[1:]:
            learned, levels = pool.map(inventory_cost, range(5), 1), range(23, 28)
            cost, level = min(zip(pool.map(base_stock_cost, levels), levels, strict=True))
            print(f"Inventory, cost a period: PPO {np.round(learned, 3)}; the best base stock, {level}: {cost:.3f}\n")
    print_table(["env", "steps", "compiled", "Gymnasium's", "difference", "margin", "within", "equal seeds"], rows)
