"""Config files as people type them."""

import json
import shlex
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.config.settings import READERS, read_setting
from rl_zoo.config.yaml_io import dump_yaml, parse_yaml
from rl_zoo.core.errors import ConfigError
from rl_zoo.experiment.resolution.resolve import Request, resolve
from tests.helpers import QUICK, TOYS, record, weights

CLEAN = "CartPole-v1:\n  n_timesteps: 64\n  n_steps: 32\n  gamma: 0.9\n"
SETTINGS = {"n_timesteps": 64, "n_steps": 32, "gamma": 0.9}
TINY_IMAGE = "--env MiniGrid-Empty-5x5-v0 -params env_wrapper:minigrid.wrappers.ImgObsWrapper"
RELU = {"net_arch": [32], "activation_fn": "torch.nn.ReLU"}


def read(content, **options):
    Path("c.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(Request({"env": "CartPole-v1", **options}, conf="c.yml")).hyperparams


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("learning_rate: 3e-4", 3e-4),
        ("learning_rate: !!float 3e-4", 3e-4),
        ("learning_rate: lin_3e-4", "lin_0.0003"),
        ("ent_coef: 1e-2", 0.01),
        ("n_timesteps: 1e5", 100_000),
        ("n_timesteps: 100_000", 100_000),
        ('n_timesteps: "100k"', 100_000),
        ("n_timesteps: 100,000", 100_000),
        ("batch_size: 64.0", 64),
        ("batch_size: 064", 64),
        ('normalize: "false"', False),
        ("normalize: yes", True),
        ("normalize: {norm_reward: no}", {"norm_reward": False}),
        ("normalize: \"{'norm_obs': True, 'norm_reward': False}\"", {"norm_obs": True, "norm_reward": False}),
        ('policy_kwargs: "dict(net_arch=[32],\n      activation_fn=nn.ReLU)"', RELU),
        ("policy_kwargs:\n    net_arch: [32]\n    activation_fn: nn.ReLU", RELU),
        ("policy_kwargs: dict(net_arch=[dict(pi=[32], vf=[32])])", {"net_arch": {"pi": [32], "vf": [32]}}),
        ("env_kwargs: {code: 1:30, day: 2020-01-02}", {"code": "1:30", "day": "2020-01-02"}),
    ],
)
def test_values(zoo, line, expected):
    value = read(f"CartPole-v1:\n  {line}\n")[line.partition(":")[0]]
    assert (value, type(value)) == (expected, type(expected))


def test_off_policy_values_reach_the_model(zoo):
    Path("c.yml").write_text("default:\n  ent_coef: auto_0.1\n  train_freq: [1, episode]\n  gradient_steps: 1\n")
    run = zoo.train(
        "--algo sac --env Pendulum-v1 -conf c.yml -n 40 -params learning_starts:1 --env-kwargs max_episode_steps:20"
    )
    assert record(run)["updates"] == 2
    assert "train/ent_coef" in (run / "progress.csv").read_text()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("CartPole", "cartpole") + "default:\n  gamma: 0.1\n",
        "base: &base\n  n_timesteps: 64\n  gamma: 0.1\nCartPole-v1:\n  <<: *base\n  n_steps: 32\n  gamma: 0.9\n",
        json.dumps({"CartPole-v1": SETTINGS}, indent="\t"),
        CLEAN.replace("CartPole-v1", "default"),
    ],
)
def test_other_encodings_and_layouts_equal_the_clean_file(zoo, content):
    assert read(content) == SETTINGS


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("  learning_rte: 0.1", ["learning_rte", "Did you mean 'learning_rate'"]),
        ("  gamma: 0.5", ["'gamma' is already set on line 4"]),
        ("\tn_epochs: 2", ["tab", "n_epochs"]),
        ("  policy_kwargs: dict(net_arch=[32]", ["policy_kwargs", "never closed"]),
        ("  clip_range: 0,2", ["clip_range", "0.2"]),
        ("  gae_lambda: 99", ["gae_lambda", "Did you mean 0.99"]),
        ("  batch_size: 64.5", ["batch_size", "whole number"]),
        ("  batch_size: 1.024", ["could mean"]),
        ("  policy_kwargs: dict(net_arch=[64, dict(pi=[32], vf=[32])])", ["shared", "dropped"]),
        ("  policy_kwargs: \"dict(net_arch=open('made', 'w'))\"", ["never run"]),
        ("  policy_kwargs: dict(net_ach=[3])", ["net_ach"]),
        ("  normalize: \"__import__('os').mkdir('made')\"", ["never run"]),
        ("  n_epochs: !!python/object/apply:os.mkdir [made]", ["not read"]),
        ("  env_wrapper: nowhere.Wrapper", ["env_wrapper", "no module 'nowhere'"]),
        ("  env_kwargs: {gravty: 1}", ["gravty"]),
        ("  buffer_size: 10", ["It is a setting of dqn"]),
        ("n_epochs: 3", ["outside every section"]),
    ],
)
def test_mistakes_name_the_file_line_and_key_before_any_folder(zoo, line, words):
    Path("c.yml").write_text(f"{CLEAN}{line}\n")
    zoo.refuses("train -conf c.yml --env CartPole-v1", "c.yml, line 5", *words)
    assert [path.name for path in Path().iterdir()] == ["c.yml"]


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("# nothing\n", "is empty"),
        ("#" * 300_000, "larger than 256 kB"),
        ("a: " + "[" * 5000, "nested more than 32"),
        (BOMB, "more than 50,000 values"),
        ("a: &a [*a]", "contains itself"),
        (f"{CLEAN}  policy_kwargs: dict(net_arch=[1] * 10**9)", "more than 50,000 values"),
        (f"{CLEAN}  policy_kwargs: dict(log_std_init=9**9**9)", "no finite result"),
        ("Acrobot-v1:\n  gamma: 0.9", "no section for CartPole-v1"),
    ],
    ids=range(8),
)
def test_limits_and_empty_files(zoo, content, words):
    with pytest.raises(ConfigError, match=words):
        read(content)


