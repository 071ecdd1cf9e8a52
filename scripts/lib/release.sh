# shellcheck shell=bash
# shellcheck disable=SC2034
# What the scripts that take a registry share. Source it from the repository's root.
source scripts/lib/tools.sh

registry=${1:-}
registry=${registry%/}
[[ $registry =~ ^[a-z0-9][a-z0-9._:/-]*$ && $registry != *://* ]] ||
    fail "give the registry in lower case and without a scheme, such as registry.example.com/team"
image=$registry/jobweir
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
