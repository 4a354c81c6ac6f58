"""The curiosity add-ons in whole runs."""

import csv
import shutil
from pathlib import Path

import pytest
import torch
from stable_baselines3 import PPO

from tests.helpers import QUICK, QUICK_REPLAY, ROOT, TOYS, record, weights
from tests.resume_cases import fingerprint

EPISODIC = "{episodic_curiosity:{train_freq:32,near:1,far:3,memory_size:4}}"
SHORT = "-n 128 --seed 0 --eval-episodes 1 -params n_envs:2 n_steps:8"
MODEL = "CartPole-v1.zip"


def params(*addons):
    """The flag's text for these add-ons."""
    return f"'addons:[{', '.join(addons).replace(':', ': ').replace(',', ', ')}]'"


def column(run, name):
    with (run / "progress.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file) if row[name]]


def network(path):
    return torch.cat([part.flatten() for part in torch.load(path, weights_only=True)["network"].values()])


def test_bonuses_reach_the_learner_and_stay_out_of_the_scores(zoo):
    flags = f"--env {TOYS}:Walk --sb3-defaults {QUICK}"
    plain, curious = zoo.train(flags), zoo.train(f"{flags} {params('icm', 'rnd', EPISODIC)}")
    assert not torch.equal(weights(plain / "Walk.zip"), weights(curious / "Walk.zip"))
    assert record(curious)["train_return"] == record(curious)["evaluation"]["mean_return"] == 10
    assert set(column(curious, "reward/extrinsic")) == {1}
    for name in ("icm", "rnd", "episodic_curiosity"):
        assert column(curious, f"reward/intrinsic_{name}")[-1] != 0
    assert type(PPO.load(curious / "Walk.zip")) is PPO
    assert zoo.json(f"evaluate {curious}")["mean_return"] == 10


@pytest.mark.parametrize("flags", [QUICK, f"--algo dqn {QUICK_REPLAY} n_steps:1"])
def test_with_a_scale_of_zero_the_run_is_the_plain_one(zoo, flags):
    plain, curious = zoo.train(flags), zoo.train(f"{flags} {params('{icm:{scale:0}}', '{rnd:{scale:0}}')}")
    assert torch.equal(weights(plain / MODEL), weights(curious / MODEL))


@pytest.mark.parametrize("flags", [QUICK, f"--algo dqn {QUICK_REPLAY}"])
def test_bonus_only_learns_the_same_whatever_the_env_pays(zoo, flags):
    def trained(reward, *addons):
        run = zoo.train(f"--env {TOYS}:Walk --env-kwargs reward:{reward} {flags} normalize:false {params(*addons)}")
        return weights(run / "Walk.zip")

    both = ("rnd", "{icm:{bonus_only:true}}")
    assert torch.equal(trained(1, *both), trained(-7, *both))
    assert not torch.equal(trained(1, *both), trained(1, "{rnd:{scale:0}}", both[1]))


RESUMED = {
    "ppo": f"{QUICK} normalize:true {params('icm', 'rnd', EPISODIC)}",
    "a2c-sb3": f"--algo a2c --engine sb3 {SHORT} {params('normalize_advantages', 'icm')}",
    "dict": f"--env {TOYS}:Camera --num-threads 1 {QUICK} {params('icm', EPISODIC)}",
    "dqn": f"--algo dqn {QUICK_REPLAY} learning_starts:16 prioritized_replay:true {params('icm', 'rnd')}",
    "sac": f"--algo sac --env Pendulum-v1 {QUICK_REPLAY} learning_starts:16 policy_kwargs.net_arch:[8] {params('icm')}"
    " env_wrapper:[rl_zoo.wrappers.NoisyTVWrapper,rl_zoo.wrappers.ElapsedTimeWrapper]",
}


@pytest.mark.parametrize("case", RESUMED)
def test_resume_is_exact(zoo, case):
    flags = f"--save-freq 32 {RESUMED[case]}"
    whole = zoo.train(f"-f whole {flags}")
    cut = Path("cut", *whole.parts[1:])
    zoo.crash(f"train -f cut {flags}", at_step=80)
    zoo(f"train --resume {cut}")
    assert [(part["steps"], part["inexact"]) for part in record(cut)["resumes"]] == [(64, [])]
    assert fingerprint(cut) == fingerprint(whole)
    saved = list(whole.glob("rl_model_128_steps.*.pt"))
    assert saved and all(torch.equal(network(path), network(cut / path.name)) for path in saved)


@pytest.mark.parametrize(
    "flags",
    [
        f"--algo ppo_lstm {QUICK} policy_kwargs:'dict(lstm_hidden_size=4)'",
        f"--algo maskable_ppo --env {TOYS}:Masked {QUICK}",
        f"--algo trpo --env Pendulum-v1 {SHORT} batch_size:16",
        f"--env FrozenLake-v1 {QUICK}",
        f"--algo td3 --num-threads 1 --env {TOYS}:Camera {QUICK_REPLAY} buffer_size:200 policy_kwargs.net_arch:[8]",
    ],
)
def test_other_algorithms_and_spaces(zoo, flags):
    addons = ("icm", "rnd") if "td3" in flags else ("icm", "rnd", EPISODIC)
    run = zoo.train(f"--eval-freq -1 {flags} {params(*addons)}")
    assert column(run, "reward/intrinsic_icm")[-1] > 0
    assert column(run, "reward/intrinsic_rnd")[-1] > 0


def test_advantages_are_normalised_after_the_bonus_wherever_that_is_listed(zoo):
    names = ("normalize_advantages", "icm")
    first, second = (zoo.train(f"--algo a2c {SHORT} {params(*order)}") for order in (names, names[::-1]))
    without = zoo.train(f"--algo a2c {SHORT} {params('icm')}")
    assert torch.equal(weights(first / MODEL), weights(second / MODEL))
    assert not torch.equal(weights(first / MODEL), weights(without / MODEL))


def test_a_reachability_network_goes_from_run_to_run(zoo):
    earlier, name = zoo.train(f"-f earlier {QUICK} {params(EPISODIC)}"), "CartPole-v1.episodic_curiosity.pt"
    trained = network(earlier / name)
    frozen = f"{QUICK} addons.episodic_curiosity.train:false addons.episodic_curiosity.load:"
    for source in (earlier, earlier / MODEL, earlier / name):
        run = zoo.train(f"{frozen}{source}")
        assert torch.equal(network(run / name), trained)
        assert column(run, "reward/intrinsic_episodic_curiosity")[0] != 0
    zoo.refuses(f"train --env Acrobot-v1 {frozen}{earlier}", "does not fit")
    shutil.copy(earlier / name, "alone.pt")
    zoo.refuses(f"train {frozen}alone.pt normalize:true", "learnt from raw observations")
    zoo.refuses(f"train {frozen}{earlier / 'run.json'}", "not a whole network")
    zoo.refuses(f"train {frozen}{zoo.train(QUICK)}", "there is no file")

    # A run has its own copy.
    shutil.rmtree("earlier")
    zoo(f"train --resume {run} -n 160")
    assert torch.equal(network(zoo.train(f"-i {run}") / name), trained)


def test_a_search_takes_the_settings_that_a_flag_leaves_open_and_knows_which_are_real(zoo):
    space = [f"addons.icm.{key}: {{low: 1, high: 2}}" for key in ("scale", "hidden", "features")]
    Path("space.yml").write_text("\n".join(space))
    said = zoo(f"tune --search-space space.yml --dry-run -params {params('{icm:{features:4}}')}")
    lines = [line.strip() for line in (said.out + said.err).splitlines() if "1 to 2" in line]
    assert lines == ["addons.icm.scale: 1 to 2", "addons.icm.hidden: 1 to 2, whole numbers"]


def test_a_search_space_reaches_the_settings(zoo):
    Path("conf.yml").write_text("addons: [icm, rnd]\n")
    line = "tune -conf conf.yml --search-space space.yml --dry-run"
    Path("space.yml").write_text("addons.icm.scale: {low: 1e-3, high: 1.0, log: true}\n")
    assert "addons.icm.scale: 0.001 to 1" in zoo(line).out
    Path("space.yml").write_text("addons.rnd.scale: [-1, 1]\n")
    zoo.refuses(line, "addons: rnd: scale: must be at least 0")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-params addons:icn", "Did you mean 'icm'"),
        ("-params addons.icm.scale:-1", "addons: icm: scale: must be at least 0"),
        ("-params addons.rnd.bonus_only:maybe", "expected true or false"),
        ("-params addons:rnd addons.icm.scale:1", "the list has no entry 'icm'"),
        ("--algo ars -params addons:rnd", "whole episodes"),
        ("--algo dqn -params addons:icm n_steps:3", "n_steps: 1"),
        ("--algo dqn -params addons:episodic_curiosity", "or the add-on icm or rnd"),
        ("-params addons.episodic_curiosity.near:30", "must be more steps than near"),
        ("-params addons.episodic_curiosity.percentile:0.9", "Did you mean 90"),
        ("-params addons.episodic_curiosity.train:false", "needs a trained network"),
        ("-params addons:normalize_advantages", "normalize_advantage: false"),
        ("--algo dqn -params addons:normalize_advantages", "no advantages"),
    ],
)
def test_refusals(zoo, flags, message):
    zoo.refuses(f"train {flags}", message)
    assert not Path("logs").exists()


@pytest.mark.parametrize("name", ["icm", "rnd", "episodic_curiosity", "a2c_icm"])
def test_examples_build(zoo, name):
    assert "addons:" in zoo(f"train -conf {ROOT}/examples/curiosity/{name}.yml --dry-run").out
