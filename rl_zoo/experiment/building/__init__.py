"""Making a run's envs, model and add-ons from its config."""
