"""Making an export, checking it, and writing it with what its user must know."""

import contextlib
import re
from pathlib import Path

from rl_zoo.algos.table import uses_masks
from rl_zoo.config.imports import import_object
from rl_zoo.config.settings import components
from rl_zoo.core import files
from rl_zoo.core.errors import ZooError
from rl_zoo.deploy.export.check import check, live_play
from rl_zoo.deploy.export.controller import Controller
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.agent import Agent
from rl_zoo.report.tables import number_text
from rl_zoo.runs.scores import Scores

# By the file's suffix. Only ONNX needs an extra.
FORMATS = {".onnx": "to_onnx.OnnxExport", ".h": "to_c.CExport", ".py": "to_numpy.NumpyExport"}


def _origin(agent: Agent) -> str:
    config, scores = agent.config, Scores.read_if_sound(agent.run)
    name = "/".join(agent.path.resolve().parts[-3 if agent.run.exists() else -1 :])
    text = f"From {name}: {config.algo} on {config.env_name}."
    if scores is None or scores.model != agent.path.name:
        return f"{text} That model has no saved score."
    count = scores.count_text(scores.validation_set)
    return f"{text} Its mean return is {number_text(scores.validation_return)}, over {count}."


def _left_outside(agent: Agent, controller: Controller) -> list[str]:
    """The wrapper that can't go inside, and all those between it and the env."""
    settings, blocker = agent.config.hyperparams, controller.blocker
    of_env, of_vec = components(settings, "env_wrapper"), components(settings, "vec_env_wrapper")
    named = [f"{path}{f' with {given}' if given else ''}" for path, given in (*of_env, *of_vec)]
    if blocker is None:
        return []
    places = [
        k for k, (path, _) in enumerate((*of_env, *of_vec)) if re.split("[.:]", path)[-1] == type(blocker).__name__
    ]
    if places:
        return named[: places[-1] + 1]
    is_of_env = controller.source is not None
    kept = {type(layer).__name__ for layer in controller.wrappers}
    below = [x for x, (path, _) in zip(named, of_env, strict=False) if re.split("[.:]", path)[-1] not in kept]
    return (below if is_of_env else named) or [type(blocker).__name__]


def export(agent: Agent, path: Path, leaves_outside: bool) -> str:
    """Write the file. Returns how to use it, which the file says too.

    :param leaves_outside: whether the user will apply the wrappers that it can't hold
    """
    config, kind = agent.config, import_object(f"{__package__}.{FORMATS[path.suffix.lower()]}")
    with contextlib.closing(agent.make_env()) as env:
        agent.model.policy.set_training_mode(False)
        controller = Controller(agent.model.policy, env, uses_masks(config))
        if (outside := _left_outside(agent, controller)) and not leaves_outside:
            raise ZooError(
                f"An export can't hold {outside[-1]}, so it would act on other observations than the env's. "
                "If you will apply that wrapper yourself, add --leave-wrappers-outside."
            )
        written = kind(controller, re.sub(r"\W|^(?=\d)", "_", path.stem, flags=re.ASCII))
        episodes = live_play(agent, env, controller)
    with written.player(episodes) as player:
        verdict = check(controller, player, episodes)
    about = [_origin(agent), *written.usage(), *(f"You must still apply: {name}" for name in outside)]
    about += ["No wrapper is needed: feed the env's observation as it is."] * (not outside)
    if arguments := config.hyperparams.get("env_kwargs"):
        about.append(f"The env was made with {arguments}.")
    if not family_of(config.env).plays_deterministically:
        about.append("The file takes the likeliest action, whereas evaluation on this env samples actions.")
    files.write_bytes(path, written.content([*about, verdict], episodes))
    return "\n".join([*about, verdict])
