"""What opening a stranger's run would import."""

import contextlib
from collections.abc import Iterator

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.config.settings import read_setting
from rl_zoo.core.errors import ConfigError
from rl_zoo.envs.families.table import FAMILIES
from rl_zoo.experiment.loading.archive import Archive, NeedsTrust
from rl_zoo.experiment.loading.trust import untrusted

_ENV_PACKAGES = {"gymnasium", *(family.provider for family in FAMILIES if family.provider)}


def _names(config: RunConfig, archive: Archive) -> Iterator[str]:
    if config.algo_class or config.algo not in ALGORITHMS:
        yield config.algo_class or config.algo
    if ":" in config.env or is_game_file(config.env):
        yield config.env
    yield from (name for name in config.gym_packages if name not in _ENV_PACKAGES)
    yield from untrusted(config.eval_env_kwargs)
    for key, value in config.hyperparams.items():
        # A setting that could not be read is kept as text, and never used unless that text can be read.
        with contextlib.suppress(ConfigError):
            yield from untrusted(read_setting(key, value) if key in config.places else value, key)
    # The zip names classes too, in the text beside its pickles.
    for to_train in (False, True):
        with contextlib.suppress(NeedsTrust):
            yield from untrusted(archive.describe_policy(config, to_train=to_train).hyperparams.get("policy_kwargs"))


def unknown_code(config: RunConfig, archive: Archive) -> list[str]:
    """The modules, objects and files outside known libraries that a run of the peer's layout names."""
    return list(dict.fromkeys(_names(config, archive)))
