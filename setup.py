"""Packaging. The declarations in configs/, experiments/ and launch/ ship inside the wheel."""

from pathlib import Path

from setuptools import find_packages, setup

DECLARATIONS = {f"bert_jax.{folder}": folder for folder in ("configs", "experiments", "launch")}
JAPANESE = ["fugashi>=1.4,<2", "ipadic>=1,<2", "unidic-lite>=1.0.8,<2"]
TRITON = ["jax-triton==0.3.1", "triton>=3.6,<3.7"]  # jax-triton 0.4.1 fails on JAX 0.12.2, and on Triton 3.6

setup(
    name="bert_jax",
    version="0.1.0",
    description="BERT pre-training ablations in JAX, from raw text to a table with confidence intervals",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages(include=["bert_jax", "bert_jax.*"]), *DECLARATIONS],
    package_dir={"bert_jax": "bert_jax", **DECLARATIONS},
    package_data={"": ["*.html", "*.sh", "*.sbatch", "*.yaml", "Dockerfile", "py.typed"]},
    entry_points={"console_scripts": ["bert-jax = bert_jax.cli.main:main"]},
    install_requires=[
        "absl-py>=2.1,<3",
        "etils[epath]>=1.13,<2",
        "filelock>=3.16,<5",
        "flax>=0.12.8,<0.13",
        "gcsfs>=2026.4",
        "grain>=0.2.19,<0.3",
        "huggingface_hub>=1,<3",
        "importlib_resources>=6",  # tensorflow-datasets imports it without requiring it
        "jax>=0.10.2,<0.13",
        "loky>=3.5,<4",
        "matplotlib>=3.9,<4",
        "ml-collections>=1.1,<2",
        "numpy>=2,<3",
        "optax>=0.2.8,<0.3",
        "orbax-checkpoint>=0.12.4,<0.13",
        "pyarrow>=17",
        "safetensors>=0.6,<1",
        "scipy>=1.13,<2",
        "sentencex>=1.0.32,<2",
        "tensorboard>=2.19,<3",
        "tensorflow-datasets>=4.9.10,<5",
        "tokenizers>=0.23,<1",  # 1.0 has no trainers, word ids or offsets
        "tqdm>=4.66,<5",
    ],
    extras_require={
        "cuda": ["jax[cuda13]", *TRITON],
        "triton": TRITON,  # to test the kernels without a GPU
        "tpu": ["jax[tpu]"],
        "ja": JAPANESE,
        "test": [
            "pytest>=8",
            "pytest-xdist",
            "gcp-storage-emulator",
            "markdown-it-py",
            "scikit-learn",
            "seqeval",
            *JAPANESE,
        ],
        "lint": ["ruff", "mypy", "import-linter"],
        "peers": ["torch>=2.6", "transformers>=5,<6", "datasets>=4"],
    },
)
