"""From a token store to masked rows, as pure NumPy functions of the step. No JAX here."""
