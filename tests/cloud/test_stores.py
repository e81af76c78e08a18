import gzip
import json
import subprocess
import sys

import pytest
from support import bert_jax_command, run_json

from bert_jax.config.schema import DataConfig
from bert_jax.text.prepare import prepare_store

pytestmark = pytest.mark.slow

PREPARE = ("prepare", "--config.data.vocab_size=100", "--config.data.source=gs://bucket/text")
CACHE = "--cache_dir=gs://bucket/cache"


def tales(first, count=300):
    lines = (
        json.dumps({"text": f"Tale {at} begins. It ends at {at * 7}. " * 30}) for at in range(first, first + count)
    )
    return "\n".join(lines).encode()


def python(bucket, script):
    done = subprocess.run([sys.executable, "-c", script], env=bucket.host("a"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_hosts_share_the_work_and_each_fetches_the_store_once(bucket, tmp_path):
    files = {"a/b.jsonl": tales(0), "a.jsonl": tales(300), "c.jsonl.gz": gzip.compress(tales(600)), ".a/x": b"\0"}
    for name, content in files.items():
        bucket.put(f"text/{name}", content)
        (tmp_path / "text" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "text" / name).write_bytes(content)
    on_disk = prepare_store(DataConfig(source=str(tmp_path / "text"), vocab_size=100), tmp_path / "cache")

    assert run_json(*PREPARE, CACHE, "--shard=1/2", env=bucket.host("a")) == {"shares": 3, "built": 1, "missing": 2}
    commands = [subprocess.Popen(bert_jax_command(*PREPARE, CACHE), env=bucket.host(name)) for name in "bc"]
    assert [command.wait() for command in commands] == [0, 0]
    assert not bucket.names("cache/shares/")

    bucket.requests.clear()
    summary = run_json(*PREPARE, CACHE, env=bucket.host("d"))
    (copy,) = (tmp_path / "d/.cache/bert_jax/stores").glob("[!.]*")
    assert summary["path"] == str(copy)
    assert {f.name: f.read_bytes() for f in copy.iterdir()} == {f.name: f.read_bytes() for f in on_disk.path.iterdir()}
    assert bucket.downloads("cache/stores/") and not bucket.downloads("text/")
    bucket.requests.clear()
    assert run_json(*PREPARE, CACHE, env=bucket.host("d")) == summary
    assert not bucket.downloads("")

    bucket.put("text/a.jsonl", files["a.jsonl"].replace(b"Tale 301 ", b"Tale 302 "))
    assert run_json(*PREPARE, CACHE, env=bucket.host("d"))["fingerprint"] != summary["fingerprint"]


def test_globs_and_mistakes(bucket):
    for name in ("t/1.txt", "t/2.csv", "t/.3.txt", "t/u/4.txt", "t/u/5.txt~", "t/[6],7.txt"):
        bucket.put(name, b"text")
    script = """
from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.text.sources import find_parts
for source in ("t/*.txt", "t/**/4.*", "t/u/", "t/[6],7.txt", "t/.3.txt", "t/*.json", "none"):
    try:
        print("+".join(part.name[14:] for part in find_parts(DataConfig(source=f"gs://bucket/{source}"))))
    except UserError as error:
        print("nothing" in str(error))
"""
    assert python(bucket, script) == ["1.txt+[6],7.txt", "u/4.txt", "u/4.txt", "[6],7.txt", ".3.txt", "True", "True"]


def test_a_process_sees_what_others_write_and_a_failed_write_changes_nothing(bucket):
    script = """
import contextlib, fsspec
from bert_jax.files import local_cache, to_path, write_whole, writing_whole
folder = to_path("gs://bucket/folder")
write_whole(folder / "a", "old")
print(len(list(folder.iterdir())))
fsspec.filesystem("gcs", skip_instance_cache=True).pipe_file("bucket/folder/b", b"")
print((folder / "b").exists(), len(list(folder.iterdir())))
with contextlib.suppress(KeyboardInterrupt), writing_whole(folder / "a", local_cache(None)) as file:
    file.write(b"new")
    raise KeyboardInterrupt
print((folder / "a").read_text())
"""
    assert python(bucket, script) == ["1", "True", "2", "old"]


@pytest.mark.parametrize(("cache", "remedy"), [("gs://none", "--cache_dir"), ("gs://private", "gcloud auth")])
def test_a_bucket_that_cannot_be_used_is_one_message(bucket, cache, remedy):
    bucket.put("text", b"Some words.")
    command = bert_jax_command(*PREPARE, f"--cache_dir={cache}")
    done = subprocess.run(command, env=bucket.host("a"), capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert remedy in done.stderr and "Traceback" not in done.stderr
