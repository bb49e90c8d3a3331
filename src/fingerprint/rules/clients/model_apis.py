"""OpenAI's and Anthropic's clients and their resources. One generator writes both libraries."""

from __future__ import annotations

import os
import sys
import types
from collections.abc import Mapping
from typing import Any

from ...hashing.node import Deferred, Node, attributes
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..code.hooks import state_rule
from ..instances import described
from ..reading import required, state_of
from ..unused import filled_properties
from .httpx import client_settings, plain_timeout

_PACKAGES = ("openai", "anthropic")
# A key says who pays, not what the model answers.
_CREDENTIALS = frozenset(
    "api_key admin_api_key auth_token webhook_secret webhook_key credentials _api_key_provider "
    "_ambient_authorizations _credential_headers _token_cache _custom_auth _workload_identity_auth "
    "_azure_ad_token _azure_ad_token_provider access_token "
    "aws_access_key aws_secret_key aws_session_token".split()
)
_CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key")
_FILLED_ON_USE = frozenset({"_platform", "_lazy_tracer"})
_WRAPPERS = ("with_raw_response", "with_streaming_response")
_MODULE_SETTINGS = {
    "base_url": "OPENAI_BASE_URL",
    "organization": "OPENAI_ORG_ID",
    "project": "OPENAI_PROJECT_ID",
    "api_version": "OPENAI_API_VERSION",
    "azure_endpoint": "AZURE_OPENAI_ENDPOINT",
    "default_headers": "",
    "default_query": "",
}


def _in_both(*classes: str) -> list[str]:
    return [f"{package}.{name}" for package in _PACKAGES for name in classes]


@rule(*_in_both("BaseClient"))
def client(value: Any, scope: Scope) -> Node:
    state = {name: part for name, part in _own(value).items() if name not in _FILLED_ON_USE}
    state["_client"] = Deferred(_http_client, required(state, "_client"))
    state["_custom_headers"] = _without_credentials(required(state, "_custom_headers"))
    for name in state.keys() & {"timeout", "_timeout"}:
        state[name] = plain_timeout(state[name])
    return described(value, state, drop=_CREDENTIALS)


@rule(*_in_both("SyncAPIResource", "AsyncAPIResource"))
def resource(value: Any, scope: Scope) -> Node:
    return described(value, _own(value))


def _own(value: Any) -> dict[str, Any]:
    """The attributes of a client or resource, less the resources that it makes on first use.

    What has been put into those still counts, as when a tracing library replaces `create`.
    """
    state = state_of(value)
    filled = {name for package in _PACKAGES for name in filled_properties(value, package)}
    own: dict[str, Any] = {}
    for name, part in state.items():
        if _is_resource(part) and (name in filled or part._client is value):
            inner = _own(part).items()
            own |= {f"{name}.{key}": item for key, item in inner if item is not part._client}
        elif (name in filled or name in _WRAPPERS) and _is_theirs(type(part)):
            continue  # these only wrap the resources
        elif not (_is_resource(value) and _is_shortcut(part, state["_client"])):
            own[name] = part
    return own


def _is_resource(value: Any) -> bool:
    names = ("SyncAPIResource", "AsyncAPIResource")
    return any(base.__name__ in names and _is_theirs(base) for base in type(value).__mro__)


def _is_theirs(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _PACKAGES


def _is_shortcut(part: Any, owner: Any) -> bool:
    """A resource holds its client's `get`, `post` and so on."""
    return type(part) is types.MethodType and part.__self__ is owner


def _without_credentials(headers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: headers[name] for name in headers if name.lower() not in _CREDENTIAL_HEADERS}


def _http_client(value: Any, detail: None, scope: Scope) -> Node:
    state = client_settings(value)
    state["_headers"] = _without_credentials(value.headers)
    # The services' proxies set cookies of their own. One given as `cookies=` has no domain.
    state["_cookies"] = [cookie for cookie in value.cookies.jar if not cookie.domain]
    return described(value, state)


@state_rule("openai")
def module_client() -> dict[str, Any]:
    """The settings of the client that `openai.chat` and its like make for themselves."""
    module = vars(sys.modules["openai"])
    settings: dict[str, Any] = {
        name: module.get(name) or os.environ.get(variable)
        for name, variable in _MODULE_SETTINGS.items()
    }
    if settings["base_url"]:
        settings["base_url"] = str(settings["base_url"])
    if settings["default_headers"]:
        settings["default_headers"] = _without_credentials(settings["default_headers"])
    given = module.get("http_client")
    if given and type(given).__name__ != "SyncHttpxClientWrapper":  # which the first request makes
        settings["http_client"] = Deferred(_http_client, given)
    # The first request settles the type, from the endpoint and the credentials that it finds.
    if module.get("api_type") not in ("openai", "azure"):
        settings["api_type"] = module.get("api_type")
    return attributes({name: setting for name, setting in settings.items() if setting})
