"""Running a function once on torch, and noting each operation that reaches the dispatcher, gradients included."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from rl_zoo.compiler import noise
from rl_zoo.compiler.errors import place_of, refusal
from rl_zoo.compiler.foreign import binder
from rl_zoo.compiler.graph import Array, Graph
from rl_zoo.compiler.layout import Layout
from rl_zoo.compiler.reads import Reads
from rl_zoo.compiler.rules import RULES, NoRule
from rl_zoo.compiler.tensors import Tensors, dtype_of
from rl_zoo.compiler.variables import Variable
from rl_zoo.engine.jit import Kernel, aligned_zeros
from rl_zoo.engine.programs.program import Program, call

_thread = threading.local()
# Their results depend on no tensor's values, so they are constants.
_CONSTANT = {
    "zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "zero_",
    "fill_", "scalar_tensor", "arange", "linspace", "eye", "lift_fresh", "lift_fresh_copy",
}  # fmt: skip
# These take a changing number as a tensor, with the same result.
_TAKE_VARIABLES = {"add", "sub", "rsub", "mul", "div", "truediv", "rdiv", "rtruediv", "radd", "rmul", "clamp", "clip"}
_TAKE_VARIABLES |= {"lt", "le", "gt", "ge", "iadd", "isub", "imul", "itruediv", "idiv"}
_LISTS_TO_TENSORS = {"tensor", "as_tensor", "new_tensor"}


def current_recorder() -> "Recorder | None":
    return getattr(_thread, "recorder", None)


def preset(owner: object, name: str) -> None:
    """A recording need not watch this attribute, as its function sets it before reading it."""
    if (recorder := current_recorder()) is not None:
        recorder.reads.preset.add((id(owner), name))


def _mapped(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Far quicker than torch's `tree_map`, for the arguments of an operation."""
    if isinstance(value, Tensor):
        return function(value)
    return [_mapped(function, part) for part in value] if isinstance(value, list | tuple) else value


def _tensors_in(values: Sequence[Any]) -> list[Tensor]:
    found: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors_in(value)
    return found


class _Facts(NamedTuple):
    name: str
    tags: frozenset[torch.Tag]
    is_view: bool
    # The position and the name of each argument that it writes to.
    written: tuple[tuple[int, str], ...]


@functools.cache
def _facts_of(operation: Any) -> _Facts:
    name, tags, arguments = operation.overloadpacket.__name__, frozenset(operation.tags), operation._schema.arguments
    written = tuple((k, part.name) for k, part in enumerate(arguments) if part.alias_info and part.alias_info.is_write)
    return _Facts(name, tags, (operation.is_view and name != "lift_fresh") or torch.Tag.inplace_view in tags, written)


