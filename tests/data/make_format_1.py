"""How `runs-format-1.tar.xz` was made. It is run against commit 6f84b23, never a later one, and needs Xvfb.

Copy this file and `format_1_user.py` into tests/data of that commit, and run there, in its virtual environment
(through a link at a neutral path, which MuJoCo's state and pickled lambdas hold):

    xvfb-run python -m tests.data.make_format_1

Each case is a folder. Its `stopped` was killed in the middle of an episode, and its `whole` is the same command never
stopped. Where there is a `tuned`, it was fine-tuned from `whole`.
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

from rl_zoo.cli.main import execute
from tests.helpers import Zoo, wait_for
from tests.toy_emulator import ToyEmulator

HERE = Path(__file__).resolve().parent
# A run records its user's files by their full paths. The tests put their own folder in place of this one.
FOLDER = Path("/tmp/format-1")
USER = "../format_1_user.py"

RUN = "-n 128 --seed 3 --save-freq 64 --eval-freq 48 --eval-episodes 1 --max-episode-steps 9 --log-interval 1"
SHORT = "--env-kwargs max_episode_steps:13"
NET = "policy:MlpPolicy policy_kwargs:'dict(net_arch=[4])'"
ON = f"-params {NET} n_envs:2 n_steps:16 learning_rate:0.01"
PPO = f"{ON} batch_size:16 n_epochs:1"
OFF = (
    f"-params {NET} n_envs:1 learning_rate:0.01 learning_starts:16 batch_size:8 buffer_size:56 train_freq:16 "
    "gradient_steps:1"
)
DQN = f"{OFF} target_update_interval:24 exploration_fraction:0.9"
RAINBOW = "double_q:true dueling:true prioritized_replay:true n_steps:3"
KEEP = "--save-replay-buffer"
DICT = "policy:MultiInputPolicy"
CURIOUS = "hidden: 4, features: 2, batch_size: 16, scale: 1"
OURS = "rl_zoo.wrappers"
TINY_ATARI = "env_wrapper:'[{stable_baselines3.common.atari_wrappers.AtariWrapper: {screen_size: 6, noop_max: 3}}]'"
CONSOLE = (
    f"env_wrapper:'[{OURS}.SelectObservation, {{{OURS}.Crop: {{top: 1}}}}, {OURS}.Grey, "
    f"{{{OURS}.Resize: {{height: 6, width: 6}}}}, "
    f"{{{OURS}.ButtonCombinations: {{combinations: [[0], [1], [0, 1], []]}}}}, "
    f"{{{OURS}.ActionSubset: {{actions: [0, 1, 3]}}}}]'"
)

PYTHON_CONFIG = """\
import torch
from format_1_user import Centred, Tally, falling

from rl_zoo.callbacks import RawStatisticsCallback
from rl_zoo.wrappers import DelayedRewardWrapper, ElapsedTimeWrapper, MaskVelocityWrapper, NoisyTVWrapper

