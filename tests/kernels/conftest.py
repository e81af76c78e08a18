"""These tests run on the NVIDIA GPUs if there are any, and otherwise in Triton's interpreter on two CPU devices."""

import os
import shutil
import subprocess

import pytest

HAS_GPU = (
    bool(shutil.which("nvidia-smi")) and b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
)
if HAS_GPU:  # naming it makes a broken installation an error, not a quiet run on the CPU
    os.environ |= {"JAX_PLATFORMS": "cuda,cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
else:  # with only a thread for each device, the callbacks would wait for ever for their arguments
    os.environ |= {"JAX_NUM_CPU_DEVICES": "2", "PJRT_NPROC": "8", "TRITON_INTERPRET": "1"}
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # these programs take longer to compile than to run
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # or a GPU would round the plain side's float32 to 10 bits


@pytest.fixture(scope="session", autouse=True)
def _interpreter():
    if not HAS_GPU:
        import triton_interpreter

        triton_interpreter.install()


@pytest.fixture
def launched(monkeypatch):
    """The names of the kernels that have been traced, to show that a comparison was not of plain with plain."""
    from bert_jax.model.kernels import launch

    names, run = set(), launch.run
    monkeypatch.setattr(launch, "run", lambda kernel, *rest: names.add(kernel.__name__) or run(kernel, *rest))
    return names


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        "The kernels ran " + ("on the GPU." if HAS_GPU else "in the interpreter, not on a GPU.")
    )
