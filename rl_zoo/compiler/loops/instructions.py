"""Operations on vectors of numbers, written as LLVM's instructions.

No operation is contracted or reordered, so a value is the same in whichever loop it is computed.
"""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

LANES = 16
# By numpy's names.
TYPES = {
    "float32": "float", "float64": "double", "int64": "i64", "int32": "i32", "int16": "i16", "int8": "i8",
    "uint8": "i8", "bool": "i1",
}  # fmt: skip
_UNSIGNED = ("uint8", "bool")
_COMPARISONS = {"lt": ("olt", "slt", "ult"), "le": ("ole", "sle", "ule"), "eq": ("oeq", "eq", "eq")}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "rint"}
# Adding this to a float32 rounds it to an integer, which is then in the lowest bits of the sum.
_ROUNDER = 1.5 * 2**23


class Vector(NamedTuple):
    name: str
    dtype: str

    @property
    def type(self) -> str:
        return f"<{LANES} x {TYPES[self.dtype]}>"

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def bits(dtype: str) -> int:
    return {"float32": 32, "float64": 64}.get(dtype) or int(TYPES[dtype][1:])


def suffix(dtype: str) -> str:
    """How the names of LLVM's intrinsics end for such vectors."""
    return f"v{LANES}{'f' if dtype.startswith('float') else 'i'}{bits(dtype)}"


def constant(value: float, dtype: str) -> Vector:
    if dtype.startswith("float"):
        exact = struct.unpack("f", struct.pack("f", value))[0] if dtype == "float32" else value
        text = f"0x{struct.pack('>d', exact).hex()}"
    else:
        text = str(int(value))
    return Vector(f"<{', '.join([f'{TYPES[dtype]} {text}'] * LANES)}>", dtype)


