"""`rl-zoo report`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.figures import add_figure_flags, chosen_style, read_selection
from rl_zoo.cli.flags.folders import add_folder_flags, chosen_runs
from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.config.scoring import QUANTITIES, Objective
from rl_zoo.config.values import choice
from rl_zoo.core.console import note, print_table
from rl_zoo.core.errors import ConfigError, ZooError, did_you_mean

_MAX_NOTES = 10
# The arrays of evaluations.npz, and our names for them.
_QUANTITIES = {"results": "return", "successes": "success", "ep_lengths": "length"}


def _objective(text: str) -> Objective:
    return Objective.parse(_QUANTITIES.get(text.lower().replace("-", "_"), text))


def add_arguments(parser: Parser) -> None:
    add_folder_flags(parser)
    add_value(parser, "-o --output", "OUT", "a folder, or the page's .html file", default="report")
    scores = "final (common episodes), eval (the last one) or train (100 episodes); by default the first that all have"
    add_value(parser, "--score", "SCORE", scores, choice("final", "eval", "train"))
    add_value(parser, "--score-ranges", "FILE", "YAML with each env's returns that count as 0 and 1")
    add_switch(parser, "--ignore-changes", "pool runs even if their code or data differs")
    add_value(
        parser,
        "-k --key",
        "KEY",
        "score by return (default), success, length or a metric; min:KEY if less is better",
        _objective,
    )
    add_switch(parser, "-median --median", "give the median of the final scores, and not their mean")
    always = "accepted for old scripts: a report always has"
    add_switch(parser, "-print --print-n-trials", f"{always} the number of runs")
    add_switch(parser, "-r --rliable", f"{always} the interquartile mean and the performance profiles")
    add_switch(parser, "-vs --versus", f"{always} the probability of improvement")
    add_figure_flags(parser)


def run(args: argparse.Namespace) -> None:
    runs, output = chosen_runs(args), Path(args.output).expanduser()
    from rl_zoo.report.comparison import Comparison, read_ranges
    from rl_zoo.report.groups import diagnoses, read_groups
    from rl_zoo.report.page import answers, write_report
    from rl_zoo.report.standings import quantities_of

    selection = read_selection(args)
    groups, notes = read_groups(runs, selection, args.ignore_changes)
    if not groups:
        raise ZooError(f"No run can be reported. `rl-zoo plot` shows unfinished runs. {notes[-1]}")
    ranges = read_ranges(Path(args.score_ranges), [group.env for group in groups]) if args.score_ranges else None
    objective = args.key or Objective("return")
    logged = {name.partition("/")[2] for group in groups for name in group.runs[0].curves}
    logged.update(name for group in groups for part in group.scores[:1] for name in quantities_of(part))
    if objective.name not in (known := sorted({*QUANTITIES, *logged})):
        raise ConfigError(
            f"-k: '{objective.name}' is not one of: {', '.join(known)}.{did_you_mean(objective.name, known)}"
        )
    comparison = Comparison(groups, args.score, ranges, objective, args.median)
    ending = [f"Scores and curves end at step {selection.max_steps:,}."] if selection.max_steps else []
    notes = ending + notes + comparison.notes + diagnoses(run.run for group in groups for run in group.runs)
    page = output if output.suffix.lower() == ".html" else output / "index.html"
    with chosen_style(args):
        write_report(comparison, notes, page)
    for message in notes[:_MAX_NOTES]:
        note(message)
    if notes[_MAX_NOTES:]:
        note(f"The page lists {len(notes) - _MAX_NOTES} more such remarks.")
    table = comparison.final_scores()
    print_table(table.header, table.rows)
    print(table.note)
    for *_, heading, lines in [answer for answer in answers(comparison) if answer.lines]:
        print("\n  ".join([f"{heading}:", *(sentence for sentence, _ in lines)]))
    print(f"Saved {page}")
