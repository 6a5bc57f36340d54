"""Keeping the passwords and tokens of web addresses out of files and messages."""

import regex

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
