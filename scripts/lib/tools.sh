# shellcheck shell=bash
# Finds or installs the programs that the scripts run. Source it from the repository's root, then call `need`.

# Root's home is closed to `nobody`, who runs Postgres for root's tests.
if ((EUID == 0)); then
    : "${JOBWEIR_TOOLS:=/usr/local/lib/jobweir-tools}"
else
    : "${JOBWEIR_TOOLS:=${XDG_CACHE_HOME:-$HOME/.cache}/jobweir-tools}"
fi
[[ $JOBWEIR_TOOLS == /* ]] || JOBWEIR_TOOLS=$PWD/$JOBWEIR_TOOLS
export PATH=$PATH:$JOBWEIR_TOOLS/bin
source scripts/lib/unpacked.sh

fail() {
    echo "error: $*" >&2
    exit 1
}

# need COMMAND SOURCE:PACKAGE...
# Puts COMMAND on PATH from the first source that works, or says what to install and fails.
# A source is an install_SOURCE function below; any other, such as brew, only appears in the advice.
need() {
    local program=$1 offer
    shift
    found "$program" && return
    for offer in "$@"; do
        declare -F "install_${offer%%:*}" >/dev/null || continue
        "install_${offer%%:*}" "${offer#*:}" "$program" >&2 && found "$program" && return
    done
    for offer in "$@"; do
        [[ $offer == apt:* ]] && unpack_apt "${offer#*:}" >&2 && link_unpacked "$program" && return
    done
    echo "error: $program is not on PATH and could not be installed. Install one of these, and run this again:" >&2
    for offer in "$@"; do
        echo "  ${offer%%:*}: ${offer#*:}" >&2
    done
    return 1
}

found() {
    local folder
    command -v "$1" >/dev/null && return
    # Debian and Homebrew keep the Postgres server off PATH. Newest first.
    while read -r folder; do
        if [[ -x $folder/$1 ]]; then
            PATH=$PATH:$folder
            return
        fi
    done < <(printf '%s\n' /usr/lib/postgresql/*/bin /usr/pgsql-*/bin {/opt/homebrew,/usr/local}/opt/postgresql*/bin | sort -rV)
    return 1
}

# As root, or through a sudo that asks for no password.
install_apt() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    command -v apt-get >/dev/null || return
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || return
        as_root=(sudo -n "${as_root[@]}")
    fi
    if [[ -z ${apt_updated:-} ]]; then
        "${as_root[@]}" apt-get update -qq && apt_updated=1
    fi
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@"
}

# Only the wanted program is linked, so a prefix's python or openssl never reaches PATH.
install_conda() (
    umask 022
    prefix=$JOBWEIR_TOOLS/conda/${1//[^A-Za-z0-9._-]/_}
    if [[ ! -x $prefix/bin/$2 ]]; then
        client=$(command -v micromamba || command -v mamba || command -v conda) || return
        echo "Installing $1 from conda-forge into $prefix"
        "$client" create -q -y -p "$prefix" --override-channels -c conda-forge "$1" || return
    fi
    mkdir -p "$JOBWEIR_TOOLS/bin" && ln -sf "$prefix/bin/$2" "$JOBWEIR_TOOLS/bin/$2"
)
