# The environments of .ci/run, which sets $cache.
#
# The cache holds each one without the project, and no test runs there. A stage gets a copy, made
# of hard links, with the project installed in it. pip replaces files and never edits them, so a
# copy can be added to, and can outlive its original.

# Brings the cache's environment of that name up to date.
prepare() {
    case $1 in
    core) requirements test-core | cached "$1" new_venv ;;
    test) requirements test | cached "$1" on_top_of core ;;
    tools) lines ruff uv | cached "$1" new_venv ;;
    libraries)
        # torch by its version, or pip takes a build for CUDA.
        { requirements test test-libraries map ray; echo torch==2.13.0; } | cached "$1" on_top_of test
        ;;
    python-*) requirements test-core | cached "$1" from_conda "python=${1#python-}" pip ;;
    datasets-*)
        { requirements test-core datasets; lines "datasets==${1#datasets-}.*" pillow polars; } |
            cached "$1" on_top_of core
        ;;
    transformers-4.57) older_transformers "$1" transformers==4.57.6 tokenizers==0.22.2 sentencepiece ;;
    transformers-4.33)
        older_transformers "$1" transformers==4.33.3 tokenizers==0.13.3 sentencepiece==0.2.0
        ;;
    floors)
        { requirements --oldest test-core; grep '^[[:alnum:]]' .ci/floors.txt; } |
            cached "$1" new_venv
        ;;
    torchtext)
        { requirements test-core; lines sentencepiece transformers==4.57.6; } |
            cached "$1" from_conda python=3.11 pip torchtext=0.18 'pytorch=*=cpu*'
        ;;
    seaweedfs) cached "$1" from_conda seaweedfs </dev/null ;;
    wine) wine_env ;;
    *)
        echo "$0: there is no environment '$1'" >&2
        return 2
        ;;
    esac
}

lines() { printf '%s\n' "$@"; }
requirements() { python3 .ci/requirements.py "$@"; }

older_transformers() {
    { requirements test-core; lines protobuf sacremoses "${@:2}"; } | cached "$1" on_top_of core
}

# cached NAME MAKER [ARGUMENT...], with requirements on standard input.
#
# The file `contents` says how the environment was made and what was asked of it. It is written
# last, so one that is half made has none. An environment that only lacks some requirements gets
# those. It is made anew after any other change, and after a week, to follow new releases.
cached() (
    local folder=$cache/$1 wanted contents
    wanted=$(sort --unique)
    contents=$(lines "# $folder: ${*:2}" "# $(identity_of "$2")" "$wanted")
    exec 9>"$folder.lock"
    flock 9
    if can_become "$folder" "$contents"; then
        [ "$(<"$folder/contents")" != "$contents" ] || return 0
        rm "$folder/contents"
    else
        rm -f "$folder/contents"
        rm -rf "$folder"
        "$2" "$folder" "${@:3}"
        rm -f "$folder/made"
        touch "$folder/made"
    fi
    [ -z "$wanted" ] || install "$folder" --requirement <(echo "$wanted")
    if [ -f "$folder/python.exe" ]; then
        # As pip does elsewhere. Some packages ship files that are not meant to compile.
        "$folder/bin/python" -m compileall -qq "Z:$folder/Lib/site-packages" || true
    fi
    echo "$contents" >"$folder/contents.new"
    mv "$folder/contents.new" "$folder/contents"
)

can_become() {
    [ -f "$1/contents" ] && [ -n "$(find "$1/made" -mtime -7)" ] &&
        ! grep --quiet --invert-match --line-regexp --fixed-strings --regexp="$2" "$1/contents"
}

# Changes with a maker's code, and with the Python that virtual environments point to.
identity_of() {
    { declare -f "$1"; python3 -c 'import sys; print(sys.base_prefix, sys.version)'; } | cksum
}

install() {
    if [ -f "$1/python.exe" ]; then
        # pip would choose the dependencies of Linux, whatever platform it is told.
        "$cache/tools/bin/uv" pip install --quiet --python "$cache/tools" --link-mode copy \
            --python-platform windows --python-version 3.12 --target "$1/Lib/site-packages" "${@:2}"
    else
        "$1/bin/python" -m pip install "${@:2}"
    fi
}

# copy NAME FOLDER
copy() {
    prepare "$1"
    flock "$cache/$1.lock" cp --archive --link "$cache/$1" "$2"
    rm "$2/contents"
    # Scripts name their Python by its path.
    { grep --recursive --files-with-matches --null -I --fixed-strings "$cache/$1" "$2/bin" || true; } |
        xargs --null --no-run-if-empty sed --in-place "s|$cache/$1|$2|g"
}

# Makers, which take the folder first

new_venv() { python3 -m venv "$1"; }
on_top_of() { copy "$2" "$1"; }
from_conda() { micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}"; }

# Windows' Python 3.12, with a bin/python that starts it under Wine.
wine_env() {
    if ! command -v wine >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends wine wine64
    fi
    prepare tools
    { requirements test-core; lines tqdm pyarrow datasets; } | cached wine for_windows
}

for_windows() {
    from_conda "$1" --platform win-64 python=3.12
    # Wine 8 lacks a function that each of these two calls. Python can do without them.
    rm "$1/DLLs/_wmi.pyd"
    echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' >"$1/Lib/site-packages/wine.pth"
    mkdir -p "$1/bin"
    cat >"$1/bin/python" <<SCRIPT
#!/usr/bin/env bash
set -o pipefail
root='$1'
export WINEPREFIX='$cache/prefix-of-wine' WINEDEBUG=-all
export WINEPATH="Z:\$root;Z:\$root/Library/bin"
# Python brings a fuller C library than Wine's. Wine would offer to download the other two.
export WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml='
# Its streams must be pipes.
: | wine "\$root/python.exe" "\$@" 2>&1 | cat
SCRIPT
    chmod +x "$1/bin/python"
    rm -rf "$cache/prefix-of-wine" # the first start makes it
}
