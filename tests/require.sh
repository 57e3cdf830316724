# Checks for the tools that tests/run and .ci/run need. A missing one is installed or fails the run.

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

# require PROGRAM HINT
require() {
    command -v "$1" >/dev/null || fail "$1 is not on PATH" "$2"
}

# require_package DEBIAN_PACKAGE CHECK...: installs the package if the check fails and we are root.
require_package() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 && return
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy "$package" || true
    fi
    "$@" >/dev/null 2>&1 || fail "\`$*\` failed" "install $package, or your system's equivalent"
}
