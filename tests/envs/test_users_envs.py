"""Envs as users write them: their mistakes, their spaces, and what they do to the global generators."""

import random
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from rl_zoo.core.state.generators import OwnGenerators
from tests.envs.odd_envs import SHIFTED, Echo
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, record, weights

ODD = "tests.envs.odd_envs"
LEARNS = "-n 4096 --seed 0 --eval-episodes 20 -params n_envs:4 n_steps:32 batch_size:64 learning_rate:0.001 gamma:0.1"
LEARNS += " ent_coef:0.1"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("old step", ["four values", "old Gym API", "terminated, truncated"]),
        ("reward", ["a reward of shape (2,)"]),
        ("no reward", ["a reward of type NoneType"]),
        ("long", ["shape (5,)", "shape (4,)"]),
        ("short", ["shape (1,)", "shape (4,)"]),
        ("ragged", ["no array of numbers"]),
        ("done", ["`terminated` of shape (2,)"]),
        ("info", ["the info None", "dict"]),
        ("episode", ["info['episode'] = 7"]),
    ],
)
@pytest.mark.parametrize(("at", "step"), [(1, 2), (3, 6)])
def test_a_mistake_in_a_step_is_named(zoo, kind, words, at, step):
    line = f"train --env {ODD}:Mistaken --env-kwargs 'kind:{kind}' at:{at} {QUICK}"
    zoo.refuses(line, "Mistaken (env 0) gave", f"at step {step}.", *words)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("Mistaken --env-kwargs 'kind:old reset'", ["reset()", "old Gym API", "observation, info"]),
        ("Seedless", ["reset()", "seed=None"]),
        (f"Walk -params env_wrapper:{ODD}.OldWrapper", ["four values"]),
        ("Mistaken --env-kwargs kind:none -params monitor_kwargs.info_keywords:[sped]", ["'sped'", "['speed']"]),
        ("Mistaken --env-kwargs kind:long --n-workers 1", ["(env 0)", "shape (5,)", "at step 6."]),
    ],
)
def test_other_mistakes_are_named(zoo, flags, words):
    zoo.refuses(f"train {QUICK} --env {ODD}:{flags}", *words)


def test_the_users_exception_is_shown_from_the_users_frames_on(zoo):
    Path("fault").touch()
    process = zoo.start(f"train --env {TOYS}:Faulty --env-kwargs kind:raise at:3 {QUICK} --engine sb3")
    assert process.wait(120) == 1
    frames = [line for line in process.output().splitlines() if line.startswith("  File")]
    assert len(frames) == 1
    assert "toys.py" in frames[0]
    assert "RuntimeError: the gearbox broke" in process.output()


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("multi", ["[3, 0]", "MultiDiscrete([3 3])"]),
        ("negative", ["-1", "Discrete(3)"]),
        ("fraction", ["1.5", "Discrete(3)"]),
        ("binary", ["[2, 0]", "MultiBinary(2)"]),
        ("whole", ["[0.5, 0.0]", "int64"]),
        ("picture", ["holds 0.5", "uint8"]),
        ("part", ["'gear' 2", "Discrete(2)"]),
        ("key", ["['gaer']", "['gear']"]),
    ],
)
def test_a_value_that_the_network_would_misread_stops_the_run(zoo, kind, words):
    zoo.refuses(f"train --env {ODD}:Strays --env-kwargs kind:{kind} {QUICK}", "Strays (env 0)", "at step 6.", *words)


@pytest.mark.parametrize("kind", SHIFTED)
def test_spaces_with_a_start_or_a_grid_train_play_and_export(zoo, kind):
    run = zoo.train(f"--env {ODD}:Echo --env-kwargs kind:{kind} {LEARNS}")
    # Chance pays about 4, and actions that missed their start would be refused.
    assert zoo.json(f"evaluate {run}")["mean_return"] > 6
    zoo(f"export {run} -o agent.onnx")
    session, env = onnxruntime.InferenceSession("agent.onnx"), Echo(kind)
    shown = np.array([env.reset(seed=seed)[0] for seed in range(20)])
    (actions,) = session.run(None, {"observation": shown})
    assert all(map(env.action_space.contains, actions))
    assert np.mean(actions == shown) > 0.6


