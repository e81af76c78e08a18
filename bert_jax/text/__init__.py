"""From files to a token store. No JAX here."""
