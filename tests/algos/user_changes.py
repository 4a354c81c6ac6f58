"""What users' callbacks do to a model. Each change takes the callback, and notes what it sees in `seen`."""

import copy

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn
from torch.nn.utils import parametrizations, prune

# By name: the change, and words of the reason for which torch may take over, or None if the engine must go on.
CHANGES = {}


def change(reason=None):
    def register(function):
        CHANGES[function.__name__] = (function, reason)
        return function

    return register


class Meddler(BaseCallback):
    """Makes a change once: at the `start` of training, or at a `step`, `rollout_start` or `rollout_end` from `at` on.

    A change that returns a function has it called 16 steps later.
    """

    def __init__(self, change, moment="start", at=20):
        super().__init__()
        self.change, self.moment, self.at = change, moment, at
        self.seen, self.is_done, self.later = [], False, None

    @property
    def network(self):
        """The module that owns an optimiser."""
        policy = self.model.policy
        return getattr(policy, "critic", policy)

    @property
    def optimizer(self):
        return self.network.optimizer

    @property
    def layers(self):
        """Layers that this optimiser trains, and whose output does not depend on random draws of on-policy actions."""
        policy = self.model.policy
        if hasattr(policy, "mlp_extractor"):
            return policy.mlp_extractor.value_net
        return policy.critic.qf0 if hasattr(policy, "critic") else list(next(policy.children()).children())[-1]

    @property
    def buffer(self):
        return getattr(self.model, "rollout_buffer", None) or self.model.replay_buffer

    def count(self, *_):
        self.seen.append(self.model.num_timesteps)

    def counted(self, method):
        return lambda *args, **kwargs: self.count() or method(*args, **kwargs)

    def _reach(self, moment):
        if moment == self.moment and (moment == "start" or (self.num_timesteps >= self.at and not self.is_done)):
            self.is_done, self.later, self.done_at = True, CHANGES[self.change][0](self), self.num_timesteps

    def _on_training_start(self):
        self._reach("start")

    def _on_rollout_start(self):
        self._reach("rollout_start")

    def _on_rollout_end(self):
        self._reach("rollout_end")

    def _on_step(self):
        self._reach("step")
        if self.later and self.num_timesteps == self.done_at + 16:
            self.later()
        return True


def fresh_optimizer(c, kind=torch.optim.Adam, **options):
    trained = c.network if not hasattr(c.model, "exploration_rate") else next(c.network.children())
    c.network.optimizer = kind(trained.parameters(), lr=0.01, **options)


def constant_layer(like):
    layer = copy.deepcopy(like)
    nn.init.constant_(layer.weight, 0.05)
    return layer


@change()
def write_weights(c):
    c.layers[0].weight.data.mul_(0.5)


@change()
def replace_data(c):
    c.layers[0].weight.data = c.layers[0].weight.data * 0.5


@change()
def vector_to_parameters(c):
    vector = nn.utils.parameters_to_vector(c.network.parameters())
    nn.utils.vector_to_parameters(vector.detach() * 0.5, c.network.parameters())


@change()
def go_back_to_old_parameters(c):
    old = copy.deepcopy(c.model.get_parameters())
    return lambda: c.model.set_parameters(old)


@change()
def keep_a_view_of_the_weights(c):
    view = c.layers.state_dict()["0.bias"]
    c.optimizer.state.clear()
    return lambda: c.seen.append(view.sum().item()) or view.zero_()


@change()
def clear_optimizer_state(c):
    c.optimizer.state.clear()


@change()
def clear_one_layers_state(c):
    c.optimizer.state.pop(c.layers[0].weight, None)


@change()
def zero_one_layers_state_in_place(c):
    return lambda: [value.zero_() for value in c.optimizer.state[c.layers[0].weight].values()]


@change()
def replace_one_moment(c):
    return lambda: c.optimizer.state[c.layers[0].bias].update(exp_avg=torch.ones_like(c.layers[0].bias))


@change()
def change_optimizer_settings(c):
    c.optimizer.param_groups[0].update(betas=(0.5, 0.9), eps=0.1, weight_decay=0.3)
    c.model.lr_schedule = lambda _: 0.02


@change()
def replace_optimizer(c):
    fresh_optimizer(c, torch.optim.RMSprop, eps=0.1)


@change()
def replace_layer_and_optimizer(c):
    c.layers[0] = constant_layer(c.layers[0])
    fresh_optimizer(c, eps=0.01)


@change()
def take_an_auxiliary_step(c):
    c.optimizer.zero_grad()
    c.layers[0].weight.square().sum().backward()
    c.optimizer.step()


@change()
def read_gradients(c):
    def read():
        # SB3's actor loss adds to the critics' gradients after their step, which the kernels leave out.
        network = getattr(c.model, "actor", c.layers)
        c.seen.extend(-1 if part.grad is None else part.grad.norm().item() for part in network.parameters())
        c.model.policy.zero_grad()

    read()
    return read


