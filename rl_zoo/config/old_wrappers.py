"""Wrappers as Gym, and Gymnasium before 1.0, spelt them."""

import functools
import re
from typing import Any

from rl_zoo.core.console import note
from rl_zoo.core.errors import BadValue

_WRAPPERS = "gymnasium.wrappers."
# Each wrapper had a module of its own. These modules are today's.
_OLD_MODULE = re.compile(
    r"gymnasium\.wrappers\.(?!(?:vector|common|rendering|utils|atari_preprocessing|array_conversion|\w+_to_\w+"
    r"|(?:transform|stateful)_(?:action|observation|reward))[.:])[a-z_]+[.:](?=[A-Z]\w*$)"
)
# The successor, and how it differs.
_RENAMED = {
    "FrameStack": ("FrameStackObservation", ""),
    "GrayScaleObservation": ("GrayscaleObservation", " It weighs the three colours a little differently."),
}
_RENAMED_ARGUMENTS = {
    "FrameStackObservation": {"num_stack": "stack_size"},
    "RecordEpisodeStatistics": {"deque_size": "buffer_length"},
    "TransformObservation": {"f": "func"},
    "TransformReward": {"f": "func"},
}
# Those whose successor would give the agent something else, or that have none.
_REMOVED = {
    "PixelObservationWrapper": f"Its successor is {_WRAPPERS}AddRenderObservation, with render_only for pixels_only "
    "and render_key for pixel_keys. With render_only, it gives the picture itself, not a dict that holds it.",
    "AutoResetWrapper": f"Its successor is {_WRAPPERS}Autoreset, which resets one step later. "
    "Leave it out: training resets each env by itself.",
    "EnvCompatibility": "The package shimmy wraps envs of the old Gym API.",
    "StepAPICompatibility": "The package shimmy wraps envs of the old Gym API.",
    "VectorListInfo": f"Its successor is {_WRAPPERS}vector.DictInfoToList, which is not for SB3's vector envs.",
}


def without_old_module(path: str) -> str:
    """`gymnasium.wrappers.time_limit.TimeLimit` as `gymnasium.wrappers.TimeLimit`."""
    return _OLD_MODULE.sub(_WRAPPERS, path)


def refuse_removed(path: str) -> None:
    if (name := path.removeprefix(_WRAPPERS)) != path and name in _REMOVED:
        raise BadValue(f"Gymnasium 1.0 removed {name}. {_REMOVED[name]}")


@functools.cache
def _announce(name: str) -> None:
    note(f"Gymnasium 1.0 renamed {name}: using {_WRAPPERS}{_RENAMED[name][0]}.{_RENAMED[name][1]}")


def upgrade_wrapper(path: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A wrapper's canonical path and its arguments, as today's Gymnasium takes them."""
    if not path.startswith(_WRAPPERS):
        return path, arguments
    name, arguments = path.rpartition(".")[2], dict(arguments)
    if name in _RENAMED:
        _announce(name)
        name = _RENAMED[name][0]
        path = _WRAPPERS + name
        # It saved memory, and changed no value.
        arguments.pop("lz4_compress", None)
    for old, new in _RENAMED_ARGUMENTS.get(name, {}).items():
        if old in arguments:
            arguments[new] = arguments.pop(old)
    if name == "ResizeObservation" and isinstance(shape := arguments.get("shape"), int | list):
        arguments["shape"] = (shape, shape) if isinstance(shape, int) else tuple(shape)
    return path, arguments
