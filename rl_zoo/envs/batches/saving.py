"""Saving a batch in the middle of its episodes: by its own `state_dict`, or else by pickling the whole env."""

import pickle
from typing import Any

from rl_zoo.core.state.snapshot import is_stateful, pickled
from rl_zoo.envs.batches.base import EnvBatch, parts_inside


def _may_be_tried(env: Any) -> bool:
    return all(getattr(part, "metadata", {}).get("replayable", True) for part in parts_inside(env))


def save_batch(batch: EnvBatch) -> dict[str, Any]:
    """The env is None in it if it can't be saved."""
    env, content = batch.env, None
    if is_stateful(env):
        content = pickled(env.state_dict())
    # A pickle is trusted only after a trial, and it would hold mere handles of processes and physics servers.
    elif _may_be_tried(env) and not any(
        name in vars(part) for part in parts_inside(env) for name in ("processes", "physicsClientId")
    ):
        content = pickled(env)
    return {"env": content, "attributes": pickled({name: getattr(batch, name) for name in batch.saved})}


def load_batch(batch: EnvBatch, state: dict[str, Any]) -> bool:
    """False if the env is left as it was."""
    if state["env"] is None:
        return False
    try:
        saved = pickle.loads(state["env"])
    except Exception:  # A wrapper that forwards attributes pickles without complaint, and then fails to load.
        return False
    if is_stateful(batch.env):
        batch.env.load_state_dict(saved)
    else:
        batch.env.close()
        batch.env = saved
    vars(batch).update(pickle.loads(state["attributes"]))
    return True