hyperparams = {
    "CartPole-v1": {
        "policy_kwargs": {"net_arch": [4], "activation_fn": torch.nn.ReLU},
        "env_wrapper": [MaskVelocityWrapper, DelayedRewardWrapper, ElapsedTimeWrapper, NoisyTVWrapper, Centred],
        "callback": [RawStatisticsCallback, Tally()],
        "learning_rate": falling,
        "n_envs": 2,
        "n_steps": 16,
        "batch_size": 16,
        "n_epochs": 1,
    }
}
"""

CASES = {
    # Wrappers, callbacks and envs.
    "wrappers": (
        f"ppo --env Pendulum-v1 {PPO} normalize:true frame_stack:2 learning_rate:lin_0.01 "
        f"env_wrapper:'[{{{OURS}.FrameSkip: {{skip: 2}}}}, "
        f"{{gymnasium.wrappers.TimeLimit: {{max_episode_steps: 13}}}}, "
        f"{OURS}.ActionNoiseWrapper, {{{OURS}.ActionSmoothingWrapper: {{smoothing_coef: 0.5}}}}, "
        f"{{{OURS}.DelayedRewardWrapper: {{delay: 4}}}}, {OURS}.HistoryWrapper, {OURS}.TimeFeatureWrapper, "
        f"{OURS}.ElapsedTimeWrapper, {{{OURS}.NoisyTVWrapper: {{size: 2, show: images, n_images: 3}}}}]' "
        "callback:'[rl_zoo.callbacks.RawStatisticsCallback, "
        "{rl_zoo.callbacks.SaveVecNormalizeCallback: {save_freq: 25, save_path: saved}}, "
        f'"{USER}:Tally"]\''
    ),
    "user_file": (
        f"ppo --env {USER}:Drift --engine sb3 {PPO} env_wrapper:{USER}:Centred vec_env_wrapper:{USER}:Fading "
        f"callback:{USER}:Tally"
    ),
    "user_state_dict": f"a2c --env {USER}:SavesItself --engine sb3 {ON} normalize:true",
    "python_config": f"ppo --env CartPole-v1 {SHORT} -conf ../python_config.py",
    "workers": f"ppo --env {USER}:Drift --n-workers 1 {PPO} env_wrapper:{USER}:Centred",
    "box2d": f"ppo --env LunarLander-v3 {SHORT} {PPO}",
    "mujoco": f"a2c --env InvertedPendulum-v5 {SHORT} {ON} normalize:true",
    "atari": f"dqn --env BreakoutNoFrameskip-v4 {KEEP} {DQN} {RAINBOW} frame_stack:2 {TINY_ATARI}",
    "sticky_atari": f"a2c --env ALE/Breakout-v5 --eval-freq -1 {ON} n_envs:1 frame_stack:1 {TINY_ATARI}",
    "minigrid": (
        f"ppo --env MiniGrid-Empty-Random-5x5-v0 --env-kwargs max_steps:13 agent_view_size:3 {PPO} "
        "env_wrapper:minigrid.wrappers.ImgObsWrapper"
    ),
    "panda": f"tqc --env PandaReach-v3 {SHORT} {OFF} {DICT} buffer_size:200 policy_kwargs.n_quantiles:3",
    "console": f"dqn --env {USER}:Camera --engine sb3 {KEEP} {DQN} frame_stack:2 {CONSOLE}",
    "pickled_lambda": (
        f"a2c --env {USER}:Camera {ON} "
        f"env_wrapper:'[{OURS}.SelectObservation, {{{OURS}.YAMLCompatResizeObservation: {{shape: [5, 5]}}}}]'"
    ),
    "multi_discrete_start": f"ppo --env {USER}:Offset {PPO}",
    # Algorithms and buffers.
    "ppo_sde": f"ppo --env Pendulum-v1 {SHORT} {PPO} use_sde:true sde_sample_freq:4",
    "masks_from_info": f"maskable_ppo --env Taxi-v4 {SHORT} {PPO} policy_kwargs.net_arch:[]",
    "masks_from_method": f"maskable_ppo --env {USER}:Masked --engine sb3 {PPO}",
    "masks_of_subset": (
        f"maskable_ppo --env {USER}:Masked {PPO} env_wrapper:'[{{{OURS}.ActionSubset: {{actions: [0, 2]}}}}]'"
    ),
    "ppo_lstm": f"ppo_lstm --env CartPoleNoVel-v1 {SHORT} {PPO} policy:MlpLstmPolicy policy_kwargs.lstm_hidden_size:2",
    "ars": f"ars --env Pendulum-v1 --env-kwargs max_episode_steps:8 -params {NET} n_delta:2 n_top:1",
    "trpo": f"trpo --env CartPole-v1 {SHORT} {ON} batch_size:16 n_critic_updates:2 cg_max_steps:2",
    "sac_her": (
        f"sac --env {USER}:Reach {KEEP} {OFF} {DICT} buffer_size:200 replay_buffer_class:HerReplayBuffer "
        f"replay_buffer_kwargs.copy_info_dict:true env_wrapper:'[{OURS}.HistoryWrapperObsDict, "
        f"{{{OURS}.TruncatedOnSuccessWrapper: {{n_successes: 4}}}}]'"
    ),
    "sac_priorities": f"sac --env Pendulum-v1 {SHORT} --engine sb3 {OFF} prioritized_replay:true use_sde:true",
    "td3_noise": f"td3 --env Pendulum-v1 {SHORT} {KEEP} {OFF} n_envs:2 noise_type:ornstein-uhlenbeck noise_std:0.5",
    "ddpg_n_steps": f"ddpg --env Pendulum-v1 {SHORT} --engine sb3 {KEEP} {OFF} n_steps:3",
    "tqc": f"tqc --env Pendulum-v1 {SHORT} {OFF} policy_kwargs.n_quantiles:3 normalize:true",
    "crossq": f"crossq --env Pendulum-v1 {SHORT} {OFF}",
    "dqn_rainbow": f"dqn --env {USER}:Masked {KEEP} {DQN} {RAINBOW} clip_reward:0.5 exploration:softmax",
    "dqn_rainbow_sb3": (
        f"dqn --env Taxi-v4 {SHORT} --engine sb3 {DQN} {RAINBOW} policy_kwargs.net_arch:[2] n_envs:2 "
        "exploration:'[[0, 1.0], [100, 0.2]]'"
    ),
    "qrdqn": f"qrdqn --env CartPole-v1 {SHORT} {DQN} policy_kwargs.n_quantiles:3 prioritized_replay:true",
    "dict": f"td3 --env {USER}:Reach {KEEP} {OFF} {DICT} normalize:true frame_stack:2",
    "dict_n_steps": f"sac --env {USER}:Reach {KEEP} {OFF} {DICT} n_steps:2",
    # Add-ons.
    "icm": f"a2c --env CartPole-v1 {SHORT} {ON} addons:'[{{icm: {{{CURIOUS}}}}}, normalize_advantages]'",
    "rnd": f"dqn --env CartPole-v1 {SHORT} {DQN} addons:'[{{rnd: {{{CURIOUS}}}}}]'",
    "episodic_curiosity": (
        f"ppo --env CartPole-v1 {SHORT} {PPO} "
        f"addons:'[{{episodic_curiosity: {{{CURIOUS}, near: 1, far: 4, train_freq: 48, memory_size: 4}}}}]'"
    ),
    "adversary_action": f"ppo --env CartPole-v1 {SHORT} {PPO} addons:'[{{adversary: {{strength: 0.5}}}}]'",
    "adversary_observation": (
        f"ppo --env Pendulum-v1 {SHORT} --engine sb3 {PPO} normalize:true use_sde:false "
        "addons:'[{adversary: {target: observation}}]'"
    ),
    "adversary_force": (
        f"ppo --env InvertedPendulumBulletEnv-v0 {SHORT} {PPO} n_envs:1 n_steps:32 "
        "addons:'[{adversary: {target: force, body: pole}}]'"
    ),
    "adversary_first_episode": (
        f"ppo --env InvertedPendulumSwingupBulletEnv-v0 {PPO} normalize:false "
        "addons:'[{adversary: {target: force}}]'"
    ),
    "self_play": f"maskable_ppo --env tictactoe_v3 {PPO} addons:'[{{self_play: {{games: 5, promote_at: 0.1}}}}]'",
    "prefill": f"dqn --env CartPole-v1 {SHORT} {DQN} buffer_size:200 addons:'[{{prefill: {{data: data}}}}]'",
    "override": (
        f"dqn --env CartPole-v1 {SHORT} {KEEP} {DQN} addons:'[{{override: {{fps: 1000}}}}]' callback:{USER}:Taps"
    ),
    "user_addon": f"ppo --env CartPole-v1 {SHORT} {PPO} addons:{USER}:Bonus",
    # Populations.
    "shared_replay": f"td3 --env Pendulum-v1 {SHORT} {OFF} population:'{{kind: shared_replay, size: 2, rounds: 3}}'",
    "pbt": (
        f"ppo --env {USER}:Drift {PPO} n_timesteps:256 "
        "population:'{kind: pbt, size: 2, rounds: 2, space: {gamma: {low: 0.5, high: 0.999}}}'"
    ),
}
TUNED = [name for name, flags in CASES.items() if KEEP in flags and name != "override"]
TUNED += ["wrappers", "python_config", "icm", "rnd", "episodic_curiosity", "adversary_action"]
# These have no twin that they could equal.
INEXACT = {
    "hardware": f"dqn --env {USER}:Hardware {DQN}",
    "thread": (
        f"sac --env Pendulum-v1 {OFF} callback:'[{{rl_zoo.callbacks.ParallelTrainCallback: {{gradient_steps: 1}}}}]'"
    ),
    "game": f"dqn --env toy.yml {DQN}",
}
MANY = f"--algo ppo --env CartPole-v1 -n 128 --n-jobs 1 --resume-interval 0 --eval-episodes 1 {SHORT} {PPO}"
SEARCHES = {
    "sweep": f"sweep --seeds 0-2 {MANY} callback:format_1_user.Waits",
    "study": (
        "tune --seed 0 --n-trials 3 --n-finalists 0 --n-evaluations 2 --sampler random --pruner none --no-optim-plots "
        f"--study-name old --search-space space.yml --optimization-log-path {{folder}}/trials "
        f"{MANY} callback:format_1_user.Waits"
    ),
}


def run(line):
    # A run records its command from here.
    sys.orig_argv = ["rl-zoo", *shlex.split(line)]
    assert execute(shlex.split(line)) == 0, line


def crash(line, at_step=80):
    sys.orig_argv = ["rl-zoo", *shlex.split(line)]
    Zoo(None).crash(line, at_step)


def flags_of(case):
    algo, _, flags = case.partition(" ")
    return f"train --algo {algo} {RUN if 'n_timesteps' not in flags else RUN.removeprefix('-n 128')} {flags}"


def make_case(name):
    if name == "prefill":
        run(f"{flags_of(CASES['trpo'])} -f teacher")
        run("collect teacher/trpo/CartPole-v1_1 --episodes 10 --stochastic --seed 0 -o data")
        run("clone data -f cloned --epochs 1 --seed 0 --eval-episodes 1 -params policy_kwargs.net_arch:[4]")
        shutil.rmtree("teacher")
    run(f"{flags_of(CASES[name])} -f whole")
    crash(f"{flags_of(CASES[name])} -f stopped", at_step=104 if name in ("pbt", "ars") else 80)
    if name in TUNED:
        (whole,) = Path("whole").glob("*/*")
        early = "-params learning_starts:0" if KEEP in CASES[name] else ""
        run(f"train -i {whole} -n 32 --seed 4 --eval-freq -1 -f tuned {early}")
        # Only its results are read.
        shutil.rmtree(*Path("tuned").glob("*/*/resume"))


def make_inexact(name):
    with contextlib.closing(ToyEmulator(Path.cwd())) as emulator:
        if name == "game":
            emulator.file()
        crash(f"{flags_of(INEXACT[name])} -f stopped")


def make_ended_early(_):
    run(flags_of(f"dqn --env CartPole-v1 {DQN} callback:{USER}:StopsOnce -f stopped"))


def make_search(name):
    # Named as a module, since a full path would be part of the digest by which the command finds its runs.
    shutil.copy(USER, ".")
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
        if Path(member.name).name in ("__pycache__", "learning_curve.png", "lineage.png", "output.txt"):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(HERE / "runs-format-1.tar.xz", "w:xz", preset=3) as archive:
        for path in sorted(FOLDER.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def main(names):
    """With no names, every case is made."""
    makers = {
        **dict.fromkeys(CASES, make_case),
        **dict.fromkeys(INEXACT, make_inexact),
        "ended_early": make_ended_early,
        **dict.fromkeys(SEARCHES, make_search),
    }
    FOLDER.mkdir(exist_ok=True)
    shutil.copy(HERE / "format_1_user.py", FOLDER)
    (FOLDER / "python_config.py").write_text(PYTHON_CONFIG)
    for name in names or makers:
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        (FOLDER / name).mkdir()
        with contextlib.chdir(FOLDER / name):
            makers[name](name)
    pack()


if __name__ == "__main__":
    main(sys.argv[1:])
