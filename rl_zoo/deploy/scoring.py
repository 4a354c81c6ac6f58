"""What `rl-zoo evaluate` does: score saved agents and their baselines on the same episodes, and print the result."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_zoo.config.scoring import RANDOM
from rl_zoo.core.console import note, print_table
from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.envs.registry import family_of, stdout_to_stderr
from rl_zoo.experiment.agent import Agent, evaluation_config, note_evaluation_env, player_of
from rl_zoo.experiment.evaluation import Evaluation
from rl_zoo.experiment.scoring.plan import Plan, set_names
from rl_zoo.experiment.scoring.score import Scored, score
from rl_zoo.report.groups import read_groups
from rl_zoo.report.standings import Entry, baseline_table, scenario_table, set_title
from rl_zoo.report.tables import Table
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import UNNAMED

_OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


@dataclass
class Scorer:
    """:param plan_for: gives the episodes that a run plays"""

    plan_for: Callable[[RunDir], Plan]
    save: bool
    has_baselines: bool = True
    # Runs on one env share their baselines' episodes.
    _played: dict[str, Evaluation] = field(default_factory=dict)

    def score(self, agent: Agent) -> Scored:
        if self.save and not agent.run.exists():
            raise ConfigError(f"--save writes into a run folder, and {agent.path} is in none. Leave it out.")
        config = agent.config
        rivals = [*config.baselines, RANDOM] if self.has_baselines and not family_of(config.env).is_shared else []
        # Arguments from the command line may leave nothing of what sets the scenarios apart.
        envs = {name: evaluation_config(agent, name) for name in set_names(config)}
        if len({repr(env.hyperparams["env_kwargs"]) for env in envs.values()}) < len(envs):
            envs = {UNNAMED: evaluation_config(agent)}
        with stdout_to_stderr():
            scored = score(player_of(agent), envs, self.plan_for(agent.run), rivals, played=self._played)
        if self.save:
            scored.scores.write(agent.run)
        return scored


def _records(table: Table, skip: int = 0) -> list[dict[str, Any]]:
    """The rows for JSON, less the first `skip` columns."""
    names, cells = table.flat()
    header = [name.replace("its mean", "baseline_mean") for name in names]
    rows = ([None if isinstance(x, float) and math.isnan(x) else x for x in row] for row in cells)
    return [dict(zip(header[skip:], row[skip:], strict=True)) for row in rows]


def _print(table: Table, skip: int = 0) -> None:
    if table.rows:
        print()
        print_table(table.header[skip:], [row[skip:] for row in table.cells])
        print(table.note)


def print_agent(agent: Agent, scorer: Scorer, as_json: bool) -> None:
    if not agent.config.eval_sets:
        note_evaluation_env(agent)
    results, scores = scorer.score(agent)
    result = results[scores.validation_set]
    outcomes = _OUTCOMES if family_of(agent.config.env).is_two_player else {}
    counts = {name: int((np.sign(result.returns) == sign).sum()) for name, sign in outcomes.items()}
    table = baseline_table([(agent.config.env_name, agent.config.algo, [scores])])
    if as_json:
        named = {name: part.to_dict() for name, part in results.items() if name}
        more = {key: value for key, value in (("sets", named), ("baselines", _records(table, skip=2))) if value}
        return print(json.dumps({**result.to_dict(), **counts, **more}))
    tally = "".join(f", {name} {count}" for name, count in counts.items())
    for name, part in results.items():
        print(
            f"Mean {part}{tally * (part is result)}"
            + (f", in {set_title(name, scores)}" if len(results) > 1 or name else "")
        )
    _print(table, skip=2)


def print_folder(runs: list[RunDir], open_agent: Callable[[RunDir], Agent], scorer: Scorer, as_json: bool) -> None:
    """Each finished run, and then each group of seeds."""
    groups, notes = read_groups(runs, has_logs=False)
    entries: list[Entry] = []
    rows, failures = [], []
    for group in groups:
        scored = []
        for member in group.runs:
            try:
                results, scores = scorer.score(open_agent(member.run))
            except ZooError as error:
                failures.append(f"{member.run.path} is left out: {error}")
                continue
            scored.append(scores)
            for name, result in results.items():
                about = {"path": str(member.run.path), "method": group.method, "seed": member.seed}
                rows.append(({**about, "set": set_title(name, scores)}, result))
        entries += [(group.env, group.method, scored)] if scored else []
    for message in (*notes, *failures):
        note(message)
    if not entries:
        raise ZooError("No run could be scored.")
    tables = {"groups": scenario_table(entries), "baselines": baseline_table(entries)}
    if as_json:
        listed = [{**about, **result.to_dict()} for about, result in rows]
        print(json.dumps({"runs": listed, **{name: _records(table) for name, table in tables.items()}}))
    else:
        print_table([*rows[0][0], "result"], [[*about.values(), result] for about, result in rows])
        for table in tables.values():
            _print(table)
    if failures:
        raise ZooError(f"{len(failures)} of the runs could not be scored.")
