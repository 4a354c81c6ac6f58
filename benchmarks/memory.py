"""Recurrent PPO beside plain PPO on a task that needs memory, with and without action masks.

Usage: python benchmarks/memory.py
"""

from pathlib import Path

from common import fresh_folder, print_table

import rl_zoo

ENV = f"{Path(__file__).parent.parent / 'examples' / 'recall.py'}:Recall"
SETTINGS = {"n_envs": 8, "n_steps": 32, "batch_size": 128, "learning_rate": 3e-3, "ent_coef": 0.01}
LSTM = {"policy_kwargs": {"lstm_hidden_size": 32}}
AGENTS = {
    "PPO": ("ppo", {}),
    "Maskable PPO": ("maskable_ppo", {}),
    "Recurrent PPO": ("ppo_lstm", {**LSTM, "action_masks": False}),
    "Recurrent PPO with masks": ("ppo_lstm", {**LSTM, "action_masks": True}),
}
STEPS, SEEDS, EPISODES = 80_000, range(5), 500


def score(algo: str, settings: dict, seed: int) -> float:
    options = {"log_folder": str(fresh_folder("memory")), "engine": "compiled", "verbose": 0, "eval_freq": -1}
    run = rl_zoo.train(algo, ENV, n_timesteps=STEPS, hyperparams=SETTINGS | settings, seed=seed, **options)
    return rl_zoo.load(run).evaluate(EPISODES, seed=987654, n_envs=20).mean_return


if __name__ == "__main__":
    rows = ([name, *(f"{score(*agent, seed):.2f}" for seed in SEEDS)] for name, agent in AGENTS.items())
    print_table(["agent", *(f"seed {seed}" for seed in SEEDS)], rows)
