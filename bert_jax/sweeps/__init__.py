"""Plans the arms of an experiment and runs them."""
