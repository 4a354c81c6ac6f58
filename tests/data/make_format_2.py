"""How `runs-format-2.tar.xz` was made. It is run against commit 5d0fe53, never a later one:

    PYTHONPATH=CHECKOUT_OF_THAT_COMMIT python tests/data/make_format_2.py

That release wrote resume points and replay buffers of format 2, and the first scores and saved objects. Each case is a
folder. Its `stopped` was killed in the middle of an episode, and its `whole` is the same command never stopped.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest import mock

import rl_zoo
from rl_zoo.experiment.callbacks.user import UserCallbacks
from tests.data.make_format_1 import CURIOUS, DICT, DQN, KEEP, OFF, ON, PPO, RAINBOW, RUN, SHORT, TINY_ATARI, crash, run
from tests.helpers import Crash, wait_for

HERE = Path(__file__).resolve().parent
# A run records its user's files by their full paths. The tests put their own folder in place of this one.
FOLDER = Path("/tmp/format-2")
# Named as a module, since a full path would be part of the digest by which a command finds its runs.
USER = "format_2_user"
TORCH = "--engine sb3"
SCORED = f"""\
{USER}:Drift:
  baselines: [{USER}:homeward]
  metrics: {{effort: sum}}
  eval_sets: {{validation: {{wind: 0.2}}, test: {{wind: 0.3}}}}
"""
CASES = {
    "ppo": f"ppo --env CartPole-v1 {SHORT} {PPO}",
    "sac": f"sac --env Pendulum-v1 {SHORT} {OFF} normalize:true",
    "dqn_rainbow": f"dqn --env CartPole-v1 {SHORT} {KEEP} {DQN} {RAINBOW}",
    "droq": f"sac --env Pendulum-v1 {SHORT} {OFF} policy_kwargs.dropout_rate:0.1 policy_kwargs.layer_norm:true",
    "ppo_lstm": f"ppo_lstm --env CartPoleNoVel-v1 {SHORT} {PPO} policy:MlpLstmPolicy policy_kwargs.lstm_hidden_size:2",
    "ppo_torch": f"ppo --env Pendulum-v1 {SHORT} {TORCH} {PPO} normalize:true frame_stack:2 learning_rate:lin_0.01",
    "sac_torch": f"sac --env Pendulum-v1 {SHORT} {TORCH} {OFF}",
    "simba_torch": f"tqc --env Pendulum-v1 {SHORT} {TORCH} {OFF} policy:SimbaPolicy policy_kwargs.n_quantiles:3",
    "td3_torch": f"td3 --env Pendulum-v1 {SHORT} {TORCH} {KEEP} {OFF} noise_type:ornstein-uhlenbeck noise_std:0.5",
    "atari_torch": f"dqn --env BreakoutNoFrameskip-v4 {TORCH} {KEEP} {DQN} {RAINBOW} frame_stack:2 {TINY_ATARI}",
    "icm_torch": f"a2c --env CartPole-v1 {SHORT} {TORCH} {ON} addons:'[{{icm: {{{CURIOUS}}}}}]'",
    "adversary_torch": f"ppo --env CartPole-v1 {SHORT} {TORCH} {PPO} addons:'[{{adversary: {{strength: 0.5}}}}]'",
    "self_play_torch": f"maskable_ppo --env tictactoe_v3 {TORCH} {PPO} addons:'[{{self_play: {{games: 5}}}}]'",
    "unknown_env": f"ppo --env {USER}:Drift {TORCH} {PPO}",
    "scored": f"ppo --env {USER}:Drift -conf scored.yml --final-episodes 3 {TORCH} {PPO}",
    "subclass": f"{USER}:Counting --env {USER}:Drift {TORCH} {PPO}",
    "masks": f"maskable_ppo --env {USER}:Masked {TORCH} {PPO}",
    "nested": f"ppo --env {USER}:Nested {TORCH} {PPO} {DICT}",
    "vector_env": f"ppo --env {USER}:together {TORCH} {PPO}",
    "waiting_vector_env": f"dqn --env {USER}:waiting {TORCH} {DQN} n_envs:2",
    "whole_numbers": f"ppo --env {USER}:Counted {TORCH} {PPO} frame_stack:2",
}
MANY = f"--algo ppo --env {USER}:Drift {TORCH} -n 128 --n-jobs 1 --resume-interval 0 --eval-episodes 1 {PPO}"
SEARCHES = {
    "sweep": f"sweep --seeds 0-2 {MANY} callback:{USER}.Waits",
    "study": (
        "tune --seed 0 --n-trials 3 --n-finalists 0 --n-evaluations 2 --sampler random --pruner none --no-optim-plots "
        "--study-name old --search-space space.yml --optimization-log-path {folder}/trials "
        f"{MANY} callback:{USER}.Waits"
    ),
}
CELL = """
import gymnasium as gym
import numpy as np

