import re
from pathlib import Path

import pytest

from rl_zoo.checking import contract, sample
from tests.helpers import ROOT

PLANTED = Path(__file__).with_name("planted.py")


@pytest.fixture(autouse=True)
def brief_samples(monkeypatch):
    """A number of steps, whatever the machine's speed."""
    for module, steps in ((sample, 2000), (contract, 300)):
        monkeypatch.setattr(module, "MAX_STEPS", steps)
        monkeypatch.setattr(module, "SECONDS", 60)


def findings(output):
    return set(re.findall(r"^(?:error|warning) \([\w ]+\)", output, re.MULTILINE))


@pytest.mark.parametrize(
    ("env", "kind", "words"),
    [
        ("OldStep", "error (API)", "step() returns five"),
        ("OldReset", "error (API)", "def reset(self, seed=None, options=None)"),
        ("OutOfBounds", "error (spaces)", "outside its declared bounds of -1 to 1"),
        ("WrongShape", "error (API)", "shape"),
        ("Rounded", "error (API)", "not in its space"),
        ("RareNan", "error (API)", "a reward that is NaN"),
        ("ArrayReward", "error (API)", "A reward is one number"),
        ("Crashes", "error (crash)", "in reward"),
        ("Unseeded", "error (seeding)", "self.np_random"),
        ("IgnoresSeed", "error (seeding)", "super().reset(seed=seed)"),
        ("GlobalGenerator", "warning (seeding)", "global generator"),
        ("Leaks", "warning (seeding)", "depends on those before it"),
        ("Endless", "warning (episodes)", "max_episode_steps"),
        ("TimeLimitAsTerminal", "warning (episodes)", "truncated=True and terminated=False"),
        ("DeafToActions", "warning (actions)", "uses its action"),
        ("NoReward", "warning (rewards)", "were 0"),
        ("FrozenObservation", "warning (observations)", "never changed"),
        ("LargeObservations", "warning (observation scale)", "observation[1] is about"),
        ("TinyObservations", "warning (observation scale)", "observation[0] is about"),
        ("LargeRewards", "warning (reward scale)", "normalize: true"),
        ("WideActions", "warning (action scale)", "rescale_actions: true"),
        ("UnboundedActions", "error (action scale)", "no bounds"),
        ("ListObservation", "warning (API)", "checker says"),
        ("vector", "warning (reward scale)", "Not checked"),
    ],
)
def test_a_planted_mistake_is_found_and_nothing_else(zoo, env, kind, words):
    result = zoo.attempt(f"check {PLANTED}:{env}")
    assert findings(result.out) - ({"warning (resume)"} if env == "Unseeded" else set()) == {kind}, (
        result.out + result.err
    )
    assert words in result.out
    assert result.code == kind.startswith("error")


def test_an_env_that_cannot_be_restored_is_found(zoo):
    output = zoo(f"check {PLANTED}:ReadsAStream").out
    assert "warning (resume)" in output and "ReadsAStream.rows" in output


@pytest.mark.parametrize(
    "env",
    [
        *("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"),
        *("FrozenLake-v1", "Blackjack-v1", "Taxi", "LunarLander-v3"),
        *(f"{PLANTED}:{name}" for name in ("Sound", "ShowsItsClock", "Masked")),
    ],
)
def test_a_sound_env_has_no_findings(zoo, env):
    output = zoo(f"check {env} -params normalize:false").out
    assert "No mistakes" in output and re.search("Resume: +exact", output), output


def test_the_facts_name_metrics_and_fitting_algorithms(zoo):
    output = zoo(f"check {PLANTED}:Sound").out
    assert re.search("Metrics: +distance", output) and "sac" in output and "dqn" not in output
    output = zoo(f"check --env {PLANTED}:Masked").out
    assert "maskable_ppo, dqn, qrdqn can use the masks" in output and "sac" not in output


def test_the_advice_silences_its_finding(zoo, monkeypatch):
    assert not findings(zoo(f"check {PLANTED}:Endless --env-kwargs max_episode_steps:50").out)
    monkeypatch.chdir(ROOT / "examples" / "battery")
    assert len(findings(zoo("check battery.py:Battery").out)) == 3
    assert not findings(zoo("check -conf battery.yml").out)


def test_what_cannot_be_checked_is_refused(zoo):
    zoo.refuses("check", "Name the env")
    zoo.refuses("check CartPol-v1", "CartPole-v1")
    zoo.refuses(f"check {PLANTED}:Sound --env-kwargs wind:1", "wind")
