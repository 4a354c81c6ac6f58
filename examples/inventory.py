"""Inventory control with lost sales and a lead time, as a compiled env. See docs/guides/compiled-envs.md.

Each period a shop receives its oldest order, places a new one and meets a random demand. It pays for each unit left on
the shelf, and for each sale that it has lost. The best policy has no known formula.

    rl-zoo train --env examples/inventory.py:Inventory -conf examples/inventory.yml
"""

import numpy as np
from gymnasium import spaces

from rl_zoo import CompiledEnv

# The state holds the period, the stock, and then the orders on their way, the oldest first.
PERIOD, STOCK = 0, 1


class Inventory(CompiledEnv):
    def __init__(self, lead_time=4, mean_demand=5.0, holding_cost=1.0, lost_sale_cost=4.0, periods=200, max_order=10):
        self.mean_demand, self.holding_cost, self.lost_sale_cost = mean_demand, holding_cost, lost_sale_cost
        self.periods = periods
        self.state_size = STOCK + lead_time
        self.observation_space = spaces.Box(0, np.inf, (lead_time,), np.float32)
        self.action_space = spaces.Discrete(max_order + 1)

    def start(self, state, rng):
        for k in range(STOCK, len(state)):
            state[k] = rng.poisson(self.mean_demand)

    def transition(self, state, action, rng):
        left = state[STOCK] - rng.poisson(self.mean_demand)
        cost = self.holding_cost * max(left, 0) + self.lost_sale_cost * max(-left, 0)
        for k in range(STOCK, len(state)):
            state[k] = state[k + 1] if k + 1 < len(state) else action
        state[STOCK] += max(left, 0)
        state[PERIOD] += 1
        return -cost, False, state[PERIOD] >= self.periods

    def observe(self, state, observation):
        for k in range(len(observation)):
            observation[k] = state[STOCK + k]
