"""Keeps credentials out of messages and logs."""

from __future__ import annotations

import re

# The second form is a password with an unescaped "/", "?" or "#", which ends what a parser takes for the host.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/:@\[]*:(?!\d+[/?#])[^\s@]*[/?#][^\s@]*|[^\s/?#]*)@")
_CHAIN = re.compile(r"::(?=\w+://)")  # fsspec's way to name a file inside another
_QUERY = re.compile(r"""(://[^\s?#]*)[?#][^\s'"]*""")


def redact(text: str) -> str:
    """`text` without the user names, passwords and query strings (which hold signatures) of the URLs in it."""
    if "://" not in text:
        return text
    return "::".join(_QUERY.sub(r"\1", _CREDENTIALS.sub("", part)) for part in _CHAIN.split(text))


def without_login(url: str) -> str:
    """The URL without its user name and password."""
    return _CREDENTIALS.sub("", url)


def name_of(url: str) -> str:
    """The URL without its credentials and query, for messages."""
    return redact(url.replace(" ", "%20").encode(errors="backslashreplace").decode())
