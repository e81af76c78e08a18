from typing import NamedTuple

import jax


class Scores(NamedTuple):
    """What every loss returns, unweighted, in the shape of its weights in the batch."""

    loss: jax.Array
    accuracy: jax.Array  # true where the top prediction is right
