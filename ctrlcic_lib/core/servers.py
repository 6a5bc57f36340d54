"""The addresses of the servers that a user names."""

import regex

from ctrlcic_lib.core.errors import InputError


def check_chat_address(name: str, address: object) -> None:
    _check_plain(name, address, "http://localhost:11434/v1", "Put a key in OPENAI_API_KEY.")


def check_wiki_address(name: str, address: object) -> None:
    _check_plain(name, address, "https://en.wikipedia.org/w/api.php", "Put a login in ~/.netrc.")


def _check_plain(name: str, address: object, example: str, remedy: str) -> None:
    """A server's address is saved with its results, so it may hold no secret. The error does not repeat it."""
    if not (isinstance(address, str) and regex.fullmatch(r"(?i)https?://[^\s@?#/]+(?:/[^\s@?#]*)?", address)):
        raise InputError(f"{name} must be like {example}, with no password and no query. {remedy}")
