"""Files of entities and of answers."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from bert_jax.errors import UserError
from bert_jax.tasks.data.load import Files, load_dataset, read_new
from bert_jax.text import streams

TEXT = "# Ann Lee saw #Rome"
WORDS = [(0, 1), (2, 5), (6, 9), (10, 13), (14, 19)]
ENTITIES = [(2, 9, "PER"), (14, 19, "LOC")]
IOB2 = ["O", "B-PER", "I-PER", "O", "B-LOC"]


@pytest.fixture
def write(tmp_path):
    def write(content, name="a.json"):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return str(tmp_path / name)

    return write


def load(task, path, **settings):
    return load_dataset(Files(task, train=path, eval=path, **settings))


def columns(line, tags=IOB2):
    rows = enumerate(zip(TEXT.split(), tags, strict=True), 1)
    return "".join(line.format(number=number, word=word, tag=tag) + "\n" for number, (word, tag) in rows)


TAGGED = {
    "wnut.conll": (columns("{word}\t{tag}") + "\t\n") * 2,
    "windows.txt": "\ufeff" + (columns("{word}  {tag} ") + " \n\n").replace("\n", "\r\n") * 2,
    "iob1.txt": ("-DOCSTART- O\n\n" + columns("{word} {tag}", ["O", "I-PER", "I-PER", "O", "I-LOC"])) * 2,
    "bioes.tsv": "Word\tTag\n" + (columns("{word}\t{tag}", ["O", "B-PER", "E-PER", "O", "S-LOC"]) + "\n") * 2,
    "universal.iob2": ("# sent_id = 1\n# text = a tag\n" + columns("{number}\t{word}\t{tag}\t-\t-") + "\n") * 2,
    "commas.csv": "My names,\n\nword,tag\n" + (columns("{word},{tag}") + "\n") * 2,
    "excel.csv": "\ufeff" + (columns('"{word}";{tag}') + ";\n") * 2,
    "quoted.tsv": (columns('"{word}"\t"{tag}"') + "\n") * 2,
    "numbered.csv": "Sentence ID,Word,Tag\n" + columns("1,{word},{tag}") + columns("2,{word},{tag}"),
    "kaggle.tsv": "Sentence #\tWord\tTag\n" + "".join(f"No. {n}" + columns("\t{word}\t{tag}") for n in "12"),
    "chunks.txt": (columns("{word} NNP B-NP {tag}") + "\n") * 2,
    "a.jsonl": (json.dumps({"tokens": TEXT.split(), "ner_tags": IOB2}) + "\n") * 2,
}


@pytest.mark.parametrize("name", TAGGED)
def test_every_layout_of_tags_gives_the_same_sentences(write, name):
    dataset = load("tag", write(TAGGED[name], name))
    assert (dataset.train, dataset.labels) == ([(TEXT, WORDS, ENTITIES)] * 2, ("LOC", "PER"))
    assert [row[:2] for row in read_new("tag", write(TAGGED[name], name), Files("tag"))] == [(TEXT, WORDS)] * 2


def test_conll2003_in_its_original_layout(write, tmp_path):
    for name, count in {"eng.train": 3, "eng.testa": 2, "eng.testb": 1, "deu.train": 1}.items():
        write("-DOCSTART- -X- -X- O\n\n" + (columns("{word} NNP I-NP {tag}") + "\n") * count, name)
    dataset = load_dataset(Files("conll2003", str(tmp_path)))
    assert (len(dataset.train), dataset.eval) == (3, [(TEXT, WORDS, ENTITIES)] * 2)
    assert load_dataset(Files("conll2003", str(tmp_path), label_column="3")).labels == ("NP",)


def test_invisible_words_keep_their_places(write):
    (sentence,) = load("tag", write("a\tO\n\u200b\tB-X\n\ufeff\tI-X\n\u3000\tO\nNew York\tB-X\n", "a.conll")).train
    assert (len(sentence.words), sentence.entities) == (5, [(2, 5, "X"), (8, 16, "X")])


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.txt", "\t")])
def test_words_that_a_spreadsheet_quoted_are_read_back(write, name, mark):
    quoted = "".join(f"{word}{mark}B-X\n" for word in ('""""', '","', '"1,000"', '"5"""'))
    assert load("tag", write(quoted, name)).train[0].text == '" , 1,000 5"'
    assert load("tag", write('"\tB-X\n""\tO\n"a"\tO\n', name)).train[0].text == '" "" "a"'


def test_parquet_tag_numbers_get_their_names(tmp_path):
    names = sorted(set(IOB2))
    metadata = {"huggingface": json.dumps({"info": {"features": {"ner_tags": {"feature": {"names": names}}}}})}
    table = pyarrow.table({"tokens": [TEXT.split()], "ner_tags": [list(map(names.index, IOB2))]}, metadata=metadata)
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert load("tag", str(tmp_path / "a.parquet")).train == [(TEXT, WORDS, ENTITIES)]


def spans(*keys):
    return [dict(zip(keys, entity, strict=True)) for entity in ENTITIES]


SPANS = {
    "stockmark": [{"text": TEXT, "entities": [{"name": TEXT[a:b], "span": [a, b], "type": t} for a, b, t in ENTITIES]}],
    "spacy": [[TEXT, {"entities": ENTITIES[::-1]}]],
    "spacy annotator": {"classes": ["PER", "LOC"], "annotations": [[TEXT, {"entities": ENTITIES}]]},
    "prodigy": {"text": TEXT, "tokens": [{"id": 0}], "spans": spans("start", "end", "label")},
    "doccano": {"text": TEXT, "label": [[1, 10, "PER"], ENTITIES[1], ENTITIES[1]]},
    "doccano relations": {"text": TEXT, "entities": spans("start_offset", "end_offset", "label")},
}


@pytest.mark.parametrize("name", SPANS)
def test_every_layout_of_spans_gives_the_same_sentence(write, name):
    assert load("tag", write(SPANS[name])).train == [(TEXT, None, ENTITIES)]


def test_wrong_and_overlapping_spans_are_reported(write):
    marks = [[*ENTITIES, (2, 5, "PER")], [(2, 99, "PER")], [{"span": [2, 4], "name": "Ann", "type": "PER"}], [], None]
    dataset = load("tag", write("\n".join(json.dumps({"text": TEXT, "entities": one}) for one in marks)))
    assert ([row.entities for row in dataset.train], dataset.unusable_train) == ([ENTITIES, []], 3)
    assert "1 row with overlapping entities" in dataset.notes[0]
    assert "offsets do not match the text (line 2, line 3)" in dataset.notes[1]


def test_spans_that_cut_words_are_pointed_out(write):
    inclusive = [(start, end - 1, name) for start, end, name in ENTITIES]
    assert "end is exclusive (line 1)" in load("tag", write({"text": TEXT, "entities": inclusive})).notes[0]
    for text, marks in ((TEXT, ENTITIES), ("東京に行く", [(0, 2, "LOC")])):
        assert "cuts a word" not in " ".join(load("tag", write({"text": text, "entities": marks})).notes)


def test_untagged_words_are_hidden_labels_and_plain_lines_are_texts(write):
    train = write(TAGGED["wnut.conll"], "a.conll")
    for hidden in (columns("{word}"), columns("{word} O")):
        assert load_dataset(Files("tag", train=train, eval=write(hidden, "b.conll"))).eval == [(TEXT, WORDS, None)]
    expected = [("Then I left", None, None), None, ("So I did", None, None)]
    for name, content in {
        "a.txt": "Then I left\n\nSo I did\n",
        "a.csv": "id,text\n1,Then I left\n2,\n3,So I did\n",
        "excel.txt": "id\ttext\n1\tThen I left\n2\t\n3\tSo I did\n",
    }.items():
        assert read_new("tag", write(content, name), Files("conll2003")) == expected


CONTEXT = "Ann met Bo. Then Bo left."
QUESTIONS = [("a", "Who left?", CONTEXT, [(17, "Bo")]), ("b", "Why?", CONTEXT, [])]


def squad(*answers):
    qas = [
        {"id": name, "question": question, "answers": [{"answer_start": at, "text": text} for at, text in given]}
        for (name, question, _, _), given in zip(QUESTIONS, answers, strict=False)
    ]
    return {"version": "v2.0", "data": [{"title": "t", "paragraphs": [{"qas": qas, "context": CONTEXT}]}]}


def test_nested_and_flat_questions_are_the_same(write, tmp_path, monkeypatch):
    flat = [
        {
            "id": name,
            "question": question,
            "context": context,
            "answers": {"text": [text for _, text in answers], "answer_start": [at for at, _ in answers]},
        }
        for name, question, context, answers in QUESTIONS
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(flat), tmp_path / "a.parquet")
    assert load("qa", str(tmp_path / "a.parquet")).train == QUESTIONS
    nested = squad([(17, "Bo")], [])
    for content in (nested, json.dumps(nested, indent=2), nested["data"], flat, "\n".join(map(json.dumps, flat))):
        assert load("qa", write(content)).train == QUESTIONS
        assert read_new("qa", write(content), Files("squad")) == [(*row[:3], None) for row in QUESTIONS]
    sheet = f"id;question;context;answer;answer_start\na;Who left?;{CONTEXT};Bo;17\nb;Why?;{CONTEXT};;\n"
    for content in (sheet, sheet.replace("answer_start", "Answer Start"), sheet.replace(";;", ";;NaN")):
        assert load("qa", write(content, "a.csv")).train == QUESTIONS
    monkeypatch.setattr(streams, "MAX_CHARACTERS", 100_000)  # SQuAD's training file is one line, past that limit
    assert load("qa", write(nested | {"padding": "x" * 200_000})).train == QUESTIONS


def test_answers_that_miss_their_offsets_are_reported(write):
    dataset = load("qa", write(squad([(15, "Bo"), (7, " Bo"), (0, "Cy")], [(0, "Cy")])))
    assert ([row.answers for row in dataset.train], dataset.unusable_train) == ([[(17, "Bo"), (8, "Bo")]], 1)
    assert "which is dropped (question a)" in dataset.notes[0]
    assert "moved to the nearest match (question a)" in dataset.notes[1]
    assert "left out for an answer that is not in the context (question b)" in dataset.notes[2]


def test_an_answer_that_could_be_in_two_places_is_reported(write):
    dataset = load("qa", write(squad([(None, "Bo")], [(None, "Ann")])))
    assert [row.answers for row in dataset.train] == [[(8, "Bo")], [(0, "Ann")]]
    assert "occurs several times, now put at the first (question a)" in dataset.notes[0]


def test_no_answers_at_all_are_hidden_unless_training_has_unanswerable_questions(write):
    for train, expected in ((squad([(17, "Bo")]), None), (squad([(17, "Bo")], []), [])):
        dataset = load_dataset(Files("qa", train=write(train), eval=write(squad([]), "b.json")))
        assert dataset.eval[0].answers == expected


BAD = [
    ("tag", "a.conll", "a O\nb B-X\nc\nd O\n", "line 3: this line has 1 column, and most have 2"),
    ("tag", "a.conll", "a O\nb O\n\n#c\tPER\n", "line 4: 'PER' is not a tag"),
    ("tag", "a.conll", "a DT\nb NN\n", "no column holds tags"),
    ("tag", "a.conll", "a O\nb O\n", "marks no entity"),
    ("tag", "a.json", {"tokens": ["a"], "tags": [3]}, "line 1: the tag 3 has no name"),
    ("tag", "a.json", {"tokens": ["a"], "tags": ["O", "B-X"]}, "one tag for each word"),
    ("tag", "a.json", {"text": "a", "entities": [[0, 1]]}, "is not an entity"),
    ("tag", "a.json", {"text": "a", "label": "good"}, "is not a list of entities"),
    ("qa", "a.json", {"question": "a", "story": "b"}, "no column is called 'context'.*--pair_column"),
    ("qa", "a.json", {"question": "a", "context": "b", "answers": [{"at": 1}]}, "is not a list of answers"),
    ("qa", "a.csv", "question,context,answer,answer_start\na,b,b,#REF!\n", "line 2: answer_start is '#REF!'"),
    ("qa", "a.json", '{"data": [\n{"title":\n}', "line 3: this is not valid JSON"),
]


@pytest.mark.parametrize(("task", "name", "content", "message"), BAD, ids=[case[-1] for case in BAD])
def test_a_bad_file_is_named_with_its_cause(write, task, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        load(task, write(content, name))


@pytest.mark.outside
@pytest.mark.parametrize(
    ("name", "sentences", "types"),
    [
        ("wikigold", 1696, 4),
        ("stockmark-ja", 5343, 8),
        ("uner-en-ewt/en_ewt-ud-dev.iob2", 2001, 3),
        ("uner-en-ewt/en_ewt-ud-test.iob2", 2077, 3),
        ("wnut17/emerging.test.annotated", 1287, 6),
    ],
)
def test_published_entity_sets_have_their_published_sizes(corpora, name, sentences, types):
    dataset = load_dataset(Files("tag", str(corpora.parent / "ner" / name)))
    assert (len(dataset.train + dataset.eval), len(dataset.labels)) == (sentences, types)
    assert len(dataset.eval) == pytest.approx(sentences / 5, abs=3)
