"""The learner's side of an idle slot that stands in for another. `vec_env.py` has the env's side."""

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.envs.batches.vec_env import STANDS_IN_FOR


class StoreStandInActions(BaseCallback):
    """The action that the policy chose for a stand-in was never taken. This stores the one that was in its place."""

    def _on_step(self) -> bool:
        for slot, info in enumerate(self.locals["infos"]):
            if STANDS_IN_FOR in info:
                for name in self.locals.keys() & {"actions", "buffer_actions", "log_probs"}:
                    self.locals[name][slot] = self.locals[name][info[STANDS_IN_FOR]]
        return True
