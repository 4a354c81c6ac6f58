"""Job dispatch with examples/dispatch.yml, beside a rule and a padded MLP, and then with three times the jobs.

Usage: python benchmarks/sets.py [SEEDS]
"""

import sys
from pathlib import Path

import yaml
from common import final_mean, mean_and_std, print_table, train_all

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"
CAUTIONS = (0.5, 1, 2, 4)

if __name__ == "__main__":
    ((env, given),) = yaml.safe_load((EXAMPLES / "dispatch.yml").read_text()).items()
    common = {**given, "env": f"{EXAMPLES / env}", "final_episodes": 500, "eval_freq": 0}
    rules = {f"rule at {x:.0%}": {f"{EXAMPLES}/dispatch.py:rule": {"caution": x}} for x in CAUTIONS}
    sized = common | {"baselines": rules, "eval_sets": {"10 jobs": {"n_jobs": 10}, "30 jobs": {"n_jobs": 30}}}
    padded = {key: value for key, value in common.items() if key not in ("action_items", "baselines")}
    sections = {"sets": sized, "padded MLP": padded | {"env_wrapper": f"{HERE}/decision_tasks.py:Padded"}}
    runs = train_all("sets", sections, range(int(sys.argv[1]) if sys.argv[1:] else 5))
    first, sizes = runs["sets"][0], sized["eval_sets"]
    rows = [["sets", *(", ".join(f"{final_mean(run, eval_set=x):.0f}" for run in runs["sets"]) for x in sizes)]]
    rows += [["padded MLP", mean_and_std([final_mean(run) for run in runs["padded MLP"]]), ""]]
    rows += [
        [name, *(f"{final_mean(first, player=name, eval_set=x):.0f}" for x in sizes)] for name in (*rules, "random")
    ]
    print_table(["player", *sizes], rows)
    print(
        "Engines:",
        {run.record()["setup"]["engine"] for run in runs["sets"]},
        [run.record()["seconds"] for run in runs["sets"]],
    )
