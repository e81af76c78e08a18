"""Several hosts that run one command. With one host, each function here does the obvious, and nothing more.

All hosts must take the same steps in the same order. So whatever reads or writes a workdir goes through `once`.
"""

import itertools
import os
import pickle
import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.distributed import global_state  # its key-value store has no public name
from jax.experimental import multihost_utils

from bert_jax import console
from bert_jax.errors import Diverged, UserError

Result = TypeVar("Result")

_PATIENCE_MS = 7 * 24 * 3600 * 1000  # another host may be preparing a corpus; JAX itself notices one that has died
_calls, _steps = itertools.count(), itertools.count()


def join_hosts() -> None:
    """Before JAX first looks at its devices. $BERT_JAX_HOSTS is `auto` or ADDRESS:PORT,RANK,COUNT; srun means auto."""
    is_under_srun = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1
    hosts = os.environ.get("BERT_JAX_HOSTS", "auto" * is_under_srun)
    if hosts and not jax.distributed.is_initialized():
        if hosts == "auto":
            jax.distributed.initialize()
        elif (given := re.fullmatch(r"(.+:\d+),(\d+),(\d+)", hosts)) and int(given[2]) < int(given[3]):
            options: Any = {"cluster_detection_method": "deactivate", "coordinator_bind_address": given[1]}
            jax.distributed.initialize(given[1], int(given[3]), int(given[2]), **options)
        else:
            raise UserError(f"BERT_JAX_HOSTS={hosts} must be `auto`, or ADDRESS:PORT,RANK,COUNT with RANK from 0.")
        if jax.default_backend() == "cpu":  # Gloo, which joins CPUs, chats on standard output, where results belong
            sys.stdout = os.fdopen(os.dup(1), "w")
            os.dup2(2, 1)
    console.is_quiet = not is_first_host()


def is_alone() -> bool:
    return not jax.distributed.is_initialized()


def is_first_host() -> bool:
    return global_state.process_id == 0


def once(function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Calls it on the first host, when all have come this far. Every host gets its result, or its error."""
    try:
        return function(*arguments, **options) if is_alone() else _relayed(function, arguments, options)
    except Exception as error:
        vars(error)["is_on_every_host"] = True
        raise


def _relayed(function: Callable[..., Result], arguments: tuple, options: dict[str, Any]) -> Result:
    client: Any = global_state.client
    key = f"bert_jax/{next(_calls)}/{function.__name__}"
    client.wait_at_barrier(key, _PATIENCE_MS)
    if not is_first_host():
        result, error = pickle.loads(client.blocking_key_value_get_bytes(key, _PATIENCE_MS))
        if error:
            raise error
        return result
    try:
        result = function(*arguments, **options)
    except Exception as error:
        client.key_value_set_bytes(key, pickle.dumps((None, error)))
        raise
    client.key_value_set_bytes(key, pickle.dumps((result, None)))
    return result


def is_on_every_host(error: Exception) -> bool:
    """All hosts see the same loss, and `once` hands each of them the errors that pass through it."""
    return isinstance(error, Diverged) or hasattr(error, "is_on_every_host")


def own_rows(rows: int) -> slice:
    """This host's share of a batch."""
    share = rows // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def total(counts: dict[str, float]) -> dict[str, float]:
    """Sums over the hosts. The numbers travel as their bits, since JAX would round them to 32."""
    if is_alone():
        return counts
    bits = multihost_utils.process_allgather(np.array(list(counts.values()), np.float64).view(np.uint32))
    sums = np.ascontiguousarray(bits).view(np.float64).sum(0)
    return {name: type(count)(x) for (name, count), x in zip(counts.items(), sums, strict=True)}


def is_preempted() -> bool:
    """To be asked at every step. After SIGTERM to any host, it turns true on all of them at the same one."""
    return not is_alone() and multihost_utils.reached_preemption_sync_point(next(_steps))
