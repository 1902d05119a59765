"""The environment of a command: the runtime's own, without its credentials."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence

from wakeline.providers import KEY_VARIABLES
from wakeline.secret_patterns import names_a_secret, secret_spans
from wakeline_actors.sanitize import Secrets
from wakeline_journal.errors import InvalidInput

_RUNTIME_KEYS = frozenset({*KEY_VARIABLES, "WAKELINE_TOKEN"})
# These words are too common in prose for `names_a_secret`, but in a variable they mean a secret.
_SECRET_NAME = re.compile(
    r"(?i)(?:^|_)(?:keys?|key_id|sk|pat|pw|creds|jwt|bearer|cookies?|auth|authorization|auth_config"
    r"|webhook(?:_url)?|otlp_(?:\w+_)?headers)(?:_?\d+)?$|^sshpass$|^bw_session$|^op_session_"
)
_HARMLESS_NAME = re.compile(r"(?i)^pwd$|^git_config_key_\d+$|(?:^|_)(?:public|publishable)_keys?$")
# A password may hold "@" or "/" unescaped, so it runs to the URL's last "@". Digits that are
# followed by "/" are a port, as in https://example.com:8443/@scope/package.
_URL_LOGIN = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]{0,30}://)(?P<user>[^\s/:?#\[]*)"
    r"(?::(?!\d{1,5}[/,])(?:(?!://)\S)*)?@"
)


def checked_pass_env(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InvalidInput('pass_env must be a list of names, such as ["GITHUB_TOKEN"]')
    checked = tuple(names)
    if not all(isinstance(name, str) and re.fullmatch(r"[^\s=,]+", name) for name in checked):
        # The entry is not repeated, since it may hold the secret itself.
        raise InvalidInput(
            "each entry of pass_env (--pass-env) must be one variable's name, with no value, "
            "or a pattern such as AWS_*"
        )
    return checked


def command_environment(secrets: Secrets, pass_env: Sequence[str] = ()) -> dict[str, str]:
    values = {name: _passed(name, value, secrets, pass_env) for name, value in os.environ.items()}
    return {name: value for name, value in values.items() if value is not None}


def _passed(name: str, value: str, secrets: Secrets, pass_env: Sequence[str]) -> str | None:
    """What a command gets of one variable, or None if it is withheld."""
    if name in pass_env:
        return value
    if name in _RUNTIME_KEYS:
        return None
    if any(fnmatch.fnmatchcase(name, pattern) for pattern in pass_env):
        return None if secrets.found_in(value) else value
    if _is_named_like_a_secret(name):
        return None
    value = _without_passwords(name, value)
    if secrets.found_in(value) or _looks_like_a_secret(name, value):
        # Git refuses to start if one of the values that GIT_CONFIG_COUNT promises is missing.
        return "" if name.startswith("GIT_CONFIG_VALUE_") else None
    return value


def _is_named_like_a_secret(name: str) -> bool:
    return not _HARMLESS_NAME.search(name) and bool(
        names_a_secret(name) or _SECRET_NAME.search(name)
    )


def _looks_like_a_secret(name: str, value: str) -> bool:
    # In a list of folders, "/opt/token:/usr/bin" would be taken for a token and its value.
    return not (name.endswith("PATH") or value.startswith("/")) and any(secret_spans(value))


def _without_passwords(name: str, value: str) -> str:
    if name.lower().endswith("_proxy") and "://" not in value:
        return value.rpartition("@")[2]
    return _URL_LOGIN.sub(_without_password, value)


def _without_password(login: re.Match[str]) -> str:
    """Over HTTP the user's name is often a token, so it is removed as well."""
    scheme, user = login["scheme"], login["user"]
    return f"{scheme}{user}@" if user and "http" not in scheme.lower() else scheme
