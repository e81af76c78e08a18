"""The flags of `launch tpu`, checked before gcloud hears of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bert_jax.errors import UserError, suggest

RUNTIMES = {
    **dict.fromkeys(("v2", "v3", "v4"), "tpu-ubuntu2204-base"),
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
MOST_SLICES = 64

_FORMS = {
    "name": (r"[a-z]([-a-z0-9]{0,55}[a-z0-9])?", "up to 57 small letters, digits and hyphens, as in --name=my-run"),
    "zone": (r"[a-z][-a-z0-9]+-[a-z0-9]+", "a zone, as in --zone=us-west4-a"),
    "type": (r"(\w+-[0-9]+)?", "a kind and a size, as in --type=v5litepod-16"),
    "worker": (r"all|[0-9]+", "a worker's number, or all"),
}


@dataclass(frozen=True)
class Tpu:
    name: str = ""
    zone: str = ""
    type: str = ""
    project: str = ""
    spot: bool = False
    runtime: str = ""
    slices: int = 1
    foreground: bool = False
    retries: int | None = None
    delete: bool = False
    include: Sequence[str] = ()
    env: Sequence[str] = ()
    create_flag: Sequence[str] = ()
    ssh_flag: Sequence[str] = ()
    poll_seconds: float = 30
    worker: str = "all"
    lines: int = 50
    dry_run: bool = False

    def __post_init__(self) -> None:
        for flag, (pattern, form) in _FORMS.items():
            if not re.fullmatch(pattern, str(getattr(self, flag))):
                raise UserError(f"launch tpu needs --{flag} to be {form}.")
        if self.type and not self.runtime_version:
            raise UserError(
                f"--type={self.type} is not a kind that launch knows. {suggest(self.kind, RUNTIMES)} "
                "For another, give its --runtime; TPU7x and later need GKE."
            )
        if not 1 <= self.slices <= MOST_SLICES:
            raise UserError(f"--slices must be from 1 to {MOST_SLICES}.")
        if (self.retries or 0) < 0 or self.lines < 1 or not 0 < self.poll_seconds <= 3600:
            raise UserError("--retries must be at least 0, --lines at least 1, and --poll_seconds in (0, 3600].")
        if wrong := [pair for pair in self.env if not re.match(r"[A-Za-z_][A-Za-z0-9_]*=", pair)]:
            raise UserError(f"--env={wrong[0]}: write NAME=VALUE.")
        if wrong := [flag for flag in (*self.create_flag, *self.ssh_flag) if not re.match(r"--[a-z]", flag)]:
            raise UserError(f"'{wrong[0]}' is not a flag of gcloud. Write it as in --create_flag=--reserved.")
        ours = r"--(labels|zone|project|node-id|node-count|worker|command)\b"
        if wrong := [flag for flag in (*self.create_flag, *self.ssh_flag) if re.match(ours, flag)]:
            raise UserError(f"launch sets gcloud's {wrong[0].partition('=')[0]} itself. Leave it out.")

    @property
    def kind(self) -> str:
        return self.type.partition("-")[0]

    @property
    def runtime_version(self) -> str:
        return self.runtime or RUNTIMES.get(self.kind, "")

    @property
    def waits(self) -> bool:
        return self.foreground or self.delete or self.retries is not None

    @property
    def names(self) -> list[str]:
        return [f"{self.name}-{index}" for index in range(self.slices)] if self.slices > 1 else [self.name]

    @property
    def place(self) -> list[str]:
        return [f"--zone={self.zone}", *[f"--project={self.project}"] * bool(self.project)]
