"""Keeping the passwords and tokens of web addresses out of files and messages."""

import regex

from ctrlcic_lib.core.errors import InputError

# `name:password@` after the scheme, where a path keeps only one slash of the two. A password may hold slashes
# too; its colon, which no port number follows, tells it from a path such as /logo@2x.png.
_LOGIN = regex.compile(r"(?i)(?<=://|https?:/)(?:[^/\s]*@|[^/\s:\[]+:(?!\d*/)\S*@)")
_SECRET_NAMES = (
    r"token|key|secret|pass|pwd|credential|session|jwt|hmac|signature|auth(?!or\b)|(?<![a-z])(?:sig|code|pw)"
)
_SECRET_FIELD = regex.compile(rf"""(?i)(?<=[?&#;][\w.-]*(?:{_SECRET_NAMES})[\w.-]*=)[^&#\s'"]+""")


def without_secrets(text: str) -> str:
    """`text` with no login in any address, and no value in a query's fields such as `token` or `signature`."""
    return _SECRET_FIELD.sub("", _LOGIN.sub("", text))


def check_chat_address(name: str, address: object) -> None:
    _check_plain(name, address, "http://localhost:11434/v1", "Put a key in OPENAI_API_KEY.")


def check_wiki_address(name: str, address: object) -> None:
    _check_plain(name, address, "https://en.wikipedia.org/w/api.php", "Put a login in ~/.netrc.")


def _check_plain(name: str, address: object, example: str, remedy: str) -> None:
    """A server's address is saved with its results, so it may hold no secret. The error does not repeat it."""
    if not (isinstance(address, str) and regex.fullmatch(r"(?i)https?://[^\s@?#/]+(?:/[^\s@?#]*)?", address)):
        raise InputError(f"{name} must be like {example}, with no password and no query. {remedy}")
