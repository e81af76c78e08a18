"""A tokenizer with the roles of its special tokens, kept in Hugging Face's format."""

import functools
import hashlib
import json
import os
from dataclasses import dataclass, field
from typing import Any

from etils import epath
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from bert_jax.errors import UserError
from bert_jax.files import PathLike, is_local, to_path, write_whole

USUAL_NAMES = {
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]", "<s>", "<cls>"),
    "sep": ("[SEP]", "</s>", "<sep>"),
    "mask": ("[MASK]", "<mask>"),
}
BERT_SPECIALS = [names[0] for names in USUAL_NAMES.values()]


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str] = field(repr=False)
    pad: int
    cls: int
    sep: int
    mask: int
    unk: int | None
    special_ids: tuple[int, ...]
    definition: str = field(repr=False)  # the text of tokenizer.json

    @property
    def size(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def fingerprint(self) -> str:
        roles = [getattr(self, role) for role in USUAL_NAMES]
        return hashlib.sha256(f"{roles}{self.definition}".encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def save(self, folder: epath.Path) -> None:
        """Writes a folder that both `data.tokenizer` and Transformers' AutoTokenizer read."""
        roles = {role: getattr(self, role) for role in USUAL_NAMES}
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",  # a model's own class would apply its own casing
            "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
            **{f"{role}_token": self.tokens[index] for role, index in roles.items() if index is not None},
        }
        write_whole(folder / "tokenizer.json", self.definition)
        write_whole(folder / "tokenizer_config.json", json.dumps(config, indent=2) + "\n")


def make_vocabulary(tokenizer: Tokenizer, config: dict[str, Any], name: str) -> Vocabulary:
    """Takes each special token from `config` (tokenizer_config.json), or else finds it by its usual names."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    ids = tokenizer.get_vocab()
    roles: dict[str, Any] = {}
    for role, usual in USUAL_NAMES.items():
        named = config.get(f"{role}_token")
        candidates = (named.get("content") if isinstance(named, dict) else named, *usual)
        roles[role] = next((ids[token] for token in candidates if token in ids), None)
        if roles[role] is None and role != "unk":
            raise UserError(
                f"data.tokenizer: {name} has no {role} token, such as {usual[0]}. "
                "Use the tokenizer of a masked language model, or `train`."
            )
    tokens = [f"[unused id {index}]" for index in range(max(ids.values()) + 1)]
    for token, index in ids.items():
        tokens[index] = token
    marked = {index for index, added in tokenizer.get_added_tokens_decoder().items() if added.special}
    unmarked = sorted(set(roles.values()) - marked - {None})
    tokenizer.add_special_tokens([tokens[index] for index in unmarked])
    return Vocabulary(tokens, **roles, special_ids=tuple(sorted({*marked, *unmarked})), definition=tokenizer.to_str())


def bert_tokenizer(
    ids: dict[str, int], lowercase: bool, strip_accents: bool | None = False, split_kanji: bool = True
) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(True, split_kanji, strip_accents, lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def load_vocabulary(source: PathLike) -> Vocabulary:
    """The tokenizer in a folder, or of a model on the Hugging Face hub."""
    name = os.fspath(source)
    if is_local(name) and os.path.isfile(name):
        raise UserError(f"data.tokenizer: {name} is a file. Name the folder that holds tokenizer.json or vocab.txt.")
    definition = _read_text(name, "tokenizer.json")
    listing = _read_text(name, "vocab.txt") if definition is None else None
    if definition is None and listing is None:
        raise UserError(
            f"data.tokenizer: found no tokenizer.json or vocab.txt in a folder or hub model called {name!r}. "
            "Check the name, and for the hub your connection and access; or use `train`."
        )
    config = _read_config(name, "tokenizer_config.json")
    if "mask_token" not in config:
        config |= _read_config(name, "special_tokens_map.json")
    if listing is not None:
        return make_vocabulary(_from_listing(listing, config, name), config, name)
    try:
        tokenizer = Tokenizer.from_str(definition or "")
    except Exception as error:  # the only type that tokenizers raises
        raise _damaged(name, "tokenizer.json", error) from error
    return make_vocabulary(tokenizer, config, name)


def _from_listing(listing: str, config: dict[str, Any], name: str) -> Tokenizer:
    if config.get("word_tokenizer_type", "basic") != "basic" or not config.get("do_basic_tokenize", True):
        raise UserError(f"data.tokenizer: {name} splits words in a way that vocab.txt does not record. Use `train`.")
    ids: dict[str, int] = {}
    # Not splitlines(): published vocabularies have U+2028 as an entry.
    for index, token in enumerate(listing.replace("\r\n", "\n").rstrip("\n").split("\n")):
        if ids.setdefault(token, index) != index:
            raise UserError(
                f"data.tokenizer: {name}/vocab.txt, line {index + 1}: {token!r} is also on line {ids[token] + 1}. "
                "Replace it with an unused entry, so that later ids stay as they are."
            )
    if missing := [token for token in BERT_SPECIALS if token not in ids]:
        raise UserError(f"data.tokenizer: {name}/vocab.txt lacks {', '.join(missing)}. Add each as a line at its end.")
    uncased = not any("A" <= token[:1] <= "Z" for token in ids)
    options = (
        config.get("do_lower_case", uncased),
        config.get("strip_accents"),
        config.get("tokenize_chinese_chars", True),
    )
    return bert_tokenizer(ids, *options)


def _read_config(name: str, file: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_read_text(name, file) or "{}"))
    except (ValueError, TypeError) as error:
        raise _damaged(name, file, error) from error


def _read_text(name: str, file: str) -> str | None:
    """None where the folder or the hub has no such file to give."""
    path: epath.Path | None = to_path(name) / file
    if is_local(name) and not os.path.isdir(to_path(name)):
        path = _download(name, file)
    try:
        return path.read_bytes().decode("utf-8-sig") if path and path.exists() else None
    except (OSError, UnicodeError) as error:
        raise _damaged(name, file, error) from error


def _download(name: str, file: str) -> epath.Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return to_path(hf_hub_download(name, file))
    except (errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
        return None


def _damaged(name: str, file: str, error: Exception) -> UserError:
    return UserError(f"data.tokenizer: {name}/{file} cannot be read ({error}). Fetch or save it again.")
