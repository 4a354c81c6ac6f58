"""What a function reads may change at any time, and what can't be recorded is named."""

import dataclasses
import functools
import itertools
import logging
import math
import random
import time
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from rl_zoo.compiler.function import Function
from tests.compiler.checks import Noted

GAIN, SETTINGS, X = 1.0, ModuleType("my_settings"), np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)


@dataclasses.dataclass(slots=True)
class Slots:
    gain: float = 1.0


class Head(nn.Module):
    gain = 1.0

    def get(self):
        return self.gain


class Network(nn.Module):
    gain = 1.0

    def __init__(self, forward):
        super().__init__()
        self.run, self.head, self.table, self.array = forward, Head(), {"gains": [1.0]}, np.ones(1)
        self.settings, self.slots, self.name, self.gain_2 = SimpleNamespace(gain=1.0), Slots(), "gain", 1.0
        self.tensor, self.calls, self.seen, self.function = (
            torch.ones(()),
            0,
            [],
            functools.partial(torch.mul, other=1.0),
        )
        self.numbers, self.generator = itertools.count(), np.random.default_rng(0)

    @property
    def doubled(self):
        return 2 * self.settings.gain

    def forward(self, x):
        return self.run(self, x)


def by_closure():
    gain = 1.0

    def change(_, value):
        nonlocal gain
        gain = value

    return lambda _, x: x * gain, change


def setter(path):
    *owners, name = path.split(".")
    return lambda net, value: setattr(functools.reduce(getattr, owners, net), name, value)


WAYS = {
    "attribute": (lambda net, x: x * net.gain, setter("gain")),
    "class": (lambda net, x: x * net.gain, lambda net, value: setattr(type(net), "gain", value)),
    "child": (lambda net, x: x / net.head.gain, setter("head.gain")),
    "child's method": (lambda net, x: net.head.get() - x, setter("head.gain")),
    "getattr": (lambda net, x: x * getattr(net, net.name), setter("gain")),
    "computed name": (lambda net, x: x * getattr(net, f"gain_{x.ndim}"), setter("gain_2")),
    "property": (lambda net, x: x.clamp(max=net.doubled / 8), setter("settings.gain")),
    "slots": (lambda net, x: x + net.slots.gain, setter("slots.gain")),
    "nested": (lambda net, x: x * net.table["gains"][0], lambda net, value: net.table["gains"].__setitem__(0, value)),
    "array": (lambda net, x: x * net.array[0], lambda net, value: net.array.fill(value)),
    "numpy number": (lambda net, x: x * np.exp(net.gain), lambda net, value: setattr(net, "gain", np.float64(value))),
    "global": (lambda net, x: x * GAIN, lambda net, value: globals().update(GAIN=value)),
    "module": (lambda net, x: x * SETTINGS.gain, lambda net, value: setattr(SETTINGS, "gain", value)),
    "closure": by_closure(),
    "partial": (lambda net, x: net.function(x), lambda net, value: net.function.keywords.update(other=value)),
    "new tensor": (lambda net, x: x * net.tensor, lambda net, value: setattr(net, "tensor", torch.tensor(value))),
    "tensor": (lambda net, x: x * net.tensor, lambda net, value: net.tensor.fill_(value)),
    "branch": (lambda net, x: x * min(net.gain, 2.5) if net.gain > 0.75 else -x, setter("gain")),
    "math": (lambda net, x: x * math.exp(net.gain) ** net.gain, setter("gain")),
    "type": (lambda net, x: x * net.gain if isinstance(net.gain, float) else x, setter("gain")),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_number_may_change_wherever_it_is_kept(way, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    forward, change = WAYS[way]
    network = type("Own", (Network,), {"gain": 1.0})(forward)
    function, seen = Function(network, setting := Noted()), set()
    for value in (1.0, 2.0, 0.5, 3.0, 2.0):
        change(network, value)
        np.testing.assert_allclose(function(X), expected := network(torch.tensor(X)), rtol=1e-6)
        seen.add(expected.sum().item() + expected[0, 0].item())
    assert len(seen) > 2
    assert not setting.refusals, setting.refusals


def test_a_number_that_keeps_changing_is_recorded_only_twice():
    network = Network(lambda net, x: x * (1 - net.gain / 100) ** 2)
    function, recordings = Function(network, Noted()), set()
    for network.gain in range(20):
        recordings.add(recording := function.recording(X))
        np.testing.assert_array_equal(recording(X), network(torch.tensor(X)))
    assert len(recordings) == 2


def count(net, x):
    net.calls += 1
    return x


def keep(net, x):
    net.last = x
    return x


def hide_the_refusal(net, x):
    try:
        return x * float(x.sum())
    except Exception:
        return x


UNRECORDABLE = {
    "needs a tensor's value": lambda net, x: x * 2 if x.max() > 0 else x,
    "reads a tensor's values (numpy)": lambda net, x: x * np.asarray(x).sum(),
    "reads a tensor's values (tolist)": lambda net, x: x * x.tolist()[0][0],
    "on a list of tensors": lambda net, x: torch.tensor([x.sum(), x.mean()]),
    "size depends on the data": lambda net, x: x[x > 0],
    "calls random": lambda net, x: x * random.random(),
    "numpy's or Python's generator": lambda net, x: x * np.random.rand(),
    "uses a Generator": lambda net, x: x * net.generator.random(),
    "uses a count": lambda net, x: x * next(net.numbers),
    "calls time": lambda net, x: x * (time.time() > 0),
    "calls print": lambda net, x: print() or x,
    "calls logging": lambda net, x: logging.getLogger() and x,
    "between calls (a list)": lambda net, x: net.seen.append(1) or x,
    "between calls (calls)": count,
    "between calls (last)": keep,
    "as `if` and `float` do": hide_the_refusal,
}


@pytest.mark.parametrize("words", UNRECORDABLE)
def test_what_cannot_be_recorded_is_named_and_leaves_no_trace(words, capsys):
    forward = UNRECORDABLE[words]
    network = Network(forward)
    function = Function(network, setting := Noted())
    before = repr((vars(network), random.getstate(), np.random.get_state(), network.generator.bit_generator.state))
    assert function.recording(X) is None
    assert before == repr(
        (vars(network), random.getstate(), np.random.get_state(), network.generator.bit_generator.state)
    )
    assert capsys.readouterr().out == ""
    (reason,) = setting.refusals
    assert reason.startswith("test_changes.py, line ")
    assert words in reason
    if "between" not in words and "uses" not in words:
        assert int(reason.split(",")[1].split()[1]) - forward.__code__.co_firstlineno in (0, 2)
    assert isinstance(function(X), np.ndarray)


def test_a_change_that_no_check_sees_is_found_by_recording_again(monkeypatch):
    monkeypatch.setattr("rl_zoo.compiler.function._AUDIT_SHARE", math.inf)
    monkeypatch.setattr("rl_zoo.compiler.function._AUDIT_SECONDS", 0)
    monkeypatch.setattr(math, "hidden_gain", 1.0, raising=False)
    function = Function(lambda x: x * math.hidden_gain, setting := Noted())
    function(X)
    math.hidden_gain = 2.0
    np.testing.assert_array_equal(function(X), 2 * X)
    assert "reads something that changes unseen" in setting.refusals[0]


def test_a_recording_that_differs_from_torch_is_not_used(monkeypatch):
    from rl_zoo.compiler.rules import RULES

    monkeypatch.setitem(RULES, "tanh", lambda x: x)
    np.testing.assert_array_equal(Function(torch.tanh, setting := Noted())(X), torch.tanh(torch.tensor(X)))
    assert setting.refusals == ["its recording gives other results than torch"]
