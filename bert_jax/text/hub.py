"""Finds a model's file in a folder, in a bucket or on the Hugging Face hub."""

import contextlib
import os

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import cache_path, is_local, to_path, write_whole

RENAMED_OWNERS = {"cl-tohoku": "tohoku-nlp"}


def find_file(name: str, file: str) -> epath.Path | None:
    """None only where the folder or the hub says that there is no such file. Any doubt is a UserError."""
    if is_local(name) and not os.path.isdir(to_path(name)):
        owner, slash, model = name.partition("/")
        return _find_on_hub(RENAMED_OWNERS.get(owner, owner) + slash + model, file)
    path = to_path(name) / file
    return path if path.exists() else None


def _find_on_hub(name: str, file: str) -> epath.Path | None:
    """The hub is asked only what its cache cannot answer."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if (cached := try_to_load_from_cache(name, file)) is not None:
            return to_path(cached) if isinstance(cached, str) else None  # the cache also remembers absence
        if (note := _note_of_absence(name, file)) and note.exists():
            return None
        return to_path(hf_hub_download(name, file))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.HFValidationError as error:
        raise UserError(f"{name} is neither a folder nor a hub name such as owner/model. Check the path.") from error
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        status = answer.response.status_code if isinstance(answer, errors.HfHubHTTPError) else None
        if status != 404 or isinstance(answer, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
            raise _unavailable(name, file, status) from error
    except Exception as error:  # a download that breaks off raises the HTTP library's own types
        raise UserError(f"{name}: {file} could not be fetched from the hub ({error}). Try again.") from error
    if file != "config.json" and _find_on_hub(name, "config.json") and (note := _note_of_absence(name, file)):
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs a request next time
            write_whole(note, "")
    return None


def _note_of_absence(name: str, file: str) -> epath.Path | None:
    """A mirror's bare 404 is not kept in the hub's cache, so we keep it ourselves, by the model's commit."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    return cache_path(None) / "absent" / to_path(config).parent.name / file if isinstance(config, str) else None


def _unavailable(name: str, file: str, status: int | None) -> UserError:
    if status in (401, 403, 404):
        return UserError(
            f"{name} is not a folder, and the hub has no such model or refuses it (HTTP {status}). "
            "Check the name; for a private or gated model, run `hf auth login`."
        )
    return UserError(
        f"{name} is not a folder, and the hub cannot be reached{f' (HTTP {status})' if status else ''} "
        f"to ask for its {file}. Check the connection and HF_HUB_OFFLINE, or name a folder that holds the model."
    )
