"""The `bert-jax` command line."""

import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from absl import flags

from bert_jax.cli.commands import COMMANDS, Command
from bert_jax.config.schema import FIELDS
from bert_jax.errors import Diverged, Stopped, UserError, suggest

_FLAGS: dict[str, tuple[Callable[..., Any], Any, str]] = {  # name -> (kind, default, help)
    "workdir": (flags.DEFINE_string, None, "folder for the results (required); the same command resumes there"),
    "experiment": (flags.DEFINE_string, None, "a shipped experiment, such as mask_rate, or a Python file"),
    "vary": (flags.DEFINE_multi_string, [], "FIELD=A,B: an arm for each value, A the baseline; repeat it for a grid"),
    "seeds": (flags.DEFINE_integer, None, "runs of each arm; 3 unless the experiment says otherwise"),
    "rows": (flags.DEFINE_integer, 5, "rows to show"),
    "out": (flags.DEFINE_string, None, "folder for the report's files; by default the sweep's own"),
    "allow": (flags.DEFINE_multi_string, [], "a field, or `data`, in which the runs may differ; repeatable"),
    "config": (flags.DEFINE_string, None, "a size (mini, the default), RECIPE:SIZE (modern:tiny) or a Python file"),
    "cache_dir": (
        flags.DEFINE_string,
        None,
        "token stores and compiled programs; $BERT_JAX_CACHE or ~/.cache/bert_jax",
    ),
    "json": (flags.DEFINE_boolean, False, "print the result as one JSON object"),
}


def main() -> None:
    logging.getLogger("absl").disabled = True  # Orbax logs a traceback from each thread for an error that it raises
    sys.exit(run(sys.argv[1:]))


def run(argv: list[str]) -> int:
    """Runs one command, and returns its exit status."""
    try:
        return _dispatch(argv)
    except BrokenPipeError:  # as after `| head`; Python would complain again on the way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except UserError as error:
        message, status = f"error: {error}", 2
    except OSError as error:
        message, status = f"error: {error}. Mend that, then run the same command again.", 2
    except Diverged as error:
        message, status = f"error: {error}", 1
    except Stopped as stop:
        message, status = str(stop), 128 + stop.signal_number
    except KeyboardInterrupt:
        message, status = "Stopped.", 128 + signal.SIGINT
    print(message, file=sys.stderr)
    return status


def _dispatch(argv: list[str]) -> int:
    wants_help = not argv or argv[0] == "help" or bool({"-h", "--help", "--helpfull"} & set(argv))
    name = next((word for word in argv[:2] if word in COMMANDS), "") if wants_help else argv[0]
    if wants_help:
        print(_command_help(name) if name else _overview())
        return 0
    if name not in COMMANDS:
        raise UserError(f"'{name}' is not a command. {suggest(name, COMMANDS)}")
    command = COMMANDS[name]
    values, arguments = _parse(command, argv)
    given = [field for field in FIELDS if f"config.{field}" in values and values[f"config.{field}"].present]
    outcome = command.run(values, {field: values[f"config.{field}"].value for field in given}, arguments)
    print(json.dumps(outcome.data) if values.json else outcome.text, flush=True)
    return outcome.status


def _parse(command: Command, argv: list[str]) -> tuple[flags.FlagValues, list[str]]:
    values = flags.FlagValues()
    for name in (*command.flags, "json"):
        define, default, help = _FLAGS[name]
        define(name, default, help, flag_values=values)
    if "config" in command.flags:
        for name, field in FIELDS.items():
            define = flags.DEFINE_boolean if field.type is bool else flags.DEFINE_string
            define(f"config.{name}", None, field.metadata["help"], flag_values=values)
    try:
        arguments = values(argv)[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", [f"--{name}" for name in values], f"See bert-jax {argv[0]} --help.")
        raise UserError(f"{argv[0]} has no flag --{error.flagname}. {hint}") from None
    except flags.Error as error:
        raise UserError(f"{error}. See bert-jax {argv[0]} --help.") from None
    if arguments and not command.arguments:
        raise UserError(f"Unexpected argument '{arguments[0]}'. Write each flag as --name=value, and quote globs.")
    if command.arguments and not arguments:
        raise UserError(f"Usage: bert-jax {argv[0]} {command.arguments}")
    if "workdir" in command.flags and not values.workdir:
        raise UserError("--workdir is required: name a folder for the results.")
    return values, arguments


def _overview() -> str:
    lines = [f"  {name:<10}{command.help}" for name, command in COMMANDS.items()]
    return "\n".join(["Usage: bert-jax COMMAND [FLAGS]", "", *lines, "", "bert-jax COMMAND --help lists the flags."])


def _command_help(name: str) -> str:
    command = COMMANDS[name]
    lines = [f"Usage: bert-jax {name} [FLAGS] {command.arguments}".rstrip(), f"{command.help.capitalize()}.", ""]
    lines += [f"  --{flag:<12}{_FLAGS[flag][2]}" for flag in (*command.flags, "json")]
    if "config" in command.flags:
        lines += ["", "Settings, with the defaults that a preset starts from:"]
        for field_name, field in FIELDS.items():
            choices = f" ({', '.join(field.metadata['allowed'])})" if field.metadata["allowed"] else ""
            lines.append(f"  {f'--config.{field_name}={field.default}':<44}{field.metadata['help']}{choices}")
    return "\n".join(lines)
