"""Finds tokens, passwords and URLs' signatures, so that no file and no message holds one.

A config's stored form is the same whatever its credentials are, so two that differ only in those compare as equal.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

PLACEHOLDER = "REDACTED"

# Anything shorter would also be found in innocent text.
_SHORTEST_SECRET = 8
_SECRET_KEY = re.compile(
    r"(^|_)((secret|password|passwd|passphrase|credential|cookie|apikey)s?|auth|authorization"
    r"|(api|access|account|auth|license|private|secret|subscription)_keys?|(access|api|auth|bearer)_tokens"
    r"|(access|api|auth|bearer|github|hf|hub|huggingface|private|refresh|sas|secret|security)_token)$"
)
# The keys of these objects are names that the user chose: of indexers, tasks, labels, parameters and so on.
_HOLDS_OWN_NAMES = re.compile(
    r"(^|_)(indexers|embedders|encoders|readers|heads|tasks|loaders|optimizers|optimizations|schedulers|components)$"
    r"|^(validation_sets|test_sets|allowed_arguments|arg_name_mapping|label_map(ping)?|parameter_name_overrides"
    r"|embedding_sources|pretrained_files|tokens_to_add|convert_to_coding_scheme|start_method)$"
)
_DATA_PATH = re.compile(r"_data_path$|^(validation|test)_sets$")
_DATA_FILE = re.compile(r"://|\.(jsonl?|[ct]sv|txt|conllu?|iob2|parquet|gz|bz2|xz|zip)$")
# In NLP these are more often a piece of text or a column's name, so the value or the place must say more.
_AMBIGUOUS_KEY = re.compile(r"(^|_)token$|^key$")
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
# A value that is a URL ends where the value does. It may be `(URL)#member`, or a chain such as `zip://a::https://b`.
_WHOLE_URL = re.compile(r"(\()?([a-zA-Z][\w+.:-]*://.*?)((?(1)\)#.*))")
_NEXT_LINK = re.compile(r"::(?=[a-zA-Z][\w+.-]*://)")
_USER_OF_URL = re.compile(r"(?i:https?)://([^/?#]+)@|[^/]+://([^/:@\[]*:(?!:|\d+[/?#])[^@]*(?:@[^/?#]*)?)@")
# In other text, its end must be guessed.
_USER = re.compile(r"(?<=://)[^/\s:@\[\"]*:(?!:|\d+[/?#'])[^\s@\"]*@([^/?#\s\"]*@)?")
_HTTP_USER = re.compile(r"(https?://)[^/?#\s\"]+@", re.IGNORECASE)
_QUERY = re.compile(r"(://[^\n\"<>?]{0,2000}\?)([^\s\"<>#\\]+?)(?=[.,:;)'\]}]{0,4}([\s\"<>#\\]|$))")
_WELL_KNOWN_TOKEN = re.compile(r"\b(hf_|gh[opsu]_)[A-Za-z0-9]{30,}|\b(github_pat_|glpat-|(?<=Bearer ))[\w.~+/=-]{20,}")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}")

_seen_in_configs: set[str] = set()
_stored_forms_of_urls: dict[str, str] = {}
given_variables: dict[str, str] = {}
"""The secrets that a program gave to `std.extVar` without putting them in the environment."""


def without_credentials(config: Any, key: str = "") -> Any:
    """A copy of a config, or of the value under its dotted `key`, with `PLACEHOLDER` for each credential."""
    return _without(config, key, _environment_secrets())


def redact(text: str) -> str:
    """For a message or a log, which may quote a credential far from its key."""
    for url in sorted(_stored_forms_of_urls, key=len, reverse=True):
        # Where more of a query follows, this is another URL.
        text = re.sub(rf"{re.escape(url)}(?![\w%&+/=-])", _stored_forms_of_urls[url].replace("\\", r"\\"), text)
    return _redact(text, _environment_secrets() | _seen_in_configs)


def remember(config: Any, variables: Mapping[str, str] | None = None) -> None:
    """Lets `redact` know a config's credentials."""
    given_variables.update({name: value for name, value in (variables or {}).items() if _is_secret(name, value)})
    for key, text in texts_in(config):
        if _is_credential(key, text) and _is_distinctive(text):
            _seen_in_configs.add(text)
        stored, secrets = _split_url(text)
        if secrets:
            _stored_forms_of_urls[text] = stored
            spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret), _quoted(secret))}
            _seen_in_configs.update(filter(_is_distinctive, spellings - {PLACEHOLDER}))


