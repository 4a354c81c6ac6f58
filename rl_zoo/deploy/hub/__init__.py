"""Agents on the Hugging Face Hub, in the layout of RL Baselines3 Zoo. Only `client.py` uses the network."""
