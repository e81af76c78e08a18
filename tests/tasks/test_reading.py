"""Tables of classes and scores, folders, presets and held-out rows."""

import csv
import gzip
import io
import json
import pathlib
import random
from collections import Counter

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from bert_jax.errors import UserError
from bert_jax.tasks.data.examples import Entity, Labelled, Question, Sentence
from bert_jax.tasks.data.load import Files, find_data, hold_out, load_dataset, read_new
from bert_jax.text import sizes, tfds

ROWS = [('It was "fine", they said; no more.', 1), ("Café\nclosed", 0), ('"Go', 1), ("Never", 0)]
EXAMPLES = [Labelled(text, None, str(label)) for text, label in ROWS]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    path = pathlib.Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def table(rows=ROWS, header=("text", "label"), **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows([header, *rows])
    return out.getvalue()


def json_lines(rows=ROWS, header=("text", "label")):
    return "".join(json.dumps(dict(zip(header, row, strict=False))) + "\n" for row in rows)


def parquet(rows=ROWS, names=None):
    features = {"label": {"names": names, "_type": "ClassLabel"}} if names else {}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"text": [text for text, _ in rows], "label": [label for _, label in rows]}
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), out := io.BytesIO())
    return out.getvalue()


def load(train, evaluation=None, task="classify", name="a.csv", **settings):
    return load_dataset(Files(task, train=write(name, train), eval=write("e" + name, evaluation or train), **settings))


