"""Fetch a model's config.json, and nothing else, from the Hugging Face Hub."""

import re
from pathlib import Path

from explorer.errors import InputError

_REPO_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_BY_HAND = "download its config.json yourself and open that"


def fetch_config(repo_id: str) -> Path:
    """The file stays in huggingface_hub's cache, which also answers when the Hub cannot be reached."""
    source = f"hf:{repo_id}"
    bad_id = InputError(
        "this is not a repository's name", "Write hf:OWNER/NAME, as in hf:Qwen/Qwen3-8B.", source=source
    )
    if not _REPO_ID.fullmatch(repo_id):
        raise bad_id
    # Importing it takes longer than most runs.
    import huggingface_hub
    from huggingface_hub import errors

    try:
        return Path(huggingface_hub.hf_hub_download(repo_id, "config.json"))
    except errors.HFValidationError:
        raise bad_id from None
    except errors.GatedRepoError:
        cause, remedy = "this model is gated", f"Accept its terms on huggingface.co and set HF_TOKEN, or {_BY_HAND}."
    except errors.RepositoryNotFoundError:
        cause, remedy = "there is no such model, or it is private", "Check the name, or set HF_TOKEN."
    except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled):
        cause, remedy = "the Hub cannot be reached, and there is no cached copy", f"Go online, or {_BY_HAND}."
    except errors.EntryNotFoundError:
        cause, remedy = "this repository has no config.json", "Choose one in the transformers format."
    except Exception as error:  # its HTTP library, and so the classes of its errors, vary by version
        cause, remedy = f"the download failed ({type(error).__name__})", f"Try again, or {_BY_HAND}."
    raise InputError(cause, remedy, source=source)
