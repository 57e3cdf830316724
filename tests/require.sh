# Checks for the tools that tests/run, bench/run and .ci/run need. A missing one is installed or fails the run.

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

# require_debs FOLDER PACKAGE...: downloads the packages, and those that they need and this host lacks. It installs
# nothing. The folder appears only when it is complete.
require_debs() {
    folder=$1
    shift
    [ -d "$folder" ] && return
    require apt-get "the tests of packages need Debian or a derivative"
    download_debs "$folder.unfinished" "$@" || { apt-get update -q && download_debs "$folder.unfinished" "$@"; } ||
        fail "cannot download $*" "run apt-get update as root"
    mv "$folder.unfinished" "$folder"
}

download_debs() (
    rm -rf "$1" && mkdir -p "$1" && cd "$1" && shift || exit
    plan=$(apt-get install --simulate --reinstall --no-install-recommends "$@") || exit
    apt-get download -qq $(echo "$plan" | awk '$1 == "Inst" { print $2 }')
)

# require_promtool FILE: unpacks that one program, since installing Debian's package would start Prometheus.
require_promtool() {
    [ -x "$1" ] && return
    command -v promtool >/dev/null && ln -sf "$(command -v promtool)" "$1" && return
    require_debs "$1.debs" prometheus
    for deb in "$1".debs/prom*.deb; do dpkg-deb -x "$deb" "$1.debs/root"; done
    mv "$1.debs/root/usr/bin/promtool" "$1"
    rm -r "$1.debs"
}

# require_servers FOLDER: unpacks Debian's PostgreSQL, MariaDB and Redis there, since installing would start them.
require_servers() {
    [ -d "$1" ] && return
    require apt-get "the tests of returners need Debian or a derivative"
    apt-cache show postgresql >/dev/null 2>&1 || apt-get update -q
    major=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p' | head -n 1)
    require_debs "$1.debs" "postgresql-$major" "postgresql-client-$major" \
        mariadb-server mariadb-server-core mariadb-client-core redis-server redis-tools
    for deb in "$1".debs/*.deb; do dpkg-deb -x "$deb" "$1.debs/root"; done
    ln -sfn "usr/lib/postgresql/$major/bin" "$1.debs/root/postgresql"
    mv "$1.debs/root" "$1"
    rm -r "$1.debs"
}

# require_sshd FOLDER: unpacks Debian's SSH server there, for the same reason.
require_sshd() {
    [ -d "$1" ] && return
    require_debs "$1.debs" openssh-server
    for deb in "$1".debs/*.deb; do dpkg-deb -x "$deb" "$1.debs/root"; done
    mv "$1.debs/root" "$1"
    rm -r "$1.debs"
}

# require_salt RELEASE...: installs each from PyPI into $SALT_VENVS/RELEASE, unless it is there already.
require_salt() {
    for release; do
        require_venv "$release" "salt==$release" salt-minion
    done
}

# require_venv NAME REQUIREMENTS PROGRAM: the same for any packages, one of which has this program.
require_venv() {
    has_venv "$1" "$3" && return
    echo "installing $2 in $SALT_VENVS" >&2
    mkdir -p "$SALT_VENVS"
    touch "$SALT_VENVS/$1.unfinished"
    install_venv "$1" "$2" || fail "cannot install $2" "it needs PyPI, and is known to work with Python 3.11"
    rm "$SALT_VENVS/$1.unfinished"
}

# An environment that was made by other means counts too. One that was moved, or lost its Python, does not.
has_venv() {
    [ ! -e "$SALT_VENVS/$1.unfinished" ] && [ -x "$SALT_VENVS/$1/bin/python" ] &&
        grep -qsF "$SALT_VENVS/$1/bin/python" "$SALT_VENVS/$1/bin/$2"
}

# uv is several times as quick as pip, and the releases share what it downloads.
# timelib only parses dates in templates, and compiling it would take longer than all the rest.
install_venv() {
    uv=$SALT_VENVS/uv/bin/uv
    if [ ! -x "$uv" ] || [ ! -x "$SALT_VENVS/uv/bin/python" ]; then
        python3 -m venv --clear "$SALT_VENVS/uv" || return
        "$SALT_VENVS/uv/bin/pip" install --quiet --disable-pip-version-check uv==0.13.15 >&2 || return
    fi
    "$uv" venv --quiet --clear --python "$SALT_VENVS/uv/bin/python" "$SALT_VENVS/$1" || return
    echo timelib | "$uv" pip install --quiet --python "$SALT_VENVS/$1" --excludes - $2
}

# require_root FOLDER LIST: bootstraps this host's release into the folder, with the packages in the list, from this
# host's repositories. The copy of the list marks a finished root.
require_root() {
    cmp -s "$2" "$1/packages" && return
    require_package mmdebstrap command -v mmdebstrap
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    list_repositories "$release" | grep -q . || apt-get update -q
    rm -rf --one-file-system "$1"
    list_repositories "$release" | unshare --mount --pid --fork --mount-proc \
        mmdebstrap --quiet --variant=apt --include="$(paste -sd, "$2")" --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*/*' "$release" "$1" - ||
        fail "cannot bootstrap $1" "it needs root, and the repositories of a Debian or Ubuntu host"
    cp "$2" "$1/packages"
}

# What makes the packages, and the Debian without Rust or Python in which they are installed.
require_packaging() {
    require_package dpkg-dev command -v dpkg-shlibdeps
    require_package iproute2 command -v ip
    require_package procps command -v pgrep
    require_package rpm command -v rpmbuild
    require_root target/clean-root tests/clean-root/packages
}

list_repositories() {
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Created-By: Packages' "Release: $1" | sort -u
}
