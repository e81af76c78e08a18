"""Documents in plain text. The start of a file shows which of a few layouts it has."""

import itertools
import re
from collections.abc import Iterable, Iterator

from etils import epath

from bert_jax.text import streams
from bert_jax.text.sentences import split_sentences

WIKIEXTRACTOR = "WikiExtractor output"
WIKITEXT = "WikiText, a document to each = Title ="
WRAPPED = "hard-wrapped text, with blank lines between documents"
BLOCKS = "text with blank lines between documents"
LINES = "one document a line"
FILES = "one document a file"
RUNNING = "running text, a document to every 1,000 lines"

SAMPLE_CHARACTERS = 1_000_000
RUNNING_LINES = 1000  # running text is cut into documents of this many lines
WRAPPED_WIDTHS = range(30, 161)
DOC_TAG = re.compile(r"<doc(\s(?=[^>]*id=).*)?>$")
TITLE = re.compile(r"= [^=].* =$")
SENTENCE_END = re.compile(r"""[.!?…。．！？؟।]["'”’»)\]」』）\s]*$|[」』]$""")
UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")  # Chinese and Japanese wrap without a space


def read_plain(path: epath.Path, encoding: str, language: str, is_article: bool) -> tuple[str, Iterator[str]]:
    """The file's layout, and its documents with a newline after each paragraph.

    An article is one document, unless it is long, or marks its documents itself.
    """
    lines = map(str.strip, streams.read_lines(path, encoding))
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        if (size := size + len(line) + 1) > SAMPLE_CHARACTERS:
            break
    text = "\n".join(sample).strip().split("\n")
    layout = _find_layout(text, language)
    most_lines = 1 if layout == LINES else None if "" in text or layout == WIKIEXTRACTOR else RUNNING_LINES
    groups = _group_lines(path, itertools.chain(sample, lines), layout, most_lines)
    documents = map(_unwrap if layout == WRAPPED else "\n".join, groups)
    if is_article and size <= SAMPLE_CHARACTERS and layout not in (WIKIEXTRACTOR, WIKITEXT):
        return FILES, iter(["\n".join(documents)])
    return layout, documents


def _find_layout(lines: list[str], language: str) -> str:
    if DOC_TAG.match(lines[0]):
        return WIKIEXTRACTOR
    if TITLE.match(lines[0]):
        return WIKITEXT
    if _is_wrapped(lines):
        return WRAPPED
    if "" in lines:
        return BLOCKS
    several_sentences = sum(len(split_sentences(line, language)) > 1 for line in lines)
    return LINES if 2 * several_sentences >= len(lines) else RUNNING


def _is_wrapped(lines: list[str]) -> bool:
    """Whether most lines that have another below them stop in mid-sentence, near one right margin."""
    continued = [line for line, below in itertools.pairwise(lines) if line and below]
    if not continued or not any(map(SENTENCE_END.search, (line[-20:] for line in lines))):
        return False
    margin = sorted(map(len, continued))[len(continued) * 9 // 10]
    cut = sum(len(line) >= 0.75 * margin and not SENTENCE_END.search(line[-20:]) for line in continued)
    return margin in WRAPPED_WIDTHS and 2 * cut >= len(continued)


def _group_lines(path: epath.Path, lines: Iterable[str], layout: str, most_lines: int | None) -> Iterator[list[str]]:
    group: list[str] = []
    size, start, previous = 0, 1, ""
    for number, line in enumerate(lines, 1):
        if layout == WIKIEXTRACTOR:
            boundary = line == "</doc>" or bool(DOC_TAG.match(line))
            line = "" if boundary else line
        elif layout == WIKITEXT:
            boundary = not previous and bool(TITLE.match(line))
        else:
            boundary = not line
        if group and (boundary or len(group) == most_lines):
            yield group
            group, size = [], 0
        if line:
            start = start if group else number
            group.append(line)
            if (size := size + len(line)) > streams.MAX_CHARACTERS:
                raise streams.too_long(f"{path}, line {start}")
        previous = line
    if group:
        yield group


def _unwrap(lines: list[str]) -> str:
    parts = lines[:1]
    for above, line in itertools.pairwise(lines):
        parts.append(line if UNSPACED.match(above[-1]) and UNSPACED.match(line) else " " + line)
    return "".join(parts)
