"""The family of envs that are built on CompiledEnv."""

from typing import Any

from rl_zoo.envs.families.base import EnvFamily


class Compiled(EnvFamily):
    def needs_replay(self, base: Any) -> bool:
        """All its state is in one array, unless it has added Python of its own to a step or a reset."""
        return not all(self.matches(getattr(type(base), name).__module__) for name in ("step", "reset"))
