"""Each command that we print, and each flag that we say to add, is run here as it was printed.

A test names the advice that it follows by its source file and some of its words. The last tests read the source, and
fail on advice that no test here names.
"""

import ast
import contextlib
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import gymnasium as gym
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from rl_zoo.cli.main import COMMANDS
from rl_zoo.cli.parsing import Parser
from rl_zoo.core import console
from rl_zoo.experiment.building import replay, sizes
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores
from rl_zoo.wrappers import ElapsedTimeWrapper
from tests.cli.advice_sites import scan
from tests.deploy.test_hub import PULL, hub, repo, server  # noqa: F401
from tests.helpers import ROOT, TOYS, free_port, record
from tests.toy_emulator import ToyEmulator

# Every printed path has a space and a quote in it.
LOGS = Path("Ann's logs")
F = f"-f {shlex.quote(str(LOGS))}"
RUN = LOGS / "ppo" / "Walk_1"
SMALL = "-n 32 --seed 0 --eval-episodes 1 --final-episodes 1"
ON = "-params n_envs:1 n_steps:16 batch_size:16 n_epochs:1"
OFF = "-params learning_starts:16 batch_size:8 train_freq:16 gradient_steps:1"
WALK = f"--env {TOYS}:Walk {SMALL}"
TRAIN = f"train {F} {WALK} {ON}"
SEARCH = f"{F} {SMALL} --n-finalists 0 --no-optim-plots --study-name s {ON}"


def quoted(path):
    return shlex.quote(str(path))


class User:
    def __init__(self, zoo):
        self.zoo = zoo

    def reads(self, file, words, result):
        """The rest of the line after `words`."""
        lines = [line for line in (result.err + result.out).splitlines() if words in line]
        assert lines, f"{file} did not print '{words}':\n{result.err}"
        return lines[0].partition(words)[2].strip()

    def runs(self, file, words, result, more=""):
        """Paste the command that follows `words`. `more` is for flags that only make it quicker."""
        program, _, line = self.reads(file, words, result).partition(" ")
        assert program == "rl-zoo"
        return self.zoo(f"{line} {more}")

    def adds(self, file, words, line, flags=None):
        """Run `line`, and then again with the flags that it offers in `words`. `flags` fills in a placeholder."""
        self.reads(file, words, self.zoo.attempt(line))
        offered = re.search(r"(?<= )-.*", words)[0]
        assert flags is None or flags.split()[0] == offered.split()[0].rstrip(",.")
        result = self.zoo(f"{line} {flags or offered}")
        assert words not in result.err
        return result


@pytest.fixture
def user(zoo):
    Path("own.py").write_text(OWN)
    return User(zoo)


