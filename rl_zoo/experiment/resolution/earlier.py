"""Finding work that the same request began under another release, whose shipped settings were not today's.

A run stores the settings that came from our files. If the request, with those in place of today's, gives that very
run, then the user asked for the same thing.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.run_config import OPTIONS, RunConfig, Shipped
from rl_zoo.config.sections import release_digest
from rl_zoo.config.settings import flatten
from rl_zoo.core.errors import ZooError
from rl_zoo.experiment.loading.known import unknown_names
from rl_zoo.experiment.resolution.resolve import Request, Say, resolve, silent

# A run's record or a study's definition. Each holds its `config` and its `command`.
Stored = Mapping[str, Any]

_OWN_CONF = re.compile(r"\s--?conf\S*?[ =](?!\S*hyperparams/\w+\.yml)")


def is_of_first_release(stored: Stored) -> bool:
    return "shipped" not in stored["config"] and stored["config"].get("edition", 1) == 1


def _inferred(request: Request, today: RunConfig, stored: Stored) -> Shipped | None:
    """For the first two releases, which did not store it: their values of the keys that we supply today."""
    if "algo" not in request.options and stored["config"]["algo"] != today.algo:
        today = resolve(request.with_settings({"algo": "ppo"}, ""), silent)
    assert today.shipped is not None
    if today.shipped.has_conf:
        return Shipped({}, has_conf=True)
    ours, then, now = today.shipped.settings, stored["config"]["hyperparams"], today.section()
    overridden = {key.partition(".")[0] for key, _, _ in request.overrides}
    # The stored budget may have been raised since, and what a flag replaces makes no difference.
    unchanged = {"n_timesteps", *(key for key, _, _ in request.overrides)}
    keys = ours.keys() & then.keys() - unchanged
    # Only the first release shipped other values, and not for a key that its command set.
    for key in keys - overridden:
        if then[key] != now[key] and (not is_of_first_release(stored) or re.search(rf"\b{key}\b", stored["command"])):
            return None
    settings = {key: then[key] if key in keys else ours[key] for key in ours if key in keys | unchanged}
    return Shipped(settings, has_conf=bool(_OWN_CONF.search(stored["command"])))


def _could_be_ours(shipped: Shipped) -> bool:
    """The folder may hold someone else's run, and checking its settings would import the code that they name."""
    options = {key: value for key, value in shipped.settings.items() if key in OPTIONS}
    try:
        config = RunConfig().with_overrides((key, x, "") for key, x in shipped.settings.items() if key not in options)
    except ZooError:
        return False
    is_plain = options.keys() <= {"algo", "eval_freq", "final_episodes"} and options.get("algo", "ppo") in ALGORITHMS
    return is_plain and not any(unknown_names(config))


def _has_same_algo(first: Shipped, second: Shipped) -> bool:
    return len({part.settings["algo"] for part in (first, second) if "algo" in part.settings}) < 2


def earlier_versions(request: Request, today: RunConfig, work: Iterable[Stored]) -> Iterator[tuple[Request, RunConfig]]:
    """The request and its config, under each other set of shipped settings that some of `work` began with."""
    assert today.shipped is not None
    seen = [today.shipped.settings]
    for stored in work:
        config, shipped = stored["config"], None
        if (config["env"], config.get("sb3_defaults", False)) != (today.env, today.sb3_defaults):
            continue
        with contextlib.suppress(ZooError):
            shipped = Shipped(**config["shipped"]) if "shipped" in config else _inferred(request, today, stored)
        # Within one release, it is the user who has edited our files, to try other settings. Or else
        # `--algo auto` has timed the env differently.
        if shipped is None or (shipped.release == release_digest() and _has_same_algo(shipped, today.shipped)):
            continue
        if shipped.has_conf == today.shipped.has_conf and shipped.settings not in seen and _could_be_ours(shipped):
            seen.append(shipped.settings)
            earlier = dataclasses.replace(request, shipped=shipped)
            with contextlib.suppress(ZooError):
                yield earlier, resolve(earlier, silent)


def describe_kept(subject: str, earlier: RunConfig, today: RunConfig) -> str:
    then, now = (flatten({"algo": config.algo, **config.hyperparams}) for config in (earlier, today))
    kept = [f"{key}: {then.get(key, 'unset')}" for key in {**then, **now} if then.get(key) != now.get(key)]
    listed = f" ({', '.join(kept)})" if kept else ""
    return (
        f"{subject} began before the shipped settings changed, and keeps the earlier ones{listed}. "
        "For the new ones, choose another folder with -f."
    )


def resolve_for_resume(
    request: Request,
    work_of: Callable[[RunConfig], Iterable[Stored]],
    has_begun: Callable[[RunConfig], object],
    say: Say,
) -> RunConfig:
    """Today's config, unless only an earlier one has begun."""
    notes: list[str] = []
    today = resolve(request, notes.append)
    if not has_begun(today):
        for _, config in earlier_versions(request, today, work_of(today)):
            if has_begun(config):
                say(describe_kept(f"{config.algo} on {config.env_name}", config, today))
                return config
    for message in notes:
        say(message)
    return today
