"""Imported once by the server that local jobs fork from, so that each starts at once."""

import contextlib
import gc

import optuna  # noqa: F401

import rl_zoo.jobs.runs

with contextlib.suppress(Exception):  # A job that needs the engine says why it can't have it.
    import rl_zoo.algos.compiled.on_policy  # noqa: F401

# Otherwise each job's collector would walk, and so copy, all of the server's memory.
gc.freeze()
