"""The layers, each in a file of its own, which fulfil the contract in `base.py`."""
