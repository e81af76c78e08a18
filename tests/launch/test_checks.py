"""What `launch` refuses before it creates anything, what it plans, and what it copies."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import bert_jax
from bert_jax.cli.launch import _read
from bert_jax.cli.main import run
from bert_jax.config.presets import declarations
from bert_jax.launchers import bundle, job

TPU = "tpu --name=s --zone=us-west4-a --type=v5litepod-16"
PRETRAIN = "pretrain --config=toy --config.data.source=gs://b/text --workdir=gs://b/run"
FINETUNE = "finetune --model=google-bert/bert-base-cased --task=sst2 --data=gs://b/sst2 --workdir=gs://b/run"
SWEEP = "sweep --experiment=demo --workdir=gs://b/sweep"
CONFIG = "import bert_jax\ndef get_config(): return bert_jax.load_config({!r}, {!r})\n"
EXPERIMENT = "from bert_jax import Experiment, Task\nEXPERIMENT = Experiment('?', {{'a': {{}}, 'b': {}}}, {})\n"


@pytest.fixture
def project(cloud):
    Path("runs/a").mkdir(parents=True)
    Path("local_text.py").write_text(CONFIG.format("toy", {"data.source": "text/"}))
    Path("parent.py").write_text(CONFIG.format("toy", {"data.source": "gs://b/text"}))
    Path("child.py").write_text(CONFIG.format("parent.py", {"seed": 1}))
    Path("local_arm.py").write_text(EXPERIMENT.format({"data.source": "text/"}, "config='parent.py'"))
    Path("local_task.py").write_text(EXPERIMENT.format({"mask.rate": 0.4}, "tasks=[Task('tag', train='t.conll')]"))
    return cloud


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{TPU} -- {PRETRAIN} --workdir=runs/a", "--workdir=runs/a is a local path"),
        (f"{TPU} -- {PRETRAIN} --workdir /tmp/gs://b", "--workdir=/tmp/gs://b is a local path"),
        (f"{TPU} -- {PRETRAIN} --cache_dir=cache", "--cache_dir=cache is a local path"),
        (f"{TPU} -- {PRETRAIN} --config.data.source=gs://b/a,text/*.txt", "data.source=text/*.txt is a local"),
        (f"{TPU} -- {PRETRAIN} --config.data.source=tfds:runs/a@train", "tfds:runs/a@train is a local"),
        (f"{TPU} -- {PRETRAIN} --config.data.tokenizer=./words", "data.tokenizer=./words is a local"),
        (f"{TPU} -- {PRETRAIN} --model=runs/a", "--model=runs/a is a local"),
        (f"{TPU} -- pretrain --config=local_text.py --workdir=gs://b/run", "data.source=text/ is a local"),
        (f"{TPU} -- {FINETUNE} --eval=dev.csv", "--eval=dev.csv is a local"),
        (f"{TPU} -- {SWEEP} --task_data=data", "--task_data=data is a local"),
        (f"{TPU} -- {SWEEP} --tasks=classify=my.csv", "my.csv is a local"),
        (f"{TPU} -- {SWEEP} --vary=data.source=gs://b/a,text", "data.source=text is a local"),
        (f"{TPU} --include=parent.py -- {SWEEP} --experiment=local_arm.py", "data.source=text/ is a local"),
        (f"{TPU} -- {SWEEP} --experiment=local_task.py --config=parent.py", "t.conll is a local"),
        (f"{TPU} -- {PRETRAIN} --config=child.py", "--include=FILE. 'parent.py' is neither"),
        (f"{TPU} --include=../x -- {PRETRAIN}", "--include=../x"),
        (f"{TPU} -- pretrian", "Did you mean pretrain?"),
        (f"{TPU} stats", "Did you mean status?"),
        (f"{TPU} delete -- {PRETRAIN}", "takes no command"),
        (f"{TPU} -- report gs://b/sweep", "Run report here"),
        (f"{TPU} -- {PRETRAIN} --config.mask.rat=0.3", "Did you mean --config.mask.rate?"),
        (f"{TPU} -- {PRETRAIN} --config.mask.rate=2", "mask.rate"),
        (f"{TPU} -- {PRETRAIN} --config=bse", "Did you mean base?"),
        (f"{TPU} -- pretrain --workdir=gs://b/run", "data.source is not set"),
        (f"{TPU} -- {FINETUNE} --task=sst", "Did you mean sst2?"),
        (f"{TPU} -- {SWEEP} --experiment=mask_rat", "Did you mean mask_rate?"),
        (f"{TPU} -- {SWEEP} --shard=2/2", "i from 0"),
        (f"{TPU} -- {SWEEP} --dry_run", "before the `--`"),
        (f"{TPU} --slices=2 -- {PRETRAIN}", "divides a sweep"),
        (f"{TPU} --slices=2 -- {SWEEP} --shard=0/2", "no --shard"),
        (f"{TPU} --slices=4 -- {SWEEP} --seeds=1", "has 3 runs"),
        (f"{TPU} --type=v5e-16 -- {PRETRAIN}", "not a kind"),
        (f"{TPU} --name=a;b -- {PRETRAIN}", "--name"),
        (f"{TPU} --create_flag=--labels=a=b -- {PRETRAIN}", "--labels itself"),
        (f"{TPU} --env=a.b=1 -- {PRETRAIN}", "NAME=VALUE"),
        (f"{TPU} --nodes=2 -- {PRETRAIN}", "launch tpu has no flag --nodes"),
        (f"tpu --name=s -- {PRETRAIN}", "--zone"),
        (f"gke -- {PRETRAIN}", "Usage"),
        (f"slurm --spot -- {PRETRAIN}", "launch slurm has no flag --spot"),
        (f"slurm -- {PRETRAIN} --confg=toy", "Did you mean --config?"),
        (f"slurm --array -- {PRETRAIN}", "divides a sweep"),
        ("slurm --array -- prepare --config=parent.py", "needs --shards"),
        (f"{TPU} -- prepare --config=parent.py", "Add --cache_dir"),
        (f"slurm --time=3:00 -- {PRETRAIN}", "no time to train"),
        (f"slurm --time=12h -- {PRETRAIN}", "HOURS:MINUTES:SECONDS"),
        (f"slurm --gpus=all -- {PRETRAIN}", "a100:8"),
        (f"slurm --sbatch_flag=mem=4G -- {PRETRAIN}", "long option"),
        (f"slurm -- {PRETRAIN}", "squeue is not on the PATH"),
    ],
)
def test_mistakes_are_refused_before_any_tool_is_called(project, capsys, words, message):
    assert run(["launch", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not project.calls()


@pytest.mark.parametrize(
    "words",
    [
        f"{TPU} -- {FINETUNE}",
        f"{TPU} -- {PRETRAIN} --config.data.source=tfds:wikipedia/20230601.en@train,tfds:gs://b/c4,builtin:stories",
        f"{TPU} -- {PRETRAIN} --config=electra:parent.py --config.data.tokenizer=FacebookAI/roberta-base",
        f"{TPU} --include=parent.py -- {PRETRAIN} --config=child.py",
        f"{TPU} -- sweep --model=gs://b/run --vary=mask.rate=0.1,0.2 --workdir=gs://b/sweep --shard=1/2",
        f"{TPU} --type=v9-8 --runtime=new -- {PRETRAIN}",
        f"{TPU} delete",
        "slurm --time=1-0 -- pretrain --config=local_text.py --workdir=runs/b",
    ],
)
def test_what_is_sound_passes(project, words):
    assert run(["launch", "--dry_run", *words.split()]) == 0
    assert not project.calls()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"gpus": 8}, "--nodes=1 --ntasks-per-node=1 --cpus-per-task=64 --gres=gpu:8"),
        ({"gpus": "a100:8", "nodes": 2}, "--nodes=2 --ntasks-per-node=8 --cpus-per-task=8 --gres=gpu:a100:8"),
        ({"gpus": 0, "nodes": 2, "cpus": 3}, "--nodes=2 --ntasks-per-node=1 --cpus-per-task=3"),
    ],
)
def test_every_gpu_has_a_process_to_drive_it(options, expected):
    _, line = bert_jax.launch("slurm", PRETRAIN.split(), dry_run=True, **options).data["commands"]
    assert [word for word in line if word.startswith(("--n", "--cpus", "--gres"))] == expected.split()


def test_an_array_of_prepare_is_followed_by_a_job_that_joins_its_shares():
    words = ["prepare", "--config.data.source=text"]
    _, array, last = bert_jax.launch("slurm", words, array=True, shards=5, at_once=2, dry_run=True).data["commands"]
    assert "--array=0-4%2" in array and array[-1].endswith('=text --shard="$SLURM_ARRAY_TASK_ID/5"')
    assert "--dependency=afterany:ARRAY_ID" in last and last[-1].endswith(" ".join(words))


@pytest.mark.parametrize("layout", ["clone", "wheel"])
def test_workers_get_this_copy_of_the_code_and_the_named_files_and_nothing_else(cloud, tmp_path, layout):
    copy, skip = tmp_path / "copy", shutil.ignore_patterns("__pycache__")
    shutil.copytree(job.PACKAGE, copy / "bert_jax", ignore=skip)
    expected = {path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file()}
    for folder in ("configs", "experiments", "launch"):
        home = copy / "bert_jax" if layout == "wheel" else copy
        shutil.copytree(declarations(folder), home / folder, ignore=skip)
        expected |= {f"bert_jax/{folder}/{path.name}" for path in (home / folder).glob("*.py")}
    (copy / "bert_jax/mine.py").write_text("# a local change")
    for folder in (copy, copy / "bert_jax", Path()):
        for name in (".env", "key.json", ".git/hook.py", "runs/a/config.json", "data/text.txt", ".secret.py"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("secret" * 2)
    Path("unnamed.py").write_text("secret" * 2)
    Path("my config.py").write_text(CONFIG.format("toy", {"data.source": "gs://b/text"}))
    (tmp_path / "question.py").write_text(EXPERIMENT.format({"mask.rate": 0.4}, ""))

    inner = ["sweep", "--config=my config.py", "--experiment", tmp_path / "question.py", "--workdir=gs://b/s"]
    line = [sys.executable, "-m", "bert_jax", "launch", *TPU.split(), "--poll_seconds=0.01", "--", *inner]
    subprocess.run(line, env=os.environ | {"PYTHONPATH": str(copy)}, check=True)
    cloud.await_starts(2)
    there = cloud.folder / "homes/s/1/.bert_jax/job"
    files = {path.relative_to(there).as_posix(): path.read_bytes() for path in there.rglob("*") if path.is_file()}
    code = {name.removeprefix("code/") for name in files if name.startswith("code/")}
    assert code == expected - {"bert_jax/py.typed"} | {"bert_jax/mine.py"}
    assert not any(b"secret" * 2 in content for content in files.values())
    assert files["files/my config.py"] == Path("my config.py").read_bytes()
    experiment = cloud.words("s-w-1")[-1].removeprefix("--experiment=")
    assert files[f"files/{experiment}"] == (tmp_path / "question.py").read_bytes()


def test_libraries_are_pinned_to_those_here_with_the_tpu_runtime():
    import flax
    import jax

    lines = bundle.requirements()
    assert {f"jax[tpu]=={jax.__version__}", f"flax=={flax.__version__}"} <= set(lines)
    assert not [line for line in lines if line.startswith(("torch", "pytest", "jax[cuda"))]


def test_the_jobset_holds_a_command_that_a_slice_would_accept(cloud):
    manifest = yaml.safe_load((declarations("launch") / "jobset.yaml").read_text())
    (container,) = manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "BERT_JAX_HOSTS", "value": "auto"} in container["env"]
    assert run(["launch", *TPU.split(), "--dry_run", "--", *container["args"]]) == 0


@pytest.mark.parametrize(
    "flags", ["--seeds=2", "--learning_rates=1e-3,2e-3", "--vary=task.frozen=true,false --seeds=1"]
)
def test_an_array_has_as_many_tasks_as_the_sweep_itself_has_work_for(tmp_path, capsys, flags):
    words = ["sweep", "--experiment=demo", f"--workdir={tmp_path}", *flags.split()]
    assert run([*words, "--dry_run", "--json"]) == 0
    assert _read(words).runs == json.loads(capsys.readouterr().out)["shards"]
