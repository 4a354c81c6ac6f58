"""Choosing the quickest runner that takes the same steps as a vector env."""

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.runners.base import Runner
from rl_zoo.envs.runners.compiled import CompiledRunner, equations_of
from rl_zoo.envs.runners.python import LocalRunner, VecRunner
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.standard_spaces import action_converter
from rl_zoo.envs.vector.view import below_view


def make_runner(env: VecEnv, may_compile: bool) -> Runner:
    """For what lies under the vec wrappers that normalise and stack."""
    inner = below_view(env)
    if type(inner) is not LocalVecEnv:
        return VecRunner(inner, is_wrapped=inner is not env)
    is_plain = may_compile and action_converter(inner.envs[0].action_space) is None
    kind, *others = set(map(equations_of, inner.envs)) if is_plain else {None}
    if kind and not others and set(inner.options.metrics) <= set(kind.info_keys):
        return CompiledRunner(inner, kind)
    return LocalRunner(inner)