def test_dotted_paths_are_imported_and_built(zoo):
    Path("c.yml").write_text(f"""{CLEAN}
  policy: stable_baselines3.common.policies.ActorCriticPolicy
  policy_kwargs: {{features_extractor_class: "{TOYS}:Extractor"}}
  env_wrapper:
    - sb3_contrib.common.wrappers.TimeFeatureWrapper
    - rl_zoo3.wrappers.FrameSkip:
        skip: 2
  vec_env_wrapper: stable_baselines3.common.vec_env.VecCheckNan
  callback:
    - rl_zoo3.callbacks.RawStatisticsCallback
    - {TOYS}:Counter: {{stop_at: 40}}
""")
    run = zoo.train("-conf c.yml")
    assert (record(run)["steps"], record(run)["spaces"]["observations"]) == (40, "Box(5,)")
    assert zoo.json(f"evaluate {run} --episodes 2")["episodes"] == 2


def test_quoted_numbers_and_switches_reach_envs_and_wrappers_as_such(zoo):
    Path("c.yml").write_text(f"""{CLEAN}
  env_kwargs: {{sutton_barto_reward: "false"}}
  env_wrapper: [rl_zoo3.wrappers.FrameSkip: {{skip: "2"}}]
""")
    result = record(zoo.train("-conf c.yml"))["evaluation"]
    assert result["mean_return"] == result["mean_length"]


def test_a_python_config_may_hold_objects(zoo):
    Path("my_conf.py").write_text("""
import torch
hyperparams = {"CartPole-v1": dict(
    n_timesteps=64, n_steps=32, batch_size=32, learning_rate=lambda left: 0.125,
    policy_kwargs=dict(activation_fn=torch.nn.ReLU),
)}
""")
    for name in ("my_conf.py", "my_conf"):
        run = zoo.train(f"-conf {name}")
        assert ",0.125," in (run / "progress.csv").read_text()
        assert zoo.json(f"evaluate {run} --episodes 2")["episodes"] == 2


def test_a_dry_run_and_a_saved_config_train_the_same_run(zoo):
    line = f"--env Pendulum-v1 {QUICK} --env-kwargs g:3"
    printed = zoo(f"train {line} --dry-run").out
    assert not Path("logs").exists()
    assert yaml.safe_load(printed)["Pendulum-v1"]["policy"] == "MlpPolicy"
    Path("dry.yml").write_text(printed)
    first = zoo.train(line)
    for flags in ("-conf dry.yml", f"-conf {first}/Pendulum-v1/config.yml --seed 0"):
        assert weights(zoo.train(flags) / "Pendulum-v1.zip").equal(weights(first / "Pendulum-v1.zip"))


