"""`pull` and `push`, with the real client and a mock of the Hub on this machine."""

import contextlib
import io
import itertools
import json
import os
import pickle
import shutil
import socket
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from stable_baselines3 import PPO

import rl_zoo
from tests.deploy.mock_hub import TOKEN, MockHub
from tests.experiment.test_agent import PUBLISHED, Trap, needs_published
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, free_port

PULL = "pull --algo ppo --env CartPole-v1"


def _forget_client():
    for name in [name for name in sys.modules if name.partition(".")[0] == "huggingface_hub"]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The client reads its variables once, so it is imported anew with none but these. It can reach only loopback."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return look_up(host, *args, **kwargs)

    with MockHub() as hub, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("HF_", "HUGGING")) or name.upper().endswith(("_PROXY", "_OFFLINE")):
                patch.delenv(name)
        home = str(tmp_path_factory.mktemp("hub"))
        for name, value in {"ENDPOINT": hub.url, "HOME": home, "TOKEN": TOKEN, "HUB_DISABLE_XET": "1"}.items():
            patch.setenv(f"HF_{name}", value)
        patch.setattr(socket, "getaddrinfo", only_loopback)
        _forget_client()
        assert pytest.importorskip("huggingface_hub").HfApi().endpoint == hub.url
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
        _forget_client()


@pytest.fixture
def hub(server, zoo):
    server.repos.clear()
    server.private.clear()
    return server


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.fixture
def repo(hub):
    """The files of a stranger's repo, to change. Its zip has a trap, and so has a module that it could name."""
    model, content = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [4]}), io.BytesIO()
    model.trap = Trap()
    model.save(content)
    for name in ("stranger", "utils"):
        Path(f"{name}.py").write_text("import os\nos.mkdir('sprung')")
    hub.repos["sb3/ppo-CartPole-v1"] = {
        "ppo-CartPole-v1.zip": content.getvalue(),
        "config.yml": b"policy: MlpPolicy\nlearning_rate: lin_0.001",
        "args.yml": b"algo: ppo\nenv: CartPole-v1",
    }
    yield hub.repos["sb3/ppo-CartPole-v1"]
    sys.modules.pop("stranger", None)


def actions(path, *which, **options):
    agent = rl_zoo.load(path, *which, **options)
    with contextlib.closing(agent.make_env()) as env:
        return np.array([step.actions for step in itertools.islice(agent.play(env), 50)])


def test_push_then_pull_gives_the_same_actions(zoo, hub):
    wrapped = "normalize.clip_obs:0.5 frame_stack:2 env_wrapper:rl_zoo.wrappers.TimeFeatureWrapper"
    run = zoo.train(f"--env Pendulum-v1 --engine sb3 --env-kwargs g:5 max_episode_steps:20 {QUICK} {wrapped}")
    assert f"{hub.url}/me/ppo-Pendulum-v1" in zoo("push --algo ppo --env Pendulum-v1 -f logs -orga me -n 3 -m Hi").out
    files = hub.repos["me/ppo-Pendulum-v1"]
    assert files.keys() == {
        *("ppo-Pendulum-v1.zip", "config.yml", "args.yml", "env_kwargs.yml", "vec_normalize.pkl"),
        *("train_eval_metrics.zip", "replay.mp4", "results.json", "README.md"),
    }
    assert hub.messages[-1] == "Hi" and b"ftyp" in files["replay.mp4"][:12]
    assert pickle.loads(files["vec_normalize.pkl"]).clip_obs == 0.5

    zoo("pull --algo ppo --env Pendulum-v1 -orga me -f empty")
    pulled = Path("empty/ppo/Pendulum-v1_1")
    assert np.array_equal(actions(pulled), actions(run))
    assert (pulled / "0.monitor.csv").read_bytes() == (run / "0.monitor.csv").read_bytes()
    score = zoo.json(f"evaluate {pulled} --seed 0")
    assert json.loads(files["results.json"])["mean_reward"] == score["mean_return"]
    (shown,) = sys.modules["huggingface_hub"].ModelCard(files["README.md"].decode()).data.eval_results
    assert (shown.dataset_name, shown.metric_type) == ("Pendulum-v1", "mean_reward")
    assert shown.metric_value == "{mean_return:.2f} +/- {std_return:.2f}".format(**score)

    # Another agent takes its place, and leaves nothing of the first.
    PPO("MlpPolicy", "Pendulum-v1").save("raw.zip")
    zoo("push raw.zip --env Pendulum-v1 --env-kwargs max_episode_steps:5 -orga me --no-render")
    assert not {"vec_normalize.pkl", "replay.mp4"} & files.keys()
    zoo("pull --algo ppo --env Pendulum-v1 -orga me -f empty")
    again = actions("raw.zip", env="Pendulum-v1", env_kwargs={"max_episode_steps": 5})
    assert np.array_equal(actions("empty/ppo/Pendulum-v1_2"), again)


