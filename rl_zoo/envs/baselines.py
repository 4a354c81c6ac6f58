"""A user's rule, played in the place of an agent. It gets the env's own observations, and acts in the env's units."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from gymnasium import spaces

from rl_zoo.config.arguments import arguments_for, check_arguments
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings, components
from rl_zoo.core.errors import BadValue, ZooError, brief
from rl_zoo.core.spaces import children_of, is_nested
from rl_zoo.envs.wrappers.general import Env, Reset, Step, Wrapper

# The dotted path of a function or a class, and its further arguments.
RuleSpec = tuple[str, Settings]


def rule_of(config: RunConfig, name: str) -> RuleSpec:
    (rule,) = components({name: [config.baselines[name]]}, name)
    return rule


def build_rule(spec: RuleSpec) -> Callable[[Any], Any]:
    path, arguments = spec
    target = import_object(path)
    if not callable(target):
        raise BadValue("it is not a function from an observation to an action, or a class whose instances are.")
    check_arguments(target, arguments)
    given = arguments_for(target, arguments)
    built: Any = target(**given) if inspect.isclass(target) else partial(target, **given) if given else target
    try:
        inspect.signature(built).bind(None)
    except TypeError as error:
        raise BadValue(f"it must be callable with one observation ({error}).") from None
    return cast(Callable[[Any], Any], built)


def _in_space(action: Any, space: Any) -> Any:
    """The action in the space's own type. Raises ValueError if an agent could not have chosen it."""
    if is_nested(space):
        parts = {key: _in_space(action[key], part) for key, part in children_of(space).items()}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    exact = np.asarray(action, float).reshape(space.shape)
    with np.errstate(invalid="ignore"):
        value = exact.astype(space.dtype)
    if value.dtype.kind != "f" and (value != exact).any():
        raise ValueError
    value = value[()] if isinstance(space, spaces.Discrete) else value
    if not space.contains(value):
        raise ValueError
    return value


class Rule:
    """One env's copy of a rule. If it has a `reset` method, that is called before each episode."""

    def __init__(self, spec: RuleSpec, space: spaces.Space[Any], role: str = "baseline") -> None:
        self.path, self.choose, self.space, self.role = spec[0], build_rule(spec), space, role

    def begin(self, observation: Any) -> None:
        self.observation = observation
        if hasattr(self.choose, "reset"):
            self.choose.reset()

    def act(self) -> Any:
        action = self.choose(self.observation)
        try:
            return _in_space(action, self.space)
        except (TypeError, ValueError, LookupError):
            raise ZooError(
                f"The {self.role} {self.path} gave the action {brief(action)}, which is not in {self.space}. "
                f"An agent's actions are kept within that space, so keep the {self.role}'s there too."
            ) from None


class PlayedByRule(Wrapper):
    """Takes the rule's action, whichever it is given. The wrappers above it still end and count the episodes."""

    def __init__(self, env: Env, spec: RuleSpec) -> None:
        super().__init__(env)
        self._rule = Rule(spec, env.action_space)
        # Its last action, and the space of that.
        self.rule_action: tuple[Any, spaces.Space[Any]] | None = None

    def reset(self, **kwargs: Any) -> Reset:
        result = self.env.reset(**kwargs)
        self._rule.begin(result[0])
        return result

    def step(self, action: Any) -> Step:
        self.rule_action = self._rule.act(), self.action_space
        result = self.env.step(self.rule_action[0])
        self._rule.observation = result[0]
        return result