@change()
def change_model_settings(c):
    settings = {
        "gamma": 0.5, "tau": 0.3, "batch_size": 12, "n_epochs": 3, "vf_coef": 2.0, "max_grad_norm": 0.05,
        "clip_range": lambda _: 0.01, "target_kl": 50.0, "normalize_advantage": False, "target_entropy": 3.0,
        "policy_delay": 1, "target_policy_noise": 0.5, "target_update_interval": 2, "gradient_steps": 2,
        "top_quantiles_to_drop_per_net": 1, "ent_coef": 0.3,
    }  # fmt: skip
    vars(c.model).update({key: value for key, value in settings.items() if hasattr(c.model, key)})


@change()
def wrap_train(c):
    c.model.train = c.counted(c.model.train)


@change()
def predict_a_large_batch(c):
    actions = c.model.predict(np.ones((100, *c.model.observation_space.shape), np.float32), deterministic=True)[0]
    c.seen.append(float(actions.mean()))


@change()
def freeze_and_unfreeze(c):
    c.layers[0].requires_grad_(False)
    return lambda: c.layers[0].requires_grad_(True)


@change("a parameter that its optimiser lacks")
def replace_parameter(c):
    policy = c.model.policy
    owner, name = (policy, "log_std") if hasattr(policy, "log_std") else (c.layers[0], "bias")
    setattr(owner, name, nn.Parameter(torch.full_like(getattr(owner, name), -0.5)))


@change("a parameter that its optimiser lacks")
def replace_layer(c):
    c.layers[0] = constant_layer(c.layers[0])


@change()
def replace_activation(c):
    c.layers[1] = nn.Tanh() if isinstance(c.layers[1], nn.ReLU) else nn.ReLU()


@change()
def add_parameter_group(c):
    moved = c.optimizer.param_groups[0]["params"].pop()
    c.optimizer.add_param_group({"params": [moved], "weight_decay": 5.0})


@change()
def use_sgd(c):
    fresh_optimizer(c, torch.optim.SGD)


@change()
def use_amsgrad(c):
    c.optimizer.param_groups[0]["amsgrad"] = True
    if c.moment != "start":
        c.optimizer.state.clear()


@change("keeps something between calls")
def forward_hook(c):
    c.layers[0].register_forward_hook(lambda layer, inputs, output: c.count() or 2 * output)


@change("keeps something between calls")
def hook_for_a_while(c):
    return c.layers[1].register_forward_pre_hook(lambda layer, inputs: c.count() or inputs[0] + 1).remove


@change("keeps something between calls")
def backward_hook(c):
    c.layers[1].register_full_backward_hook(lambda layer, by_inputs, _: c.count() or (-by_inputs[0],))


@change("keeps something between calls")
def gradient_hook(c):
    c.layers[0].weight.register_hook(lambda gradient: c.count() or -gradient)


@change("keeps something between calls")
def accumulated_gradient_hook(c):
    c.layers[0].bias.register_post_accumulate_grad_hook(c.count)


@change()
def optimizer_hook(c):
    c.optimizer.register_step_post_hook(c.count)


@change("keeps something between calls")
def global_hook(c):
    return nn.modules.module.register_module_forward_hook(c.count).remove


@change()
def prune_weights(c):
    prune.l1_unstructured(c.layers[0], "weight", 0.5)


@change("a parameter that its optimiser lacks")
def parametrize(c):
    parametrizations.weight_norm(c.layers[0])


@change("keeps something between calls")
def patch_forward(c):
    c.layers.forward = c.counted(c.layers.forward)


@change()
def patch_optimizer(c):
    c.optimizer.step = c.counted(c.optimizer.step)


@change("keeps something between calls")
def patch_acting(c):
    name = "forward" if hasattr(c.model, "rollout_buffer") else "_predict"
    setattr(c.model.policy, name, c.counted(getattr(c.model.policy, name)))


@change()
def patch_rollout_buffer(c):
    for name in ("add", "get", "compute_returns_and_advantage"):
        setattr(c.buffer, name, c.counted(getattr(c.buffer, name)))


@change()
def patch_replay_buffer(c):
    c.model.gradient_steps = 3
    c.buffer._get_samples = c.counted(c.buffer._get_samples)


@change()
def tie_target_to_online(c):
    policy = c.model.policy
    online, target = (policy.critic, policy.critic_target) if hasattr(policy, "critic") else policy.children()
    for ours, theirs in zip(target.parameters(), online.parameters(), strict=True):
        ours.data = theirs.data


@change()
def fix_the_temperature(c):
    c.model.ent_coef_optimizer, c.model.ent_coef_tensor = None, torch.tensor(0.1)
