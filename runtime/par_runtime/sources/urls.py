"""Recognizing stream URLs, and removing their credentials for results, errors and logs."""

import re

_URL_PREFIX = re.compile(r"\w\w+://")
_SCHEME = re.compile(r"\w+:/+")  # also with the wrong number of slashes
_USER_INFO = re.compile(r"\w\w:.*@")
# A query, a fragment, a path parameter, or a credential that a camera takes in its path
_SECRET_START = re.compile(r"[?#;]|\w*(pass|pwd|token|secret|key|auth)\w*=", re.IGNORECASE)


def is_url(text: str) -> bool:
    return bool(_URL_PREFIX.match(text))


def redact_url(url: str) -> str:
    """Return `url` without its user name, password, query and any credential in its path."""
    match = _SCHEME.match(url)
    scheme = match[0] if match else ""
    user_info, _, location = url.removeprefix(scheme).rpartition("@")
    _, _, path_before_at_sign = user_info.partition("/")
    if "?" in user_info or _SECRET_START.search(path_before_at_sign):
        return scheme + "..."  # The @ may be inside a secret, so `location` may be its remainder.
    has_stream_key = scheme.lower().startswith("rtmp") and location.count("/") > 1
    if has_stream_key:
        location, _, _ = location.rpartition("/")
    return scheme + _SECRET_START.split(location)[0]


def redact_path(path: str) -> str:
    """Return `path` unchanged, unless it resembles a mistyped URL with a password."""
    return redact_url(path) if _USER_INFO.search(path) else path
