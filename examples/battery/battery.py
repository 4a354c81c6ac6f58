"""A grid battery that trades electricity, and the rule that runs it today. See docs/start/tutorial.md."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CAPACITY, POWER = 20_000.0, 5_000.0  # kWh, kW
EFFICIENCY = 0.95  # Each way.
WEAR = 0.004  # Euros for each kWh that goes in or out.
DAY, WEEK = 24, 168


class Battery(gym.Env):
    """An episode is one week of a file of hourly prices. The action is the power to buy; a negative one sells.

    The observation is the price and its mean over the last day (euros per MWh), the charge (kWh), and the hour of the
    day as a sine and a cosine. The reward is the hour's profit in euros.

    An episode starts at a random hour, unless `week` names one of the file's disjoint weeks, counted from 0.
    """

    observation_names = ("price", "day's mean price", "charge", "sin of the hour", "cos of the hour")
    action_names = ("power",)

    def __init__(self, prices="train.csv", week=None):
        self.week = week
        self.prices = np.loadtxt(prices, delimiter=",", skiprows=1, usecols=1)
        self.daily_mean = np.convolve(self.prices, np.ones(DAY) / DAY)
        low, high = np.float32([-500, -500, 0, -1, -1]), np.float32([3000, 3000, CAPACITY, 1, 1])
        self.observation_space = spaces.Box(low, high)
        self.action_space = spaces.Box(-POWER, POWER, (1,), np.float32)

    def observe(self):
        angle = 2 * np.pi * (self.hour % DAY) / DAY
        values = [self.prices[self.hour], self.daily_mean[self.hour], self.charge, np.sin(angle), np.cos(angle)]
        return np.array(values, np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        # The first day only gives the mean price its start.
        if self.week is None:
            self.hour = int(self.np_random.integers(DAY, len(self.prices) - WEEK))
        else:
            self.hour = DAY + self.week * WEEK
        self.end, self.charge = self.hour + WEEK, 0.0
        return self.observe(), {}

    def step(self, action):
        bought = min(max(float(action[0]), -self.charge * EFFICIENCY), (CAPACITY - self.charge) / EFFICIENCY)
        stored = bought * EFFICIENCY if bought > 0 else bought / EFFICIENCY
        self.charge = min(max(self.charge + stored, 0.0), CAPACITY)
        profit = -bought * self.prices[self.hour] / 1000 - WEAR * abs(stored)
        self.hour += 1
        info = {"cycles": abs(stored) / (2 * CAPACITY), "charge": self.charge / CAPACITY}
        return self.observe(), profit, False, self.hour == self.end, info


def rule(observation):
    """Buy when the price is a fifth below its mean over the last day, and sell when it is a fifth above."""
    price, mean = observation[:2]
    return [POWER if price < 0.8 * mean else -POWER if price > 1.2 * mean else 0.0]
