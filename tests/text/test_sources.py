import bz2
import csv
import gzip
import io
import json
import lzma
import random
import textwrap

import pyarrow
import pyarrow.parquet
import pytest

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.files import to_path
from bert_jax.text import streams
from bert_jax.text.reading import clean_document
from bert_jax.text.sentences import split_sentences
from bert_jax.text.sources import find_parts, require_outside
from bert_jax.text.tables import Column, read_table

TEXTS = ['The café opened. It was "fine", they said; nobody came.', "Rain fell.\nIt stopped.", '"Go," she said.']


def read(source, **settings):
    parts = find_parts(DataConfig(source=str(source), **settings))
    return [cleaned for part in parts for text in part.read()[1] if (cleaned := clean_document(text))]


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def table(texts=TEXTS, header=("id", "text"), **dialect):
    rows = [[index, text][-len(header) :] for index, text in enumerate(texts)]
    csv.writer(out := io.StringIO(), **dialect).writerows([header, *rows])
    return out.getvalue()


def parquet(column):
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), out := io.BytesIO())
    return out.getvalue()


JSON_LINES = "".join(json.dumps({"title": "t", "text": text}) + "\n" for text in TEXTS)
FILES = {
    "blocks.txt": "\n\n".join(TEXTS),
    "windows.TXT": "\ufeff" + "\n \n\n".join(TEXTS).replace("\n", "\r\n"),
    "lines.jsonl": JSON_LINES,
    "lines.json": JSON_LINES + '\n{"Text": null}\n',
    "wiki_00": JSON_LINES,
    "wiki_01": "".join(f'<doc id="1" title="a > b">\n\n{text}\n\n</doc>\n' for text in TEXTS),
    "array.json": json.dumps([{"text": text} for text in TEXTS], indent=2),
    "jq.json": "\n".join(json.dumps({"text": text}, indent=2) for text in TEXTS),
    "paragraphs.json": json.dumps([{"body": text.split("\n")} for text in TEXTS]),
    "comma.csv": table(),
    "excel.CSV": "\ufeffMy export;\r\n\r\n" + table(header=("ID", " Text "), delimiter=";") + ";\r\n",
    "titled.csv": "Review\n" + table(),
    "joined.csv": table(TEXTS[:1]) + "\ufeff" + table(TEXTS[1:]),
    "one_column.csv": table(header=("text",)),
    "quoted.tsv": table(delimiter="\t"),
    "table.parquet": parquet([*TEXTS, None]),
}
PACKERS = {"": bytes, ".gz": gzip.compress, ".BZ2": bz2.compress, ".xz": lzma.compress}


@pytest.mark.parametrize("name", FILES)
def test_every_format_and_compression_gives_the_same_documents(tmp_path, name):
    content = write(tmp_path, name, FILES[name]).read_bytes()
    for suffix, pack in PACKERS.items():
        assert read(write(tmp_path, name + suffix, pack(content))) == TEXTS


