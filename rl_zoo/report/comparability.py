"""Warnings about runs that are shown side by side, although their code, data or evaluation envs differ."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import ZooError
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir


def source_warnings(runs: Iterable[RunDir]) -> list[str]:
    """A warning for each file that changed between the runs on one env, or during one of them."""
    versions: dict[tuple[str, str], dict[str, list[RunDir]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        with contextlib.suppress(ZooError):
            for name, digest in sources.recorded(run).items():
                versions[run.env_name, name][digest].append(run)
    warnings = []
    for (env, name), found in versions.items():
        if len(found) > 1 or sources.THEN in next(iter(found)):
            places = [
                f"{digest} in {same[0].path}" + f" and {len(same) - 1} more" * (len(same) > 1)
                for digest, same in found.items()
            ]
            warnings.append(f"{name} changed among the runs on {env}: its digest is {'; '.join(places)}.")
    return warnings


def evaluation_warnings(configs: Iterable[RunConfig]) -> list[str]:
    """A warning for each env whose runs are evaluated with different arguments of the env."""
    by_env = defaultdict(list)
    for config in configs:
        by_env[config.env_name].append(config.for_evaluation().hyperparams["env_kwargs"])
    warnings = []
    for env, (first, *others) in by_env.items():
        keys = sorted({key for other in others for key in {*first, *other} if first.get(key) != other.get(key)})
        if keys:
            warnings.append(
                f"The scores on {env} do not come from one env, as they differ in its {', '.join(keys)}. "
                f"To score all on the same env, add --eval-env-kwargs {' '.join(f'{key}:VALUE' for key in keys)}"
            )
    return warnings
