"""The `bert-jax` command line."""

import json
import logging
import os
import signal
import sys

from absl import flags

from bert_jax import console
from bert_jax.cli import launch, models, pretraining, probe, sweep, tasks
from bert_jax.cli.command import CONFIG, JSON, Command
from bert_jax.config.schema import FIELDS
from bert_jax.errors import Diverged, Stopped, UserError, suggest

COMMANDS = {
    "sweep": sweep.SWEEP,
    "report": sweep.REPORT,
    "pretrain": pretraining.PRETRAIN,
    "preview": pretraining.PREVIEW,
    "prepare": pretraining.PREPARE,
    "finetune": tasks.FINETUNE,
    "predict": tasks.PREDICT,
    "probe": probe.PROBE,
    "fill-mask": models.FILL_MASK,
    "export": models.EXPORT,
    "launch": launch.LAUNCH,
}


def main() -> None:
    logging.getLogger("absl").disabled = True  # Orbax logs a traceback from each thread for an error that it raises
    logging.getLogger("gcsfs").disabled = True  # and so does gcsfs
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
    except Exception as error:
        if not type(error).__module__.startswith(("gcsfs.", "google.auth.")):  # by name: they are slow to import
            raise
        remedy = "Check your access, as with `gcloud auth application-default login`, then run the same command again."
        message, status = f"error: Cloud Storage: {error}. {remedy}", 2
    print(message, file=sys.stderr)
    return status


def _dispatch(argv: list[str]) -> int:
    if argv == ["--version"]:
        from importlib.metadata import version  # slow to import

        print("bert_jax", version("bert_jax"))
        return 0
    own = argv[: argv.index("--")] if "--" in argv else argv
    wants_help = not argv or argv[0] == "help" or bool({"-h", "--help", "--helpfull"} & set(own))
    name = next((word for word in argv[:2] if word in COMMANDS), "") if wants_help else argv[0]
    if wants_help:
        print(_command_help(name) if name else _overview())
        return 0
    if name not in COMMANDS:
        raise UserError(f"'{name}' is not a command. {suggest(name, COMMANDS)}")
    command = COMMANDS[name]
    values, arguments = parse_flags(command, argv)
    given = [field for field in command.settings if values[f"config.{field}"].present]
    outcome = command.run(values, {field: values[f"config.{field}"].value for field in given}, arguments)
    if not console.is_quiet:
        print(json.dumps(outcome.data) if values.json else outcome.text, flush=True)
    return outcome.status


def parse_flags(command: Command, argv: list[str]) -> tuple[flags.FlagValues, list[str]]:
    values = flags.FlagValues()
    for flag in (*command.flags, JSON):
        flag.define(flag.name, flag.default, flag.help, flag_values=values)
    for name in command.settings:
        define = flags.DEFINE_boolean if FIELDS[name].type is bool else flags.DEFINE_string
        define(f"config.{name}", None, FIELDS[name].metadata["help"], flag_values=values)
    try:
        arguments = values(argv)[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", [f"--{name}" for name in values], f"See bert-jax {argv[0]} --help.")
        if error.flagname in ("data", "source") and "data.source" in command.settings:
            hint = "Name the text with --config.data.source."
        elif argv[0] == "launch" and "--" not in argv:
            hint += " Put a lone -- before the command to launch."
        raise UserError(f"{argv[0]} has no flag --{error.flagname}. {hint}") from None
    except flags.Error as error:
        raise UserError(f"{error}. See bert-jax {argv[0]} --help.") from None
    if arguments and not command.arguments:
        raise UserError(f"Unexpected argument '{arguments[0]}'. Write each flag as --name=value, and quote globs.")
    if command.arguments[:1].isalpha() and not arguments:
        raise UserError(f"Usage: bert-jax {argv[0]} {command.arguments}")
    if missing := [flag for flag in command.flags if flag.is_required and not values[flag.name].value]:
        raise UserError(f"--{missing[0].name} is required: {missing[0].help}.")
    return values, arguments


def _overview() -> str:
    lines = [f"  {name:<11}{command.help}" for name, command in COMMANDS.items()]
    return "\n".join(["Usage: bert-jax COMMAND [FLAGS]", "", *lines, "", "bert-jax COMMAND --help lists the flags."])


def _command_help(name: str) -> str:
    command = COMMANDS[name]
    lines = [
        f"Usage: bert-jax {name} [FLAGS] {command.arguments}".rstrip(),
        f"{command.help[0].upper()}{command.help[1:]}.",
        "",
    ]
    lines += [f"  --{flag.name:<16}{flag.help}{' (required)' * flag.is_required}" for flag in (*command.flags, JSON)]
    has_presets = CONFIG in command.flags
    if command.settings:
        lines += ["", f"Settings{', with the defaults that a preset starts from' * has_presets}:"]
    for setting in command.settings:
        field = FIELDS[setting]
        choices = f" ({', '.join(field.metadata['allowed'])})" if field.metadata["allowed"] else ""
        lines.append(f"  --config.{setting + f'={field.default}' * has_presets:<35}{field.metadata['help']}{choices}")
    return "\n".join(lines)
