"""Keys of a step's info that packages which don't import each other must agree on."""

# This env of the vector took no step: its agent is not in the game, or it spent the step on an autoreset.
IDLE = "slot_is_idle"
