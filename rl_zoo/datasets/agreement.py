"""How well predicted actions match the recorded ones."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

# A wider matrix would wrap in a terminal.
MAX_PRINTED_ACTIONS = 20


def _confusion(counts: Counter[tuple[int, int]]) -> dict[str, Any]:
    actions = sorted({action for pair in counts for action in pair})
    return {"actions": actions, "counts": [[counts[recorded, chosen] for chosen in actions] for recorded in actions]}


def agreement(pairs: Iterable[tuple[np.ndarray, np.ndarray]], space: Space[Any]) -> dict[str, Any]:
    """Errors for continuous actions. For discrete ones, accuracy and a confusion matrix for each part of the action.

    :param pairs: batches of (recorded, predicted) actions
    """
    steps, right, squared, absolute = 0, 0, 0.0, 0.0
    confusions: list[Counter[tuple[int, int]]] = [Counter() for _ in range(int(np.prod(space.shape or ())))]
    for pair in pairs:
        recorded, predicted = (actions.reshape(len(actions), -1) for actions in pair)
        steps += len(recorded)
        if isinstance(space, spaces.Box):
            squared += float(np.square(recorded - predicted).mean(1).sum())
            absolute += float(np.abs(recorded - predicted).mean(1).sum())
            continue
        right += int((recorded == predicted).all(1).sum())
        for counts, ours, theirs in zip(confusions, recorded.T.astype(int), predicted.T.astype(int), strict=True):
            counts.update(zip(ours.tolist(), theirs.tolist(), strict=True))
    if isinstance(space, spaces.Box):
        return {"steps": steps, "mean_squared_error": squared / steps, "mean_absolute_error": absolute / steps}
    return {"steps": steps, "accuracy": right / steps, "confusion": [_confusion(counts) for counts in confusions]}


def agreement_text(result: dict[str, Any]) -> str:
    if "accuracy" in result:
        return f"accuracy {result['accuracy']:.1%}"
    return f"mean squared error {result['mean_squared_error']:.4g}, absolute {result['mean_absolute_error']:.4g}"


def confusion_text(matrices: list[dict[str, Any]]) -> str:
    lines = []
    for part, matrix in enumerate(matrices):
        title = "Confusion matrix" + (f" of part {part} of the action" if len(matrices) > 1 else "")
        if len(matrix["actions"]) > MAX_PRINTED_ACTIONS:
            lines.append(f"{title}: {len(matrix['actions'])} actions are too many to print. It is in run.json.")
            continue
        rows = [[action, *counts] for action, counts in zip(matrix["actions"], matrix["counts"], strict=True)]
        width = max(len(str(cell)) for row in rows for cell in row) + 2
        lines.append(f"{title} (a row for each recorded action, a column for each predicted one):")
        lines += ["".join(str(cell).rjust(width) for cell in row) for row in [["", *matrix["actions"]], *rows]]
    return "\n".join(lines)
