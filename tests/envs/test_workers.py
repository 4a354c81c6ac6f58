"""--n-workers."""

import torch

from tests.helpers import QUICK, TOYS, weights

# The wrapper draws from numpy's global generator, and the observations are a Dict with an image.
NOISY = (
    f"--env {TOYS}:Lottery {QUICK} n_envs:3 batch_size:48 env_wrapper:rl_zoo.wrappers.ActionNoiseWrapper "
    "policy_kwargs.features_extractor_kwargs.cnn_output_dim:8 --eval-freq -1 --save-freq 48"
)


def test_results_do_not_depend_on_the_number_of_workers_even_across_a_resume(zoo):
    runs = [zoo.train(f"{NOISY} {flag}") for flag in ("--n-workers 1", "--n-workers 2", "--vec-env subproc")]
    zoo.crash(f"train {NOISY} --n-workers 3 -f stopped", at_step=100)
    zoo.refuses("train --resume stopped/ppo/Lottery_1 --n-workers 0", "from 1 to 3")
    assert "from step 96" in zoo("train --resume stopped/ppo/Lottery_1 --n-workers 2").err
    first, *others = (weights(f"{run}/Lottery.zip") for run in (*runs, "stopped/ppo/Lottery_1"))
    assert all(torch.equal(first, other) for other in others)


def test_an_env_with_its_own_generator_gives_the_same_in_workers_as_without(zoo):
    runs = [zoo.train(f"{QUICK} n_envs:4 --n-workers {count}") for count in (0, 3)]
    assert torch.equal(*(weights(run / "CartPole-v1.zip") for run in runs))


def test_more_workers_than_envs_are_refused(zoo):
    zoo.refuses(f"train {QUICK} --n-workers 3", "more than n_envs, which is 2")
