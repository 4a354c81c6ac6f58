"""Many runs from Python: searches, sweeps, and their results."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_zoo.api.arguments import Named, entries_named, read_keywords, request_of, with_objects_named
from rl_zoo.config import objects
from rl_zoo.config import values as readers
from rl_zoo.config.run_config import read_option
from rl_zoo.config.yaml_io import Document, read_yaml
from rl_zoo.core import notebook
from rl_zoo.core.errors import ConfigError, errors_at, require
from rl_zoo.search import modes
from rl_zoo.search.options import READERS as SEARCH_FLAGS

if TYPE_CHECKING:
    import pandas


@objects.call_scope()
def tune(
    algo: Named | None = None,
    env: Named | None = None,
    *,
    n_timesteps: int | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    conf: str | Path | None = None,
    search_space: str | Path | Mapping[str, Any] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Path:
    """Search for good settings, as `rl-zoo tune` does, and return the study's folder. It holds `best.yml`.

    :param search_space: a file, or the mapping that it would hold
    :param options: any other flag of `rl-zoo tune`, such as `n_trials=20`. The rest are as for `train`.
    """
    named = {"algo": algo, "env": env, "n_timesteps": n_timesteps, "hyperparams": hyperparams, "conf": conf}
    request = request_of({**named, **options}, SEARCH_FLAGS)
    with errors_at("search_space"):
        options["search_space"] = with_objects_named(search_space)
    folder = modes.search(request, read_keywords(options, SEARCH_FLAGS), dry_run)
    if not dry_run:
        notebook.show_file(folder / "history.png")
    return folder


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


@objects.call_scope()
def sweep(
    algo: Named | Sequence[Named] | None = None,
    env: Named | Sequence[Named] | None = None,
    *,
    seeds: str | int | Iterable[int] | None = None,
    variants: Mapping[str, Mapping[str, Any] | None] | None = None,
    grid: str | Path | Mapping[str, Sequence[Any]] | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    ignore_changes: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Path:
    """Train each combination once, as `rl-zoo sweep` does, and return the log folder.

    :param seeds: such as `range(10)` or `"0-9"`; by default 0 to 4
    :param variants: by name, the settings in which each differs
    :param grid: a grid file, or for each setting the values to combine
    :param options: those of `train`, such as `n_timesteps`, `hyperparams` and `conf`
    """
    from rl_zoo.search.grid import plan_sweep
    from rl_zoo.search.sweep import run_sweep

    if options.get("seed") is not None:
        raise ConfigError("A sweep takes `seeds`, as in seeds=range(5), and no `seed`.")
    request, names = request_of(options), entries_named({"algo": _listed(algo), "env": _listed(env)})
    axes = {axis: [read_option(axis, name) for name in listed] for axis, listed in names.items()}
    with errors_at("seeds"):
        is_many = isinstance(seeds, Iterable) and not isinstance(seeds, str)
        axes["seed"] = [] if seeds is None else list(readers.seeds(list(seeds) if is_many else seeds))  # type: ignore[arg-type]
    if isinstance(grid, str | os.PathLike):
        if variants is not None:
            raise ConfigError(f"Put the variants into {grid}, or give `grid` as a mapping.")
        document = read_yaml(Path(grid).expanduser())
    else:
        if not isinstance(variants, Mapping | None) or not isinstance(grid, Mapping | None):
            raise ConfigError("variants and grid are mappings, as in variants={'slow': {'learning_rate': 1e-4}}.")
        named = {name: entries_named(x) if isinstance(x, Mapping) else x for name, x in (variants or {}).items()}
        lists = {key: list(x) if isinstance(x, np.ndarray | range | tuple) else x for key, x in (grid or {}).items()}
        document = Document("sweep", {"variants": named, "grid": entries_named(lists)})
    configs = plan_sweep(request, document, axes)
    if dry_run:
        print("\n".join(config.title for config in configs))
    else:
        run_sweep(configs, read_keywords({"n_jobs": n_jobs}, SEARCH_FLAGS).get("n_jobs"), scheduler, ignore_changes)
    return Path(configs[0].log_folder)


def results(folder: str | Path = "logs", table: str = "runs", *, ignore_changes: bool = False) -> "pandas.DataFrame":
    """A tidy table of the finished runs in a folder, or of a study.

    :param table: `runs`, `episodes`, `curves` or `trials`, or one of the report's: `final_scores`, `success_rate`,
        `baselines`, `scenarios`, `iqm` or `improvement`
    :param ignore_changes: whether to pool runs whose code or data differs
    """
    require("pandas", "notebook", "rl_zoo.results")
    from rl_zoo.report.frames import frame_of

    return frame_of(Path(folder).expanduser(), table, ignore_changes)