def test_a_new_repo_is_private_unless_asked(zoo, hub):
    run = zoo.train(f"{QUICK} -n 32 --engine sb3 --eval-freq -1")
    push = f"push {run} --max-episode-steps 2 -orga me --no-render -name"
    assert "the private repo" in zoo(f"{push} one").out
    assert "the public repo" in zoo(f"{push} two --public").out
    assert "stays private" in zoo(f"{push} one --public").err
    assert hub.private == {"me/one"} and len(hub.repos) == 2


def test_an_agent_with_the_users_code_needs_trust_and_shows_no_folder(zoo, hub):
    run = zoo.train(f"--algo dqn --env {TOYS}:Masked --engine sb3 {QUICK_REPLAY} dueling:true normalize:true")
    said = zoo(f"push {run} --load-best -orga me -name mine -n 2").err
    assert "Not uploaded: toys.py:Masked" in said
    files = hub.repos["me/mine"]
    assert not any(str(TOYS.parent).encode() in content for content in files.values())
    (line,) = [line for line in files["README.md"].decode().splitlines() if line.startswith("rl-zoo pull")]
    line = line.removeprefix("rl-zoo ") + " -f empty"
    zoo.refuses(line.replace("--trust", ""), "toys.py:Masked", "--trust")
    zoo(line)
    Path("toys.py").symlink_to(TOYS)
    assert np.array_equal(actions("empty/dqn/Masked_1"), actions(run, "best"))


@needs_published
def test_a_repo_of_the_peer_plays_as_its_run_does(zoo, hub):
    run, name = PUBLISHED / "a2c/HopperBulletEnv-v0_1", "HopperBulletEnv-v0"
    hub.repos[f"sb3/a2c-{name}"] = {
        f"a2c-{name}.zip": (run / f"{name}.zip").read_bytes(),
        "vec_normalize.pkl": (run / name / "vecnormalize.pkl").read_bytes(),
        **{file: (run / name / file).read_bytes() for file in ("config.yml", "args.yml")},
    }
    zoo(f"pull --algo a2c --env {name}")
    assert np.array_equal(actions(f"logs/a2c/{name}_1"), actions(run))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("config.yml", "env_wrapper: stranger.Wrapper"),
        ("config.yml", "callback: [{stranger.py:Callback: {a: 1}}]"),
        ("config.yml", "policy_kwargs: dict(activation_fn=stranger.Act)"),
        ("config.yml", "learning_rate: !!python/name:stranger.schedule"),
        ("config.yml", "env_wrapper: os.system"),
        ("config.yml", "env_wrapper: stable_baselines3.common.utils:os.system"),
        ("config.yml", "env_wrapper: stable_baselines3.common.save_util.load_from_pkl"),
        ("config.yml", "env_wrapper: {stable_baselines3.common.monitor.Monitor: {filename: out}}"),
        ("args.yml", "env: stranger:CartPole-v1"),
        ("args.yml", "algo: stranger.ppo"),
        ("args.yml", "algo_class: stranger.Algo"),
        ("args.yml", "gym_packages: [stranger]"),
        ("args.yml", "env_kwargs: {game: stranger.make}"),
        ("args.yml", "eval_env_kwargs: {a: ['import:stranger.make']}"),
        ("data", '{"policy_kwargs": {"activation_fn": "stranger.Act"}}'),
    ],
)
def test_code_outside_known_libraries_needs_trust(zoo, repo, file, text):
    repo[file] = text.encode()
    if file == "data":
        repo["ppo-CartPole-v1.zip"] = zipped({"data": text, "policy.pth": ""})
    zoo.refuses(PULL, "outside the known libraries", "--trust")
    assert not Path("logs").exists()
    zoo(f"{PULL} --trust")
    assert not Path("sprung").exists()


