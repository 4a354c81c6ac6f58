"""The same as `rl-zoo record-video`."""

from rl_zoo.cli.main import main

if __name__ == "__main__":
    main("record-video")
