"""Each rule against torch, forwards and backwards."""

import itertools
import math

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import nn
from torch.nn import functional

from rl_zoo.compiler.function import Function
from rl_zoo.compiler.graph import Graph
from rl_zoo.compiler.layout import Layout
from tests.compiler.checks import Noted, assert_trains_like_torch


def with_part_replaced(y):
    y = y.clone()
    y[:, 1:3] = y[:, 3:5] * 2
    y[0].mul_(0.5)
    y[y > 0.3] = 0.25
    return y


def rows(y):
    return torch.arange(len(y))


# Each keeps the shape of a matrix with at least six columns.
KEEPING = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "elu": lambda y: functional.elu(y, 0.7) + functional.selu(y),
    "gelu": lambda y: functional.gelu(y) + functional.gelu(y, approximate="tanh"),
    "silu": lambda y: functional.silu(y) + functional.mish(y),
    "leaky": lambda y: functional.leaky_relu(y, 0.1) + functional.relu6(8 * y) / 8,
    "softplus": lambda y: functional.softplus(y, 2),
    "logs": lambda y: y.square().log1p() + (y.abs() + 1).log() - y.tanh().expm1(),
    "powers": lambda y: (y.square() + 1) ** -1.5 + (y.abs() + 1).sqrt() + y.tanh() ** 3 + (y.square() + 1).rsqrt(),
    "waves": lambda y: y.sin() * y.cos() + y.erf() + (y + 10.4) % -20 / 10,
    "clamp": lambda y: y.clamp(-0.3, 0.4) + torch.maximum(y, y.flip(1) + 0.01),
    "where": lambda y: torch.where((y > 0) & ~(y > 1), y, -0.5 * y).masked_fill(y.flip(0) < -0.5, 0.1),
    "softmax": lambda y: y.softmax(1) + y.log_softmax(0) / 4,
    "centred": lambda y: (y - y.mean(0)) / (y.std(1, keepdim=True) + 1) + y.var(),
    "logsumexp": lambda y: y - y.logsumexp(1, keepdim=True) / 2,
    "extremes": lambda y: y - y.max(1, keepdim=True).values + y.amin(0) / 2 + y.min() / 4,
    "norm": lambda y: y / (y.norm(dim=1, keepdim=True) + 1),
    "cumsum": lambda y: y.cumsum(1) / 4,
    "sort": lambda y: y.sort(1, descending=True).values + y.topk(2, 1).values.sum(1, keepdim=True) / 4,
    "gather": lambda y: y + y.gather(1, y.argmax(1, keepdim=True)) - y[rows(y), rows(y) % 3][:, None],
    "permuted": lambda y: y[(rows(y) * 5 + 1) % len(y)] + y.index_select(0, rows(y) // 2),
    "joined": lambda y: torch.cat([y[:, 2:], torch.stack([y[:, 1], y[:, 0] * 2], 1)], 1),
    "reshaped": lambda y: y.T.reshape(y.shape) + y[:1].repeat(len(y), 1),
    "padded": lambda y: functional.pad(y[:, ::2], (1, y.shape[1] - 1 - y[:, ::2].shape[1]), value=0.5),
    "in_place": with_part_replaced,
    "outer": lambda y: (y[:, :, None] - y.detach()[:, None]).abs().mean(2),
    "products": lambda y: (y @ y.T).tril().tanh() @ y / len(y),
    "batched": lambda y: torch.bmm(y[:, :, None], y[:, None]).mean(1),
    "doubles": lambda y: (y.double() * 1.5).tanh().float(),
    "one_hot": lambda y: y * (1 + functional.one_hot(y.argmin(1), y.shape[1])),
}
LOSSES = [
    lambda y, z: functional.mse_loss(y, z),
    lambda y, z: functional.smooth_l1_loss(y, z, beta=0.5),
    lambda y, z: functional.huber_loss(y, z, reduction="sum", delta=0.3) / y.numel(),
    lambda y, z: functional.cross_entropy(y, z.argmax(1)),
    lambda y, z: -torch.distributions.Normal(y, y.sigmoid() + 0.5).log_prob(z).mean(),
    lambda y, z: (torch.distributions.Categorical(logits=y).entropy() * z[:, 0]).mean(),
]


@pytest.mark.parametrize("name", KEEPING)
def test_an_operation(name):
    loss = LOSSES[len(name) % len(LOSSES)]
    assert_trains_like_torch(nn.Linear(3, 7), lambda net, x, z: loss(KEEPING[name](net(x)), z), (18, 3), (18, 7))


class Drawn(nn.Module):
    def __init__(self, names, width, norm):
        super().__init__()
        self.names, self.first, self.norm = names, nn.Linear(4, width), norm(width, eps=0.1)
        self.layers = nn.ModuleList(nn.Linear(width, width, bias=k % 2 == 0) for k in range(len(names)))

    def forward(self, x):
        y = self.norm(self.first(x))
        for k, (name, layer) in enumerate(zip(self.names, self.layers, strict=True)):
            y = KEEPING[name](y) if k % 2 else y + KEEPING[name](layer(y))
        return y


