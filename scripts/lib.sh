# shellcheck shell=bash
# What the scripts share: where things are cached, and how a machine gets what it lacks.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
SKEP_CACHE=$(realpath -m "${SKEP_CACHE:-$HOME/.cache/skep-dev}")
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$SKEP_CACHE/target}")
DUCKDB_LIB_DIR=$SKEP_CACHE/duckdb
export SKEP_CACHE CARGO_TARGET_DIR DUCKDB_LIB_DIR

readonly system_path=/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin
readonly oldest_bwrap=0.8

# Under a brain that runs as root, a bee can run only what everyone may.
umask 022

say() { echo "${0##*/}: $*" >&2; }

die() {
    say "$@"
    exit 1
}

as_root() { # COMMAND...
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "this needs root, and there is no sudo; run it as root: $*"
    fi
}

at_least() { # VERSION OLDEST
    [[ -n $1 ]] && printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet
}

# Installs the Debian packages whose probe fails. A probe is a program's name (by default the
# package's own), a file's path, or a command with arguments.
need_packages() { # PACKAGE[:PROBE]...
    local entry probe missing=()
    for entry; do
        probe=${entry#*:}
        case $probe in
        *' '*) eval "$probe" ;;
        /*) [[ -e $probe ]] ;;
        *) command -v "$probe" ;;
        esac &>/dev/null || missing+=("${entry%%:*}")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null || die "there is no apt-get; install your system's equivalent of: ${missing[*]}"
    say "installing with apt: ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    as_root "${apt[@]}" update >&2 || say "apt-get update failed; going on with the lists at hand"
    as_root "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 </dev/null ||
        die "apt could not install: ${missing[*]}"
}

# Skep looks for bwrap in the system's folders, never on PATH.
bwrap_will_do() { # OLDEST
    at_least "$(PATH=$system_path bwrap --version 2>/dev/null | cut -d ' ' -f 2)" "$1"
}

rust_will_do() { # OLDEST
    at_least "$(RUSTUP_AUTO_INSTALL=0 cargo --version 2>/dev/null | cut -d ' ' -f 2)" "$1"
}

# An older Rust stays the user's default: the newer one is chosen for this script alone.
need_rust() {
    local oldest
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    rust_will_do "$oldest" && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    rust_will_do "$oldest" && return
    export RUSTUP_TOOLCHAIN=$oldest
    rust_will_do "$oldest" && return

    local remedy="install Rust $oldest or later (see https://rustup.rs), then run this again"
    if command -v rustup >/dev/null; then
        say "installing Rust $oldest with rustup"
        rustup toolchain install "$oldest" --profile minimal --no-self-update >&2 || die "rustup failed; $remedy"
    else
        need_packages curl ca-certificates:/etc/ssl/certs/ca-certificates.crt
        say "installing rustup and Rust $oldest in ${CARGO_HOME:-$HOME/.cargo} and ${RUSTUP_HOME:-$HOME/.rustup}"
        curl --proto '=https' --fail --silent --show-error --location https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$oldest" >&2 ||
            die "rustup could not be installed; $remedy"
    fi
    hash -r
    rust_will_do "$oldest" || die "the cargo on PATH is still not usable; $remedy"
}

# What building Skep and starting a jail take.
need_basics() {
    [[ $(uname -s) == Linux ]] || die "Skep runs only on Linux"
    need_packages "bubblewrap:bwrap_will_do $oldest_bwrap" gcc:cc \
        'libc6-dev:cc -E -include stdio.h -x c /dev/null' \
        ca-certificates:/etc/ssl/certs/ca-certificates.crt util-linux:flock
    bwrap_will_do "$oldest_bwrap" ||
        die "Skep needs bubblewrap $oldest_bwrap or later, as in Debian 12 and Ubuntu 24.04; this system's is older"
    need_rust
}

# With --no-default-features, skep-oracle links this library instead of compiling DuckDB.
need_duckdb() {
    [[ -e $DUCKDB_LIB_DIR/libduckdb.so ]] || need_packages npm
    "$root/scripts/tools" duckdb
}

# skep-oracle looks for the library in its own folder.
place_duckdb() { # FOLDER
    cmp --silent "$DUCKDB_LIB_DIR/libduckdb.so" "$1/libduckdb.so" && return
    install -m 644 "$DUCKDB_LIB_DIR/libduckdb.so" "$1/.libduckdb.so.$$"
    mv --force "$1/.libduckdb.so.$$" "$1/libduckdb.so"
}

# Always the whole workspace, so that every script finds its dependencies built with the same features.
build() {
    need_duckdb
    say "building in $CARGO_TARGET_DIR"
    (cd "$root" && cargo build --workspace --locked --no-default-features --bins --example unwalled)
    place_duckdb "$CARGO_TARGET_DIR/debug"
}

# The programs as `cargo install` builds them: one package at a time, each with its own features.
build_release() {
    need_duckdb
    say "building the release programs in $CARGO_TARGET_DIR"
    (cd "$root" && cargo build --release --locked --package skep)
    (cd "$root" && cargo build --release --locked --package skep-oracle --no-default-features)
    place_duckdb "$CARGO_TARGET_DIR/release"
}

# A brain that was started on demand holds its lock until it has tidied up and left.
wait_for_brain() { # SKEP_HOME
    [[ ! -e $1/brain.lock ]] || flock --wait 60 "$1/brain.lock" true
}

# Stops with the doctor's fix if this machine can't start a jail.
need_jail() { # SKEP
    local home report status=0
    home=$(mktemp -d)
    report=$(cd / && env -i HOME="$home" SKEP_HOME="$home/skep" "$1" doctor 2>&1) || status=$?
    wait_for_brain "$home/skep"
    rm -rf "$home"
    ((status)) || return 0
    grep --after-context 1 '^fault' <<<"$report" >&2 || echo "$report" >&2
    die "no jail can start on this machine until that is fixed"
}
