"""A crane that must bring its load to a target without letting it swing."""

from rl_zoo.mujoco import CompiledMujocoEnv, simulate


class Crane(CompiledMujocoEnv):
    info_keys = ("swing",)

    def __init__(self, swing_cost=1.0, **rendering):
        super().__init__("crane.xml", observation_size=4, frame_skip=5, **rendering)
        self.swing_cost = swing_cost

    def start(self, data, rng):
        data.userdata[0] = rng.uniform(-2, 2)

    def transition(self, data, action, rng):
        simulate(data, action)
        distance, swing = abs(data.userdata[0] - data.qpos[0]), abs(data.qpos[1])
        return -distance - self.swing_cost * swing, False, False, swing

    def observe(self, data, observation):
        observation[0], observation[1] = data.userdata[0] - data.qpos[0], data.qpos[1]
        observation[2:] = data.qvel