SAVED = {
    "a.csv": table(),
    "a.csv.gz": gzip.compress(table().encode()),
    "excel.CSV": "\ufeffMy reviews;\r\n\r\n" + table(header=(" Text", "LABEL "), delimiter=";") + ";\r\n\r\n",
    "a.tsv": table([(label, text) for text, label in ROWS], ("class", "sentence"), delimiter="\t"),
    "a.txt": table(delimiter="\t"),
    "words.csv": table(header=("Comment Text", "Gold Label")),
    "floats.csv": table(zip(dict(ROWS), ("1.0", " 0 ", "1.000e+00", "0.00"), strict=True)),
    "a.jsonl": json_lines(zip(dict(ROWS), (1, 0.0, "1", 0), strict=True)),
    "a.json": json.dumps([{"review": text, "target": label} for text, label in ROWS], indent=1),
    "a.parquet": parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_give_the_same_examples(name):
    dataset = load(SAVED[name], name=name)
    assert (dataset.train, dataset.labels) == (EXAMPLES, ("0", "1"))
    assert dataset.fingerprint == load(table()).fingerprint != load(table(), table(ROWS[1:])).fingerprint


def test_unusable_rows_are_counted_with_their_lines():
    dataset = load(
        table([*ROWS, ("", 1), ("No label", ""), (" ", 0), ("Nor here", "NaN")]), table([("New", 1), ROWS[3]])
    )
    assert (dataset.train, dataset.unusable_train, dataset.unusable_eval, dataset.repeated) == (EXAMPLES, 4, 0, 1)
    assert dataset.notes[:2] == [
        "a.csv: 2 rows left out for an empty or missing text (line 7, line 9).",
        "a.csv: 2 rows left out for having no label (line 8, line 10).",
    ]
    assert "shares 1 of its 2 rows" in dataset.notes[2]


def test_labels_are_sorted_and_spelled_one_way_in_any_row_order():
    assert load(table(zip("abcd", (10, -1, 2, 2.5), strict=True))).labels == ("-1", "2", "2.5", "10")
    assert load(table(zip("abc", ("007", "7", "1E5"), strict=True))).labels == ("007", "1E5", "7")
    rows = list(zip("abcdef", ("good", "Good", "good ", "bad", "Bad", "ｇｏｏｄ"), strict=True))
    for order in (rows, rows[::-1]):
        dataset = load(table(order), table([("g", "BAD")]))
        assert (dataset.labels, dataset.eval[0].label) == (("Bad", "good"), "Bad")
        assert Counter(row.label for row in dataset.train) == {"good": 4, "Bad": 2}
        assert "count as one" in dataset.notes[0]


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("hidden", ["text,label\na,-1\nb,-1.0\n", "text,label\na,\nb,\n", "text\na\nb\n"])
def test_hidden_labels_are_none(task, hidden):
    dataset = load(table(), hidden, task)
    assert dataset.eval == [Labelled("a", None, None), Labelled("b", None, None)]
    assert "no score" in dataset.notes[0]


def test_minus_one_is_a_class_where_training_has_it():
    assert load("text,label\na,-1\nb,1\n", "text,label\nc,-1\n").eval[0].label == "-1"


def test_parquet_class_numbers_get_their_names():
    dataset = load(parquet(names=["bad", "good"]), parquet([("a", -1)], ["bad", "good"]), name="a.parquet")
    assert [row.label for row in dataset.train + dataset.eval] == ["good", "bad", "good", "bad", None]


def test_scores_with_decimal_commas_and_gaps():
    dataset = load("text;score\na;3,800\nb;0,400\nc;\u22122\nd;NaN\ne;n/a\nf;inf\n", task="regress")
    assert ([row.label for row in dataset.train], dataset.unusable_train) == ([3.8, 0.4, -2.0], 3)


def test_a_row_of_totals_is_pointed_out():
    assert "like a spreadsheet's total" in load("text,score\na,1\nb,2\nTotal:,3\n", task="regress").notes[0]
    assert "total" not in " ".join(load("text,score\ntotal,1\nb,2\n", task="regress").notes)


def test_columns_by_usual_names_or_by_flag():
    content = "premise,hypothesis,mood,label\na,b,up,0\nc,d,down,1\n"
    assert load(content).train[0] == ("a", "b", "0")
    assert "--label_column='label', without 'mood'" in load(content).notes[0]
    assert load(content, text_column="hypothesis", label_column="Mood").train[0] == ("b", None, "up")
    assert load(content, pair_column="mood").train[0] == ("a", "up", "0")


BAD = [
    (table(), table([("a", 2)]), {}, "ea.csv has the label '2', which a.csv lacks"),
    (table([("a", 1), ("b", 1.0)]), None, {}, "every row has the label '1'"),
    (table([("a", 1), ("b", 1.0)]), None, {"task": "regress"}, "every row has the score 1.0"),
    (table((f"t{row}", f"id{row}") for row in range(3000)), None, {}, "3,000 different labels"),
    (table((f"t{row}", row % 25 / 5) for row in range(300)), None, {}, "--task=regress"),
    ("text,mood\na,up\n", None, {}, "no column is called 'label'.*--label_column.*mood"),
    (table(), None, {"text_column": "txet"}, "--text_column. Did you mean text"),
    (table(), None, {"label_column": "text"}, "both a text and the label"),
    (table(), None, {"pair_column": "text"}, "both texts of the pair"),
    (table(), None, {"task": "rte"}, "no column is called 'sentence2'"),
    (table(), "text,pair,label\na,b,1\n", {}, "only one has pairs"),
    ("a,1\nb,0\n", None, {}, r"line 1 \(read as the header\)"),
    ("text,label\na,1\nb, c,0\n", None, {}, "line 3: this row has 3 cells"),
    ("text,label\n", None, {}, "no labelled rows"),
    ("text;score\na;2\nb;1,250\n", None, {"task": "regress"}, "line 3: '1,250' may be a fraction or thousands"),
    ("text;score\na;2,5\nb;1.250\n", None, {"task": "regress"}, "line 3: '1.250' may be"),
    ("text,score\na,2\nb,high\n", None, {"task": "regress"}, "line 3: 'high' is not a score"),
    (json_lines([("a", [0, 1])]), None, {"name": "a.jsonl"}, "line 1: .* is not one text or label"),
    (table().encode("cp1252"), None, {}, "line 3: .*data.encoding"),
    ("PK", None, {"name": "a.xlsx"}, "save it as CSV"),
    (table(), None, {"task": "SST-2"}, "Did you mean sst2"),
]


@pytest.mark.parametrize(("train", "evaluation", "settings", "message"), BAD, ids=[case[-1] for case in BAD])
def test_a_bad_table_is_named_with_its_cause(train, evaluation, settings, message):
    with pytest.raises(UserError, match=message):
        load(train, evaluation, **settings)


def test_mnli_in_its_original_layout():
    header = "index\tgenre\tsentence1_parse\tsentence2_parse\tsentence1\tsentence2\tlabel1\tgold_label\n"
    rows = '0\tfiction\t(S)\t(S)\t"Go on\tHe left.\tneutral\tentailment\n1\ttravel\t(S)\t(S)\tStop"\tNo.\t\tneutral\n'
    write("glue_data/MNLI/train.tsv", header + rows)
    write("glue_data/MNLI/dev_matched.tsv", header + rows + "2\ttravel\t(S)\t(S)\tA\tB\tneutral\t-\n")
    for other in ("dev_mismatched.tsv", "test_matched.tsv", "README.txt", "original/multinli_1.0_train.txt"):
        write(f"glue_data/MNLI/{other}", "")
    dataset = load_dataset(Files("mnli", find_data("mnli", ".")))
    assert dataset.train == dataset.eval == [('"Go on', "He left.", "entailment"), ('Stop"', "No.", "neutral")]
    assert dataset.unusable_eval == 1


def test_qqp_counts_its_broken_rows():
    content = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
    content += '1\t2\t3\t"A\tB\t0\n4\t5\t6\tcut\n"\tC\t0\n7\t8\t9\tD\tE"\t1\n'
    dataset = load(content, task="qqp", name="a.tsv")
    assert (dataset.train, dataset.unusable_train) == ([('"A', "B", "0"), ("D", 'E"', "1")], 2)


def test_cola_has_a_header_only_in_its_test_file():
    dataset = load("x\t1\t\tIt is.\nx\t0\t*\tIs it it.\n", "index\tsentence\n0\tNew.\n", "cola", "a.tsv")
    assert dataset.train + dataset.eval == [("It is.", None, "1"), ("Is it it.", None, "0"), ("New.", None, None)]


def test_a_folders_files_are_found_by_name_and_flags_override_them():
    for name in ("train-00000-of-00002", "train-00001-of-00002", "msr_train", "Valid", "valid_ids", "test"):
        write(f"set/{name}.csv", table([(name, 0), (name, 1)]))

    def texts(**files):
        dataset = load_dataset(Files("classify", **files))
        return [row.text for row in dataset.train[::2]], dataset.eval[0].text

    assert texts(data="set") == (["train-00000-of-00002", "train-00001-of-00002"], "Valid")
    assert texts(data="set", train="set/msr_train.csv") == (["msr_train"], "Valid")
    assert texts(data="set", eval="set/test.csv")[1] == "test"
    write("set/valid.jsonl", json_lines())
    with pytest.raises(UserError, match="Several files .* --eval"):
        texts(data="set")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (Files("sst2"), "--data.*gluebenchmark"),
        (Files("classify", "nowhere"), "--data: nothing is at"),
        (Files("classify", "set"), "no file with `train` in its name .*a.csv, test.csv"),
        (Files("classify", "set/a.csv", train="set/test.csv"), "--data names one file"),
        (Files("classify", train="set"), "--train: set is a folder"),
        (Files("classify", "set/a.csv"), "too few different texts"),
    ],
)
def test_missing_files_say_what_to_do(files, message):
    for name in ("a", "test"):
        write(f"set/{name}.csv", table(ROWS[:2]))
    with pytest.raises(UserError, match=message):
        load_dataset(files)


