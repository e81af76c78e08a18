"""kill -9 at random moments of a sweep changes nothing that it ends with."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

KILLS = {"preparing": 4, "training": 7, "saving": 6, "tuning": 3}


def is_at(phase, cache, workdir, began):
    """Whether this attempt, which began at that time, has reached the phase."""
    patterns = {
        "preparing": (cache, "stores/**/*"),
        "training": (workdir, "*/seed-*/events.out.*"),
        "saving": (workdir, "*/seed-*/checkpoints/*tmp*"),
        "tuning": (workdir, "*/seed-*/tasks/*/seed-*/events.out.*"),
    }
    folder, pattern = patterns[phase]
    try:
        return any(path.stat().st_mtime > began for path in folder.glob(pattern))
    except FileNotFoundError:  # renamed meanwhile
        return False


def kill_repeatedly(cache, workdir, command):
    """Each attempt is forked after the imports, which would otherwise take most of the time."""
    import bert_jax.sweeps.run
    import bert_jax.tasks.finetune  # noqa: F401
    from bert_jax.cli.main import run

    draw = random.Random(0)
    for phase in (phase for phase, count in KILLS.items() for _ in range(count)):
        began = time.time()
        if not (child := os.fork()):
            os.setsid()
            os._exit(run(command))
        while not is_at(phase, cache, workdir, began):
            assert not os.waitpid(child, os.WNOHANG)[0], f"the sweep ended before a kill while {phase}"
            time.sleep(0.003)
        time.sleep(draw.uniform(0, {"saving": 0.03, "preparing": 0.2}.get(phase, 0.4)))
        os.killpg(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        print(phase, flush=True)


@pytest.mark.slow
def test_twenty_kills_change_no_weight_and_no_score(tmp_path, cache_dir):
    import numpy as np
    from support import flags, logged

    from bert_jax import load_model
    from bert_jax.cli.main import run

    settings = flags(train__steps=400, train__checkpoint_every=20, data__vocab_size=500)
    command = ["sweep", *settings, "--vary=mask.shares=80/10/10,100/0/0", "--seeds=2", "--tasks=stories"]
    assert run([*command, f"--workdir={tmp_path}/calm"]) == 0

    cache, killed = tmp_path / "cache", tmp_path / "killed"
    command += [f"--workdir={killed}", f"--cache_dir={cache}"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache_dir / "compiled")}
    done = subprocess.run(
        [sys.executable, __file__, cache, killed, *command], env=environment, capture_output=True, text=True
    )
    assert len(done.stdout.splitlines()) == sum(KILLS.values()) == 20, done.stdout + done.stderr
    assert run(command) == 0

    runs = [path.relative_to(killed) for path in killed.glob("*/seed-*")]
    assert len(runs) == 4
    for name in runs:
        one, other = killed / name, tmp_path / "calm" / name
        np.testing.assert_equal(load_model(one).params, load_model(other).params)
        [tuning] = (path.relative_to(other) for path in other.glob("tasks/stories/seed-*"))
        assert logged(one) == logged(other) and logged(one / tuning) == logged(other / tuning)
        for record in ("result.json", "tasks/stories/result.json"):
            assert (
                json.loads((one / record).read_text())["metrics"] == json.loads((other / record).read_text())["metrics"]
            )


if __name__ == "__main__":
    kill_repeatedly(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
