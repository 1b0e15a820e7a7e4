"""Finds tokens, passwords and URLs' signatures, so that no file and no message holds one.

A config's stored form is the same whatever its credentials are, so two that differ only in those compare as equal.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

PLACEHOLDER = "REDACTED"

# Anything shorter would also be found in innocent text.
_SHORTEST_SECRET = 8
_SECRET_KEY = re.compile(
    r"(^|_)(secret|password|passwd|passphrase|credentials?|authorization|cookie|apikey"
    r"|(api|access|account|auth|license|private|secret|subscription)_key"
    r"|(access|api|auth|bearer|github|hf|hub|huggingface|private|refresh|sas|secret|security)_token)$"
)
# In NLP these are more often a piece of text or a column's name, so the value or the place must say more.
_AMBIGUOUS_KEY = re.compile(r"(^|_)token$|^(key|auth)$")
_LIBRARY_SETTINGS = re.compile(r"kwargs$|storage_options$|headers$")
_SECRET_VARIABLE = re.compile(r"(^|_)(tok|sig|signature|sas|pat|pass|auth|jwt)$|(token|secret)$|(^|_)secret_")
_SPECIAL_TOKEN = re.compile(r"(^|_)(bos|eos|unk|pad|padding|oov|sep|cls|mask|start|begin|end|special)_token$")
_SECRET_PARAMETER = re.compile(
    r"(token|secret|password|passwd|pwd|signature|credentials?|auth|authorization|hmac|jwt|key|sig|sas|hdnts)_*$"
)
# What S3, CloudFront, Google Cloud and Azure put beside a signature, and change with it.
_SIGNING_PARAMETER = re.compile(
    r"x_(amz|goog|oss)_(?!signature).*|expires?|exp|policy|key_pair_id|(aws_?|google_?|oss_?)access_?(key_)?id"
    r"|s(v|s|rt|p|e|t|pr|ip|r|i|dd|es|k[a-z]+|[auc]o?id)"
)
_USER = re.compile(r"(?<=://)[^/\s:@\[\"']*:(?!:|\d+[/?#])[^\s@\"']*@([^/?#\s\"']*@)?")
_HTTP_USER = re.compile(r"(https?://)[^/?#\s\"']+@", re.IGNORECASE)
_QUERY = re.compile(r"(://[^\s\"'<>?]{0,2000}\?)([^\s\"'<>#\\]+?)(?=[.,:;)]{0,3}([\s\"'<>#\\]|$))")
_WELL_KNOWN_TOKEN = re.compile(r"\b(hf_|gh[opsu]_)[A-Za-z0-9]{30,}|\b(github_pat_|glpat-|(?<=Bearer ))[\w.~+/=-]{20,}")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}")

_seen_in_configs: set[str] = set()
given_variables: dict[str, str] = {}
"""The secrets that a program gave to `std.extVar` without putting them in the environment."""


def without_credentials(config: Any, key: str = "") -> Any:
    """A copy of a config, or of the value under its dotted `key`, with `PLACEHOLDER` for each credential."""
    return _without(config, key, _environment_secrets())


def redact(text: str) -> str:
    """For a message or a log, which may quote a credential far from its key."""
    return _redact(text, _environment_secrets() | _seen_in_configs)


def remember(config: Any, variables: Mapping[str, str] | None = None) -> None:
    """Lets `redact` know a config's credentials."""
    given_variables.update({name: value for name, value in (variables or {}).items() if _is_secret(name, value)})
    for key, text in texts_in(config):
        if _is_credential(key, text) and _is_distinctive(text):
            _seen_in_configs.add(text)


def without_placeholders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """For a library, which then looks for the credential in its own usual places."""
    kept = {key: value for key, value in settings.items() if not (isinstance(value, str) and value == PLACEHOLDER)}
    return {key: without_placeholders(value) if isinstance(value, dict) else value for key, value in kept.items()}


def has_lost_credential(url: str) -> bool:
    return re.search(rf"[/=?&]{PLACEHOLDER}([@&/#]|$)", url) is not None


def texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string with its dotted key. A list's items have the list's key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from texts_in(item, f"{key}.{name}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item, key)


def _without(value: Any, key: str, secrets: set[str]) -> Any:
    if isinstance(value, dict):
        return {name: _without(item, f"{key}.{name}", secrets) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without(item, key, secrets) for item in value]
    if not isinstance(value, str):
        return value
    return PLACEHOLDER if _is_credential(key, value) else _redact(value, secrets)


def _is_credential(dotted_key: str, value: str) -> bool:
    *parents, name = map(_snake_case, dotted_key.split("."))
    if not value or _SPECIAL_TOKEN.search(name):
        return False
    if _SECRET_KEY.search(name):
        return True
    if not _AMBIGUOUS_KEY.search(name):
        return False
    if name in ("token", "key", "auth") and any(map(_LIBRARY_SETTINGS.search, parents)):
        return True
    return _RANDOM_RUN.search(value) is not None and "://" not in value and not os.path.exists(value)


def _environment_secrets() -> set[str]:
    variables = [*os.environ.items(), *given_variables.items()]
    return {value for name, value in variables if _is_secret(name, value)}


def _is_secret(variable: str, value: str) -> bool:
    name = _snake_case(variable)
    if not _is_distinctive(value) or _SPECIAL_TOKEN.search(name):
        return False
    is_random_key = name.endswith("key") and _RANDOM_RUN.search(value)
    is_named_so = _SECRET_KEY.search(name) or _SECRET_VARIABLE.search(name)
    return bool(is_random_key or is_named_so) and not os.path.exists(value)


def _is_distinctive(value: str) -> bool:
    """A password such as `postgres` is known by its place alone: the same word may be a folder's name."""
    return len(value) >= _SHORTEST_SECRET and not re.fullmatch(r"[a-z_-]{,15}", value)


def _redact(text: str, secrets: set[str]) -> str:
    if "://" in text:
        text = _USER.sub(f"{PLACEHOLDER}@", text)
        text = _HTTP_USER.sub(rf"\1{PLACEHOLDER}@", text)
        text = _QUERY.sub(lambda match: match[1] + _redact_query(match[2]), text)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, PLACEHOLDER)
    return _WELL_KNOWN_TOKEN.sub(PLACEHOLDER, text)


def _redact_query(query: str) -> str:
    parameters = query.split("&")
    if not any(map(_is_secret_parameter, parameters)):
        return query
    kept = []
    for parameter in parameters:
        name, equals, _ = parameter.partition("=")
        if _SIGNING_PARAMETER.fullmatch(_snake_case(name)):
            continue
        hidden = f"{name}={PLACEHOLDER}" if equals else PLACEHOLDER
        kept.append(hidden if _is_secret_parameter(parameter) else parameter)
    return "&".join(kept) or PLACEHOLDER


def _is_secret_parameter(parameter: str) -> bool:
    name, equals, value = parameter.partition("=")
    if equals and _SECRET_PARAMETER.search(_snake_case(name)):
        return True
    value = value if equals else name
    return _RANDOM_RUN.search(value) is not None and value in os.environ.values()


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
