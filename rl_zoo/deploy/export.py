"""Exporting an agent to ONNX, checked against the live agent before it is written."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from rl_zoo.algos.table import uses_masks
from rl_zoo.config.settings import components
from rl_zoo.core import files
from rl_zoo.core.errors import ZooError, describe
from rl_zoo.core.spaces import parts_of
from rl_zoo.deploy.graph import PolicyGraph, input_name
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.action_parts import ActionParts
from rl_zoo.experiment.agent import Agent

OPSET = 17
# Two envs, to check a batch of another size than the one that was traced.
CHECK_ENVS, CHECK_STEPS = 2, 250
TOLERANCE = 1e-3
# Rounding may tip a choice between two discrete actions of nearly equal worth.
MAX_TIPPED_SHARE = 0.005


class _LastObservation(VecEnvWrapper):
    """Keeps the last observation that passed."""

    def reset(self) -> Any:
        self.observation = self.venv.reset()
        return self.observation

    def step_wait(self) -> Any:
        self.observation, *rest = self.venv.step_wait()
        return self.observation, *rest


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


def _trace(graph: PolicyGraph) -> onnx.ModelProto:
    inputs, outputs = list(graph.examples), [*graph.actions, *(f"next_{name}" for name in graph.states)]
    content, was_validating = io.BytesIO(), torch.distributions.Distribution._validate_args
    # The checks of a distribution's arguments branch on data, which a graph can't hold.
    torch.distributions.Distribution.set_default_validate_args(False)
    # The fused kernel that transformer layers use in evaluation is no operation of ONNX.
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with _output_dropped(), warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                graph.eval(),
                tuple(map(torch.from_numpy, graph.examples.values())),
                content,  # type: ignore[arg-type]
                input_names=inputs,
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ZooError(f"This policy uses something that ONNX can't express: {describe(error)[:300]}") from None
    finally:
        torch.distributions.Distribution.set_default_validate_args(was_validating)
        torch.backends.mha.set_fastpath_enabled(was_fused)
    return onnx.load_from_string(content.getvalue())


def _as_received(graph: PolicyGraph, actions: np.ndarray) -> dict[str, np.ndarray]:
    """What the env gets for the live agent's actions, by the name of the output that should equal it."""
    convert = graph.convert
    actions = graph.rescaling.to_env(actions) if graph.rescaling else actions
    if not isinstance(convert, ActionParts):
        return {"action": actions if convert is None else np.array(list(map(convert, actions)))}
    rows = list(map(convert.split, actions))
    return {input_name("action", key): np.array([row[key] for row in rows]) for key in convert.parts}


def _compare(graph: PolicyGraph, ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> tuple[str, bool]:
    """How far apart the actions are in words, and whether that is close enough."""
    chosen = {input_name("action", key) for key, part in graph.action_parts.items() if part.start is not None}
    gaps, tipped, is_right = [], [], True
    for name, space in graph.actions.items():
        found, expected = (part[name].astype(float).reshape(len(part[name]), -1) for part in (ours, theirs))
        gap = np.abs(found - expected).max(axis=1)
        if isinstance(space, spaces.Box) and name not in chosen:
            gaps.append(gap)
            is_right &= gap.max() <= TOLERANCE * max(np.abs(expected).max(), 1)
        else:
            tipped.append(gap != 0)
    results = [f"the largest difference was {np.max(gaps):.1g}"] if gaps else []
    if tipped:
        differs = np.any(tipped, axis=0)
        results.append(f"{np.count_nonzero(differs)} actions differed{' in a discrete part' * bool(gaps)}")
        is_right &= differs.mean() <= MAX_TIPPED_SHARE
    return ", and ".join(results), bool(is_right)


def _check(model: onnx.ModelProto, graph: PolicyGraph, agent: Agent, env: VecEnv) -> str:
    """Let the live agent play, and give the file the same observations."""
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    if graph.layers:
        tap = graph.layers[0].venv = _LastObservation(graph.layers[0].venv)
    else:
        tap = env = _LastObservation(env)
    state = {name: zeros.repeat(env.num_envs, axis=0) for name, zeros in graph.states.items()}
    steps, ours, theirs = agent.play(env, deterministic=True), [], []
    for _ in range(CHECK_STEPS):
        feed = graph.as_declared(parts_of(tap.observation))
        if "action_mask" in graph.examples:
            feed["action_mask"] = np.stack(env.env_method("action_masks")).astype(bool).reshape(env.num_envs, -1)
        step = next(steps)
        for value in state.values():
            value[step.starts] = 0
        feed |= state
        outputs = session.run(None, {part.name: feed[part.name] for part in session.get_inputs()})
        state = dict(zip(state, outputs[len(graph.actions) :], strict=True))
        ours.append(outputs)
        theirs.append(step.actions)
    found = {name: np.concatenate([outputs[index] for outputs in ours]) for index, name in enumerate(graph.actions)}
    result, is_right = _compare(graph, found, _as_received(graph, np.concatenate(theirs)))
    if not is_right:
        raise ZooError(f"The export does not act as the live agent does ({result}), so it was not saved.")
    return f"Checked against the live agent on {env.num_envs * CHECK_STEPS} steps: {result}."


def _instructions(model: onnx.ModelProto, graph: PolicyGraph, agent: Agent) -> list[str]:
    config, lines = agent.config, []
    for title, values in (("Input", model.graph.input), ("Output", model.graph.output)):
        for value in values:
            kind = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            example = graph.examples.get(value.name.removeprefix("next_"))
            shape = graph.actions[value.name].shape or () if example is None else example.shape[1:]
            lines.append(f"{title} {value.name}: {kind} ({', '.join(['batch', *map(str, shape)])})")
    if graph.states:
        lines.append(f"Start each episode with zeros for {', '.join(graph.states)}. Then feed back each next_ output.")
    wrappers = components(config.hyperparams, "env_wrapper")
    wrappers += components(config.hyperparams, "vec_env_wrapper")[: graph.n_layers_left]
    lines += [f"You must still apply: {path}{f' with {given}' if given else ''}" for path, given in wrappers]
    if not wrappers:
        lines.append("No wrapper is needed: feed the env's observation as it is.")
    if arguments := config.hyperparams.get("env_kwargs"):
        lines.append(f"The env was made with {arguments}.")
    if not family_of(config.env).plays_deterministically:
        lines.append("The file takes the likeliest action, whereas evaluation on this env samples actions.")
    return lines


def export(agent: Agent, path: Path) -> str:
    """Write the file. Returns how to use it, which is also its doc string."""
    with contextlib.closing(agent.make_env(1 if family_of(agent.config.env).is_shared else CHECK_ENVS)) as env:
        graph = PolicyGraph(agent.model.policy, env, uses_masks(agent.config))
        model = _trace(graph)
        verdict = _check(model, graph, agent, env)
    model.doc_string = "\n".join([*_instructions(model, graph, agent), verdict])
    files.write_bytes(path, model.SerializeToString())
    return str(model.doc_string)
