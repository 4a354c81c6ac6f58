"""From a request to a checked RunConfig."""