class Writer:
    """The text of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()

    def write(self, instruction: str) -> str:
        """Returns the name of its result."""
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def call(self, result: str, function: str, *arguments: object, flags: str = "") -> str:
        """:param arguments: each as its type and its name"""
        kinds = [text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in map(str, arguments)]
        self.declarations.add(f"declare {result} @{function}({', '.join(kinds)})")
        instruction = f"call {flags} {result} @{function}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.write(instruction)
        self.lines.append(instruction)
        return ""

    def splat(self, scalar: str, dtype: str) -> Vector:
        empty = Vector("poison", dtype)
        first = Vector(self.write(f"insertelement {empty}, {TYPES[dtype]} {scalar}, i32 0"), dtype)
        return Vector(self.write(f"shufflevector {first}, {empty}, {Vector('zeroinitializer', 'int32')}"), dtype)

    def binary(self, instruction: str, a: Vector, b: Vector | float) -> Vector:
        other = b if isinstance(b, Vector) else constant(b, a.dtype)
        is_test = instruction[1:4] == "cmp"
        return Vector(self.write(f"{instruction} {a}, {other.name}"), "bool" if is_test else a.dtype)

    def where(self, condition: Vector, a: Vector | float, b: Vector) -> Vector:
        chosen = a if isinstance(a, Vector) else constant(a, b.dtype)
        return Vector(self.write(f"select {condition}, {chosen}, {b}"), b.dtype)

    def convert(self, instruction: str, x: Vector, dtype: str) -> Vector:
        return Vector(self.write(f"{instruction} {x} to {Vector('', dtype).type}"), dtype)

    def cast(self, x: Vector, dtype: str) -> Vector:
        if TYPES[x.dtype] == TYPES[dtype]:
            return Vector(x.name, dtype)
        if dtype == "bool":
            return self.binary("fcmp une" if x.is_float else "icmp ne", x, 0)
        is_wider, is_unsigned = bits(dtype) > bits(x.dtype), x.dtype in _UNSIGNED
        if dtype.startswith("float"):
            from_integer = "uitofp" if is_unsigned else "sitofp"
            return self.convert(("fpext" if is_wider else "fptrunc") if x.is_float else from_integer, x, dtype)
        if not x.is_float:
            return self.convert(("zext" if is_unsigned else "sext") if is_wider else "trunc", x, dtype)
        # LLVM leaves the result undefined for NaN, and an undefined index could not be checked.
        return self.cast(Vector(self.write(f"freeze {self.convert('fptosi', x, 'int64')}"), "int64"), dtype)

    def _intrinsic(self, name: str, x: Vector, *others: Vector | float) -> Vector:
        rest = [other if isinstance(other, Vector) else constant(other, x.dtype) for other in others]
        return Vector(self.call(x.type, f"llvm.{name}.{suffix(x.dtype)}", x, *rest), x.dtype)

    def _polynomial(self, x: Vector, *coefficients: float) -> Vector:
        total = constant(coefficients[-1], x.dtype)
        for coefficient in reversed(coefficients[:-1]):
            total = self._intrinsic("fmuladd", total, x, coefficient)
        return total

    def _exponential(self, x: Vector) -> tuple[Vector, Vector]:
        """e^x = 2s(1 + p), where s is a power of two and p is the Taylor series of the rest. Returns s and p."""
        shifted = self._intrinsic("fmuladd", x, 1 / math.log(2), _ROUNDER)
        power, high = self.binary("fsub", shifted, _ROUNDER), 0.693359375
        rest = self._intrinsic("fmuladd", power, high - math.log(2), self._intrinsic("fmuladd", power, -high, x))
        series = self._polynomial(rest, *(1 / math.factorial(k) for k in range(2, 8)))
        exponent = self.binary("shl", self.binary("add", self.convert("bitcast", shifted, "int32"), 126), 23)
        series = self._intrinsic("fmuladd", self.binary("fmul", rest, rest), series, rest)
        return self.convert("bitcast", exponent, "float32"), series

    def _exp(self, x: Vector) -> Vector:
        """Results that would be subnormal are 0."""
        scale, series = self._exponential(self.where(self.binary("fcmp ogt", x, 89), 89, x))
        half = self._intrinsic("fmuladd", scale, series, scale)
        return self.where(self.binary("fcmp olt", x, -86.9), 0, self.binary("fadd", half, half))

    def _half_expm1(self, x: Vector) -> Vector:
        """For x between -80 and 80."""
        scale, series = self._exponential(x)
        return self._intrinsic("fmuladd", scale, series, self.binary("fsub", scale, 0.5))

    def _expm1(self, x: Vector) -> Vector:
        half = self._half_expm1(self._extreme("maximum", self._extreme("minimum", x, 89), -80))
        return self.binary("fadd", half, half)

    def _tanh(self, x: Vector) -> Vector:
        """Precise near 0, and rounded correctly near 1, where the density of a squashed Gaussian is sensitive."""
        size = self._intrinsic("fabs", x)
        size = self.where(self.binary("fcmp ogt", size, 10), 10, size)
        half, one = self._half_expm1(self.binary("fadd", size, size)), constant(1, x.dtype)
        gap = self.binary("fdiv", one, self.binary("fadd", half, 1))
        is_small = self.binary("fcmp olt", half, 1)
        result = self.where(is_small, self.binary("fmul", half, gap), self.binary("fsub", one, gap))
        return self._intrinsic("copysign", result, x)

    def _log(self, x: Vector) -> Vector:
        """x = 2^k m, with m near 1, and log m = 2 artanh((m - 1) / (m + 1))."""
        is_tiny = self.binary("fcmp olt", x, 2.0**-126)
        word = self.convert("bitcast", self.where(is_tiny, self.binary("fmul", x, 2.0**23), x), "int32")
        power = self.binary("ashr", self.binary("sub", word, 0x3F3504F3), 23)
        rest = self.convert("bitcast", self.binary("sub", word, self.binary("shl", power, 23)), "float32")
        ratio = self.binary("fdiv", self.binary("fsub", rest, 1), self.binary("fadd", rest, 1))
        series = self._polynomial(self.binary("fmul", ratio, ratio), *(2 / k for k in range(1, 10, 2)))
        power = self.cast(self.where(is_tiny, self.binary("sub", power, 23), power), "float32")
        result = self._intrinsic("fmuladd", power, math.log(2), self.binary("fmul", ratio, series))
        for test, bound, special in (("oeq", math.inf, math.inf), ("oeq", 0, -math.inf), ("ult", 0, math.nan)):
            result = self.where(self.binary(f"fcmp {test}", x, bound), special, result)
        return result

    def _from_c_library(self, name: str, *arguments: Vector) -> Vector:
        """One lane at a time, in double precision."""
        doubles, result = [self.cast(x, "float64") for x in arguments], Vector("poison", "float64")
        for lane in range(LANES):
            value = self.call(
                "double", name, *(f"double {self.write(f'extractelement {x}, i32 {lane}')}" for x in doubles)
            )
            result = Vector(self.write(f"insertelement {result}, double {value}, i32 {lane}"), "float64")
        return self.cast(result, arguments[0].dtype)

    def _compare(self, op: str, a: Vector, b: Vector | float) -> Vector:
        floats, signed, unsigned = _COMPARISONS[op]
        return self.binary(
            f"fcmp {floats}" if a.is_float else f"icmp {unsigned if a.dtype in _UNSIGNED else signed}", a, b
        )

    def _extreme(self, op: str, a: Vector, b: Vector | float) -> Vector:
        """As in torch, NaN wins."""
        b = b if isinstance(b, Vector) else constant(b, a.dtype)
        keeps = self._compare("lt", *((b, a) if op == "maximum" else (a, b)))
        return self.where(self.binary("or", keeps, self.binary("fcmp uno", a, a)) if a.is_float else keeps, a, b)

    def apply(self, op: str, dtype: str, *arguments: Vector) -> Vector:
        x = arguments[0]
        singles: dict[str, Callable[[Vector], Vector]] = {
            "exp": self._exp, "expm1": self._expm1, "log": self._log, "tanh": self._tanh,
        }  # fmt: skip
        if op in ("add", "sub", "mul", "div", "and", "or", "xor", "lshr"):
            return self.binary("f" * x.is_float + op, *arguments)
        if op in _COMPARISONS:
            return self._compare(op, *arguments)
        if op in ("maximum", "minimum"):
            return self._extreme(op, *arguments)
        if op in _INTRINSICS:
            return self._intrinsic(_INTRINSICS[op], x)
        if op in ("where", "cast"):
            return self.where(*arguments) if op == "where" else self.cast(x, dtype)
        return singles[op](x) if op in singles and dtype == "float32" else self._from_c_library(op, *arguments)
