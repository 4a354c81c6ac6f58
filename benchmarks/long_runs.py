"""Do the time of a step and the memory stay flat when a run is ten times longer?

Usage: python benchmarks/long_runs.py

The replay buffer is small enough to fill in the short run, since filling one takes memory by design.
"""

from common import ONE_THREAD, ZOO, fresh_folder, measure, print_table

from rl_zoo.runs.run_dir import find_runs

_REPLAY = "-params buffer_size:1000 learning_starts:0 policy_kwargs.net_arch:[64,64]"
TASKS = (
    ("ppo --env CartPole-v1", 40_000),
    (f"dqn --env CartPole-v1 {_REPLAY} prioritized_replay:true", 5120),
    (f"sac --env Pendulum-v1 {_REPLAY}", 1200),
    (f"td3 --env Pendulum-v1 {_REPLAY}", 1600),
)

if __name__ == "__main__":
    rows = []
    for flags, steps in TASKS:
        rows.append([flags.split()[0], steps])
        for budget in (steps, 10 * steps):
            folder = fresh_folder("long_runs")
            command = [*ZOO, "train", "--algo", *flags.split(), "-n", budget, "--seed", 0, "--eval-freq", -1]
            usage = measure(command, folder / "output.txt", cores=1, **ONE_THREAD)
            record = find_runs(folder)[0].record()
            seconds = record["seconds"] - record["time_split"]["saving"]
            rows[-1] += [f"{1e6 * seconds / record['steps']:.0f}", f"{usage.peak_megabytes:.0f}"]
    print_table(["work", "steps", "µs a step", "peak MB", "µs a step, ten times longer", "peak MB"], rows)
