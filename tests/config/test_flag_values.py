import math

import pytest

from rl_zoo.config.expressions import parse_flag_value
from rl_zoo.core.errors import BadValue


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("[{prefill: {data: data/cartpole}}]", [{"prefill": {"data": "data/cartpole"}}]),
        ("{load:./logs/ppo/CartPole-v1_1,x:np.pi/2}", {"load": "./logs/ppo/CartPole-v1_1", "x": math.pi / 2}),
        ("[/data, ~/my-data, right+A, lin_3e-4, 10k]", ["/data", "~/my-data", "right+A", "lin_3e-4", "10k"]),
        ("['a, b/c, d', -1e-3, 1/4, -inf, true]", ["a, b/c, d", -0.001, 0.25, -math.inf, True]),
    ],
)
def test_words_in_brackets_need_no_quotes(typed, value):
    assert parse_flag_value(typed) == value


@pytest.mark.parametrize("typed", ["[1/0]", "[1e999*2]", "[a * b]", "dict(x=a/b)", "[open(a/b)]"])
def test_faulty_arithmetic_does_not_pass_for_text(typed):
    with pytest.raises(BadValue):
        parse_flag_value(typed)
