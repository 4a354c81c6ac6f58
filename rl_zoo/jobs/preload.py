"""Imported once by the server that local jobs fork from, so that each starts at once."""

import contextlib
import gc
import importlib

from rl_zoo.core import machine

# Importing makes a million objects, and no garbage.
gc.disable()
for module in ("optuna", "rl_zoo.experiment.launch", "rl_zoo.jobs.runs"):
    importlib.import_module(module)
machine.versions()

with contextlib.suppress(Exception):  # A job that needs the engine says why it can't have it.
    from rl_zoo.algos.engine import KERNELS
    from rl_zoo.engine.warm_up import load_cached

    load_cached(KERNELS)

# Otherwise each job's collector would walk, and so copy, all of the server's memory.
gc.freeze()
gc.enable()
