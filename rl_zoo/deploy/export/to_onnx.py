"""An export in ONNX, which takes batches."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from rl_zoo.core.errors import ZooError, describe
from rl_zoo.deploy.export.check import Episode, Player, batch_of
from rl_zoo.deploy.export.controller import Controller
from rl_zoo.deploy.export.loops import plain_operations

OPSET = 17
# The node that fails on such an input, whose name onnxruntime puts in its message.
_GUARD = "an input is NaN or infinite"


@contextlib.contextmanager
def _output_dropped() -> Iterator[None]:
    """When an export fails, torch's C++ code prints the whole graph."""
    saved = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


class _Guarded(torch.nn.Module):
    """ONNX has no assertion, but a runtime refuses an index that is out of range."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        first, *others = self.controller(*tensors)
        floats = [x for x in tensors[: len(self.controller.inputs)] if x.is_floating_point()]
        if not floats:
            return first, *others
        n_bad = torch.stack([(x * 0 != 0).long().sum() for x in floats]).sum()
        return first + torch.zeros(1, dtype=first.dtype).index_select(0, n_bad[None])[0], *others


class OnnxExport:
    def __init__(self, controller: Controller, name: str) -> None:
        self.controller, content = controller, io.BytesIO()
        inputs = [port.name for port in (*controller.inputs, *controller.states)]
        outputs = [*(port.name for port in controller.outputs), *(f"next_{port.name}" for port in controller.states)]
        try:
            with _output_dropped(), warnings.catch_warnings(), plain_operations():
                warnings.simplefilter("ignore")
                torch.onnx.export(
                    _Guarded(controller).eval(),
                    tuple(controller.examples()),
                    content,  # type: ignore[arg-type]
                    input_names=inputs,
                    output_names=outputs,
                    dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
                    opset_version=OPSET,
                    dynamo=False,
                )
        except RuntimeError as error:
            raise ZooError(f"This policy uses something that ONNX can't express: {describe(error)[:300]}") from None
        self.model = onnx.load_from_string(content.getvalue())
        for node in [
            node for node in self.model.graph.node if node.op_type == "Gather" and "controller" not in node.name
        ]:
            node.name = f"{_GUARD} ({node.name})"

    @contextlib.contextmanager
    def player(self, episodes: list[Episode]) -> Iterator[Player]:
        controller = self.controller
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), providers=["CPUExecutionProvider"])

        def play(episode: Episode) -> Iterator[list[np.ndarray]]:
            # Two rows, to check a batch of another size than the one that was traced.
            state = {port.name: port.zeros().repeat(2, axis=0) for port in controller.states}
            for step in episode:
                feed = {name: x.repeat(2, axis=0) for name, x in batch_of(controller, step).items()} | state
                outputs = session.run(None, {part.name: feed[part.name] for part in session.get_inputs()})
                state = dict(zip(state, outputs[len(controller.outputs) :], strict=True))
                yield [part[1] for part in outputs[: len(controller.outputs)]]

        yield play

    def usage(self) -> list[str]:
        controller, lines = self.controller, []
        following = [port._replace(name=f"next_{port.name}") for port in controller.states]
        for title, ports in (
            ("Input", controller.inputs + controller.states),
            ("Output", controller.outputs + following),
        ):
            lines += [f"{title} {x.name}: {x.dtype} ({', '.join(['batch', *map(str, x.shape)])})" for x in ports]
        if names := ", ".join(port.name for port in controller.states):
            lines.append(f"Start each episode with zeros for {names}. Then feed back each next_ output.")
        return lines

    def content(self, about: list[str], episodes: list[Episode]) -> bytes:
        self.model.doc_string = "\n".join(about)
        return bytes(self.model.SerializeToString())