class Market(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, prices, fee):
        self.prices, self.fee = prices, fee

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.steps = int(self.np_random.integers(7)), 0
        return np.float32([self.prices[self.day]]), {}

    def step(self, action):
        self.day, self.steps = self.day + 1, self.steps + 1
        gain = action * (self.prices[self.day] - self.prices[self.day - 1]) - self.fee(action)
        return np.float32([self.prices[self.day]]), float(gain), False, self.steps == 13, {}

settings = dict(
    n_timesteps=128, seed=3, save_freq=64, eval_freq=48, eval_episodes=1, log_interval=1, engine="sb3",
    env_kwargs={"prices": np.sin(np.arange(21)), "fee": lambda size: 0.01 * size},
    hyperparams={"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [4]}},
)
"""


def make_case(name):
    algo, _, flags = CASES[name].partition(" ")
    if name == "scored":
        Path("scored.yml").write_text(SCORED)
    run(f"train --algo {algo} {RUN} {flags} -f whole")
    crash(f"train --algo {algo} {RUN} {flags} -f stopped")


def make_objects(_):
    def dies(callback):
        if callback.num_timesteps >= 80:
            raise Crash
        return on_step(callback)

    cell, sys.orig_argv, on_step = vars(sys.modules["__main__"]), ["python"], UserCallbacks._on_step
    # As in a notebook. Each pickled function would hold it.
    cell.pop("__file__", None)
    exec(compile(CELL, "<cell>", "exec"), cell)  # noqa: S102
    rl_zoo.train("ppo", cell["Market"], log_folder="whole", **cell["settings"])
    with mock.patch.object(UserCallbacks, "_on_step", dies), contextlib.suppress(Crash):
        rl_zoo.train("ppo", cell["Market"], log_folder="stopped", **cell["settings"])


def make_search(name):
    Path("space.yml").write_text("gamma: {low: 0.5, high: 0.9}\n")
    lines = {folder: SEARCHES[name].replace("{folder}", folder) + f" -f {folder}" for folder in ("whole", "stopped")}
    Path("command.txt").write_text(lines["stopped"] + "\n")
    command = ["python", "-m", "rl_zoo"]
    subprocess.run([*command, *shlex.split(lines["whole"])], check=True)
    Path("hold").touch()
    process = subprocess.Popen([*command, *shlex.split(lines["stopped"])], start_new_session=True)
    wait_for(lambda: Path("hold").read_text() == "..")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    Path("hold").unlink()


def pack():
    def anonymous(member):
        # Nothing reads the learning curves, and they would fill most of the archive.
        if Path(member.name).name in ("__pycache__", "learning_curve.png", "output.txt"):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(HERE / "runs-format-2.tar.xz", "w:xz", preset=3) as archive:
        for path in sorted(FOLDER.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def main(names):
    """With no names, every case is made."""
    makers = {**dict.fromkeys(CASES, make_case), "objects": make_objects, **dict.fromkeys(SEARCHES, make_search)}
    # The user's module must be the copy in each case's folder.
    sys.path.remove(str(HERE))
    for name in names or makers:
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        (FOLDER / name).mkdir(parents=True)
        if USER in CASES.get(name, "") + SEARCHES.get(name, ""):
            shutil.copy(HERE / f"{USER}.py", FOLDER / name)
        with contextlib.chdir(FOLDER / name):
            makers[name](name)
    pack()


if __name__ == "__main__":
    main(sys.argv[1:])