OWN = """
from pathlib import Path

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy

class Flat(gym.Env):
    observation_space, action_space, steps = gym.spaces.Discrete(2), gym.spaces.Discrete(2), 0

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return 0, {}

    def step(self, action):
        self.steps, self.left = self.steps + 1, self.left - 1
        fails = self.steps > 20 and Path("fault").exists()
        return self.left % 2, float("nan") if fails else self.np_random.normal(), self.left == 0, False, {}

class Needy(PPO):
    def __init__(self, policy, env, courage, **kwargs):
        super().__init__(policy, env, **kwargs)

gym.register("Flat-v0", Flat)
"""
FLAT = f"{F} --env own:Flat-v0 --env-kwargs length:4 {SMALL}"
TICTACTOE = "pettingzoo.classic.tictactoe.tictactoe:env"
PENDULUM = "--env Pendulum-v1 --env-kwargs max_episode_steps:8"
DQN = f"train --algo dqn {WALK} {OFF}"
SMALL_OFF = f"{SMALL} {OFF} policy_kwargs.net_arch:[4]"
HER = f"train --env {ROOT}/tests/data/format_1_user.py:Reach {SMALL_OFF} replay_buffer_class:HerReplayBuffer"
SHARED = f"evolve --kind shared-replay --size 2 --rounds 1 --algo sac {PENDULUM} {SMALL_OFF}"
BRANCHING = f"{TRAIN} policy_kwargs.activation_fn:{TOYS}:Branching"
BY_EPISODE = f"{DQN} n_envs:2 train_freq:[1,episode]"
GAME = f"--env PettingZoo-v0 --env-kwargs game:{TICTACTOE.replace(':', '.')}"
# A file, the words in which it offers a flag, a command that gets them, and the flag with any placeholder filled in.
OFFERS = [
    ("adversary.py", "Use --algo ppo", f"train --algo a2c {WALK} -params addons:adversary", None),
    ("table.py", "Use --algo tqc", f"{HER} --algo her", None),
    ("registry.py", "add --gym-packages", f"{TRAIN} --env Flat-v0 --env-kwargs length:4", "--gym-packages own"),
    ("mistakes.py", "use --algo ppo", f"{TRAIN} --algo maskable_ppo", None),
    ("defaults.py", "To use them: --algo", f"{TRAIN} --env Taxi-v4 --algo ppo", "--algo maskable_ppo"),
    ("parallel.py", "two players: --env PettingZoo-v0", f"{TRAIN} --algo maskable_ppo --env {TICTACTOE}", GAME),
    ("devices.py", "Use --device cpu", f"{TRAIN} --device cuda:99", None),
    ("models.py", "Use --engine auto", f"{BRANCHING} --engine compiled", None),
    ("validation.py", "Use --engine auto", f"train --algo ars {PENDULUM} {SMALL} --engine compiled", None),
    ("validation.py", "Add --n-workers N", f"{TRAIN} vec_env_kwargs.start_method:forkserver", "--n-workers 1"),
    ("validation.py", "Use --eval-freq 0", f"{TRAIN} --stop-reward 100 --eval-freq -1", None),
    ("validation.py", "Add --save-freq N", f"{TRAIN} --keep-checkpoints 1", "--save-freq 16"),
    ("validation.py", "Add: -params", f"{TRAIN} --algo own.py:Needy", "-params courage:1"),
    ("validation.py", "for example: -params train_freq:1 gradient_steps:-1", BY_EPISODE, None),
    ("population.py", "Add: -params use_sde:false", f"{SHARED} use_sde:true", None),
]
# What needs a service, a desktop or a special file is followed in the test file that sets those up.
ELSEWHERE = [
    ("tracking.py", "Add --track", "experiment/test_tracking.py"),
    ("cluster.py", "Give -f", "search/test_sweep.py"),
    ("collect.py", "Add --env", "datasets/test_keys.py"),
    ("collect.py", "Add --keyboard", "datasets/test_keys.py"),
    ("collect.py", "Add --teacher", "addons/test_teacher.py"),
    ("clone.py", "give -n", "addons/test_teacher.py"),
    ("clone.py", "Use --epochs", "offline/test_clone.py"),
    ("taught.py", "Add --env", "addons/test_teacher.py"),
    ("writing.py", "add --leave-wrappers-outside", "deploy/test_export.py"),
    ("zip_env.py", "add: -params rescale_actions:false", "experiment/test_lone_zips.py"),
    ("zip_env.py", "add: -params normalize:false", "experiment/test_lone_zips.py"),
    ("building.py", "use --seed", "envs/test_vector_envs.py"),
    ("reading.py", "To cut it from the game:", "games/test_socket.py"),
]
NEEDS_A_GPU = [("devices.py", "add --device cuda")]


@pytest.mark.parametrize(("file", "words", "line", "flags"), OFFERS, ids=[row[1] for row in OFFERS])
def test_a_run_trains_with_the_flag_that_is_offered(user, file, words, line, flags):
    user.adds(file, words, line, flags)
    assert "finished" in [record(path.parent)["status"] for path in Path().rglob("run.json")]


