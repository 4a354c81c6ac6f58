"""`clone --teacher`: a run whose whole budget is imitation."""

import dataclasses

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import is_saved_agent, read_setting
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.datasets.types import ENV_KEYS
from rl_zoo.experiment.agent import Agent
from rl_zoo.experiment.launch import launch
from rl_zoo.experiment.loading.trust import admit_dataset
from rl_zoo.experiment.resolution.resolve import Request
from rl_zoo.runs.run_dir import RunDir


def _known_env(request: Request, teacher: object, data: str | None) -> RunConfig | None:
    """The dataset's, or else that of a teacher which is a run."""
    if data:
        return admit_dataset(open_dataset(data), request, note)
    if isinstance(teacher, str) and is_saved_agent(teacher):
        return Agent(teacher, env=request.options.get("env"), trust=request.options.get("trust", False)).config
    return None


def clone_teacher(request: Request, teacher: str, data: str | None, steps: int) -> RunDir:
    (named,) = read_setting("teacher", teacher, "--teacher")
    options, inherited = {"eval_freq": 0, **request.options}, []
    if not request.conf and (known := _known_env(request, named, data)):
        packages = (*known.gym_packages, *options.get("gym_packages", ()))
        options = {"env": known.env, "import_paths": known.import_paths, **options, "gym_packages": packages}
        inherited = [(key, known.hyperparams[key], "") for key in ENV_KEYS if known.hyperparams.get(key)]
    if not (request.conf or options.get("env")):
        raise ConfigError("A rule does not say which env it is for. Add --env or -conf.")
    request = dataclasses.replace(request, options=options, overrides=[*inherited, *request.overrides])
    teaching = {"steps": steps, **({"data": data} if data else {})}
    return launch(request.with_settings({"teacher": teacher, "teaching": teaching, "n_timesteps": steps}, "--teacher"))
