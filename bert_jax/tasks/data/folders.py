"""Which files hold a task's training and evaluation rows."""

import re

from etils import epath

from bert_jax.errors import UserError
from bert_jax.tasks.data.presets import PRESETS, Preset, find_preset
from bert_jax.tasks.data.source import Files
from bert_jax.text import streams, tfds
from bert_jax.text.folders import MAX_DEPTH, existing, folders_called, visible_in
from bert_jax.text.tables import UNREADABLE

TRAIN = ("train", "training")
DEV = ("dev", "valid", "validation", "val", "eval", "testa")
TEST = ("test", "testb")
NOT_DATA = re.compile(r"(readme|licen[cs]e|dataset_info).*|.*\.(md|py|sh|html|lock)", re.IGNORECASE)
SHARD = re.compile(r"-\d+-of-\d+")


def find_splits(files: Files) -> tuple[list[str], list[str], list[str]]:
    """The sources of training rows, those of evaluation rows if there are any, and notes."""
    train = _named(files.train, "--train", files, TRAIN) if files.train else []
    evaluation = _named(files.eval, "--eval", files, DEV + TEST) if files.eval else []
    if train and (evaluation or not files.data):
        return train, evaluation, []
    if not files.data:
        origin = find_preset(files.task).origin
        raise UserError(
            f"--task={files.task} needs its examples. Name a folder or a file with --data, or give --train and --eval."
            + f" The set is at {origin}" * bool(origin)
        )
    if files.data.startswith("tfds:") and "@" not in files.data:
        splits = sorted(tfds.open_dataset(files.data, "--data")[0].info.splits)
        found = [[f"{files.data}@{name}" for name in _choose(splits, words, files)] for words in (TRAIN, DEV + TEST)]
        return train or found[0] or [files.data], evaluation or (found[1] if train or found[0] else []), []
    if files.data.startswith("tfds:") or not (folder := existing(files.data, "--data")).is_dir():
        if train:
            raise UserError("--data names one file, and --train another. Give --train and --eval, or only --data.")
        return [files.data], evaluation, []
    train = train or _in_folder(folder, TRAIN, files)
    if train:
        return train, evaluation or [name for name in _in_folder(folder, DEV + TEST, files) if name not in train], []
    if files.task in PRESETS and not evaluation and (only := _in_folder(folder, DEV, files)):
        return only, [], [f"{folder} has no training file, so scores cannot be compared with published ones."]
    if len(names := _list_files(folder, find_preset(files.task))) == 1:
        return [str(folder / names[0])], evaluation, []
    raise UserError(
        f"--data: {folder} has no file with `train` in its name (it has {', '.join(names[:8]) or 'no data files'}). "
        "Name the files with --train and --eval, or one file with --data."
    )


def find_data(task: str, root: str) -> str:
    """The shallowest folder under `root` that has the preset's name and files. `stories` needs none, and gets ""."""
    preset = find_preset(task)
    if task == "stories":
        return ""
    if task not in PRESETS:
        raise UserError(f"--tasks: {task} is a kind of task, not a published set. Name its files.")
    if not root:
        raise UserError(f"{task} needs its files. Get them from {preset.origin} and give their folder as --task_data.")
    folders = folders_called(rf"(glue)?({preset.folder or task})(v\d+|data|master|main)?", root)
    for words in (TRAIN, DEV):
        for folder in folders:
            if _in_folder(folder, words, Files(task)):
                return str(folder)
    raise UserError(
        f"--task_data: {root} has no folder called {task} (in any case, with any hyphens, at most {MAX_DEPTH} deep) "
        f"that holds its train or dev file. Get the set from {preset.origin} and unpack it there."
    )


def check_file(name: str, flag: str) -> None:
    if not name.startswith("tfds:") and existing(name, flag).is_dir():
        raise UserError(f"{flag}: {name} is a folder. Name one file in it.")


def _named(name: str, flag: str, files: Files, words: tuple[str, ...]) -> list[str]:
    """A file or a TFDS split; of a folder or a whole TFDS data set, the part that suits the flag."""
    if name.startswith("tfds:"):
        splits = [] if "@" in name else sorted(tfds.open_dataset(name, flag)[0].info.splits)
        return [f"{name}@{split}" for split in _choose(splits, words, files)] or [name]
    if (path := existing(name, flag)).is_dir() and (found := _in_folder(path, words, files)):
        return found
    check_file(name, flag)
    return [name]


def _in_folder(folder: epath.Path, words: tuple[str, ...], files: Files) -> list[str]:
    return [str(folder / name) for name in _choose(_list_files(folder, find_preset(files.task)), words, files)]


def _choose(names: list[str], words: tuple[str, ...], files: Files) -> list[str]:
    """The name, or the shards, with the first of `words` that any has. `dev.tsv` wins over `dev_ids.tsv`."""
    names = [name for name in names if not _is_foreign(name, find_preset(files.task))]
    for word in words:
        exact = [name for name in names if SHARD.sub("", name.lower()).partition(".")[0] == word]
        found = exact or [name for name in names if word in re.findall("[a-z]+", name.lower())]
        if len({SHARD.sub("", name) for name in found}) > 1:
            flag = "--train" if words == TRAIN else "--eval"
            raise UserError(f"Several files could be the {word} set: {', '.join(found[:8])}. Name one with {flag}.")
        if found:
            return found
    return []


def _is_foreign(name: str, preset: Preset) -> bool:
    return bool(preset.foreign) and preset.foreign in name.lower()


def _list_files(folder: epath.Path, preset: Preset) -> list[str]:
    try:
        paths = [path for path in visible_in(folder) if not path.is_dir()]
    except OSError as error:
        raise UserError(f"{folder} cannot be listed: {error.strerror}. Check your access.") from error
    names = [path.name for path in paths if streams.format_suffix(path) not in UNREADABLE]
    return [name for name in names if not NOT_DATA.fullmatch(name) and not _is_foreign(name, preset)]
