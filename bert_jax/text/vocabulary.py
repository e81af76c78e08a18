"""A tokenizer with the roles of its special tokens, kept in Hugging Face's format."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from etils import epath
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from bert_jax.errors import UserError
from bert_jax.files import write_whole
from bert_jax.text.japanese import MeCab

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
    pair_separators: int = 1  # between the two texts of a pair
    mecab: MeCab | None = None  # cuts text into words, which `definition` then cuts into pieces

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def language(self) -> str:
        return "ja" if self.mecab else ""

    @functools.cached_property
    def fingerprint(self) -> str:
        roles = [getattr(self, role) for role in USUAL_NAMES]
        return hashlib.sha256(f"{roles}{self.mecab or ''}{self.definition}".encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}  # no parsed tokenizers

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """It does not look for special tokens, but its model may still have them among its pieces."""
        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.encode_special_tokens = True
        return tokenizer

    @functools.cached_property
    def plain_tokenizer(self) -> Tokenizer:
        """For this one, text that spells a special token is always ordinary text. It is slow to make."""
        definition = json.loads(self.definition)
        model, added = definition["model"], definition["added_tokens"]
        if model["type"] != "BPE":  # these also find special tokens among their pieces, unless no text can spell them
            hidden = {self.tokens[index]: f"\n{index}" for index in self.special_ids}
            added = [token | {"content": hidden.get(token["content"], token["content"])} for token in added]
            if model["type"] == "Unigram":
                model["vocab"] = [[hidden.get(piece, piece), score] for piece, score in model["vocab"]]
            else:
                model["vocab"] = {hidden.get(piece, piece): index for piece, index in model["vocab"].items()}
                model["unk_token"] = hidden.get(model["unk_token"], model["unk_token"])
        added = [token | {"normalized": False} if token["special"] else token for token in added]
        tokenizer = Tokenizer.from_str(json.dumps(definition | {"added_tokens": added, "post_processor": None}))
        tokenizer.encode_special_tokens = True
        return tokenizer

    def decode(self, ids: Sequence[int]) -> str:
        """As Transformers' `decode`, special tokens included."""
        return self.tokenizer.decode(list(map(int, ids)), skip_special_tokens=False)

    def save(self, folder: epath.Path, length: int | None = None, segments: bool = True) -> None:
        """Writes a folder that both `load_vocabulary` and Transformers' AutoTokenizer read.

        `length` is the longest row that the model takes, and `segments` whether it takes `token_type_ids`.
        """
        roles = {role: getattr(self, role) for role in USUAL_NAMES}
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",  # a model's own class would apply its own casing
            "model_input_names": ["input_ids", *["token_type_ids"] * segments, "attention_mask"],
            **({"model_max_length": length} if length else {}),
            **{f"{role}_token": self.tokens[index] for role, index in roles.items() if index is not None},
        }
        if self.mecab:
            config |= self._save_japanese(folder, self.mecab, segments)
        else:
            write_whole(folder / "tokenizer.json", self.definition)
        write_whole(folder / "tokenizer_config.json", json.dumps(config, indent=2, ensure_ascii=False) + "\n")

    def _save_japanese(self, folder: epath.Path, mecab: MeCab, segments: bool) -> dict[str, Any]:
        """tokenizer.json cannot name MeCab, so this is BertJapaneseTokenizer's layout. Returns its settings."""
        listed = self.tokens[: self.tokenizer.get_vocab_size(with_added_tokens=False)]
        write_whole(folder / "vocab.txt", "".join(f"{token}\n" for token in listed))
        (folder / "tokenizer.json").unlink(missing_ok=True)
        added = json.loads(self.definition)["added_tokens"]
        config: dict[str, Any] = {
            "tokenizer_class": "BertJapaneseTokenizer",
            "word_tokenizer_type": "mecab",
            "subword_tokenizer_type": "character" if isinstance(self.tokenizer.model, models.BPE) else "wordpiece",
            "mecab_kwargs": {"mecab_dic": mecab.dictionary},
            "do_lower_case": mecab.lowercase,
            "added_tokens_decoder": {token.pop("id"): token for token in added},
        }
        if not segments:
            # Beside a ModernBERT config, AutoTokenizer ignores `tokenizer_class` unless there is an `auto_map`.
            # It imports this file only under trust_remote_code=True.
            write_whole(folder / "tokenization_mecab.py", "from transformers import BertJapaneseTokenizer\n")
            config["auto_map"] = {"AutoTokenizer": ["tokenization_mecab.BertJapaneseTokenizer", None]}
        return config


def make_vocabulary(tokenizer: Tokenizer, config: dict[str, Any], name: str, mecab: MeCab | None = None) -> Vocabulary:
    """Takes each special token from `config` (tokenizer_config.json), or else finds it by its usual names."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    ids = tokenizer.get_vocab()
    roles: dict[str, Any] = {}
    for role, usual in USUAL_NAMES.items():
        candidates = (token_text(config.get(f"{role}_token")), *usual)
        roles[role] = next((ids[token] for token in candidates if token in ids), None)
        if roles[role] is None and role != "unk":
            raise UserError(
                f"{name} has no {role} token, such as {usual[0]}. Use the tokenizer of a masked language model."
            )
    tokens = [""] * (max(ids.values()) + 1)
    for token, index in ids.items():
        tokens[index] = token
    for index in set(range(len(tokens))).difference(ids.values()):
        tokens[index] = unused_entry(index)
    added = tokenizer.get_added_tokens_decoder()
    marked = {index for index, token in added.items() if token.special}
    unmarked = sorted(set(roles.values()) - marked - {None})
    if unmarked:
        tokenizer.add_special_tokens([tokens[index] for index in unmarked])
    special_ids = tuple(sorted({*marked, *unmarked}))
    if not tokenizer.num_special_tokens_to_add(False):
        sep, cls = ((tokens[roles[role]], roles[role]) for role in ("sep", "cls"))
        tokenizer.post_processor = processors.BertProcessing(sep, cls)
    if mecab:
        kept = tuple(tokens[index] for index in sorted(added) if index not in special_ids)
        mecab = dataclasses.replace(mecab, kept=kept)
    separators = max(1, tokenizer.num_special_tokens_to_add(True) - 2)
    vocabulary = Vocabulary(
        tokens, **roles, special_ids=special_ids, definition=tokenizer.to_str(), pair_separators=separators, mecab=mecab
    )
    tokenizer.encode_special_tokens = True
    vars(vocabulary)["tokenizer"] = tokenizer  # fills the cached property: parsing a big one again takes a second
    return vocabulary


def token_text(token: Any) -> Any:
    """Configuration files give a token as its text, or as an object that holds it."""
    return token.get("content") if isinstance(token, dict) else token


def unused_entry(index: int) -> str:
    return f"[unused id {index}]"


def bert_tokenizer(
    ids: dict[str, int], lowercase: bool, strip_accents: bool | None = False, split_kanji: bool = True
) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(True, split_kanji, strip_accents, lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def word_tokenizer(ids: dict[str, int], characters: bool = False) -> Tokenizer:
    """For words that MeCab has already cut and normalised. BPE without merges gives single characters."""
    model = models.BPE(ids, [], unk_token="[UNK]") if characters else models.WordPiece(ids, unk_token="[UNK]")
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    return tokenizer
