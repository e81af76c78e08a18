"""The kinds of task, and the published sets that are known by name."""

from dataclasses import dataclass

from bert_jax.errors import UserError, suggest
from bert_jax.text.tables import CLEAN, Quirks

KINDS = ("classify", "regress", "tag", "qa")
GLUE = "https://gluebenchmark.com/tasks"
JGLUE = "https://github.com/yahoojapan/JGLUE"
SQUAD = "https://rajpurkar.github.io/SQuAD-explorer"


@dataclass(frozen=True)
class Preset:
    kind: str
    metric: str  # the headline score
    origin: str = ""  # where users get it
    pairs: bool = False  # whether each row must have two texts
    quirks: Quirks = CLEAN
    folder: str = ""  # a pattern for its folder's name in lower case, without punctuation; by default, its own name
    foreign: str = ""  # files with this in their name belong to a set that shares the folder


PRESETS = {
    "sst2": Preset("classify", "accuracy", GLUE),
    "stsb": Preset("regress", "spearman", GLUE, pairs=True),
    "mrpc": Preset("classify", "f1", GLUE, pairs=True),
    "cola": Preset("classify", "matthews", GLUE, quirks=Quirks(header=("source", "label", "mark", "sentence"))),
    "rte": Preset("classify", "accuracy", GLUE, pairs=True),
    "qnli": Preset("classify", "accuracy", GLUE, pairs=True),
    "qqp": Preset("classify", "f1", GLUE, pairs=True, quirks=Quirks(broken_rows=True)),
    "mnli": Preset("classify", "accuracy", GLUE, pairs=True, foreign="mismatched"),
    "jsts": Preset("regress", "spearman", JGLUE, pairs=True),
    "jnli": Preset("classify", "accuracy", JGLUE, pairs=True),
    "conll2003": Preset(
        "tag", "f1", "https://www.clips.uantwerpen.be/conll2003/ner", folder="conll(20)?03", foreign="deu."
    ),
    "wnut17": Preset(
        "tag", "f1", "https://github.com/leondz/emerging_entities_17", folder="(wnut|emergingentities)(20)?17"
    ),
    "squad": Preset("qa", "f1", SQUAD, folder="squad(v?11?)?", foreign="v2"),
    "squad2": Preset("qa", "f1", SQUAD, folder="squad(v?20?)?", foreign="v1"),
    "jsquad": Preset("qa", "f1", JGLUE),
    "stories": Preset("classify", "accuracy", pairs=True),
}
OWN_FILES = {
    "classify": Preset("classify", "accuracy"),
    "regress": Preset("regress", "spearman"),
    "tag": Preset("tag", "f1"),
    "qa": Preset("qa", "f1"),
}


def find_preset(task: str) -> Preset:
    """The preset of a published set, or of a kind of task on the user's own files."""
    known = OWN_FILES | PRESETS
    if task not in known:
        raise UserError(f"--task: no task is called {task!r}. {suggest(task.lower(), known)}")
    return known[task]
