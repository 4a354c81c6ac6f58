"""How long the commands of docs/start/tutorial.md take, as they are written there.

Usage: python benchmarks/tutorial.py
"""

import shlex
import shutil
from pathlib import Path

from common import ZOO, fresh_folder, measure, print_table

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    folder, rows = fresh_folder("tutorial"), []
    shutil.copytree(ROOT / "examples" / "battery", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("logs"))
    for line in (ROOT / "docs" / "start" / "tutorial.md").read_text().splitlines():
        if line.startswith("rl-zoo "):
            arguments = shlex.split(line)[1:]
            rows.append([arguments[0], round(measure([*ZOO, *arguments], folder / f"{len(rows)}.txt").seconds)])
    print_table(["command", "seconds"], [*rows, ["all", sum(seconds for _, seconds in rows)]])
