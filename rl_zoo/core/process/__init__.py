"""This process and its children: start-up, signals and hangs."""
