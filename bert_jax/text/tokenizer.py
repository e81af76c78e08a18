"""Reads a tokenizer from a Hugging Face folder, in any of its layouts."""

import json
import os
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from bert_jax.errors import UserError
from bert_jax.files import PathLike, is_local
from bert_jax.text.hub import find_file
from bert_jax.text.japanese import DICTIONARIES, MeCab
from bert_jax.text.vocabulary import (
    BERT_SPECIALS,
    Vocabulary,
    bert_tokenizer,
    make_vocabulary,
    token_text,
    unused_entry,
    word_tokenizer,
)

Config = dict[str, Any]

SENTENCEPIECE_FILES = ("spiece.model", "sentencepiece.bpe.model", "sentencepiece.model", "tokenizer.model", "spm.model")
MAX_FILE_BYTES = 250_000_000  # XLM-R's tokenizer.json has 9 million
TOKEN_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def load_vocabulary(source: PathLike, setting: str = "data.tokenizer") -> Vocabulary:
    """The tokenizer in a folder, or of a model on the Hugging Face hub. Messages name `setting`."""
    try:
        return _load(os.fspath(source))
    except UserError as error:
        raise UserError(f"{setting}: {error}") from error


def _load(name: str) -> Vocabulary:
    if is_local(name) and os.path.isfile(name):
        raise UserError(f"{name} is a file. Name the folder that holds tokenizer.json or vocab.txt.")
    config = _read_json(name, "tokenizer_config.json")
    if "mask_token" not in config:
        config |= _read_json(name, "special_tokens_map.json")
    mecab = _find_mecab(config, name)
    if not mecab and (definition := _read_text(name, "tokenizer.json")) is not None:
        return make_vocabulary(_from_definition(definition, config, name), config, name)
    if (listing := _read_text(name, "vocab.txt")) is not None:
        tokenizer = _from_listing(listing, config, name, mecab)
    elif not mecab and (merges := _read_text(name, "merges.txt")) is not None:
        tokenizer = _from_merges(merges, config, name)
    elif file := next((file for file in SENTENCEPIECE_FILES if find_file(name, file)), None):
        raise UserError(
            f"{name} has only a SentencePiece model, {file}. Convert it to tokenizer.json with Transformers: "
            f"AutoTokenizer.from_pretrained({name!r}).save_pretrained(FOLDER)."
        )
    else:
        wanted = "vocab.txt" if mecab else "tokenizer.json or vocab.txt"
        raise UserError(f"found no {wanted} in a folder or hub model called {name!r}. Check the name.")
    _add_tokens(tokenizer, config, name)
    return make_vocabulary(tokenizer, config, name, mecab)


def _find_mecab(config: Config, name: str) -> MeCab | None:
    words, pieces = config.get("word_tokenizer_type", "basic"), config.get("subword_tokenizer_type", "wordpiece")
    options = config.get("mecab_kwargs") or {}
    # Tohoku's first models name no dictionary, and use IPADIC. Transformers 5 writes `backend`, and assumes UniDic.
    dictionary = options.get("mecab_dic", "unidic_lite" if "backend" in config else "ipadic")
    unsupported = {
        f"word_tokenizer_type={words}": words not in ("basic", "mecab"),
        f"subword_tokenizer_type={pieces}": pieces != "wordpiece" and (words, pieces) != ("mecab", "character"),
        f"mecab_dic={dictionary}": words == "mecab" and dictionary not in DICTIONARIES,
        "mecab_option": options.get("mecab_option"),
        "normalize_text=false": not options.get("normalize_text", True),
        **{f"do_{step}_tokenize=false": not config.get(f"do_{step}_tokenize", True) for step in ("word", "subword")},
    }
    if found := next((setting for setting, is_set in unsupported.items() if is_set), None):
        raise UserError(
            f"{name}/tokenizer_config.json has {found}, which is not supported. Use a Japanese model that cuts words "
            f"with MeCab ({' or '.join(DICTIONARIES)}), and those into WordPiece or characters."
        )
    return MeCab(dictionary, bool(config.get("do_lower_case"))) if words == "mecab" else None


def _from_definition(definition: str, config: Config, name: str) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_str(definition)
    except Exception as error:  # the only type that tokenizers raises
        raise _damaged(name, "tokenizer.json", error) from error
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and "do_lower_case" in config:
        tokenizer.normalizer.lowercase = bool(config["do_lower_case"])  # where they disagree, as in Transformers
    return tokenizer


