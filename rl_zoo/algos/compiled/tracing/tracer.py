"""Running a network once, and noting each thing that it asks of torch.

Where a module does something that has no reader, all that it added to the graph is taken back, and torch runs it. If it
can't be cut out like that, the same is tried with the module around it.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from rl_zoo.algos.compiled.tracing.builder import GraphBuilder, Places, Unreadable
from rl_zoo.algos.compiled.tracing.readers import DESCRIBING, FUNCTIONS, MODULES, REARRANGING
from rl_zoo.algos.compiled.tracing.settings import Probe, probes_of, state_of
from rl_zoo.algos.compiled.tracing.torch_layer import GradientOf, TorchLayer
from rl_zoo.core.errors import describe
from rl_zoo.core.libraries import is_library
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.engine.nn.graph import Graph, Slot
from rl_zoo.engine.nn.layers.foreign import FOREIGN

# From a batch of rows to the network's outputs.
Forward = Callable[[Tensor], Sequence[Tensor]]


@contextlib.contextmanager
def left_unchanged(root: nn.Module) -> Iterator[None]:
    """Undo what forward passes do to running statistics, to the modules' attributes, and to the random generators."""
    buffers = [(buffer, buffer.clone()) for buffer in root.buffers()]
    owners = [vars(module) for module in root.modules() if not is_library(type(module).__module__)]
    nested = [value for owner in owners for value in owner.values() if type(value) in (list, dict)]
    containers = [(container, copy.copy(container)) for container in (*owners, *nested)]
    try:
        with random_state_kept():
            yield
    finally:
        for container, content in containers:
            container.clear()
            container.extend(content) if isinstance(container, list) else container.update(content)
        for buffer, content in buffers:
            buffer.detach().copy_(content)


@dataclass
class _Call:
    """A module's forward pass that is under way, and how far the trace had come before it."""

    module: nn.Module | None
    arguments: Any = None
    places: Any = None
    n_nodes: int = 0
    state: object = None
    probes: list[Probe] = field(default_factory=list)
    inner_probes: list[Probe] = field(default_factory=list)
    problem: str | None = None


@dataclass
class Trace:
    graph: Graph
    torch_layers: list[TorchLayer]
    probes: list[Probe]


