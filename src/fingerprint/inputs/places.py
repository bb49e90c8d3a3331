"""Which paths are the user's, and which belong to the system, a library or the store."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
import site
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

from ..rules.remote import Address
from .events import GLOB, PATH_KINDS, REMOTE_KINDS, VARIABLE, unlinked

_VOLATILE = re.compile(
    r"""
      ^/(proc|sys|dev(?!/shm/))(/|$)
    | /(fingerprint-v\d+|__pycache__)(/|$)
    | /cache-[0-9a-f]{16,32}(_\d+_of_\d+)?\.arrow$      # what datasets puts beside a dataset
    """,
    re.VERBOSE,
)
_HUB_CACHE = re.compile(r"/(models|datasets|spaces)--[^/]+(/|$)")  # wherever it is
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME XDG_CONFIG_HOME HF_HOME HF_HUB_CACHE HF_DATASETS_CACHE HF_MODULES_CACHE "
    "HF_TOKEN_PATH TRANSFORMERS_CACHE SENTENCE_TRANSFORMERS_HOME TORCH_HOME TRITON_CACHE_DIR "
    "TORCHINDUCTOR_CACHE_DIR TIKTOKEN_CACHE_DIR NUMBA_CACHE_DIR MPLCONFIGDIR NLTK_DATA NETRC "
    "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GOOGLE_APPLICATION_CREDENTIALS "
    "AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE"
).split()
_SYSTEM_PARTS = "bin sbin etc include lib lib64 local/bin local/etc local/lib local/share share ssl"
_SYSTEM_FOLDERS = (
    "/run/secrets /var/run /System/Library /System/Cryptexes /System/Applications /Library "
    "/opt/homebrew /opt/local /usr/local/Cellar /usr/local/opt /home/linuxbrew/.linuxbrew"
).split()
_IN_HOME = (
    r"\.[^/]+|nltk_data|scikit_learn_data"
    r"|Library/(?:Application Support|Caches|Fonts|Preferences)|AppData(?!/Local/Temp)"
)
_IN_TEMP = r"(data-gym-cache|jieba\.|torchinductor_|hf_datasets-|pymp-|joblib_)[^/]*"


def slashed(path: str) -> str:
    """Paths are compared as text, so they have forward slashes on every system."""
    return path.replace(os.sep, "/")


def normal(path: str) -> str:
    return unlinked(slashed(os.path.normpath(path)))


def cleaned(path: Any) -> str:
    """One spelling for a path. `..` stays, since it may follow a link."""
    text = path if type(path) is str else os.fsdecode(path)
    return (text if ".." in text or not text else os.path.normpath(text)).replace(os.sep, "/")


def is_below(path: str, folder: str) -> bool:
    """Also true for the folder itself."""
    return f"{unlinked(path)}/".startswith(unlinked(folder).rstrip("/") + "/")


def is_volatile(path: str) -> bool:
    """Whether it changes by the mere running of programs, so that no folder's content has it."""
    return _VOLATILE.search(slashed(path)) is not None


def never_counts(path: str) -> bool:
    """Unless it is declared."""
    return is_volatile(path) or ("--" in path and _HUB_CACHE.search(path) is not None)


def is_installed(path: str) -> bool:
    path = slashed(path) + "/"
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_STANDARD)


_STANDARD = tuple({spell(os.path.dirname(os.__file__)) + "/" for spell in (slashed, normal)})


def library_folder(path: str) -> str | None:
    """The folder around `path` in which libraries keep caches, credentials or system data."""
    for name in _CACHE_VARIABLES:
        if (folder := os.environ.get(name)) and is_below(path, normal(os.path.abspath(folder))):
            return normal(os.path.abspath(folder))
    found = _usual_folders(os.path.expanduser("~"), tempfile.gettempdir()).match(unlinked(path))
    return found[1] if found else None


@functools.lru_cache(maxsize=4)
def _usual_folders(home: str, temp: str) -> re.Pattern[str]:
    prefixes = {"", "/usr", sys.prefix, sys.base_prefix, site.getuserbase()}
    system = [f"{prefix}/{part}" for prefix in prefixes for part in _SYSTEM_PARTS.split()]
    system += [*_SYSTEM_FOLDERS, f"{sys.prefix}/pyvenv.cfg"]
    if os.name == "nt":
        system += [os.environ.get("SYSTEMROOT", "C:/Windows"), f"{sys.base_prefix}/DLLs"]
    folders = [
        *(re.escape(normal(folder)) for folder in system),
        f"{re.escape(normal(home).rstrip('/'))}/(?:{_IN_HOME})",
        f"{re.escape(normal(temp))}/{_IN_TEMP}",
    ]
    return re.compile(f"({'|'.join(folders)})(?:/|$)", re.IGNORECASE if os.name == "nt" else 0)


def waiver_of(kind: str, name: str, cwd: str, waivers: Iterable[str]) -> str | None:
    """The pattern in `ignore=` that covers an input or an output. A path's name is absolute."""
    for waiver in waivers:
        if waiver.startswith("$"):
            if kind == VARIABLE and fnmatch.fnmatchcase(name, waiver[1:]):
                return waiver
        elif kind in REMOTE_KINDS:
            url, folder = Address.of(name).url, re.sub(r"/\**$", "", waiver)
            if fnmatch.fnmatchcase(url, folder) or fnmatch.fnmatchcase(url, f"{folder}/*"):
                return waiver
        elif kind in PATH_KINDS and _pattern(waiver, cwd).match(normal(name)):
            return waiver
    return None


@functools.lru_cache(maxsize=256)
def _pattern(waiver: str, cwd: str) -> re.Pattern[str]:
    """A waiver covers what it matches and all below that, and `logs/*` covers `logs` too."""
    if waiver.startswith("~"):
        waiver = os.path.expanduser(waiver)
    root = "" if waiver.startswith("*") else escaped(cwd)
    pattern = normal(os.path.join(root, waiver)).replace("/**/", "/*")
    folder = re.sub(r"/\*+$", "", pattern)
    return re.compile("|".join(map(fnmatch.translate, [folder, f"{folder}/*"])))


def escaped(path: str) -> str:
    """A glob that matches only this path."""
    return re.sub(r"([*?[])", r"[\1]", path)


def located(kind: str, name: str, cwd: str) -> str:
    """The name by which to measure something from any directory. `cwd` is for a relative one."""
    if not cwd or kind not in PATH_KINDS:
        return name
    return f"{(escaped(cwd) if kind == GLOB else cwd).rstrip('/')}/{name}"
