"""Running programs side by side, on the OpenMP threads that torch has."""

import ctypes
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from rl_zoo.engine.machine_code import link
from rl_zoo.engine.programs.callbacks import address_of
from rl_zoo.engine.programs.program import Program


@cache
def _parallel_region() -> int:
    """The address of OpenMP's function, or 0 where torch has none."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return address_of(function) if function else 0


def usable_threads() -> int:
    return torch.get_num_threads() if torch.get_num_threads() > 1 and _parallel_region() else 1


def _region_text(_: str, name: str) -> str:
    """Its words are the next job, the numbers of jobs and of threads, OpenMP's function, and then the jobs' table."""
    return f"""
define internal void @work(ptr %words) {{
  %unused = alloca i64
  br label %next
next:
  %job = atomicrmw add ptr %words, i64 1 monotonic
  %at_count = getelementptr i64, ptr %words, i64 1
  %count = load i64, ptr %at_count
  %is_left = icmp slt i64 %job, %count
  br i1 %is_left, label %run, label %end
run:
  %row = getelementptr [2 x i64], ptr %words, i64 %job
  %at_code = getelementptr i64, ptr %row, i64 4
  %at_data = getelementptr i64, ptr %row, i64 5
  %code = load ptr, ptr %at_code
  %data = load ptr, ptr %at_data
  %status = call i32 %code(ptr %unused, ptr %unused, ptr %data)
  br label %next
end:
  ret void
}}
define i32 @{name}(ptr %result, ptr %error, ptr %words) {{
  store i64 0, ptr %words
  %at_count = getelementptr i64, ptr %words, i64 2
  %count = load i32, ptr %at_count
  %at_region = getelementptr i64, ptr %words, i64 3
  %region = load ptr, ptr %at_region
  call void %region(ptr @work, ptr %words, i32 %count, i32 0)
  ret i32 0
}}"""


def side_by_side(jobs: Sequence[Program], threads: int | None = None) -> Program:
    """:param jobs: each is a single call, whose exceptions are lost
    :param threads: by default, one for each job
    """
    threads = min(threads or len(jobs), len(jobs))
    if threads == 1 or not _parallel_region():
        return Program(*jobs)
    words = np.array([0, len(jobs), threads, _parallel_region(), *Program(*jobs).table.ravel()], np.int64)
    return Program.of(link("side by side", _region_text), words, jobs)


def shares(total: int, work: int) -> list[slice]:
    """`range(total)` split between as many threads as this many multiplications keep busy."""
    count = max(min(usable_threads(), total, work // 2**20), 1)
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]
