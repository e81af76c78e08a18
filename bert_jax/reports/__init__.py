"""From run folders to statistics, tables and figures. No JAX here."""