def test_the_steps_after_a_run(zoo, user):
    said, resume = zoo(TRAIN), f"train --resume {quoted(RUN)}"
    watched = user.runs("record.py", "Watch it:", said, "--episodes 1")
    assert "10.00" in watched.out
    user.runs("play.py", "For a video:", watched, "-n 3")
    assert list(RUN.rglob("*.mp4"))
    assert "in place of -n" in user.reads("play.py", "use --episodes N", zoo(f"enjoy {quoted(RUN)} -n 2"))
    user.runs("record.py", "Fine-tune:", said)
    assert Path(record("logs/ppo/Walk_1")["parent"]).samefile(RUN / "Walk.zip")
    user.runs("extending.py", "Train on:", said)
    assert record(RUN)["steps"] == 64
    user.runs("launch.py", "To train it further:", zoo(resume))
    assert record(RUN)["steps"] == 128
    user.runs("resume.py", "start a new run from its model:", zoo.refuses(f"{resume} -params gamma:0.5"), "-n 16")
    assert Path(record("logs/ppo/Walk_2")["parent"]).samefile(RUN / "Walk.zip")
    user.reads("resume.py", "use --max-time", zoo.refuses(f"{resume} -n 16"))
    zoo(f"{resume} -n 1e6 --max-time 0.01")
    assert record(RUN)["status"] == "finished" and record(RUN)["steps"] < 1e6


def test_the_first_run_when_there_is_none(zoo, user):
    watch = "enjoy --algo a2c --env CartPole-v1 --episodes 1"
    user.runs("finding.py", "train one:", zoo.refuses(watch), SMALL)
    zoo(watch)


def test_checkpoints_for_a_montage(zoo, user):
    zoo(TRAIN)
    user.reads("record_video.py", "Train with --save-freq N", zoo.refuses(f"record-video {F} --montage -n 2"))
    zoo(f"{TRAIN} --save-freq 16")
    zoo(f"record-video {F} --montage -n 2")


def test_the_check_of_an_env_is_of_the_env_as_it_was_trained_on(zoo, user):
    """The env needs its module and its argument, and a wrapper changes its observations."""
    wrapper = "env_wrapper:gymnasium.wrappers.FlattenObservation"
    said = zoo(f"train {FLAT} -n 2048 --final-episodes 20 {ON} n_steps:512 batch_size:512 {wrapper}")
    # A process of its own, in which nothing has registered the env.
    process = zoo.start(user.reads("diagnosis.py", "look for mistakes:", said).removeprefix("rl-zoo "))
    assert process.wait() == 0, process.output()
    assert "Observations: Box(0, 1, (2,)" in process.output()


def test_going_on_after_a_fault(zoo, user):
    run = LOGS / "ppo" / "Flat-v0_1"
    Path("fault").touch()
    stopped = zoo.refuses(f"train {FLAT} {ON}", "NaN")
    population = zoo.refuses(f"evolve {FLAT} {ON} -n 64 --size 2 --rounds 1 --n-jobs 1", "NaN")
    Path("fault").unlink()
    step = user.reads("training.py", "The run can go on from step", stopped).partition(":")[0]
    assert f"from step {step} of" in user.runs("training.py", f"from step {step}:", stopped).err
    user.runs("evolution.py", "The run can go on:", population)
    assert record(run)["status"] == record(run.with_name("Flat-v0_2"))["status"] == "finished"


def test_a_run_with_no_model_yet_is_resumed(zoo, user):
    zoo.crash(f"{TRAIN} --eval-freq -1", at_step=20)
    user.reads("resolve.py", "use --resume", zoo.refuses(f"train -i {quoted(RUN)}"))
    zoo(f"train --resume {quoted(RUN)}")
    assert record(RUN)["status"] == "finished"


def test_a_run_of_the_peer_is_fine_tuned(zoo, user):
    zoo(TRAIN)
    (RUN / "run.json").unlink()
    user.runs("resume.py", "Fine-tune it:", zoo.refuses(f"train --resume {quoted(RUN)} --trust"), "--trust")
    assert record("logs/ppo/Walk_1")["status"] == "finished"


