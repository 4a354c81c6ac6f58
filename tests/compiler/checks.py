"""A function of a network on the compiler, beside the same on torch."""

import copy

import numpy as np
import torch

from rl_zoo.compiler.descent import backward, step
from rl_zoo.compiler.function import Function, Setting


class Noted(Setting):
    """Keeps what the user would be told."""

    def __init__(self, **options):
        self.refusals, self.slow_parts = [], []
        super().__init__(self.refusals.append, self.slow_parts.append, **options)


def trainer(network, loss_of, setting, kind=torch.optim.Adam, max_norm=None, **options):
    optimizer = kind(network.parameters(), **{"lr": 0.01, "eps": 1e-2} | options)

    def update(*inputs):
        backward(loss := loss_of(network, *inputs), [optimizer])
        step([optimizer], network.parameters(), max_norm)
        return loss

    return Function(update, setting)


def assert_trains_like_torch(network, loss_of, *shapes, slow_parts=(), **options):
    """In its losses, gradients, weights and running statistics, over three steps."""
    networks, settings = (network, copy.deepcopy(network)), (Noted(), Noted(is_compiled=False))
    updates = [trainer(own, loss_of, setting, **options) for own, setting in zip(networks, settings, strict=True)]
    for seed in range(3):
        inputs = [np.random.default_rng([seed, k]).standard_normal(shape, np.float32) for k, shape in enumerate(shapes)]
        np.testing.assert_allclose(*(update(*inputs) for update in updates), rtol=2e-4, atol=2e-5)
        for ours, theirs in zip(*(own.parameters() for own in networks), strict=True):
            assert (ours.grad is None) == (theirs.grad is None)
            if theirs.grad is not None:
                torch.testing.assert_close(ours.grad, theirs.grad, rtol=2e-3, atol=2e-4 * (1 + theirs.grad.abs().max()))
        torch.testing.assert_close(*(own.state_dict() for own in networks), rtol=1e-3, atol=1e-4)
    assert not settings[0].refusals, settings[0].refusals
    assert {part.split()[2] for part in settings[0].slow_parts} == set(slow_parts)
