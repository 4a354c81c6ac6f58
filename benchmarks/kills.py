"""Kill real training commands at random moments, resume them, and compare with runs never stopped.

Usage: python benchmarks/kills.py [KILLS_PER_CASE [CASE ...]]

Two kills in three wait for the run to save some progress before their random delay begins, since the first
update can be slow. Every other kill waits, after its delay, for a file to be half written.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from common import WORK, ZOO, fresh_folder, measure, print_table

from rl_zoo.core.files import PARTIAL_PREFIX
from rl_zoo.core.machine import usable_cores

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.resume_cases import CASES, case_flags, fingerprint

SCALE = 6


def read_record(folder: Path) -> dict:
    return next((json.loads(path.read_text()) for path in folder.glob("logs/*/*/run.json")), {})


def is_writing(folder: Path) -> bool:
    return any(name.startswith(PARTIAL_PREFIX) for _, _, names in os.walk(folder) for name in names)


def run_and_kill(command: list[str], folder: Path, delay: float, number: int) -> bool:
    """Start the command and kill it `delay` seconds after it has opened its run. False if it ended first."""
    log, saved = folder / "output.txt", read_record(folder).get("resume_steps", 0)
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=output)
    while process.poll() is None and not any(word in log.read_text() for word in ("Run folder", "Resuming")):
        time.sleep(0.005)
    while number % 3 and process.poll() is None and read_record(folder)["resume_steps"] <= saved + 64:
        time.sleep(0.005)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(delay)
    while number % 2 and process.poll() is None and not is_writing(folder):
        pass
    process.kill()
    return process.wait() == -signal.SIGKILL


def torture(case: str, kills: int) -> Counter[str]:
    flags, steps = case_flags(case, SCALE)
    command = [*ZOO, "train", *flags, "--save-freq", str(steps // 7), "--resume", "auto"]
    whole = fresh_folder(f"kills/{case}/whole")
    measure(command, whole / "output.txt")
    expected, seconds = fingerprint(next(whole.glob("logs/*/*"))), read_record(whole)["seconds"]
    # The stopped runs save far more often, which must change nothing either.
    command += ["--resume-interval", f"{seconds / 40:.4f}"]
    tally: Counter[str] = Counter()
    generator = random.Random(case)
    while tally["kills"] < kills:
        folder = fresh_folder(f"kills/{case}/stopped-{tally['runs']}")
        while tally["kills"] < kills and read_record(folder).get("status") not in ("finished", "failed"):
            if not run_and_kill(command, folder, generator.uniform(0, 1.5 * seconds / kills), tally["kills"]):
                break
            tally.update({"kills": 1, "in a write": is_writing(folder)})
        last = subprocess.run(command, cwd=folder, capture_output=True)
        is_lost = last.returncode != 0 or read_record(folder)["status"] != "finished"
        differs = not is_lost and fingerprint(next(folder.glob("logs/*/*"))) != expected
        from_points = sum(part["steps"] > 0 for part in read_record(folder).get("resumes", ()))
        tally.update({"runs": 1, "lost": is_lost, "differ": differs, "resumed past step 0": from_points})
    print(case, dict(tally), file=sys.stderr, flush=True)
    return tally


if __name__ == "__main__":
    cases = sys.argv[2:] or CASES
    with ThreadPoolExecutor(usable_cores()) as pool:
        results = pool.map(partial(torture, kills=int(sys.argv[1]) if sys.argv[1:] else 10), cases)
        tallies = dict(zip(cases, results, strict=True))
    engines = {case: read_record(WORK / "kills" / case / "whole")["setup"]["engine"] for case in cases}
    tallies["all"] = sum(tallies.values(), Counter())
    columns = ("runs", "kills", "in a write", "resumed past step 0", "lost", "differ")
    rows = [[case, engines.get(case, ""), *(tally[key] for key in columns)] for case, tally in tallies.items()]
    print_table(["case", "engine", *columns], rows)
    sys.exit(bool(tallies["all"]["lost"] or tallies["all"]["differ"]))
