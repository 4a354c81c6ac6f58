"""The interface of an env family."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.run_config import RunConfig
from rl_zoo.envs.wrappers.general import Env


@dataclass(frozen=True)
class EnvFamily:
    """What is particular to one kind of env. As it stands, it describes any Gymnasium env."""

    name: str = "gymnasium"
    # A pattern for the modules of its env classes, and whether a subclass of one belongs to it too.
    modules: str = "^$"
    includes_subclasses: bool = False
    # The module whose import registers its ids, and a pattern for those.
    provider: str = ""
    ids: str = "^$"
    # A module that its envs need besides the provider, and the extra that installs both.
    simulator: str = ""
    extra: str = ""
    # Whether a config may have a section with the family's name.
    has_section: bool = False
    # False where a greedy policy tends to repeat one move until the time limit.
    plays_deterministically: bool = True
    # Whether all of an env's state is in its Python attributes, and whether it draws only from its own generator.
    is_plain_python: bool = False
    has_own_generator: bool = False
    # The module with compiled twins of its envs.
    twins: str = ""
    # Whether its envs are simulators that need nothing outside their process, and so can be stepped in any other.
    is_simulator: bool = False
    # Whether its steps are frames of a screen, whatever the agent observes.
    counts_frames: bool = False
    # Whether there is one instance, which keeps its own time, and which training and evaluation must share.
    is_shared: bool = False
    # Whether it has an opponent that `set_opponents` replaces, and a robot that `push_robot` can push.
    is_two_player: bool = False
    has_pushable_robot: bool = False
    # Where one of its envs steps many sub-envs or agents in one call: the path of the EnvBatch class that adapts it.
    adapter: str = ""

    def matches(self, module: str) -> bool:
        return bool(re.search(self.modules, module))

    def spec_of_file(self, env: str) -> EnvSpec | None:
        """For a family whose envs are given as files: the spec, if `env` names one."""
        return None

    def spec_of_name(self, env: str) -> EnvSpec | None:
        """For a family whose envs have names of their own, outside Gymnasium's registry: the spec, if `env` is one."""
        return None

    def fit_config(self, config: RunConfig, spec: EnvSpec, say: Callable[[str], None]) -> RunConfig:
        """The config with the wrappers that a new agent needs on this env."""
        return config

    def check_vector(self, config: RunConfig, n_envs: int) -> None:
        """Raise ConfigError if it can't be vectorised like this."""

    def prepare_rendering(self) -> None:
        """Get ready to draw on Linux with no display."""

    def has_own_window(self, env: str) -> bool:
        """Whether it is on the screen already, where a window of ours would cover it and take its keyboard."""
        return False

    def wrap(self, env: Env) -> Env:
        """Wrap a new env, under the Monitor."""
        return env

    def optimize(self, env: Env) -> Env:
        """The env with all its wrappers, doing the same with less work."""
        return env

    def needs_replay(self, base: Any) -> bool:
        """Whether a resume must play the open episode again, as attributes and `simulator_state` may miss something."""
        return not self.is_plain_python

    def before_reset(self, base: Any) -> None:
        """Clear what would make a replay differ."""

    def simulator_state(self, base: Any) -> Any:
        return None

    def load_simulator_state(self, base: Any, state: Any) -> None:
        pass

    def during_training(
        self, live: Any, save_point: Callable[[], None]
    ) -> contextlib.AbstractContextManager[list[Any]]:
        """A context around training. It gives the SB3 callbacks that the env needs, which go after all the others.

        :param live: the LiveRun
        :param save_point: writes a resume point in the middle of a rollout
        """
        return contextlib.nullcontext([])
