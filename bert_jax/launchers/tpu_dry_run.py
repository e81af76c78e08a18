"""What `launch tpu --dry_run` prints: the gcloud lines that a launch would run."""

import shlex
from collections.abc import Mapping

from bert_jax.launchers.bundle import Bundle
from bert_jax.launchers.job import Launched
from bert_jax.launchers.slices import ASKING_ACCOUNT, Slice


def dry_start(slices: list[Slice], bundles: Mapping[str, Bundle]) -> Launched:
    commands, text = [], []
    for tpu_slice in slices:
        tpu, packed, ask = tpu_slice.tpu, bundles[tpu_slice.name], tpu_slice.asking
        steps = {
            "Ask for the account, whose hash is ACCOUNT_HASH": [ASKING_ACCOUNT],
            f"Look for {tpu_slice.name}, and again at each poll": _looking(tpu_slice),
            "If it is absent": [tpu_slice.creation()] * bool(tpu.type),
            "When it is ready": [ask("state")],
            "If it is idle": [tpu_slice.copying(packed), tpu_slice.installing(packed), ask(f"start {packed.job}")],
            "At each poll, until the command ends": [ask("state"), ask("news")] * tpu.waits,
            "If only some workers are still running": [ask("stop")],
            f"If it is ours, and was pre-empted{' or has ended' * tpu.delete}": [tpu_slice.deletion()],
        }
        for condition, lines in steps.items():
            text += [f"# {condition}:", *map(shlex.join, lines)] * bool(lines)
            commands += lines
        own = [name for name in packed.members if not name.startswith("code/")]
        text.append(f"# {packed.name} holds {len(packed.members) - len(own)} files of code, and {shlex.join(own)}.")
        for name in ("requirements.txt", "command.sh"):
            content = packed.members[name].decode(errors="backslashreplace")
            text += [f"# {name}:", *(f"#   {line}" for line in content.splitlines())]
    members = {packed.name: list(packed.members) for packed in bundles.values()}
    return Launched({"commands": commands, "bundles": members}, "\n".join(text))


def dry_action(slices: list[Slice], verb: str, worker: str, deletes: bool) -> Launched:
    commands = []
    for tpu_slice in slices:
        commands += [ASKING_ACCOUNT, *_looking(tpu_slice), tpu_slice.asking(verb, worker)]
        commands += [tpu_slice.deletion()] * deletes
    return Launched({"commands": commands}, "\n".join(map(shlex.join, commands)))


def _looking(tpu_slice: Slice) -> list[list[str]]:
    return [tpu_slice.listing("queued-resources"), tpu_slice.listing("tpu-vm")]
