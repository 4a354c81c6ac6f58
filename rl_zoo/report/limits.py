"""Whether agents keep their limits: in words, as a table, and as a number to rank by."""

import math
from collections.abc import Sequence

from rl_zoo.config.limits import Limit, total_excess
from rl_zoo.report import statistics
from rl_zoo.report.standings import Entry, mean_of, values_of
from rl_zoo.report.tables import Estimate, Table
from rl_zoo.runs.scores import Scores


def estimate(runs: Sequence[Scores], quantity: str, eval_set: str | None = None) -> Estimate:
    """The mean in the main set. One run's interval is over its episodes."""
    name = runs[0].main_set if eval_set is None else eval_set
    if not (values := values_of(runs, name, quantity)):
        return Estimate(math.nan)
    if len(runs) > 1 or name in runs[0].one_episode:
        return mean_of(runs, name, quantity)
    known = statistics.common_episodes(values)[0]
    return statistics.mean(known)._replace(caution="").within(*runs[0].range_of(name, quantity))


def excess_of(runs: Sequence[Scores], limits: Sequence[Limit]) -> float:
    return total_excess(limits, lambda name: estimate(runs, name).value if runs else math.nan)


def verdict(limit: Limit, mean: Estimate) -> str:
    is_near = mean.low < limit.bound < mean.high
    return ("not kept" if limit.excess(mean.value) else "kept") + ", but the interval holds the limit" * is_near


def sentences(runs: Sequence[Scores], limits: Sequence[Limit]) -> list[tuple[str, int]]:
    """One for each limit, with 1 if it is kept and -1 if not."""
    means = [(limit, estimate(runs, limit.name)) for limit in limits]
    return [(f"{x} is {verdict(x, mean)}: the mean is {mean}.", -1 if x.excess(mean.value) else 1) for x, mean in means]


def limit_table(entries: Sequence[tuple[Entry, Sequence[Limit]]]) -> Table:
    rows = []
    for (env, method, runs), limits in entries:
        for limit in limits:
            mean, keeping = estimate(runs, limit.name), sum(not excess_of([part], [limit]) for part in runs)
            rows.append([env, method, str(limit), verdict(limit, mean), len(runs), keeping, mean])
    header = ["env", "method", "limit", "verdict", "n", "runs that keep it", "mean"]
    caption = "The mean of each limited metric over n runs and their common episodes."
    return Table("limits", "Limits", caption, statistics.PAIRED_INTERVAL, header, rows, statistics.CAUTIONS)