def _quoted(secret: str) -> str:
    return quote(secret, safe="%", errors="replace")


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
    if _is_credential(key, value):
        return PLACEHOLDER
    stored, _ = _split_url(value)
    return _redact(stored, secrets)


def _is_credential(dotted_key: str, value: str) -> bool:
    *parents, name = _settings_in(dotted_key)
    if not value or _SPECIAL_TOKEN.search(name):
        return False
    if any(map(_DATA_PATH.search, parents)) and (_DATA_FILE.search(value) or os.path.exists(value)):
        return False  # It is a task's data, under the task's name.
    if _SECRET_KEY.search(name) or (name != "type" and any(map(_holds_credentials, parents))):
        return True
    if not _AMBIGUOUS_KEY.search(name):
        return False
    if name in ("token", "key") and any(map(_LIBRARY_SETTINGS.search, parents)):
        return True
    return _RANDOM_RUN.search(value) is not None and "://" not in value and not os.path.exists(value)


def _settings_in(dotted_key: str) -> list[str]:
    """The parts of the key. One that is the user's own name says nothing of its value, and is left empty."""
    settings = [""]
    for part in map(_snake_case, dotted_key.split(".")):
        settings.append("" if _HOLDS_OWN_NAMES.search(settings[-1]) else part)
    return settings


def _holds_credentials(setting: str) -> bool:
    """An object under one of the two plain words is more likely a part that a plugin's user has named so."""
    return setting not in ("secret", "password") and _SECRET_KEY.search(setting) is not None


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
        text = _QUERY.sub(lambda match: match[1] + _split_query(match[2])[0], text)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, PLACEHOLDER)
    return _WELL_KNOWN_TOKEN.sub(PLACEHOLDER, text)


def _split_url(value: str) -> tuple[str, list[str]]:
    """The stored form of a value that is a URL, and the secrets that were taken out of it."""
    whole = _WHOLE_URL.fullmatch(value) if "://" in value else None
    if whole is None:
        return value, []
    opening, chain, member = whole.groups("")
    links, secrets = [], []
    for link in _NEXT_LINK.split(chain):
        if found := _USER_OF_URL.match(link):
            start, end = found.span(found.lastindex or 0)
            user, _, password = link[start:end].partition(":")
            secrets.append(password or user)
            link = link[:start] + PLACEHOLDER + link[end:]
        address, question_mark, rest = link.partition("?")
        query, hash_sign, fragment = rest.partition("#")
        query, in_query = _split_query(query)
        secrets += in_query
        links.append(address + question_mark + query + hash_sign + fragment)
    return opening + "::".join(links) + member, secrets


def _split_query(query: str) -> tuple[str, list[str]]:
    """The stored form of a query, and the secrets that were taken out of it."""
    kept, secrets = [], []
    for parameter in query.split("&"):
        stored, secret = _split_parameter(parameter)
        if secret is not None:
            secrets.append(secret)
        if not _SIGNING_PARAMETER.fullmatch(_snake_case(parameter.partition("=")[0])):
            kept.append(stored)
    if not secrets:
        return query, []
    return "&".join(kept) or PLACEHOLDER, secrets


def _split_parameter(parameter: str) -> tuple[str, str | None]:
    """A `;` may start another parameter or be part of a secret, so all that follows a secret's name is hidden."""
    pieces = parameter.split(";")
    for number, piece in enumerate(pieces):
        if _is_secret_parameter(piece):
            name, equals, _ = piece.partition("=")
            shown = ";".join([*pieces[:number], f"{name}=" if equals else ""])
            return shown + PLACEHOLDER, parameter.removeprefix(shown)
    return parameter, None


def _is_secret_parameter(parameter: str) -> bool:
    name, equals, value = parameter.partition("=")
    if equals and _SECRET_PARAMETER.search(_snake_case(name)):
        return True
    value = value if equals else name
    return _RANDOM_RUN.search(value) is not None and value in os.environ.values()


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