def test_tables_written_by_the_csv_module_are_read_back_exactly(tmp_path):
    rng = random.Random(0)
    for _ in range(150):
        # A tab after each line break of a cell would make a valid TSV of other rows.
        alphabet = 'ab ,;"' + rng.choice("\t\n")
        texts = ["x" + "".join(rng.choices(alphabet, k=rng.randrange(9))) + "y" for _ in range(4)]
        name, delimiter = rng.choice([("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
        content = table(texts, delimiter=delimiter, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        rows = read_table(to_path(write(tmp_path, name, content)), [Column(("text",), "x"), Column(("id",), "y")])
        assert [values for _, values in rows] == [[text, str(index)] for index, text in enumerate(texts)]


def test_literal_quotes_in_tsv_merge_no_rows(tmp_path):
    texts = ['"It opens here', 'and ends here"', '"Whole."', 'a 5" nail']
    assert read(write(tmp_path, "a.tsv", "id\tsentence\n" + "".join(f"1\t{text}\n" for text in texts))) == texts


def test_an_array_is_streamed_across_reads_and_past_the_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_CHARACTERS", 300_000)
    rng = random.Random(0)
    texts = ['é"],' * rng.randrange(1, 60) for _ in range(3000)] + ["long " * 40_000 + "end"]
    content = json.dumps([{"n": 1.5e-3, "ok": True, "text": text} for text in texts])
    assert read(write(tmp_path, "a.json", content)) == texts


def test_wrapped_lines_are_joined_again(tmp_path):
    paragraphs = [f"On day {day} we walked a long way down the river. " * 5 + "We slept." for day in range(9)]
    assert read(write(tmp_path, "a.txt", "\n\n".join(textwrap.fill(text, 70) for text in paragraphs))) == paragraphs
    japanese = "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。" * 6
    assert read(write(tmp_path, "b.txt", textwrap.fill(japanese, 40))) == [japanese]


def test_without_blank_lines_texts_are_documents_and_sentences_run_on(tmp_path):
    reviews = [f"I saw it {count} times. It is good." for count in range(30)]
    assert read(write(tmp_path, "a.txt", "\n".join(reviews))) == reviews
    sentences = [f"This is sentence number {count} of a rather long story." for count in range(1500)]
    assert read(write(tmp_path, "b.txt", "\n".join(sentences))) == [
        "\n".join(sentences[:1000]),
        "\n".join(sentences[1000:]),
    ]


def test_wikitext_articles_start_at_titles(tmp_path):
    content = " \n = A = \n \n One . \n \n = = Part = = \n \n Two . \n = x = \n \n = B = \n \n Three . \n"
    assert read(write(tmp_path, "a.txt", content)) == ["= A =\nOne .\n= = Part = =\nTwo .\n= x =", "= B =\nThree ."]


def test_folders_globs_and_commas(tmp_path):
    for name in ("d/b.txt", "d/a/z.txt", "d/.hidden", "d/.git/x", "x,y[1].txt"):
        write(tmp_path, name, name)
    assert read(tmp_path / "d") == read(f"{tmp_path}/d/**/*.txt") == ["d/a/z.txt", "d/b.txt"]
    assert read(f"{tmp_path}/x,y[1].txt, {tmp_path}/d/*.txt,{tmp_path}/d") == ["x,y[1].txt", "d/b.txt", "d/a/z.txt"]


def test_named_encoding_and_column(tmp_path):
    path = write(tmp_path, "a.csv", "text,本文\nno,雨だ。\n".encode("cp932"))
    assert read(path, encoding="cp932", column="本文") == ["雨だ。"]


def test_a_column_is_found_however_its_words_are_joined(tmp_path):
    for header in ("Full Text", "full-text", "fullText"):
        assert read(write(tmp_path, "a.csv", f"text,{header}\nno,yes\n"), column="full_text") == ["yes"]
    assert read(write(tmp_path, "a.csv", "_text,Full Text,full_text,body\na,b,c,d\n"), column="full_text") == ["c"]
    assert read(tmp_path / "a.csv") == ["d"]


def test_half_an_emoji_becomes_a_replacement_character(tmp_path):
    assert read(write(tmp_path, "a.jsonl", r'{"text": "cut \ud83d"}')) == ["cut \ufffd"]


BAD = {
    "broken.jsonl": ('{"text": "a"}\n\n{"text": "b\n', "line 3: this is not valid JSON"),
    "broken.json": ('[\n{"text": "a"},\n{"text":\n oops}]', "line 4: this is not valid JSON"),
    "after.json": ('[{"text": "a"}]\nThe end', "line 2: this is not valid JSON"),
    "cut.json": ('[{"text": "a"},', "line 1: this is not valid JSON"),
    "key.jsonl": ('{"text": "a"}\n{"txet": "b"}', "line 2: no column .* data.column. Did you mean txet"),
    "number.jsonl": ('{"text": 5}', "line 1: 5 is not text"),
    "column.csv": ("id,story\n1,a\n", "line 1 .*no column .* data.column.*story"),
    "wide.csv": ('id,text\n1,"a\nb"\n2,a, b\n', "line 4: this row has 3 cells"),
    "narrow.csv": ("id,text\n1,a\nb\n", "line 3: this row has 1 cells"),
    "quote.csv": ('id,text\n1,a\n2,"b\n3,c\n', "line 3: a quoted cell"),
    "twice.csv": ("text,text\na,b\n", "two columns"),
    "headless.csv": ("1,a\n2,text\n3,b\n", "look like data"),
    "unclear.tsv": ('text\n"a\nb"\n', "line 2: this quote may be text"),
    "latin.txt": (b"fine\n" * 5000 + "café".encode("cp1252"), "line 5001: .*data.encoding"),
    "wide.txt": ("text".encode("utf-16-le"), "line 1: .*data.encoding"),
    "picture.png": (b"\x89PNG\r\n\x1a\n\0\0", "binary file"),
    "book.pdf": ("%PDF-1.4", "binary .pdf file"),
    "cut.txt.gz": (gzip.compress(b"some text\n" * 99)[:-9], "cut short"),
    "cut.txt.xz": (lzma.compress(b"some text\n" * 99)[:-30], "cut short"),
    "not.txt.bz2": ("plain", "damaged"),
    "cut.parquet": (parquet(TEXTS)[:-9], "not a whole Parquet file"),
    "line.txt": ("a\n" + "b" * 50_001, "line 2: .*over the limit"),
    "document.txt": ("a\n\n" + "A line.\n" * 9000, "line 3: .*over the limit"),
    "long.parquet": (parquet(["b" * 50_001]), "line 1: .*over the limit"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_cause(tmp_path, monkeypatch, name):
    monkeypatch.setattr(streams, "MAX_CHARACTERS", 50_000)
    content, message = BAD[name]
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(write(tmp_path, name, content))


def test_japanese_quotations_stay_in_their_sentence():
    assert split_sentences("彼は「行く。」と言った。雨だ。", "ja") == ["彼は「行く。」と言った。", "雨だ。"]
    assert split_sentences("「行く。」彼は立った。", "ja") == ["「行く。」", "彼は立った。"]


def test_sentences_add_up_to_any_paragraph():
    rng = random.Random(0)
    bits = [*"aAÉ1 .. .!?\"'()\xa0\u3000\u2009\u2028。「」と…“”\t", "Mr.", "The ", "W\xa0."]
    for _ in range(10_000):
        paragraph = "".join(rng.choices(bits, k=rng.randrange(20))).strip()
        assert "".join(split_sentences(paragraph, rng.choice(["en", "ja", "de", "fr", "ru", "zh"]))) == paragraph


def test_long_paragraphs_split_like_short_ones():
    sentences = [f"Mr. Smith counted {count} sheep. " for count in range(1500)]
    sentences[700] = "Then " + "on and " * 4000 + "on. "
    assert split_sentences("".join(sentences), "en") == sentences


@pytest.mark.outside
def test_real_files_in_their_native_layouts(corpora):
    native = corpora / "native"
    assert len(read(native / "wikiextractor")) == 52
    assert len(read(native / "wikitext-2-valid.txt")) == 60
    assert [text.count("\n") + 1 for text in read(native / "bert-sample_text.txt")][0] == 3
    assert any("sitting by her sister on the bank, and of" in text for text in read(native / "gutenberg-11-0.txt"))
    assert "羅生門" in read(native / "aozora-127_ruby_150.txt", encoding="cp932", language="ja")[0]
    assert len(read(corpora.parent / "glue/QNLI/dev.tsv.xz")) == 5463
    assert len(read(corpora.parent / "glue/MRPC/train.tsv", column="#1 String")) == 3668


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_each_of_many_small_files_is_one_document(tmp_path, gap):
    articles = [[f"Article {n} begins. It goes on.", f"Article {n} ends. So it does."] for n in range(10, 30)]
    for n, paragraphs in enumerate(articles, 10):
        write(tmp_path, f"{n}.txt", gap.join(paragraphs))
    assert read(tmp_path) == ["\n".join(paragraphs) for paragraphs in articles]
    assert read(tmp_path / "1*.txt") == [paragraph for paragraphs in articles[:10] for paragraph in paragraphs]


def test_a_workdir_may_lie_beside_the_text_but_not_in_it(tmp_path):
    write(tmp_path, "text/a.txt", "A cat.")
    for source, workdir in [("text", "text2"), ("text/*.txt", "text/run"), ("text", "text/.run"), ("text/a.txt", ".")]:
        require_outside(f"builtin:stories,{tmp_path / source}", to_path(tmp_path / workdir))
    for source, workdir in [("text", "text"), (".", "runs/a"), ("t*", "text/run")]:
        with pytest.raises(UserError, match="lies in data.source"):
            require_outside(str(tmp_path / source), to_path(tmp_path / workdir))
