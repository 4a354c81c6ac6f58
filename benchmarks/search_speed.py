"""Trials per hour on two cores, beside RL Baselines3 Zoo's search with `--n-jobs 2`.

Usage: PEER_PYTHON=... python benchmarks/search_speed.py [TRIALS]

A trial's cost varies a hundredfold with its settings, so both sides run the very same points: they are drawn at random
from that zoo's PPO space, which `peer_space.yml` restates, and queued in its study. Nothing is pruned.
"""

import math
import subprocess
import sys
from pathlib import Path

import optuna
from common import ZOO, fresh_folder, measure, peer_python, print_table

FLAGS = ["--algo", "ppo", "--env", "CartPole-v1", "-n", 25_000, "--seed", 0, "--n-jobs", 2, "--n-evaluations", 2]
FLAGS += ["--sampler", "random", "--pruner", "none", "--no-optim-plots", "--study-name", "speed"]
NETWORKS = {"[64]": "tiny", "[64, 64]": "small", "[256, 256]": "medium"}
# The first trial here is the tuned config. That zoo's space can't say `lin_`, which costs no time.
TUNED = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "1-gamma": 0.02, "1-gae_lambda": 0.1, "ent_coef": 1e-8}
TUNED |= {"learning_rate": 1e-3, "clip_range": 0.2, "max_grad_norm": 0.5}
TUNED |= {"policy_kwargs.net_arch": "[64, 64]", "policy_kwargs.activation_fn": "torch.nn.Tanh"}


def in_peers_terms(params: dict) -> dict:
    return {
        **{key: params[key] for key in ("learning_rate", "ent_coef", "clip_range", "n_epochs", "max_grad_norm")},
        **{f"{key}_pow": round(math.log2(params[key])) for key in ("n_steps", "batch_size")},
        **{f"one_minus_{key}": params[f"1-{key}"] for key in ("gamma", "gae_lambda")},
        "net_arch": NETWORKS[params["policy_kwargs.net_arch"]],
        "activation_fn": params["policy_kwargs.activation_fn"].rpartition(".")[2].lower(),
    }


def complete_trials(folder: Path) -> list[optuna.trial.FrozenTrial]:
    study = optuna.load_study(study_name="speed", storage=f"sqlite:///{folder}/study.db")
    return study.get_trials(states=[optuna.trial.TrialState.COMPLETE])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    flags = [*FLAGS, "--n-trials", count, "--storage", "sqlite:///study.db"]
    ours, theirs = fresh_folder("search-speed/ours"), fresh_folder("search-speed/peer")
    measure([*ZOO, "train", "--dry-run"], ours / "warm-up.txt")
    space = Path(__file__).with_name("peer_space.yml").resolve()
    usage = measure([*ZOO, "tune", *flags, "--search-space", space, "--n-finalists", 0], ours / "output.txt", cores=2)
    points = [in_peers_terms(trial.params if trial.number else TUNED) for trial in complete_trials(ours)]
    queue = "import optuna; study = optuna.create_study(storage='sqlite:///study.db', study_name='speed', "
    queue += f"direction='maximize'); [study.enqueue_trial(point) for point in {points}]"
    subprocess.run([peer_python(), "-c", queue], cwd=theirs, check=True, capture_output=True)
    peer_usage = measure([peer_python(), "-m", "rl_zoo3.train", "-optimize", *flags], theirs / "output.txt", cores=2)
    if len(points) != count or [trial.params for trial in complete_trials(theirs)] != points:
        sys.exit("The two sides did not complete the same trials.")
    rates = [f"{3600 * count / side.seconds:.0f}" for side in (usage, peer_usage)]
    header = ["trials", "an hour", "peer's an hour", "times more"]
    print_table(header, [[count, *rates, f"{peer_usage.seconds / usage.seconds:.1f}"]])