def _from_listing(listing: str, config: Config, name: str, mecab: MeCab | None) -> Tokenizer:
    if not config.get("do_basic_tokenize", True):
        raise UserError(f"{name} splits words in a way that vocab.txt does not record. Use another tokenizer.")
    ids: dict[str, int] = {}
    # Not splitlines(): published vocabularies have U+2028 as an entry.
    for index, token in enumerate(listing.replace("\r\n", "\n").rstrip("\n").split("\n")):
        if token in ids and not mecab:
            raise UserError(
                f"{name}/vocab.txt, line {index + 1}: {token!r} is also on line {ids[token] + 1}. "
                "Replace it with an unused entry, so that later ids stay as they are."
            )
        if token in ids:  # BertJapaneseTokenizer takes the later line
            ids[unused_entry(ids[token])] = ids[token]
        ids[token] = index
    if missing := [token for token in BERT_SPECIALS if token not in ids]:
        raise UserError(f"{name}/vocab.txt lacks {', '.join(missing)}. Add each as a line at its end.")
    if mecab:
        return word_tokenizer(ids, characters=config.get("subword_tokenizer_type") == "character")
    kind = config.get("tokenizer_class") or _read_json(name, "config.json").get("tokenizer_class")
    if kind == "BertJapaneseTokenizer":
        tokenizer = bert_tokenizer(ids, bool(config.get("do_lower_case")), None, split_kanji=False)
        tokenizer.decoder = decoders.WordPiece(cleanup=False)
        return tokenizer
    guesses: Config = {"do_lower_case": not any("A" <= token[:1] <= "Z" for token in ids)}
    if "do_lower_case" not in config and "が" in ids:  # it was learned with voicing marks
        guesses["strip_accents"] = False
    config = guesses | config
    options = (config["do_lower_case"], config.get("strip_accents"), config.get("tokenize_chinese_chars", True))
    return bert_tokenizer(ids, *options)


def _from_merges(merges: str, config: Config, name: str) -> Tokenizer:
    """RoBERTa's byte-level BPE."""
    ids = _read_json(name, "vocab.json")
    if missing := [token for token in ("<s>", "</s>", "Ġ") if token not in ids]:
        raise UserError(f"{name} has merges.txt, but no vocab.json with {missing[0]}. Add its tokenizer.json.")
    lines = [line for line in merges.splitlines() if line and not line.startswith("#version")]
    try:
        tokenizer = Tokenizer(models.BPE(ids, [line.partition(" ")[::2] for line in lines]))
    except Exception as error:
        raise _damaged(name, "merges.txt", error) from error
    space = bool(config.get("add_prefix_space"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=space)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", ids["</s>"]), ("<s>", ids["<s>"]), True, space)
    tokenizer.decoder = decoders.ByteLevel()
    if "<mask>" in ids:
        tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, special=True)])
    return tokenizer


def _add_tokens(tokenizer: Tokenizer, config: Config, name: str) -> None:
    """Those that a model gained after its vocabulary was learned."""
    special = [token_text(token) for token in config.get("additional_special_tokens") or []]
    listed = config.get("added_tokens_decoder") or {
        index: {"content": text, "special": text in special}
        for text, index in _read_json(name, "added_tokens.json").items()
    }
    try:
        tokens = {
            int(index): AddedToken(token["content"], **{key: token[key] for key in TOKEN_OPTIONS if key in token})
            for index, token in listed.items()
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{name} has a damaged list of added tokens ({error!r}). Fetch or save it again.") from error
    tokenizer.add_tokens([tokens[index] for index in sorted(tokens)])
    for index, token in tokens.items():
        if tokenizer.token_to_id(token.content) != index:
            raise UserError(
                f"{name}: the added token {token.content!r} has id {index}, but its place in the vocabulary is "
                f"{tokenizer.token_to_id(token.content)}. Save the tokenizer again."
            )


def _read_json(name: str, file: str) -> Config:
    try:
        return dict(json.loads(_read_text(name, file) or "{}"))
    except (ValueError, TypeError) as error:
        raise _damaged(name, file, error) from error


def _read_text(name: str, file: str) -> str | None:
    if not (path := find_file(name, file)):
        return None
    try:
        with path.open("rb") as stream:
            if stream.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
                raise UserError(f"{name}/{file} is over the limit of {MAX_FILE_BYTES:,} bytes. Name another tokenizer.")
        return path.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise _damaged(name, file, error) from error


def _damaged(name: str, file: str, error: Exception) -> UserError:
    return UserError(f"{name}/{file} cannot be read ({error}). Fetch or save it again.")
