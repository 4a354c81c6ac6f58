"""Results as tidy pandas tables: a row for each observation, and a column for each variable."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from rl_zoo.config.scoring import AGENT, Objective
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, ZooError, did_you_mean
from rl_zoo.report.comparison import Comparison
from rl_zoo.report.groups import Group, RunSummary, read_groups
from rl_zoo.report.run_logs import evaluations, training_episodes
from rl_zoo.runs.run_dir import STUDY_RECORD, find_runs

Row = dict[str, Any]
_OF_THE_REPORT = ("final_scores", "success_rate", "baselines", "limits", "scenarios", "iqm", "improvement")


def _runs(run: RunSummary) -> Iterator[Row]:
    """A row for each set of scenarios. A run with no common episodes has its last evaluation, or else its training."""
    ending = {"steps": max(series.steps[-1] for series in run.curves.values()), "path": str(run.run.path)}
    ending["steps"] = int(run.run.record().get("steps", ending["steps"]))
    if run.scores is None:
        source = "eval" if "eval/return" in run.curves else "train"
        last = {name.partition("/")[2]: part.values[-1] for name, part in run.curves.items() if name.startswith(source)}
        yield {"set": "", "from": source, **last, **ending}
        return
    for name, players in run.scores.sets.items():
        means = {key: pandas.Series(values, dtype=float).mean() for key, values in players[AGENT].items()}
        yield {"set": name, "from": "final", **means, **ending}


def _episodes(run: RunSummary) -> Iterator[Row]:
    for name, players in run.scores.sets.items() if run.scores else ():
        for player, columns in players.items():
            for episode, values in enumerate(np.array(list(columns.values()), float).T):
                yield {"set": name, "player": player, "episode": episode, **dict(zip(columns, values, strict=True))}


def _curves(run: RunSummary) -> Iterator[Row]:
    episodes = training_episodes(run.run)
    for name, series in {**episodes, **evaluations(run.run, episodes)}.items():
        for step, seconds, value in zip(series.steps, series.seconds, series.values, strict=True):
            yield {"metric": name, "step": int(step), "seconds": seconds, "value": value}


_BY_RUN = {"runs": _runs, "episodes": _episodes, "curves": _curves}


def _labelled(group: Group, run: RunSummary, row: Row) -> Row:
    return {"env": group.env, "method": group.method, "seed": run.seed, **row}


def _trials(folder: Path) -> pandas.DataFrame:
    paths = [path.with_name("trials.csv") for path in sorted(folder.rglob(STUDY_RECORD))]
    tables = {path.parent.name: pandas.read_csv(path) for path in paths if path.exists()}
    if not tables:
        raise ZooError(f"There are no trials in {folder}. Give the folder that `tune` returned.")
    return pandas.concat(tables, names=["study"]).reset_index("study").reset_index(drop=True)


def frame_of(folder: Path, table: str, ignore_changes: bool) -> pandas.DataFrame:
    if table not in (known := [*_BY_RUN, "trials", *_OF_THE_REPORT]):
        raise ConfigError(f"There is no table '{table}'.{did_you_mean(table, known)} Use one of: {', '.join(known)}.")
    if table == "trials":
        return _trials(folder)
    groups, notes = read_groups(find_runs(folder), ignore_changes=ignore_changes)
    if not groups:
        raise ZooError(" ".join([f"There are no finished runs in {folder}.", *notes[-1:]]))
    if table in _BY_RUN:
        rows = [_labelled(group, run, row) for group in groups for run in group.runs for row in _BY_RUN[table](run)]
        frame = pandas.DataFrame(rows)
    else:
        comparison = Comparison(groups, None, None, Objective("return"), median=False)
        notes += comparison.notes
        found = next((part for part in comparison.tables() if part.name == table), None)
        if found is None:
            raise ZooError(f"The runs in {folder} have nothing for the table '{table}'.")
        header, cells = found.flat()
        frame = pandas.DataFrame(cells, columns=header)
    for message in notes:
        note(message)
    return frame