def test_a_repo_runs_no_pickle_and_chooses_no_path(zoo, repo, tmp_path):
    repo["config.yml"] += b"\nenv_wrapper: utils.wrappers.DelayedRewardWrapper\npolicy_kwargs: {activation_fn: nn.Tanh}"
    strays = ["../../../out.monitor.csv", f"{tmp_path}/monitor.csv", "run.json", "replay_buffer.pkl", "CartPole-v1.zip"]
    repo["train_eval_metrics.zip"] = zipped(dict.fromkeys([*strays, "0.monitor.csv"], ""))
    repo["../stray.py"] = b""
    before = set(Path().rglob("*"))
    assert "Left out 5" in zoo(PULL).err
    new = {path.relative_to("logs/ppo/CartPole-v1_1") for path in set(Path().rglob("*")) - before if path.is_file()}
    assert set(map(str, new)) == {"CartPole-v1.zip", "0.monitor.csv", "CartPole-v1/config.yml", "CartPole-v1/args.yml"}
    zoo("evaluate --episodes 1")
    assert not Path("sprung").exists()


def test_a_run_is_replaced_only_by_force(zoo, repo):
    zoo(f"{PULL} --exp-id 3")
    mine = Path("logs/ppo/CartPole-v1_3/notes.txt")
    mine.touch()
    zoo.refuses(f"{PULL} --exp-id 3", "--force")
    zoo.refuses(f"{PULL} --exp-id -1 --force", "only one run")
    zoo.refuses(f"{PULL} --exp-id 3 --force -name other", "no repo sb3/other")
    assert mine.exists()
    zoo(f"{PULL} --exp-id 3 --force")
    assert not mine.exists()
    assert "CartPole-v1_4" in zoo(PULL).out
    shutil.rmtree("logs")
    zoo(f"{PULL} --exp-id -1")
    zoo("evaluate --algo ppo --env CartPole-v1 --exp-id -1 --episodes 1")


def test_faults_are_named(zoo, hub, repo, monkeypatch):
    Path("agent.zip").write_bytes(repo["ppo-CartPole-v1.zip"])
    zoo.refuses("pull --algo a2c --env CartPole-v1 -name ppo-CartPole-v1", "no a2c-CartPole-v1.zip", "'ppo-CartPole")
    zoo.refuses(f"{PULL} -orga a/b", "can't name a repo")
    repo["config.yml"] = yaml.safe_dump({"normalize": True}).encode()
    zoo.refuses(PULL, "no vec_normalize.pkl")
    repo["ppo-CartPole-v1.zip"] = b"PK"
    zoo.refuses(PULL, "can't be used: CartPole-v1.zip is not a whole SB3 model")
    del repo["config.yml"]
    zoo.refuses(PULL, "no config.yml", "hf download")
    assert not Path("logs").exists()

    push = "push agent.zip --env CartPole-v1 -orga me --no-render"
    zoo.refuses("push -orga me", "which agent")
    monkeypatch.setenv("HF_TOKEN", "another")
    zoo.refuses(push, "refuses to write to me/ppo-CartPole-v1")
    monkeypatch.delenv("HF_TOKEN")
    zoo.refuses(push, "hf auth login")
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{free_port()}")
    zoo.refuses(PULL, "Check the connection")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    zoo.refuses(PULL, "pip install")
