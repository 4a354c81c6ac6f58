"""Reading a network from the torch modules themselves, into a graph of the engine's layers."""
