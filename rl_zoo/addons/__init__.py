"""Add-ons: what a config's `addons` key names. These four names are the public interface."""

from rl_zoo.addons.base import Addon, Context, Refusal
from rl_zoo.addons.extension import Extension

__all__ = ["Addon", "Context", "Extension", "Refusal"]