def test_find_data_tells_like_names_apart():
    for name in ("x/Sts-B/train.tsv", "x/y/JSQuAD-v1.1/train-v1.1.json", "SQuAD/train-v2.0.json", "sst2/notes.txt"):
        write(name, "")
    found = [pathlib.Path(find_data(task, ".")).name for task in ("stsb", "jsquad", "squad2")]
    assert found == ["Sts-B", "JSQuAD-v1.1", "SQuAD"]
    for task in ("squad", "sst2"):
        with pytest.raises(UserError, match=f"no folder called {task} .*https://"):
            find_data(task, ".")


def test_new_rows_keep_their_places():
    trained = Files("regress", text_column="note")
    expected = [("a", None, None), None, ("b, c", None, None)]
    for name, content in {
        "a.txt": "a\n\nb, c\n",
        "a.csv": 'text,note,score\nx,a,?\nx,,?\nx,"b, c",?\n',
        "excel.txt": "id\tNote\r\n1\ta\r\n2\t\r\n3\tb, c\r\n",
        "a.jsonl": json_lines([["a"], [None], ["b, c"]]),
        "a.json": '["a", "", "b, c"]',
    }.items():
        assert read_new("regress", write(name, content), trained) == expected
    assert read_new("classify", write("a.txt", "a\tb\nc\n"), Files("rte")) == [("a", "b", None), None]


