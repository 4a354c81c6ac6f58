"""Add-ons: what a config's `addons` key names. These three names are the public interface."""

from rl_zoo.addons.base import Addon, Context, Refusal

__all__ = ["Addon", "Context", "Refusal"]
