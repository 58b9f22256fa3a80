"""Fetch a model's config.json from the Hugging Face Hub, with the file beside it that says how it is quantised."""

import re
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path

# Importing this takes longer than most runs, so callers import this module only when they need it.
import huggingface_hub
from huggingface_hub import errors

from explorer.errors import InputError
from explorer.runtime.waiting import wait_for
from explorer.workload.readers.huggingface.sidecars import SIDECARS

DEADLINE_S = 15  # for two files of a few kilobytes
_CONFIG = "config.json"
_REPO_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_BY_HAND = "download its config.json yourself and open that"


@lru_cache(maxsize=256)  # every rerun and what-if loads the model again, and must get the same one
def fetch_config(repo_id: str) -> Path:
    """The files stay in huggingface_hub's cache, which also answers when the Hub does not."""
    source = f"hf:{repo_id}"
    if not _REPO_ID.fullmatch(repo_id) or "--" in repo_id or ".." in repo_id:
        raise InputError(
            "this is not a repository's name", "Write hf:OWNER/NAME, as in hf:Qwen/Qwen3-8B.", source=source
        )
    try:
        outcome = wait_for(lambda: _try_download(repo_id), DEADLINE_S)
    except TimeoutError as error:
        outcome = error
    if isinstance(outcome, Path):
        return outcome
    cached = huggingface_hub.try_to_load_from_cache(repo_id, _CONFIG)
    if isinstance(cached, str):
        return Path(cached)
    raise InputError(*_cause_and_remedy(outcome), source=source)


def _try_download(repo_id: str) -> Path | Exception:
    try:
        commit = _latest_commit(repo_id, _CONFIG)
        # The config comes last, so that a download that is cut short never leaves it cached without its sidecar.
        sidecar = next((name for name in SIDECARS if _has_file(repo_id, name)), None)
        if sidecar:
            huggingface_hub.hf_hub_download(repo_id, sidecar, revision=commit)
        return Path(huggingface_hub.hf_hub_download(repo_id, _CONFIG))
    except Exception as error:  # its HTTP library, and so the classes of its errors, vary by version
        return error


def _latest_commit(repo_id: str, name: str) -> str | None:
    """Asks once. A download would retry for minutes, and then report every refusal as a lost connection."""
    url = huggingface_hub.hf_hub_url(repo_id, name)
    return huggingface_hub.get_hf_file_metadata(url, timeout=2 * DEADLINE_S).commit_hash


def _has_file(repo_id: str, name: str) -> bool:
    try:
        _latest_commit(repo_id, name)
    except errors.HfHubHTTPError as error:
        if _status(error) == HTTPStatus.NOT_FOUND:
            return False
        raise
    return True


def _status(error: Exception) -> int:
    """Of the Hub's answer, or 0 if there was none."""
    return getattr(getattr(error, "response", None), "status_code", 0)


def _cause_and_remedy(error: Exception) -> tuple[str, str]:
    status = _status(error)
    if isinstance(error, TimeoutError):
        return f"the Hub gave no answer in {DEADLINE_S} s", f"Check your connection and any proxy, or {_BY_HAND}."
    if isinstance(error, errors.GatedRepoError):
        return "this model is gated", f"Accept its terms on huggingface.co and set HF_TOKEN, or {_BY_HAND}."
    if (
        isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
        or status == HTTPStatus.UNAUTHORIZED
    ):
        return "there is no such model, or it is private", "Check the name, or set HF_TOKEN."
    if status == HTTPStatus.NOT_FOUND:
        return "this repository has no config.json", "Choose one in the transformers format."
    if status == HTTPStatus.FORBIDDEN:
        remedy = f"Check that HF_TOKEN may read this model and that no proxy blocks it, or {_BY_HAND}."
        return "the Hub refuses access (403)", remedy
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return "the Hub has had too many requests (429)", "Wait a few minutes, or set HF_TOKEN for a higher limit."
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return f"the Hub is out of service ({status})", "Try again later. Nothing is wrong on your side."
    if status:
        return f"the Hub refuses the request ({status})", f"Check HF_ENDPOINT and any proxy, or {_BY_HAND}."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set, and there is no cached copy", f"Unset it, or {_BY_HAND}."
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be kept in the Hub's cache ({error.strerror})", "Name another folder in HF_HOME."
    if isinstance(error, errors.LocalEntryNotFoundError):
        return "what answers is not the Hub", f"Check HF_ENDPOINT, and any proxy or login page, or {_BY_HAND}."
    return "the Hub cannot be reached, and there is no cached copy", f"Go online, or {_BY_HAND}."
