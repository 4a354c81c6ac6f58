"""Random networks of all the layers, against torch."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib.common.torch_layers import BatchRenorm1d
from torch import nn
from torch.nn import functional

from rl_zoo.algos.compiled.networks.binding import FlatParameters, clip_and_step
from rl_zoo.algos.compiled.tracing.network import N_EXAMPLES, TracedNetwork
from rl_zoo.engine.nn.layers.dropout import DROPOUT

ACTIVATIONS = [
    nn.Tanh(), nn.ReLU(), nn.ReLU(inplace=True), nn.ELU(), nn.ELU(0.3), nn.GELU(), nn.GELU("tanh"), nn.SiLU(),
    nn.LeakyReLU(0.2), nn.Mish(), nn.Sigmoid(), nn.Hardtanh(-0.5, 2),
]  # fmt: skip


class Residual(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return 1 + self.inner(x.clone()) - x / 4


class Branches(nn.Module):
    """Two overlapping slices, each with its own layers, joined again in the other order."""

    def __init__(self, left, right):
        super().__init__()
        self.left, self.right = left, right

    def forward(self, x):
        return torch.cat([self.right(x[:, 1:].clone()), self.left(x[:, :-1].clone())], dim=-1)


class Twice(Residual):
    def forward(self, x):
        return self.inner(torch.tanh(self.inner(x))) + x.detach()


class Window(Residual):
    """Its input is two steps of a sequence."""

    def forward(self, x):
        steps = torch.stack([x, x.flip(1)], dim=1)
        if not isinstance(self.inner, nn.LSTM):
            return self.inner(steps).flatten(1)
        outputs, (_, cell) = self.inner(steps if self.inner.batch_first else steps.transpose(0, 1))
        return torch.cat([outputs[:, 0] if self.inner.batch_first else outputs[0], cell[-1]], dim=1)


def draw_layers(draw, width, depth):
    """A Sequential, and the width of its result."""

    def pick(*values):
        return draw(st.sampled_from(values))

    layers, blocks = [], ["residual", "branches"] * bool(depth)
    for _ in range(draw(st.integers(1, 4))):
        kind = pick(
            "dense", "dense", "layer_norm", "batch_norm", "renorm", "dropout", "lstm", "steps", "twice", *blocks
        )
        other = draw(st.integers(3, 20) | st.just(70))
        if kind == "dense":
            layers += [nn.Linear(width, other, bias=pick(True, False)), copy.deepcopy(pick(*ACTIVATIONS, nn.PReLU()))]
            width = other
        elif kind == "layer_norm":
            layers.append(nn.LayerNorm(width, 0.01, elementwise_affine=pick(True, False)))
        elif kind == "batch_norm":
            layers.append(nn.BatchNorm1d(width, 0.01, pick(0.3, None), pick(True, False), pick(True, True, False)))
        elif kind == "renorm":
            # A column with no spread would give torch a gradient of NaN.
            layers += [nn.Linear(width, width), BatchRenorm1d(width, 0.01, 0.3, pick(True, False), pick(0, 100))]
        elif kind == "dropout":
            layers.append(nn.Dropout(pick(0.1, 0.5)))
        elif kind == "lstm":
            lstm = nn.LSTM(width, other, pick(1, 2), pick(True, False), pick(True, False), 0, pick(True, False))
            layers.append(Window(lstm))
            width = other * (2 + lstm.bidirectional)
        elif kind == "steps":
            layers.append(Window(nn.Sequential(nn.Linear(width, other), nn.ReLU(), nn.LayerNorm(other, 0.01))))
            width = 2 * other
        elif kind == "twice":
            layers.append(Twice(nn.Linear(width, width)))
        elif kind == "residual":
            inner, n_out = draw_layers(draw, width, depth - 1)
            layers.append(Residual(nn.Sequential(inner, nn.Linear(n_out, width))))
        elif width > 2:
            (left, n_left), (right, n_right) = (draw_layers(draw, width - 1, depth - 1) for _ in range(2))
            layers.append(Branches(left, right))
            width = n_left + n_right
    return nn.Sequential(*layers), width


@st.composite
def networks(draw):
    torch.manual_seed(draw(st.integers(0, 1000)))
    n_in = draw(st.integers(3, 9))
    layers, width = draw_layers(draw, n_in, 2)
    return n_in, nn.Sequential(layers, nn.Linear(width, 3)).train(draw(st.sampled_from([True, True, False])))


def traced(module, n_in, parameters=None, capacity=40):
    examples = np.random.default_rng(0).standard_normal((N_EXAMPLES, n_in), np.float32)
    gradient_of = parameters.gradient_of if parameters else lambda weights: None
    return TracedNetwork(module, lambda x: [module(x)], examples, capacity, gradient_of)


def masks_of(network, n):
    """Those of the last forward pass, found by running each dropout layer's backward pass on ones."""
    masks = []
    for node in [node for node in network.graph.nodes if node.layer is DROPOUT]:
        masks.append(np.ones((n, node.y.width), np.float32))
        network.execute(network._program([(DROPOUT.input_gradient, {**network._rows[node], "grad_y": masks[-1]})]), n)
    return map(torch.from_numpy, masks)


