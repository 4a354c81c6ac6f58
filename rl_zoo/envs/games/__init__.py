"""Games that have no Gymnasium env: described by a YAML file, and played through a screen or a socket."""
