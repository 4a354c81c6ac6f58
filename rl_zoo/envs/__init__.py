"""The one env builder, with its wrappers and vector envs."""
