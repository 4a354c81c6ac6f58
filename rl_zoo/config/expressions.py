"""Python-style values such as `dict(net_arch=[64] * 2, activation_fn=nn.ReLU)`, read without running them."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

from rl_zoo.config.values import IMPORT, MAX_DEPTH, MAX_VALUES, parse_number
from rl_zoo.core.errors import BadValue, brief, errors_at

MAX_CHARACTERS = 10_000

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_CONSTANTS = {"np.pi": math.pi, "math.pi": math.pi, "np.inf": math.inf, "math.inf": math.inf, "inf": math.inf}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
# Quoted text, or a bare word that is a whole entry of a list or a whole value of a mapping.
_ENTRY = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|(?<=[\[,: ])(?P<word>[\w./~+-]++)(?= *+[,\]}])""")
# How Python code starts: a bracket, a string with any prefix, a call or a lambda.
_CODE_START = re.compile(r"""[\[{(]|[rRuUbBfF]{0,2}['"]|[\w.]+\(|lambda\b.*:""")
# Numbers that only Python spells so.
_PYTHON_NUMBER = re.compile(r"[-+]?(0x[\da-fA-F_]+|0o[0-7_]+|0b[01_]+|(np|math)\.(pi|inf))")


def _dotted_name(node: ast.expr) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _size(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return 1 + sum(map(_size, children))


def _arithmetic(operation: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(operation, ast.Mult) and isinstance(left, int) and isinstance(right, list):
        left, right = right, left
    if isinstance(left, list) and isinstance(operation, ast.Mult) and isinstance(right, int):
        if _size(left) * abs(right) > MAX_VALUES:
            raise BadValue(f"the list would hold more than {MAX_VALUES:,} values.")
        return left * right
    if isinstance(left, list) and isinstance(operation, ast.Add) and isinstance(right, list):
        return left + right
    if not (_is_number(left) and _is_number(right) and type(operation) in _OPERATORS):
        raise BadValue("arithmetic works on numbers only. Put text in quotes.")
    function = _OPERATORS[type(operation)]
    try:
        # Floats first: they overflow at once where integers would take all the memory.
        if not math.isfinite(function(float(left), float(right))):
            raise OverflowError
    except (ArithmeticError, TypeError):
        raise BadValue("the arithmetic has no finite result.") from None
    return function(left, right)


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str | int | float):
            raise BadValue("each entry needs a plain name, as in dict(name=value).")
        if key in result:
            raise BadValue(f"'{key}' is given twice. Keep one of the two.")
        result[key] = value
    return result


def _evaluate(node: ast.expr | None, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise BadValue(f"nested more than {MAX_DEPTH} levels deep.")

    def child(inner: ast.expr | None) -> Any:
        return _evaluate(inner, depth + 1)

    match node:
        case None:
            return None
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Constant(value=bytes() | complex() as value):
            raise BadValue(f"a config can't hold {brief(value)}. Use text or a real number.")
        case ast.Name() | ast.Attribute() if name := _dotted_name(node):
            if name in _CONSTANTS:
                return _CONSTANTS[name]
            return IMPORT + name if "." in name else _WORDS.get(name.lower(), name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            values = [child(item) for item in items]
            return values if isinstance(node, ast.List) else tuple(values)
        case ast.Dict(keys=keys, values=items):
            return _mapping([(child(key), child(item)) for key, item in zip(keys, items, strict=True)])
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            return _mapping([(keyword.arg, child(keyword.value)) for keyword in keywords])
        case ast.Call(func=function):
            name = _dotted_name(function) or "a function"
            raise BadValue(f"it calls {name}(...), and config text is never run. Only dict(name=value) is read.")
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            if not _is_number(number := child(operand)):
                raise BadValue("a sign goes before a number only. Put text in quotes.")
            return -number if isinstance(sign, ast.USub) else number
        case ast.BinOp(left=left, op=operation, right=right):
            return _arithmetic(operation, child(left), child(right))
    raise BadValue("it holds code, and config text is never run. Use plain values, or a Python config file.")


def parse_expression(source: str) -> Any:
    """Literals, containers, `dict(...)`, arithmetic and names. A dotted name becomes an `import:` string."""
    if len(source) > MAX_CHARACTERS:
        raise BadValue(f"the value is longer than {MAX_CHARACTERS:,} characters.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source.strip(), mode="eval")
    except SyntaxError as error:
        raise BadValue(f"can't read {brief(' '.join(source.split()))}: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError):
        raise BadValue(f"nested more than {MAX_DEPTH} levels deep, or not text.") from None
    value = _evaluate(tree.body)
    if _size(value) > MAX_VALUES:
        raise BadValue(f"it holds more than {MAX_VALUES:,} values.")
    return value


def _quoted_if_text(match: re.Match[str]) -> str:
    if match["word"] and re.search("[a-df-zA-DF-Z]", match["word"]):
        try:
            parse_expression(match["word"])
        except BadValue:
            return repr(match["word"])
    return match[0]


def parse_flag_value(source: str) -> Any:
    """The value in `key:value`. A bare word, a path or an address is a string."""
    source = source.strip()
    if source.lower() in _WORDS:
        return _WORDS[source.lower()]
    if re.fullmatch(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?", source):
        return parse_number(source)
    if source.startswith(("[", "{")) and len(source) <= MAX_CHARACTERS:
        # As in YAML, a path or a name such as `right+A` needs no quotes inside brackets.
        source = _ENTRY.sub(_quoted_if_text, source)
    is_date = re.search(r"\d/\d+/\d", source)
    is_arithmetic = re.fullmatch(r"-?[\d.e]+ ?([*+/]{1,2} ?-?[\d.e]+ ?)+", source) and not is_date
    if is_arithmetic or _CODE_START.match(source) or _PYTHON_NUMBER.fullmatch(source):
        return parse_expression(source)
    return source


def parse_assignments(items: list[str]) -> dict[str, Any]:
    """`["a:1", "b=x"]` as `{"a": 1, "b": "x"}`. The last value of a repeated key holds."""
    result = {}
    remaining = iter(items)
    for item in remaining:
        match = re.fullmatch(r"\s*([A-Za-z_][\w.-]*)\s*[:=](.*)", item, flags=re.DOTALL)
        if not match:
            raise BadValue(f"expected key:value or key=value, not {brief(item)}. Quote a value that has spaces.")
        key, source = match.groups()
        if not source.strip():
            # "gamma: 0.9", typed as in YAML, arrives as two words.
            source = next(remaining, "")
            if not source or re.match(r"[A-Za-z_][\w.]*[:=]", source):
                raise BadValue(f"'{key}' has no value. Write {key}:VALUE.")
        with errors_at(key, BadValue):
            result[key] = parse_flag_value(source)
    return result
