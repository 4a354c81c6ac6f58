"""Work that began before the shipped settings changed goes on with the settings that it began with."""

import contextlib
import dataclasses
from collections.abc import Callable

from rl_zoo.config.run_config import EDITION, RunConfig
from rl_zoo.core.errors import ZooError
from rl_zoo.experiment.resolution.resolve import Request, Say, resolve
from rl_zoo.runs.run_dir import RunDir


def edition_of(run: RunDir) -> int:
    return int(run.record()["config"].get("edition", 1))


def kept_settings(subject: str) -> str:
    return f"{subject} began before the shipped settings changed, and keeps the earlier ones."


def as_begun(request: Request, has_begun: Callable[[RunConfig], object], say: Say) -> Request:
    """The request in the latest edition under which `has_begun` finds its work, or else as it is."""
    for edition in reversed(range(1, EDITION)):
        earlier = dataclasses.replace(request, edition=edition)
        with contextlib.suppress(ZooError):
            # The earlier one first, as it is rarely found and the present one may have to make an env.
            if has_begun(config := resolve(earlier, lambda _: None)) and not has_begun(
                resolve(request, lambda _: None)
            ):
                say(kept_settings(f"{config.algo} on {config.env_name}"))
                return earlier
    return request