def assert_close(found, expected, scale=None):
    expected = expected.detach().numpy()
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-4 * (scale or np.abs(expected).max()) + 1e-6)


@settings(max_examples=150)
@given(networks(), st.integers(6, 40))
def test_outputs_gradients_and_weights_match_torch(drawn, n):
    (n_in, ours), random = drawn, np.random.default_rng(n)
    theirs = copy.deepcopy(ours)
    # With a tiny epsilon, the sign of a gradient that is pure rounding would decide a whole step.
    optimizer, reference = (torch.optim.Adam(part.parameters(), 0.01, eps=1) for part in (ours, theirs))
    parameters = FlatParameters(optimizer)
    parameters.share_with_torch(again=False)
    network = traced(ours, n_in, parameters)
    assert {type(layer.module) for layer in network.torch_layers} <= {nn.PReLU}
    assert network.agrees_with_torch()
    for _ in range(3):
        x, slope = (random.standard_normal((n, width), np.float32) for width in (n_in, 3))
        (outputs,) = network(x)
        masks, inputs = masks_of(network, n), torch.tensor(x, requires_grad=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                functional, "dropout", lambda x, p, training, _, masks=masks: x * next(masks) if training else x
            )
            expected = theirs(inputs.clone())
        assert_close(outputs, expected)
        reference.zero_grad()
        (expected * torch.tensor(slope)).sum().backward()
        assert_close(network.backward(slope, to_inputs=True), inputs.grad)
        pairs = [pair for pair in zip(ours.parameters(), theirs.parameters(), strict=True) if pair[1].grad is not None]
        largest = max(part.grad.abs().max().item() for _, part in pairs)
        for own, other in pairs:
            assert_close(own.grad, other.grad, largest)
        clip_and_step([parameters])
        reference.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
def test_an_activation_is_accurate_far_out_and_keeps_nan(activation):
    points = np.float32([[*np.linspace(-12, 12, 4001), -200, -60, 60, 200, 1e-20, np.nan]]).T
    network, x = traced(activation, 1, capacity=len(points)), torch.tensor(points, dtype=float, requires_grad=True)
    expected = activation(x.clone())
    np.testing.assert_allclose(network(points)[0], expected.detach(), rtol=2e-6, atol=5e-7)
    slopes = network.backward(np.ones_like(points), to_inputs=True)
    np.testing.assert_allclose(slopes[:-1], torch.autograd.grad(expected.sum(), x)[0][:-1], atol=3e-6)


@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_dropout_is_independent_between_units_samples_and_passes(rate):
    network, ones = traced(nn.Dropout(rate), 256, capacity=1000), np.ones((1000, 256), np.float32)
    np.random.seed(0)
    first, second = network(ones)[0].copy(), network.forward(1000)[0].copy()
    assert np.unique(first).tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).mean() == pytest.approx(rate, rel=0.06)
    for left, right in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(left.ravel(), right.ravel())[0, 1]) < 0.01
    np.random.seed(0)
    assert np.array_equal(network(ones)[0], first)


@pytest.mark.parametrize("n_dead", [0, 1, 50, 90])
def test_backward_matches_autograd_however_many_units_are_off(n_dead):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(5, 70), nn.ReLU(), nn.Linear(70, 90), nn.ReLU(), nn.Linear(90, 2))
    layers[2].bias.data[:] = torch.where(torch.randperm(90) < n_dead, -50, 0.5)
    x, delta = torch.randn(33, 5, requires_grad=True), torch.randn(33, 2)
    expected = torch.autograd.grad(layers(x), [x, *layers.parameters()], delta)
    parameters = FlatParameters(torch.optim.Adam(layers.parameters()))
    parameters.share_with_torch(again=False)
    parameters.gradients[:] = np.nan
    network = traced(layers, 5, parameters)
    network(x.detach().numpy())
    by_inputs = network.backward(delta.numpy(), to_inputs=True)
    for found, wanted in zip([by_inputs, *(part.grad for part in layers.parameters())], expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-5)


def test_renormalisation_gives_a_unit_that_is_always_off_no_gradient():
    layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), BatchRenorm1d(4, warmup_steps=-1))
    layers[0].bias.data[0] = -50
    network = traced(layers, 4, FlatParameters(torch.optim.Adam(layers.parameters())))
    assert network.agrees_with_torch()


@pytest.mark.parametrize("width", [64, 1024])
def test_the_check_allows_rounding_in_a_running_mean_but_not_another_momentum(width):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(3, width), nn.Sigmoid(), *(nn.BatchNorm1d(width, momentum=0.3) for _ in range(2)))
    network = traced(layers, 3, FlatParameters(torch.optim.Adam(layers.parameters())))
    assert network.agrees_with_torch()
    layers[2].momentum = 0.29
    assert not network.agrees_with_torch()