class _Tracer(TorchFunctionMode):
    def __init__(self, n_samples: int, gradient_of: GradientOf | None) -> None:
        super().__init__()
        self.builder, self.gradient_of = GraphBuilder(n_samples), gradient_of
        # By id, with the tensor itself, so that its id is not used again.
        self.known: dict[int, tuple[Tensor, Places]] = {}
        self.calls = [_Call(None)]
        self.torch_layers: dict[int | None, TorchLayer] = {}

    def places(self, values: Any) -> Any:
        return tree_map(lambda value: self.known[id(value)][1] if id(value) in self.known else value, values)

    def remember(self, results: Any, places: Any) -> None:
        for tensor, found in zip(tree_leaves(results), tree_leaves(places), strict=True):
            if tensor.dtype != torch.float32 or tensor.shape != found.shape or not isinstance(found, Places):
                raise Unreadable("it works on other numbers than the batch's float32")
            self.known[id(tensor)] = (tensor, found)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with torch._C.DisableTorchFunction():
                yield
        except Exception as error:  # A reader may also get arguments that it does not know.
            call = self.calls[-1]
            call.problem = call.problem or (str(error) if isinstance(error, Unreadable) else describe(error))

    def _read_function(self, function: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = self.places((args, kwargs))
        if function in FUNCTIONS:
            # Under `no_grad`, a result passes no gradient back.
            result = FUNCTIONS[function](self.builder, *args, **kwargs)
            return result if torch.is_grad_enabled() else self.builder.detached(result)
        if function not in REARRANGING or any(isinstance(part, Tensor) for part in tree_leaves((args, kwargs))):
            raise Unreadable(f"it calls {getattr(function, '__name__', function)}")
        args, kwargs = tree_map(lambda x: torch.from_numpy(x.copy()) if isinstance(x, Places) else x, (args, kwargs))
        return tree_map(Tensor.numpy, function(*args, **kwargs))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        is_switch = function is torch._C._set_grad_enabled
        if not (self.calls[-1].problem or is_switch or function in DESCRIBING):
            with self._reading():
                self.remember(result, self._read_function(function, args, kwargs or {}))
        return result

    def enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        outer = self.calls[-1]
        call = _Call(
            module, (args, kwargs), self.places((args, kwargs)), len(self.builder.nodes), problem=outer.problem
        )
        self.calls.append(call)
        if not call.problem:
            with self._reading():
                call.probes = probes_of(module)
                call.state = state_of(module, call.probes)
        if _class_path(module) in MODULES:
            call.problem = "it is read as a whole"

    def leave(self, module: nn.Module, args: Any, kwargs: Any, result: Any) -> None:
        call = self.calls.pop()
        if self.calls[-1].problem:
            return
        with self._reading():
            if reader := MODULES.get(_class_path(module)):
                with contextlib.suppress(Unreadable):
                    places = reader(self.builder, module, *call.places[0], **call.places[1])
                    places = places if torch.is_grad_enabled() else tree_map(self.builder.detached, places)
                    self.remember(result, places)
                    call.problem, call.state = None, state_of(module, call.probes)
            is_whole = all(id(part) in self.known for part in tree_leaves(result) if isinstance(part, Tensor))
            if call.problem or not is_whole or call.state != state_of(module, call.probes):
                del self.builder.nodes[call.n_nodes :]
                self._leave_to_torch(call, module, result)
            else:
                self.calls[-1].inner_probes += call.probes + call.inner_probes

    def _leave_to_torch(self, call: _Call, module: nn.Module, result: Any) -> None:
        builder, (given, structure), outputs = self.builder, tree_flatten(call.arguments), tree_leaves(result)
        inputs = {index: part for index, part in enumerate(tree_leaves(call.places)) if isinstance(part, Places)}
        is_batch = [np.shape(part)[:1] == (builder.n_samples,) for part in (*inputs.values(), *outputs)]
        if not (inputs and outputs and all(is_batch) and torch.is_grad_enabled()):
            raise Unreadable(f"its {type(module).__name__} can't run apart, and {call.problem or 'it keeps state'}")

        def run(tensors: list[Tensor]) -> list[Tensor]:
            values = dict(enumerate(given)) | dict(zip(inputs, tensors, strict=True))
            args, kwargs = tree_unflatten(list(values.values()), structure)
            return tree_leaves(module(*args, **kwargs))

        widths = [part[0].numel() for part in outputs]
        layer = TorchLayer(module, run, [part.shape[1:] for part in inputs.values()], sum(widths), self.gradient_of)
        self.torch_layers[layer.address] = layer
        joined = np.concatenate([part.reshape(builder.n_samples, -1) for part in inputs.values()], axis=1)
        parts = np.split(builder.apply(FOREIGN, joined, (sum(widths),), state=layer.address), np.cumsum(widths)[:-1], 1)
        self.remember(outputs, [part.reshape(tensor.shape) for part, tensor in zip(parts, outputs, strict=True)])


def _class_path(module: nn.Module) -> str:
    return f"{type(module).__module__}.{type(module).__name__}"


def _check_not_shared(graph: Graph, torch_layers: list[TorchLayer]) -> None:
    """Such a layer sets its weights' gradients, and can't add to another's."""
    native = [node.fields[name] for node in graph.nodes for name in ("weight", "bias") if name in node.fields]
    foreign = [part.data_ptr() for layer in torch_layers for part in layer.module.parameters()]
    if len(set(foreign)) < len(foreign) or not {array.ctypes.data for array in native}.isdisjoint(foreign):
        raise Unreadable("a module that only torch can run shares its weights")


def trace(root: nn.Module, forward: Forward, rows: np.ndarray, gradient_of: GradientOf | None) -> Trace:
    """What `forward` does with its modules in their present modes.

    :param root: holds all the modules that it calls
    """
    tracer, x, slot = _Tracer(len(rows), gradient_of), torch.tensor(rows), Slot(rows.shape[1])
    tracer.remember(x, tracer.builder.places(slot, rows.shape[1:]))
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(left_unchanged(root))
        for module in root.modules():
            cleanup.enter_context(module.register_forward_pre_hook(tracer.enter, with_kwargs=True))
            cleanup.enter_context(module.register_forward_hook(tracer.leave, with_kwargs=True))
        with torch.enable_grad(), tracer:
            outputs = forward(x)
    if problem := tracer.calls[0].problem:
        raise Unreadable(f"the network can't be read: {problem}")
    graph = Graph(slot, tracer.builder.nodes, [tracer.builder.slot(part) for part in tracer.places(list(outputs))])
    graph.fold_relus()
    torch_layers = [tracer.torch_layers[node.fields["state"]] for node in graph.nodes if node.layer is FOREIGN]
    _check_not_shared(graph, torch_layers)
    return Trace(graph, torch_layers, tracer.calls[0].inner_probes)
