"""The same as `rl-zoo enjoy`."""

from rl_zoo.cli.main import main

if __name__ == "__main__":
    main("enjoy")
