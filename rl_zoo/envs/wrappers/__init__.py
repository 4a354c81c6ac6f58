"""The env wrappers that `rl_zoo.wrappers` offers."""
