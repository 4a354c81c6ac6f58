"""Cuts down the work that an example asks for, after its own words have been read and checked."""

import dataclasses
from importlib import import_module

from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.algos.table import algorithm_of

STEPS = 256
SETTINGS = {"n_steps": 32, "n_epochs": 1, "batch_size": 32, "learning_starts": STEPS - 16, "gradient_steps": 4}
OPTIONS = {"eval_episodes": 1, "final_episodes": 2}
SEARCH = {"n_trials": 2, "n_finalists": 0, "n_evaluations": 1}


def _small(config, steps=STEPS):
    given = {**algorithm_of(config).defaults(), **config.hyperparams}
    cut = {key: most for key, most in SETTINGS.items() if isinstance(given.get(key), int) and given[key] > most}
    options = {key: most for key, most in OPTIONS.items() if getattr(config, key) not in range(most)}
    config = config.with_hyperparams(**cut, n_timesteps=min(config.n_timesteps, steps))
    return dataclasses.replace(config, **options)


def shrink(monkeypatch):
    def wrap(module, name, wrapper):
        owner = import_module(f"rl_zoo.{module}") if isinstance(module, str) else module
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    def resume(original, *args, **kwargs):
        config = original(*args, **kwargs)
        return config and config.with_hyperparams(n_timesteps=min(config.n_timesteps, 2 * STEPS))

    def sweep(original, configs, *args):
        seeds = list(dict.fromkeys(config.seed for config in configs))[:2]
        return original([config for config in configs if config.seed in seeds], *args)

    def learn(original, model, total_timesteps, *args, **kwargs):
        return original(model, min(total_timesteps, 2 * STEPS), *args, **kwargs)

    wrap("experiment.resolution.resolve", "_resolve", lambda original, *args: _small(original(*args)))
    wrap("experiment.launch", "config_to_resume", resume)
    wrap("search.sweep", "run_sweep", sweep)
    wrap("search.modes", "search", lambda original, request, flags, *args: original(request, flags | SEARCH, *args))
    monkeypatch.setattr("rl_zoo.deploy.explain.study.TREE_STEPS", STEPS)
    wrap(BaseAlgorithm, "_setup_learn", learn)