def test_settings_past_memory(zoo, user, monkeypatch):
    for module in (replay, sizes):
        monkeypatch.setattr(module, "free_memory", lambda: 10**9)
    line = f"train --algo dqn {WALK} -n 1e9 --max-updates 1 {OFF} buffer_size:1e9"
    zoo(f"{line} {user.reads('replay.py', 'Lower it (', zoo.refuses(line)).partition(')')[0]}")
    user.adds("replay.py", "anyway with --ignore-memory-check", line)
    monkeypatch.setattr(sizes, "free_memory", lambda: 1000)
    user.adds("sizes.py", "anyway with --ignore-memory-check", TRAIN)


def test_a_zip_alone(zoo, user):
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [4]}).save("my agent.zip")
    line = "evaluate 'my agent.zip' --episodes 1"
    user.adds("resolve.py", "Add --env ID", line, "--env CartPole-v1")
    line += " --env CartPole-v1"
    user.reads("zip_env.py", "add -params env_wrapper:NAME", zoo(line))
    wrapper = "'env_wrapper:{gymnasium.wrappers.TimeLimit: {max_episode_steps: 2}}'"
    assert zoo.json(f"{line} -params {wrapper}")["mean_return"] == 2
    user.adds("archive.py", "add: -params normalize:false", f"{line} -params normalize:true")
    PPO("MlpPolicy", "CartPole-v1", n_steps=4, batch_size=4, n_epochs=1).learn(4).save("my agent.zip")
    user.adds("archive.py", "Add: -params normalize:false", f"{line} -params normalize:true")


def test_a_zip_that_needs_the_users_classes_and_wrapper(zoo, user):
    extractor = type("Extractor", (FlattenExtractor,), {"__module__": "__main__"})
    env = ElapsedTimeWrapper(ElapsedTimeWrapper(gym.make("CartPole-v1")))
    line, wrappers = "evaluate agent.zip --env CartPole-v1 --episodes 1", "rl_zoo.wrappers.ElapsedTimeWrapper," * 2
    PPO("MlpPolicy", env).save("agent.zip")
    user.adds("zip_env.py", "wrapped: -params env_wrapper:NAME", line, f"-params env_wrapper:[{wrappers}]")
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"features_extractor_class": extractor}).save("agent.zip")
    offered = user.reads("zip_settings.py", "Say where it is: -params policy_kwargs.", zoo.refuses(line))
    zoo(f"{line} -params policy_kwargs.{offered.replace('path/to/file.py', str(TOYS))}")
    PPO(type("Mine", (ActorCriticPolicy,), {"__module__": "__main__"}), "CartPole-v1").save("agent.zip")
    user.adds("zip_settings.py", "Say where it is: -params policy:", line, "-params policy:own.py:ActorCriticPolicy")


def test_a_zip_beside_the_statistics_of_another(zoo, user):
    env = VecNormalize(make_vec_env("Pendulum-v1"))
    env.save("vecnormalize.pkl")
    SAC("MlpPolicy", env, buffer_size=50, policy_kwargs={"net_arch": [4]}).learn(30).save("agent.zip")
    user.adds("zip_settings.py", "add: -params normalize:false", "evaluate agent.zip --env Pendulum-v1 --episodes 1")


def test_another_users_run_opens_once_it_is_trusted(zoo, user):
    zoo(TRAIN)
    shutil.rmtree(os.environ["RL_ZOO_HOME"])
    user.adds("signing.py", "add --trust", f"evaluate {quoted(RUN)}")
    zoo(f"evaluate {quoted(RUN)}")


def test_the_steps_after_a_recording(zoo, user, monkeypatch):
    monkeypatch.setattr("rl_zoo.offline.manager.MIN_EPOCH_UPDATES", 1)
    zoo(TRAIN)
    quick = "--epochs 1 --eval-episodes 1"
    said = zoo(f"collect {quoted(RUN)} --episodes 10 -o 'my data'")
    cloned = user.runs("collect.py", "Learn from it:", said, quick)
    assert "Fine-tune:" in cloned.err
    user.runs("resume.py", "Fine-tune it:", zoo.refuses("train --resume logs/ppo/Walk_1"), f"{SMALL} {ON}")
    assert record("logs/ppo/Walk_2")["status"] == "finished"
    user.adds("config.py", "use --method", f"clone 'my data' --algo dqn {quick}", "--method cql")
    zoo(f"collect {quoted(RUN)} --episodes 1 -o few")
    user.adds("settings.py", "data with --split 100/0/0", f"clone few {quick}")
    about = Path("my data/dataset.json")
    about.write_text(about.read_text().replace(f"{TOYS}:Walk", ""))
    user.adds("config.py", "Add --env", f"clone 'my data' {quick}", f"--env {TOYS}:Walk")


