"""sweep.json: what a sweep has declared. It may gain arms, seeds and tasks, but keeps its first promises."""

from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import read_record

_PROMISES = ("planned_seeds", "planned_tasks", "metric", "margin")


def merged_record(folder: epath.Path, record: dict[str, Any]) -> dict[str, Any]:
    """This plan's record, joined with the one that the folder holds. Refuses a folder that holds something else."""
    if (folder / "config.json").exists():
        raise UserError(f"{folder} holds a single run or a model, not a sweep. Use another --workdir.")
    if not (folder / "sweep.json").exists():
        return record
    held = record | read_record(folder / "sweep.json")
    kept = {arm["folder"] for arm in record["arms"]}
    if lost := [arm["name"] for arm in held["arms"] if arm["folder"] not in kept]:  # they would vanish from the report
        raise UserError(f"{folder} holds another sweep, with the arm '{lost[0]}'. Use another --workdir.")
    if not any(folder.glob("*/seed-*/result.json")):  # no score has been seen, so the plan may still change
        begun = [seed for seed in held["seeds"] if any(folder.glob(f"*/seed-{seed}"))]
        held = record | {"seeds": begun}
    if (baseline := held["arms"][0])["folder"] != record["arms"][0]["folder"]:
        raise UserError(f"The baseline of {folder} is '{baseline['name']}', and has to stay so. Put that arm first.")

    picks = {x["folder"]: {"learning_rates": x["learning_rates"]} for x in held["arms"] if "learning_rates" in x}
    tasks = {task["name"]: task for task in (*held["tasks"], *record["tasks"])}
    seeds = sorted({*held["seeds"], *record["seeds"]})
    is_whole = len(tasks) == len(record["tasks"]) and seeds == record["seeds"]
    commands = [*held["command"].splitlines() * (not is_whole), record["command"]]
    return record | {
        **{name: held[name] for name in _PROMISES},
        "seeds": seeds,
        "tasks": list(tasks.values()),
        "command": "\n".join(dict.fromkeys(filter(None, commands))),
        "varied": list(dict.fromkeys([*record["varied"], *["train.learning_rate"] * bool(picks)])),
        "arms": [x if "learning_rates" in x else x | picks.get(x["folder"], {}) for x in record["arms"]],
    }