# Those with ties between entries are left out: after a ReLU, torch's own choice among them is arbitrary.
SMOOTH = sorted(KEEPING.keys() - {"sort", "extremes", "gather", "one_hot"})
OPTIMIZERS = [
    {},
    {"weight_decay": 0.1, "betas": (0.5, 0.9), "max_norm": 0.1},
    {"kind": torch.optim.AdamW},
    {"kind": torch.optim.RMSprop, "alpha": 0.9, "max_norm": 5},
    {"kind": RMSpropTFLike},
]


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(SMOOTH), min_size=1, max_size=4),
    st.sampled_from([6, 17, 70]),
    st.sampled_from([2, 9, 33]),
    st.sampled_from([nn.Identity, nn.LayerNorm, nn.BatchNorm1d]),
    st.sampled_from(LOSSES),
    st.sampled_from(OPTIMIZERS),
)
def test_random_networks_and_losses(names, width, n, norm, loss, options):
    torch.manual_seed(0)
    network = Drawn(names, width, norm)
    assert_trains_like_torch(network, lambda net, x, z: loss(net(x), z), (n, 4), (n, width), **options)


class Masked(nn.Module):
    """Attention over a set with absent items, and a mean over the others."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        is_absent = (x[..., 0] > 0.5) & (torch.arange(x.shape[1]) > 0)
        y = self.attention(x, x, x, key_padding_mask=is_absent)[0] * ~is_absent[..., None]
        return y.sum(1) / (~is_absent).sum(1, keepdim=True)


class Last(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        return self.cell(x)[0][:, -1]


class Embedded(nn.Embedding):
    def forward(self, x):
        return super().forward((2 * x.abs()).long().clamp(max=6))


def mean_square(network, x):
    y = network(x)
    return (y.square() + y).mean()


NETWORKS = {
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), (3, 10, 8)),
    "wide attention": (lambda: nn.TransformerEncoderLayer(64, 2, 8, 0.0, batch_first=True), (2, 33, 64)),
    "masked attention": (Masked, (4, 5, 8)),
    "gru": (lambda: Last(nn.GRU(4, 9, 2, batch_first=True)), (5, 3, 4)),
    "lstm": (lambda: Last(nn.LSTM(4, 9, bidirectional=True, batch_first=True)), (5, 3, 4)),
    "embedding": (lambda: Embedded(7, 20, padding_idx=1), (5, 3)),
    "pooling": (
        lambda: nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.MaxPool2d(3, 2, 1), nn.BatchNorm2d(8), nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d(1)
        ),
        (4, 3, 11, 9),
    ),
    "fixed statistics": (lambda: nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5).eval()), (4, 3)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network(name):
    make, shape = NETWORKS[name]
    assert_trains_like_torch(make(), mean_square, shape)


@settings(max_examples=20)
@given(st.data(), st.integers(1, 2), st.sampled_from([1, 1, 2]))
def test_random_convolutions(data, rank, groups):
    def sizes(low, high):
        return tuple(data.draw(st.integers(low, high)) for _ in range(rank))

    torch.manual_seed(0)
    layers, channels = [], [groups * data.draw(st.sampled_from([1, 3, 20])) for _ in range(3)]
    for n_in, n_out in itertools.pairwise(channels):
        options = (sizes(1, 3), sizes(1, 2), sizes(0, 2), sizes(1, 2), groups, data.draw(st.booleans()))
        layers += [
            (nn.Conv1d, nn.Conv2d)[rank - 1](n_in, n_out, *options),
            data.draw(st.sampled_from([nn.SiLU, nn.Tanh]))(),
        ]
    shape = (data.draw(st.sampled_from([1, 3, 18])), channels[0], *sizes(13, 15))
    assert_trains_like_torch(nn.Sequential(*layers), mean_square, shape)


def behind_relus(*layers):
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


SPARSE = {
    "atari": (lambda: [nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)], (5, 4, 52, 60), 7),
    "padded": (lambda: [nn.Conv2d(3, 32, 1), nn.Conv2d(32, 128, 3, padding=1), nn.Conv2d(128, 72, 2)], (3, 3, 7, 6), 3),
    "dilated": (lambda: [nn.Conv1d(2, 64, 1), nn.Conv1d(64, 64, 3, 2, 2, 3, bias=False)], (1, 2, 150), 3),
    "grouped": (lambda: [nn.Conv1d(2, 128, 1), nn.Conv1d(128, 128, 2, groups=2)], (2, 2, 9), 0),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", SPARSE)
def test_convolutions_that_skip_the_zeros_of_a_relu(name, threads, request, monkeypatch):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(threads)
    (make, shape, expected), names, stock = SPARSE[name], set(), Graph.call
    monkeypatch.setattr(
        Graph, "call", lambda graph, name, *rest, **more: names.add(name) or stock(graph, name, *rest, **more)
    )
    assert_trains_like_torch(behind_relus(*make()), mean_square, shape)
    assert sum("sparse" in name[0] for name in names) == expected


def test_a_large_layer_with_few_rows():
    assert_trains_like_torch(behind_relus(nn.Linear(3, 1100), nn.Linear(1100, 500)), mean_square, (11, 3))


def test_several_threads(request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(3)
    layers = (nn.Conv2d(8, 40, 3), nn.ReLU(), nn.Conv2d(40, 40, 3), nn.Flatten(), nn.Linear(40 * 64, 300), nn.ReLU())
    assert_trains_like_torch(nn.Sequential(*layers), mean_square, (20, 8, 12, 12))


@pytest.mark.parametrize("name", ["softmax", "sort", "gather", "in_place"])
def test_the_loops_for_processors_without_masks(name, monkeypatch):
    monkeypatch.setattr("rl_zoo.compiler.loops.plan.HAS_MASKS", False)
    assert_trains_like_torch(nn.Linear(3, 37), lambda net, x: KEEPING[name](net(x)).square().mean(), (18, 3))


def test_torch_runs_an_operation_that_has_no_rule():
    network = nn.Sequential(nn.Linear(3, 4), nn.PReLU(), nn.Linear(4, 2))
    assert_trains_like_torch(network, mean_square, (5, 3), slow_parts=["_prelu_kernel", "_prelu_kernel_backward"])


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf"])
def test_a_function_is_precise_over_its_range_and_keeps_what_is_not_finite(name):
    sizes = np.geomspace(1e-30, 80, 5000)
    x = np.concatenate([sizes, -sizes, [0, 1e-42, 1e30, -1e30, math.inf, -math.inf, math.nan]], dtype=np.float32)
    function = getattr(torch, name)
    found, expected = Function(function, setting := Noted())(x), function(torch.tensor(x, dtype=torch.float64))
    np.testing.assert_allclose(found, expected.float(), rtol=4e-7, atol=6e-7 if name == "erf" else 0)
    assert not (setting.refusals or setting.slow_parts)


def test_an_index_out_of_range_is_an_error():
    function = Function(lambda table, index: table[index], Noted())
    assert function(np.arange(3.0), np.array([-1, 1])).tolist() == [2, 1]
    with pytest.raises(IndexError):
        function(np.arange(3.0), np.array([0, 3]))


def test_a_write_that_overlaps_what_it_reads():
    state = torch.arange(9.0).reshape(3, 3)

    def turn():
        before = state * 1
        state.copy_(state.T + 1)
        return before + state

    function, expected = Function(turn, Noted()), state.clone()
    for _ in range(2):
        before, expected = expected, expected.T + 1
        assert (function().tolist(), state.tolist()) == ((before + expected).tolist(), expected.tolist())


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (torch.randn_like, scipy.stats.norm()),
        (lambda x: torch.distributions.Normal(x + 1, 2).sample(), scipy.stats.norm(1, 2)),
        (torch.rand_like, scipy.stats.uniform()),
        (lambda x: x.clone().exponential_(2), scipy.stats.expon(scale=0.5)),
    ],
)
def test_random_numbers_have_their_distribution_and_are_independent(draw, distribution):
    function, zeros = Function(lambda x: (draw(x), draw(x)), Noted()), np.zeros(50_000, np.float32)
    draws = np.concatenate([np.array(function(zeros)) for _ in range(2)])
    assert scipy.stats.kstest(draws.ravel(), distribution.cdf).pvalue > 1e-3
    shifted = np.vstack([draws[:, 1:], draws[:1, :-1]])
    assert np.abs(np.corrcoef(shifted) - np.eye(5)).max() < 0.02


def test_dropout_and_choices_have_their_shares():
    def draw(x):
        return functional.dropout(x[:, 0], 0.3), torch.multinomial(x, 1)[:, 0]

    dropped, chosen = Function(draw, Noted())(np.tile(np.float32([1, 0, 3, 4]), (40_000, 1)))
    np.testing.assert_allclose([(dropped == 0).mean(), dropped.mean()], [0.3, 1], atol=0.012)
    np.testing.assert_allclose(np.bincount(chosen) / len(chosen), [1 / 8, 0, 3 / 8, 1 / 2], atol=0.01)
    assert 1 not in chosen


@settings(max_examples=300)
@given(st.data())
def test_a_view_of_a_copy_is_found_in_the_original(data):
    def view_of(size):
        shape = data.draw(st.lists(st.integers(1, 4), max_size=3))
        layout = Layout.of(
            shape, [data.draw(st.sampled_from([0, 1, 2, 3, 4, 6, 12])) for _ in shape], data.draw(st.integers(0, 3))
        )
        return layout if layout.positions().max() < size else Layout.dense((size,))

    inner = view_of(100)
    outer = view_of(inner.size)
    if (seen := inner.seen_through(outer)) is not None:
        assert seen.positions().tolist() == inner.positions()[outer.positions()].tolist()