def test_a_run_of_format_1_with_a_start_in_its_record_still_plays(zoo):
    run = zoo.train(f"--env {ODD}:Echo --env-kwargs kind:multi {QUICK}")
    text, declared = (run / "run.json").read_text(), str(spaces.MultiDiscrete([3, 3], start=[-1, -1]))
    (run / "run.json").write_text(text.replace("MultiDiscrete([3 3])", declared))
    assert "start" in record(run)["spaces"]["actions"]
    assert zoo.json(f"evaluate {run} --episodes 2")["episodes"] == 2


@pytest.mark.parametrize("wrapper", ["", "env_wrapper:gymnasium.wrappers.FlattenObservation"])
def test_dict_observations_are_matched_by_key(zoo, wrapper):
    run = zoo.train(f"--env {ODD}:Keyed {LEARNS} {wrapper}")
    twin = shutil.copytree(run, "twin")
    zoo(f"train --resume {twin} -n 4224")
    Path("flip").touch()
    assert zoo.json(f"evaluate {run}")["mean_return"] == 10
    for flags in (f"-i {run}/Keyed.zip -n 128 -params learning_rate:0", f"--resume {run} -n 4224"):
        zoo(f"train {flags}")
    assert record("logs/ppo/Keyed_2")["evaluation"]["mean_return"] == 10
    assert weights(run / "Keyed.zip").equal(weights(f"{twin}/Keyed.zip"))


def test_another_librarys_zip_is_matched_by_key_too(zoo):
    run = zoo.train(f"--env {ODD}:Keyed {LEARNS}")
    Path("flip").touch()
    Path(run, "Keyed.zip").rename("bare.zip")
    child = zoo.train(f"-i bare.zip --env {ODD}:Keyed -n 128 -params learning_rate:0")
    assert record(child)["evaluation"]["mean_return"] == 10


@pytest.mark.parametrize(
    "flags",
    [
        f"{QUICK} --engine compiled",
        f"{QUICK} --engine sb3",
        f"--algo dqn {QUICK_REPLAY}",
        f"--algo td3 {QUICK_REPLAY} noise_type:normal noise_std:0.3 --env-kwargs continuous:true --engine sb3",
    ],
)
def test_nothing_an_env_does_to_a_generator_changes_the_agent(zoo, flags):
    line = f"--env {ODD}:Meddles {flags} -params policy_kwargs.net_arch:[8]"
    runs = [zoo.train(f"{line} --env-kwargs where:{where}") for where in ("nowhere", "reset", "step")]
    first, *others = (weights(run / "Meddles.zip") for run in runs)
    assert all(torch.equal(first, other) for other in others)


def test_both_sets_of_generators_give_what_they_would_alone():
    def seed(number):
        np.random.seed(number), random.seed(number), torch.manual_seed(number)

    def draw():
        return np.random.normal(), np.random.random(), random.gauss(), torch.rand(1).item()

    alone = [(seed(number), [draw() for _ in range(300)])[1] for number in (1, 2)]
    own, outer, inner = OwnGenerators(), [], []
    seed(1)
    with own:
        seed(2)
    for _ in range(300):
        outer.append(draw())
        with own:
            inner.append(draw())
    assert [outer, inner] == alone


def test_an_info_dict_that_is_reused_ends_each_episode_once(zoo):
    run = zoo.train(f"--env {ODD}:ReusesItsInfo {QUICK}")
    assert len((run / "0.monitor.csv").read_text().splitlines()) == 2 + 64 // 10


def test_an_env_file_in_the_current_folder_is_found_by_workers(zoo):
    Path("envs.py").write_text("from tests.toys import Walk as Base\nclass Walk(Base): pass\n")
    assert record(zoo.train(f"--env envs.py:Walk --n-workers 2 {QUICK}"))["evaluation"]["mean_return"] == 10
