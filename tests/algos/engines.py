"""Our algorithms on either engine, for tests that build a model themselves."""

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.imports import import_object


def model_class(algo, engine):
    """`stock` is SB3's class, and `torch` is ours with the compiler off."""
    spec = ALGORITHMS[algo]
    if engine == "stock":
        return spec.stock_class()

    def make(*arguments, **options):
        return started(import_object(spec.ours)(*arguments, **options), engine == "compiled")

    return make


def started(model, is_compiled=True):
    """It notes in `fallbacks` each reason for which torch has taken over."""
    model.start_engine(is_compiled)
    model._engine.fallbacks = []
    model._engine.on_fallback = lambda step, reason: model._engine.fallbacks.append(reason)
    return model


def assert_compiled(model):
    assert model._engine.setting.is_compiled
    assert not model._engine.fallbacks, model._engine.fallbacks