def test_the_steps_after_a_search(zoo, user):
    Path("space.yml").write_text("gamma: [0.5]\n")
    tune = f"train --env own:Flat-v0 --env-kwargs length:4 {SEARCH} --search-space space.yml --n-jobs 1 --n-trials"
    user.runs("results.py", "Train it:", user.adds("modes.py", "Add -optimize", f"{tune} 1"))
    assert record("logs/ppo/Flat-v0_1")["config"]["hyperparams"]["env_kwargs"] == {"length": 4}
    user.adds("picking.py", "Give --study-name", f"train {F} -n 16 --study-name t", "--study-name s")
    Path("own.py").write_text(f"{OWN}EDITED = True")
    assert "[2/2]" in user.adds("tuning.py", "add --ignore-changes", f"{tune} 2 -optimize").err


def test_the_steps_after_a_sweep(zoo, user):
    sweep = f"sweep {FLAT} {ON} --n-jobs 1".replace("--seed 0", "--seeds 0")
    user.runs("sweep.py", "Compare them:", zoo(sweep))
    assert Path("report/index.html").exists()
    Path("own.py").write_text(f"{OWN}EDITED = True")
    assert "1 already finished" in user.adds("sweep.py", "add --ignore-changes", sweep).err
    user.adds("groups.py", "add --ignore-changes", f"report {quoted(LOGS)}")
    Path("lengths.yml").write_text("grid:\n  env_kwargs.length: [4, 5]\n")
    lengths = "sweep lengths.yml --env own:Flat-v0 --dry-run"
    user.adds("groups.py", "add --eval-env-kwargs", lengths, "--eval-env-kwargs length:4")


def test_scores_are_written_again(zoo, user):
    zoo(TRAIN)
    zoo(f"{TRAIN} --seed 1 --final-episodes 0")
    report = f"report {quoted(LOGS)}"
    user.runs("comparison.py", "To score them alike:", zoo(report))
    assert RUN.with_name("Walk_2").joinpath("scores.json").exists()
    (RUN / "scores.json").write_text("{")
    user.runs("scores.py", "Write it again:", zoo.attempt(report))
    assert Scores.read(RunDir(RUN)).validation_return == 10


def test_the_check_of_a_game(zoo, user):
    folder = Path("my game")
    folder.mkdir()
    with contextlib.closing(ToyEmulator(folder)) as emulator:
        file = quoted(emulator.file(socket={"port": free_port()}, retry=0.01))
        away = zoo.refuses(f"train --env {file} {SMALL} {ON}")
        emulator.file()
        assert "score = 0" in user.runs("game.py", "see what is wrong:", away).out
        assert "score = 0" in user.runs("check.py", "A game has its own check:", zoo.refuses(f"check {file}")).out


def test_the_steps_after_a_pull(zoo, user, repo):  # noqa: F811
    line = f"{PULL} {F} --exp-id 1"
    user.runs("pull.py", "Watch it:", zoo(line), "--episodes 1")
    user.adds("pull.py", "Add --force", line)
    repo["config.yml"] += b"\nenv_wrapper: toys.ScaleReward"
    user.adds("pull.py", "add --trust", f"{line} --force")
    del repo["config.yml"]
    Path("fetched.zip").write_bytes(repo["ppo-CartPole-v1.zip"])
    zoo(f"enjoy fetched.zip --episodes 1 {user.reads('pull.py', 'play the zip alone, with', zoo.refuses(PULL))}")


