"""The plain JAX definition of each operation that the encoder is made of."""
