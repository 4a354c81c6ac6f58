"""Nested observations and actions on the whole path. The env itself refuses an action outside its space."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO

import rl_zoo
from rl_zoo.deploy.export.controller import Controller
from rl_zoo.envs.vector.standard_spaces import action_converter, standard_action_space
from tests.algos.test_collection import by_ordinary_loops
from tests.core.test_stored_names import contents, internal_names
from tests.envs.nested_envs import ACTIONS, Nested
from tests.helpers import QUICK, QUICK_REPLAY, ROOT, TOYS, assert_resumes_exactly, record, weights
from tests.resume_cases import fingerprint

ENVS = "tests.envs.nested_envs"
NESTED = f"--env {ENVS}:Nested --env-kwargs"
CASES = {
    "ppo": ("boxes", "mixed", f"{QUICK} normalize:true frame_stack:2 critic_only:[secret]"),
    "a2c": ("tuple", "mixed", "--algo a2c -n 40 --seed 0 -params normalize.norm_obs_keys:\"['0']\""),
    "cnn": ("image", "mixed", f"{QUICK} -n 32"),
    "choices": ("tuple", "discrete", f"--algo ppo {QUICK}"),
    "sac": ("boxes", "continuous", f"--algo sac {QUICK_REPLAY} buffer_size:200 policy_kwargs.net_arch:[8]"),
    "dqn": ("tuple", "single", f"--algo dqn {QUICK_REPLAY} buffer_size:200"),
}


def by_name(stem, value):
    """The names in the manual, for an observation."""
    if not isinstance(value, dict | tuple):
        return {stem: np.array([value])}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    prefix = f"{stem}/" if "." in stem else f"{stem}."
    return {name: leaf for key, part in parts for name, leaf in by_name(f"{prefix}{key}", part).items()}


def from_names(stem, space, outputs):
    prefix = f"{stem}/" if "." in stem else f"{stem}."
    if isinstance(space, spaces.Dict):
        return {key: from_names(f"{prefix}{key}", part, outputs) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(from_names(f"{prefix}{index}", part, outputs) for index, part in enumerate(space))
    assert outputs[stem].dtype == space.dtype
    return outputs[stem][0, ...]


def test_the_agents_row_has_the_choices_first_and_each_reaches_its_own_part():
    declared = ACTIONS["mixed"]()
    space, convert = standard_action_space(declared), action_converter(declared)
    assert space.n_choices == (2, 2, 2, 3, 3, 3)
    action = convert(np.float32([0, 1, 1, 2, 0, 2, -2, -1, 0.5, 3, 0.25]))
    assert [part.tolist() for part in action["extras"]] == [[0, 1], [[6, 1]], [-1]]
    assert (action["gear"], action["arm"]["push"].tolist(), action["arm"]["trim"]) == (1, [[-2, -1], [0.5, 3]], 0.25)
    assert all(declared.contains(convert(row)) for row in (space.low, space.high))


@pytest.mark.parametrize("case", CASES)
def test_the_exported_file_alone_plays_the_declared_env_to_the_same_score(zoo, case):
    sees, acts, flags = CASES[case]
    run = zoo.train(f"{NESTED} sees:{sees} acts:{acts} {flags} --eval-freq -1")
    assert record(run)["setup"]["engine"] == "compiled"
    is_ours = any(b"rl_zoo" in content for content in contents((run / "Nested.zip").read_bytes()))
    assert (is_ours, internal_names(run)) == (acts == "mixed", set())
    assert ("secret" in zoo(f"export {run}").out) == (case == "sac")
    session, env = onnxruntime.InferenceSession("policy.onnx"), Nested(sees, acts)
    shapes = {part.name: (1, *part.shape[1:]) for part in session.get_inputs()}
    state = {name: np.zeros(shape, np.float32) for name, shape in shapes.items() if name.startswith("frames")}
    observation, total = env.reset(seed=0)[0], 0
    for _ in range(7):
        feed = by_name("observation", observation) | state
        values = session.run(None, {name: feed[name] for name in shapes})
        outputs = dict(zip((part.name for part in session.get_outputs()), values, strict=True))
        state = {name: outputs[f"next_{name}"] for name in state}
        observation, reward, *_ = env.step(from_names("action", env.action_space, outputs))
        total += reward
    assert total == pytest.approx(zoo.json(f"evaluate {run} --episodes 1 --seed 0")["mean_return"], rel=1e-4)


@pytest.mark.parametrize("is_continuous", [True, False])
def test_an_export_with_one_wrong_kind_of_part_is_not_saved(zoo, monkeypatch, is_continuous):
    run, right = zoo.train(f"{NESTED} sees:plain {QUICK} -n 32"), Controller._env_action

    def shifted(value):
        if isinstance(value, dict):
            return {key: shifted(part) for key, part in value.items()}
        return value + int(value.is_floating_point() == is_continuous)

    monkeypatch.setattr(Controller, "_env_action", lambda *arguments: shifted(right(*arguments)))
    zoo.refuses(f"export {run}", "does not act as the live agent does")


@pytest.mark.parametrize("kind", ["acts:mixed locked:true", "acts:discrete"])
def test_a_run_resumes_exactly(zoo, kind):
    flags = f"{NESTED} {kind} {QUICK} normalize:true critic_only:secret callback:tests.toys.Idle --resume-interval 0"
    assert_resumes_exactly(zoo, flags, crash_at=80, resume_from=64)


def test_workers_play_as_this_process_does(zoo):
    flags = f"{NESTED} sees:tuple {QUICK} --eval-freq -1"
    assert weights(zoo.train(flags) / "Nested.zip").equal(weights(zoo.train(f"{flags} --n-workers 1") / "Nested.zip"))


@pytest.mark.parametrize("case", ["choices", "sac"])
def test_the_collectors_give_the_run_of_the_ordinary_loops(zoo, monkeypatch, case):
    sees, acts, flags = CASES[case]
    quick = zoo.train(flags := f"{NESTED} sees:{sees} acts:{acts} {flags}")
    by_ordinary_loops(monkeypatch)
    assert fingerprint(quick) == fingerprint(zoo.train(flags))


def test_a_run_is_watched_loaded_and_fine_tuned_whatever_the_order_of_the_keys(zoo):
    run = zoo.train(f"{NESTED} sees:boxes {QUICK} critic_only:secret/x learning_rate:0.01 --sb3-defaults")
    score, model = rl_zoo.load(run).evaluate(2).returns, run / "Nested.zip"
    assert "Step 7: action" in zoo(f"enjoy {run} --no-render --episodes 1 --print-steps").out
    assert PPO.load(model).policy.critic_only_keys == ["secret/x"]
    Path("flip").touch()
    assert rl_zoo.load(run).evaluate(2).returns == score
    for parent in (model, shutil.copy(model, "lone.zip")):
        tuning = f"-i {parent} --env {ENVS}:Nested -n 32 -params learning_rate:0"
        assert rl_zoo.load(zoo.train(tuning)).evaluate(2).returns == score
        zoo.refuses(f"train {tuning} critic_only:secret/y", "trained with critic_only: ['secret/x']")


def test_a_mask_covers_the_parts_in_order(zoo):
    flags = f"--algo maskable_ppo {QUICK} {NESTED} acts:discrete"
    zoo.train(f"{flags} mask:flat")
    zoo.refuses(f"train {flags} mask:dict", "one flat array")
    Path("flip").touch()
    zoo.refuses(f"train {flags} mask:flat", "in the order extras/0, extras/1, extras/2, gear")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("acts:mixed --algo sac", ["mixed discrete and continuous", "Use one of: a2c, ppo"]),
        ("acts:mixed --algo trpo", ["mixed discrete and continuous"]),
        ("acts:mixed -params use_sde:true", ["Remove use_sde"]),
        (f"acts:mixed -params vec_env_wrapper:{ENVS}.Halves", ["discrete part", "as if it were continuous"]),
        ("acts:unbounded", ["'push'", "finite bounds"]),
        ("acts:text", ["'say'", "Make it a Box"]),
        ("acts:vast", ["'count'", "1,024 values"]),
        ("sees:text", ["'b/0'", "Text", "env_wrapper"]),
        ("sees:clash", ["both named 'a/b'"]),
        ("fault:short disable_env_checker:true", ["'body' of length 1", "Tuple of length 2"]),
        ("fault:dict disable_env_checker:true", ["'body' that is no tuple"]),
        ("fault:key disable_env_checker:true", ["'body/1' with the keys ['a']", "['a', 'b']"]),
    ],
)
def test_what_cannot_work_is_refused(zoo, flags, words):
    zoo.refuses(f"train -n 8 --seed 0 {NESTED} {flags}", *words)


def test_icm_refuses_mixed_actions(zoo):
    zoo.refuses(f"train --env {ROOT}/examples/golf.py:Golf {QUICK} addons:[icm]", "icm", "mix")


def test_normalize_leaves_discrete_parts_alone(zoo):
    flags = f"--env {TOYS}:Mixed {QUICK}"
    statistics = rl_zoo.load(zoo.train(f"{flags} normalize:true")).make_env().obs_rms
    assert statistics.keys() == {"single", "wide", "whole"}
    zoo.refuses(f"train {flags} normalize.norm_obs_keys:[singel]", "no key 'singel'")
