"""What a command declares: its flags, and one library call whose result it gives as JSON and as text."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from absl import flags


class Flag(NamedTuple):
    name: str
    help: str
    define: Callable[..., Any] = flags.DEFINE_string
    default: Any = None
    is_required: bool = False


class Outcome(NamedTuple):
    data: dict[str, Any]
    text: str
    status: int = 0


class Command(NamedTuple):
    help: str
    flags: tuple[Flag, ...]
    run: Callable[[Any, dict[str, Any], list[str]], Outcome]  # (flags, settings, arguments)
    settings: Collection[str] = ()  # the fields that it takes as --config.FIELD
    arguments: str = ""  # as the usage line shows them; in brackets if there may be none


WORKDIR = Flag("workdir", "folder for the results; the same command resumes there", is_required=True)
MODEL = Flag("model", "a run, a Hugging Face folder or a hub name", is_required=True)
CONFIG = Flag("config", "a size (mini, the default), RECIPE:SIZE (modern:tiny) or a Python file")
CACHE_DIR = Flag("cache_dir", "token stores and compiled programs; $BERT_JAX_CACHE or ~/.cache/bert_jax")
JSON = Flag("json", "print the result as one JSON object", flags.DEFINE_boolean, False)


def printable(text: str) -> str:
    """Users' text cannot move the cursor or colour the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\u3000" else ascii(letter)[1:-1] for letter in text)