class _Functions(TorchFunctionMode):
    """What must be seen above the dispatcher."""

    def __init__(self, recorder: "Recorder") -> None:
        super().__init__()
        self.recorder = recorder

    def _without_variables(self, name: str, args: Any, kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if {Variable, list, tuple}.isdisjoint(map(type, given)):
            return args, kwargs
        other = next((part for part in given if isinstance(part, Tensor)), None)
        if name.strip("_") in _TAKE_VARIABLES and other is not None and other.is_floating_point():  # noqa: SIM102
            if kwargs.keys() <= {"min", "max", "other"} and any(type(part) is Variable for part in given):
                number = functools.partial(self.recorder.number, dtype=other.dtype)
                return tree_map(lambda x: number(x) if isinstance(x, int | float | np.number) else x, (args, kwargs))
        if not any(type(part) is Variable for part in tree_leaves(given)):
            return args, kwargs
        return tree_map(lambda x: x.fixed() if type(x) is Variable else x, (args, kwargs))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        args, kwargs = self._without_variables(name, args, kwargs or {})
        if name == "item":
            # It can then be logged or computed with. A use that needs the very number is refused later.
            return args[0].detach().reshape(())
        if name == "one_hot" and (count := kwargs.get("num_classes", [*args, -1][1])) > 0:
            with self.recorder.unseen():
                self.recorder.tensors.read(args[0]).checked(count)
            return (args[0].unsqueeze(-1) == torch.arange(count)).long()
        if name in _LISTS_TO_TENSORS and isinstance(args[-1], list | tuple) and _tensors_in(args[-1]):
            raise refusal(f"calls {name} on a list of tensors. torch.stack can be compiled")
        return function(*args, **kwargs)


class Recorder(TorchDispatchMode):
    rules = RULES

    def __init__(self, reads: Reads, source: noise.Source) -> None:
        super().__init__()
        self.graph, self.reads, self.source = Graph(), reads, source
        self.tensors = Tensors(self.graph)
        # The arrays that Python fills before each run, and how.
        self.draws: list[tuple[np.ndarray, Callable[[], object]]] = []
        self.numbers: list[tuple[np.ndarray, Callable[[], float]]] = []
        self.key: np.ndarray | None = None
        # Those that numpy fills are all of the kind of the first, and the other kind is worked out from that.
        self.from_numpy: list[np.ndarray] = []
        self._n_random, self.is_normal = 0, False
        # The operations that torch runs within the program, and whether one of them draws random numbers.
        self.foreign: list[str] = []
        self.draws_on_torch = False
        # What is to be done once the function has returned or raised.
        self.cleanup = contextlib.ExitStack()
        self.steps: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch would import its own compiler, which takes seconds."""
        return False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        # Fused kernels of torch's would hide operations that have rules.
        with self.cleanup, sdpa_kernel(SDPBackend.MATH), _Functions(self), self:
            self.cleanup.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
            self.cleanup.callback(setattr, _thread, "recorder", None)
            self.cleanup.callback(Distribution.set_default_validate_args, Distribution._validate_args)
            torch._C._set_mkldnn_enabled(False)
            Distribution.set_default_validate_args(False)
            _thread.recorder = self
            preset(Distribution, "_validate_args")
            yield

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """For the compiler's own use of torch."""
        was_paused = self.reads.pause(True)
        try:
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                yield
        finally:
            self.reads.pause(was_paused)

    def number(self, value: Any, dtype: torch.dtype) -> Tensor:
        """A tensor that follows a Variable, or that holds a plain number."""
        if type(value) is not Variable:
            return torch.full((), value, dtype=dtype)
        with self.unseen():
            tensor = torch.full((), value.compute(), dtype=dtype)
            self.numbers.append((tensor.numpy(), value.compute))
        return tensor

    def _noise(self, like: Tensor, is_normal: bool = False) -> Tensor:
        self.is_normal |= is_normal and self.source == "numpy" and not self.from_numpy
        if is_normal != self.is_normal:
            if is_normal:
                return noise.box_muller(self._noise, like)
            return (0.5 + 0.5 * torch.erf(self._noise(like, True) * 0.5**0.5)).clamp(min=1e-7)
        with self.unseen():
            if self.source == "numpy":
                examples = np.random.default_rng(len(self.from_numpy)).uniform(0.01, 0.99, like.shape)
                self.from_numpy.append(np.array(examples, np.float32))
                return torch.from_numpy(self.from_numpy[-1])
            self.key = np.full(1, np.pi) if self.key is None else self.key
            layout, words = Layout.dense(like.shape)._replace(offset=self._n_random), self.key.view(np.int32)
            self._n_random += layout.size
            bits = noise.hashed(layout.positions().astype(np.uint32), tuple(words.view(np.uint32)), np.uint32)
            tensor = torch.from_numpy(((bits.astype(np.float32) + 0.5) * np.float32(2**-23)).reshape(like.shape))
            keys: Any = tuple(self.graph.memory(words).narrow(0, k).reshape() for k in range(2))
            bits = noise.hashed(self.graph.positions(layout).cast("int32"), keys, int)
            self.tensors.write(tensor, (bits.cast("float32") + 0.5) * 2.0**-23, is_new=True)
        return tensor

    def _draw(self, operation: Any, name: str, args: Any, kwargs: Any) -> Any:
        if kwargs.pop("generator", None) is not None:
            raise refusal("draws from a generator of its own")
        if self.source == "torch" and name in ("normal_", "randn", "randn_like"):
            result = operation(*args, **kwargs)
            with self.unseen():
                drawn = result.clone(memory_format=torch.contiguous_format)
                self.draws.append((drawn.numpy(), functools.partial(drawn.normal_, *args[1:])))
                self.tensors.write(result, self.tensors.read(drawn), is_new=name != "normal_")
            return result
        if name not in noise.DISTRIBUTIONS or kwargs.get("dtype") not in (None, torch.float32):
            return NotImplemented
        with self:
            return noise.DISTRIBUTIONS[name](self._noise, *args, **kwargs)

    def _leave_to_torch(
        self, operation: Any, args: Any, kwargs: Any, written: list[Tensor], fresh: list[Tensor]
    ) -> list[Array]:
        """Returns the written tensors' values, and then the fresh ones'."""
        given, outputs = _tensors_in([*args, *kwargs.values()]), [*written, *fresh]
        inputs = [self.tensors.read(tensor).copy() for tensor in given]
        label = f"{_facts_of(operation).name} ({place_of().rstrip(',')})".removesuffix(" (it)")
        bind = binder(operation, (args, kwargs), written, lambda: self.foreign.append(label))
        is_random = torch.Tag.nondeterministic_seeded in operation.tags
        self.draws_on_torch |= is_random
        kinds = [(tuple(tensor.shape), dtype_of(tensor)) for tensor in outputs]
        return self.graph.call(("torch", len(self.graph.nodes)), bind, inputs, kinds, has_effects=is_random)

    def _by_rule(self, operation: Any, name: str, args: Any, kwargs: Any, results: list[Any]) -> list[Array | None]:
        given = _tensors_in([*args, *kwargs.values()])
        is_constant = name in _CONSTANT and not (name == "fill_" and len(given) > 1)
        if is_constant or name.startswith(("empty", "new_empty")):
            values = results[0].detach().numpy() if is_constant else np.zeros(1)
            is_uniform = values.size and (values == values.flat[0]).all()
            return [self.graph.constant(values.flat[0] if is_uniform else values, dtype_of(results[0]))]
        rule = self.rules.get("copy" if name == "fill_" else name.removesuffix("_"))
        takes_empty = name in ("cat", "native_batch_norm_backward")
        if rule is None or not (takes_empty or all(tensor.numel() for tensor in given)):
            raise NoRule
        read: Callable[[Tensor], Array] = self.tensors.read
        keeps_types = name.startswith(("where", "masked_fill", "logical", "copy"))
        if torch.Tag.pointwise in _facts_of(operation).tags and not keeps_types:
            is_test = results[0].dtype == torch.bool and len(args) == 2
            dtype = dtype_of(torch.empty(0, dtype=torch.result_type(*args)) if is_test else results[0])
            if is_test or dtype != "bool":
                read = lambda tensor: self.tensors.read(tensor).cast(dtype)  # noqa: E731
        try:
            values = rule(*_mapped(read, args), **{key: _mapped(read, value) for key, value in kwargs.items()})
        except (TypeError, ZeroDivisionError):  # An overload with other arguments.
            raise NoRule from None
        return list(values) if isinstance(values, tuple) else [values]

    def _note(self, operation: Any, args: Any, kwargs: Any) -> Any:
        name, tags, *_ = facts = _facts_of(operation)
        if torch.Tag.nondeterministic_seeded in tags:
            if (result := self._draw(operation, name, args, kwargs)) is not NotImplemented:
                return result
        elif name == "_local_scalar_dense":
            if not self.tensors.read(args[0]).node.is_static:
                raise refusal("needs a tensor's value in Python, as `if` and `float` do")
            return operation(*args)
        elif torch.Tag.dynamic_output_shape in tags and not (
            name == "index" and all(x is None or x.dtype != torch.bool for x in args[1])
        ):
            raise refusal(f"calls {name} with a result whose size depends on the data")
        written = _tensors_in([args[k] if k < len(args) else kwargs.get(key) for k, key in facts.written])
        for tensor in _tensors_in(args[3:5]) if name == "native_batch_norm" else written:
            self.tensors.keep_contents(tensor)
        result = operation(*args, **kwargs)
        results = list(result) if isinstance(result, tuple | list) else [result]
        storages = [tensor.untyped_storage() for tensor in _tensors_in([*args, *kwargs.values()])]
        fresh = [x for x in _tensors_in(results) if name == "lift_fresh" or x.untyped_storage() not in storages]
        if name == "_is_all_true":
            # torch.distributions checks its arguments with this. A NaN shows in the losses all the same.
            self.tensors.write(result, self.graph.constant(True, "bool"), is_new=True)
        elif any(tensor.numel() for tensor in (*written, *fresh)):
            try:
                pairs = zip(results, self._by_rule(operation, name, args, kwargs, results), strict=False)
            except NoRule:
                values = self._leave_to_torch(operation, args, kwargs, written, fresh)
                pairs = zip([*written, *fresh], values, strict=True)
            for tensor, value in pairs:
                if tensor is not None and value is not None and tensor.numel():
                    self.tensors.write(tensor, value, is_new=any(tensor is part for part in fresh))
        return result

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _facts_of(operation).is_view:
            return operation(*args, **(kwargs or {}))
        was_paused = self.reads.pause(True)
        try:
            with torch._C.DisableTorchFunction():
                return self._note(operation, args, dict(kwargs or {}))
        finally:
            self.reads.pause(was_paused)

    def run_kernel(
        self, kernel: Kernel[..., None], first: int, inputs: Sequence[Tensor], shapes: Sequence[Any]
    ) -> list[Tensor]:
        """Call a kernel on a number, float32 inputs and results of those shapes, as one operation."""
        with self.unseen():
            all_shapes = [*(tensor.shape for tensor in inputs), *shapes]

            def bind(*memories: np.ndarray) -> Program:
                pairs = zip(memories, all_shapes, strict=True)
                return call(kernel, first, *(part[: int(np.prod(shape))].reshape(shape) for part, shape in pairs))

            results = [torch.from_numpy(aligned_zeros(*shape)) for shape in shapes]
            bind(*(tensor.detach().contiguous().numpy().ravel() for tensor in (*inputs, *results)))()
            given = [self.tensors.read(tensor).contiguous() for tensor in inputs]
            values = self.graph.call(kernel.name, bind, given, [(tuple(shape), "float32") for shape in shapes])
            for tensor, value in zip(results, values, strict=True):
                self.tensors.write(tensor, value, is_new=True)
        return results


def unrecorded() -> contextlib.AbstractContextManager[None]:
    """For work that has no bearing on what a recording under way computes."""
    recorder = current_recorder()
    return recorder.unseen() if recorder else contextlib.nullcontext()


def as_scalar(value: Any, device: torch.device) -> Tensor:
    """A tensor or a number, which may be a Variable, as a float32 tensor with no dimensions."""
    if isinstance(value, Tensor):
        return value.reshape(()).float()
    recorder = current_recorder()
    return recorder.number(value, torch.float32) if recorder else torch.tensor(float(value), device=device)