def test_held_rows_are_stratified_and_depend_on_content_alone():
    rng = random.Random(0)
    counts = {"a": 700, "b": 200, "c": 20, "d": 1}
    rows = [Labelled(f"{label} {row}", None, label) for label, count in counts.items() for row in range(count)]
    rest, held = hold_out(rows, 0.2)
    assert Counter(row.label for row in held) == {"a": 140, "b": 40, "c": 4}
    assert sorted(rest + held) == sorted(rows)
    assert set(hold_out(rng.sample(rows, len(rows)), 0.2)[1]) == set(held)
    _, held = hold_out([Labelled(f"t{row}", None, float(row)) for row in range(500)], 0.1)
    assert Counter(row.label // 50 for row in held) == dict.fromkeys(range(10), 5)
    sentences = [Sentence(row.text, None, [Entity(0, 1, "all"), Entity(2, 3, row.label)]) for row in rows]
    assert Counter(row.text[0] for row in hold_out(sentences, 0.2)[1]) == {"a": 140, "b": 40, "c": 4}


def test_copies_and_shared_contexts_stay_on_one_side():
    rng = random.Random(0)
    numbers = [rng.randrange(100) for _ in range(500)]
    copies = [Labelled(f"{rng.choice(['text ', 'TEXT  '])}{number}", None, rng.choice("ab")) for number in numbers]
    questions = [Question("", f"q{row}", f"text {number}", []) for row, number in enumerate(numbers)]
    for rows, field in ((copies, 0), (questions, 2)):
        rest, held = hold_out(rows, 0.2)
        assert {row[field].split()[1] for row in rest}.isdisjoint(row[field].split()[1] for row in held)
        assert 90 <= len(held) <= 110


def test_the_stories_task_is_balanced_and_its_labels_are_true():
    dataset = load_dataset(Files("stories", find_data("stories", "")))
    assert (len(dataset.train), dataset.notes) == (150, [])
    assert Counter(row.label for row in dataset.eval) == {"in_order": 167, "swapped": 167, "apart": 167}
    event = {"First": 0, "Once": 0, "Then": 1, "Soon": 2, "But": 3, "So": 4, "Now": 5}
    steps = {(event[row.pair.split()[0]] - event[row.text.split()[0]], row.label) for row in dataset.eval}
    assert steps == {(1, "in_order"), (-1, "swapped"), *((step, "apart") for step in (-5, -4, -3, -2, 2, 3, 4, 5))}


def test_tfds_gives_class_names_tags_and_answers(tmp_path, monkeypatch):
    library = tfds._import_tfds()
    features = library.features

    class LabelledTales(library.core.GeneratorBasedBuilder):
        VERSION = library.core.Version("1.0.0")

        def _info(self):
            columns = {
                **{name: features.Text() for name in ("sentence", "context", "query")},
                "label": features.ClassLabel(names=["bad", "good"]),
                "tokens": features.Sequence(features.Text()),
                "ner": features.Sequence(features.ClassLabel(names=["O", "B-PER"])),
                "answers": features.Sequence({"text": features.Text(), "answer_start": np.int32}),
            }
            return library.core.DatasetInfo(
                builder=self, features=features.FeaturesDict(columns), disable_shuffling=True
            )

        def _split_generators(self, _):
            labels = {"train": [1, 0], "validation": [0], "test": [-1]}
            return {split: self._generate_examples(values) for split, values in labels.items()}

        def _generate_examples(self, labels):
            for row, label in enumerate(labels):
                texts = {"sentence": "Zoë ran", "context": "Zoë ran", "query": "Did what?", "tokens": ["Zoë", "ran"]}
                yield row, texts | {"label": label, "ner": [1, 0], "answers": {"text": ["ran"], "answer_start": [4]}}

    builder = LabelledTales(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(download_config=library.download.DownloadConfig(try_download_gcs=False))
    name = f"tfds:{builder.data_dir}"
    dataset = load_dataset(Files("classify", name))
    assert dataset.train + dataset.eval == [("Zoë ran", None, label) for label in ("good", "bad", "bad")]
    assert load_dataset(Files("classify", name, eval=f"{name}@test")).eval[0].label is None
    assert load_dataset(Files("tag", name)).eval == [("Zoë ran", [(0, 3), (4, 7)], [(0, 3, "PER")])]
    assert load_dataset(Files("qa", name)).eval == [("1", "Did what?", "Zoë ran", [(4, "ran")])]
    monkeypatch.setattr(sizes, "MAX_ROWS", 1)
    with pytest.raises(UserError, match="@train is over the limit of 1 rows"):
        load_dataset(Files("classify", name))


@pytest.mark.outside
@pytest.mark.parametrize(
    ("task", "train", "evaluation", "labels"),
    [
        ("sst2", 67349, 872, 2),
        ("stsb", 5749, 1500, 0),
        ("cola", 8551, 1043, 2),
        ("rte", 2490, 277, 2),
        ("mrpc", 3668, 408, 2),
        ("jsts", 12451, 1457, 0),
        ("wnut17", 3394, 1009, 6),
        ("squad", 11877, 10570, 0),
        ("qnli", 5463, None, 2),
        ("jnli", 2434, None, 3),
        ("squad2", 6078, None, 0),
        ("jsquad", 4442, None, 0),
    ],
)
def test_published_sets_have_their_published_sizes(corpora, task, train, evaluation, labels):
    dataset = load_dataset(Files(task, find_data(task, str(corpora.parent))))
    sizes = (len(dataset.train), len(dataset.eval)) if evaluation else (len(dataset.train + dataset.eval), None)
    assert (*sizes, len(dataset.labels)) == (train, evaluation, labels)
    assert any("no training file" in note for note in dataset.notes) == (evaluation is None)