def test_the_peers_saved_config_is_read(zoo):
    saved = """!!python/object/apply:collections.OrderedDict
- - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.modules.activation.ReLU ''
      net_arch: [32]
  - [train_freq, !!python/tuple [1, episode]]
  - [n_timesteps, 100000.0]
"""
    assert read(saved, algo="dqn") == {"policy_kwargs": RELU, "train_freq": [1, "episode"], "n_timesteps": 100_000}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--algo PPO --env cartpole-v1 -n 1e4", {"algo": "ppo", "n_timesteps": 10_000}),
        ("-params learning_rate=1e-3 policy:MlpPolicy", {"learning_rate": 1e-3, "policy": "MlpPolicy"}),
        ("--env-kwargs render_mode:rgb_array", {"env_kwargs": {"render_mode": "rgb_array"}}),
        ("-params gamma:0.5 -params n_epochs:1", {"gamma": 0.5, "n_epochs": 1}),
        ("-params gamma: 0.5 --eval_freq 1k", {"gamma": 0.5, "eval_freq": 1000}),
        (shlex.join(["-params", "policy_kwargs:dict(net_arch=[32], activation_fn=nn.ReLU)"]), {"policy_kwargs": RELU}),
    ],
)
def test_flags(zoo, flags, expected):
    assert expected.items() <= yaml.safe_load(zoo(f"train --dry-run {flags}").out)["CartPole-v1"].items()


@pytest.mark.parametrize(
    ("flags", "policy"),
    [
        (f"--env {TOYS}:Walk", "MlpPolicy"),
        (f"--env {TOYS}:Camera", "MultiInputPolicy"),
        ("--env ALE/Pong-v5 -conf c.yml", "CnnPolicy"),
        (TINY_IMAGE, "MlpPolicy"),
    ],
)
def test_the_policy_is_chosen_from_the_observations(zoo, flags, policy):
    Path("c.yml").write_text("default: {n_steps: 64}")
    assert f"policy: {policy}" in zoo(f"train {flags} --dry-run").out


def test_an_env_with_no_version_is_the_latest(zoo):
    assert "Using CartPole-v1, the latest" in zoo("train --env CartPole --dry-run").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo dqn --env Pendulum-v1", ["continuous", "sac", "ppo"]),
        ("--algo pppo", ["Did you mean 'ppo'"]),
        ("--env CartPol-v1", ["Did you mean 'CartPole-v1'"]),
        ("--seeed 3", ["Did you mean '--seed'"]),
        ("-params gamma", ["key:value"]),
        ("--device cuda:7", ["no such device"]),
        ("--device cpu --gpu-memory-fraction 0.5", ["needs a CUDA device"]),
        ("--algo dqn -n 1e11 -params buffer_size:1e11", ["buffer_size", "GB", "is free", "--ignore-memory-check"]),
        (f"{TINY_IMAGE} policy:CnnPolicy", ["PPO refuses", "size"]),
        ("-conf missing.yml", ["missing.yml"]),
    ],
)
def test_bad_flags(zoo, flags, words):
    assert zoo.refuses(f"train {flags}", *words).code == 2
    assert not Path("logs").exists()


def test_a_large_buffer_in_a_short_run_is_fine(zoo):
    assert record(zoo.train("--algo dqn -n 300 -params buffer_size:1e11"))["status"] == "finished"


def test_the_memory_check_can_be_overruled(zoo):
    line = "--algo dqn --seed 0 -n 1e11 --max-updates 9 --eval-freq -1 -params"
    small, huge = (zoo.train(f"{line} buffer_size:{size}") for size in ("1e4", "1e11 --ignore-memory-check"))
    assert weights(huge / "CartPole-v1.zip").equal(weights(small / "CartPole-v1.zip"))
    zoo.refuses(f"train {line} buffer_size:1e18 -n 1e17 --ignore-memory-check", "refuses a buffer this large")


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ae019-_.:, N#'", max_size=6)
DATA = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("abc"), inner), max_leaves=6
)


@given(DATA)
def test_what_is_written_reads_back(data):
    assert parse_yaml(dump_yaml({"key": data}), "text").data == {"key": data}


@pytest.mark.parametrize("key", READERS)
def test_any_value_is_read_for_good_or_refused_with_its_key(key):
    odd = [
        None,
        True,
        -1,
        0,
        0.5,
        3,
        1e400,
        "",
        "x",
        "auto",
        "lin_",
        "[",
        "{}",
        "dict(a=1)",
        [],
        [1, 2],
        [[]],
        {"a": 1},
    ]
    for value in odd:
        try:
            result = read_setting(key, value)
        except ConfigError as error:
            assert str(error).startswith(key)
        else:
            assert read_setting(key, result) == result
