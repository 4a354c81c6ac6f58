"""The same as `rl-zoo train`."""

from rl_zoo.cli.main import main

if __name__ == "__main__":
    main("train")