def test_a_person_plays_one_env(zoo, user, desktop):
    line = f"train --algo dqn --env CartPole-v1 {SMALL} {OFF} n_envs:2 addons:override addons.override.fps:1000"
    user.adds("override.py", "Add: -params n_envs:1", line)


def test_the_install_command_names_packages_that_pip_knows(zoo, user, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    line = user.reads("errors.py", "Install it:", zoo.refuses("export"))
    said = subprocess.check_output(f"{line} --dry-run --no-index --no-deps", shell=True, text=True)
    assert f"already satisfied: onnxruntime in {sysconfig.get_path('purelib')}" in said


@pytest.mark.parametrize(
    ("started", "start"),
    [
        (ROOT / "enjoy.py", [sys.executable, ROOT / "train.py"]),
        (ROOT / "rl_zoo" / "__main__.py", [sys.executable, "-m", "rl_zoo", "train"]),
        ("train.py", [Path(sysconfig.get_path("scripts"), "rl-zoo"), "train"]),
    ],
    ids=["our script", "as a module", "a script of the user's"],
)
def test_a_command_starts_in_a_shell_where_no_environment_is_active(tmp_path, monkeypatch, started, start):
    (tmp_path / "train.py").write_text("raise SystemExit('a script that calls rl_zoo.train')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(started)])
    monkeypatch.setenv("PATH", os.defpath)
    line = console.command("train", "-f", Path("-a $b"), "--help")
    assert shlex.split(line) == [*map(str, start), "-f", "./-a $b", "--help"]
    assert subprocess.check_output(line, shell=True, text=True).startswith("usage: rl-zoo train")


@pytest.fixture(scope="module")
def sites():
    return list(scan(ROOT / "rl_zoo"))


def followed():
    """The file and the words of each piece of advice that a test follows."""
    yield from (row[:2] for row in (*OFFERS, *ELSEWHERE, *NEEDS_A_GPU))
    for node in ast.walk(ast.parse(Path(__file__).read_text())):
        is_step = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("reads", "runs", "adds")
        if is_step and all(isinstance(part, ast.Constant) for part in node.args[:2]):
            yield node.args[0].value, node.args[1].value


def unfollowed(sites):
    """Each test counts for one site, so advice that is copied within a file needs another."""
    left, missing = list(followed()), []
    for site in (site for site in sites if site.is_advice):
        text = site.text or site.around
        fitting = [(file, words) for file, words in left if file == site.path.name and words in text]
        left.remove(max(fitting, key=lambda pair: len(pair[1]))) if fitting else missing.append(site)
    return missing


def test_all_advice_is_followed_by_a_test(sites):
    assert unfollowed(sites) == []
    for _, words, file in ELSEWHERE:
        assert words.split()[-1].strip(":") in (ROOT / "tests" / file).read_text()
    assert [site for site in sites if site.is_spelt_by_hand] == [], "Use `command` or `flags` of core/console.py."


def test_new_advice_is_noticed(tmp_path):
    (tmp_path / "record.py").write_text(
        "from rl_zoo.core.console import command\n"
        "note(f'Watch it: {command(name)}')\n"
        "note(f'Watch it: {command(other)}')\n"
        "note('It is slow. Add --hurry.')\n"
        "note(f'Try: rl-zoo enjoy {path}')\n"
    )
    sites = list(scan(tmp_path))
    assert [site.line for site in unfollowed(sites)] == [3, 4]
    assert [site.line for site in sites if site.is_spelt_by_hand] == [5]


def test_each_flag_and_command_that_a_message_names_exists(sites):
    known = set()
    for name in COMMANDS:
        importlib.import_module(f"rl_zoo.cli.{name.replace('-', '_')}").add_arguments(parser := Parser())
        known.update(parser._option_string_actions)
    assert [(flag, site) for site in sites for flag in site.flags if flag not in known] == []
    assert {name for site in sites for name in re.findall(r"`rl-zoo ([a-z][\w-]*)", site.text)} <= COMMANDS.keys()
