"""XQC with its shipped sizes after 50,000 steps, beside SAC's published returns.

Usage: python benchmarks/xqc_scores.py [ENV ...]
"""

import sys

from common import final_mean, print_table, train_all

# On the -v4 tasks, from the result files of SimbaV2 and XQC.
SAC = {"HalfCheetah-v5": 4212, "Hopper-v5": 530, "Walker2d-v5": 384, "Ant-v5": 448}

if __name__ == "__main__":
    settings = {"algo": "xqc", "n_timesteps": 50_000, "eval_freq": 0, "eval_episodes": 1, "final_episodes": 10}
    runs = train_all("xqc", {env: {"env": env, **settings} for env in sys.argv[1:] or SAC}, range(3))
    rows = [[env, ", ".join(f"{final_mean(run):.0f}" for run in runs[env]), SAC[env]] for env in runs]
    print_table(["env", "XQC by seed", "SAC, published"], rows)
