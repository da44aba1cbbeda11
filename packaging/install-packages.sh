#!/bin/bash
# install-packages.sh GROUP...: install those of each group's Debian packages that are missing.
set -euo pipefail

declare -A groups=(
    [build]="gcc g++ libc6-dev pkgconf fuse3 ca-certificates libfuse3-dev libcurl4-openssl-dev
        libcjson-dev libavro-dev libglib2.0-dev libssl-dev libdeflate-dev libzstd-dev
        libsnappy-dev libexpat1-dev libxxhash-dev libmurmurhash-dev libsqlite3-dev
        libpq-dev zlib1g-dev liblz4-dev libbrotli-dev libroaring-dev libbz2-dev liblzma-dev tzdata"
    [test]="libcmocka-dev python3-pytest postgresql git rsync attr curl openssl sqlite3 strace dpkg-dev liblzo2-2"
    [lint]="python3 clang-format clang-tidy shellcheck groff-base"
    [fuzz]="clang libclang-rt-dev"
    [deb]="dpkg-dev"
)

wanted=()
for group; do
    read -r -d '' -a packages <<<"${groups[$group]}" || true
    wanted+=("${packages[@]}")
done

if ! command -v apt-get >/dev/null; then
    echo "This is not a Debian system. If the next step fails, install your equivalents of:" >&2
    echo "  ${wanted[*]}" >&2
    exit 0
fi

missing=()
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
for package in "${wanted[@]}"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing and there is no sudo. As root, run:" >&2
        echo "  apt-get install ${missing[*]}" >&2
        exit 1
    fi
    as_root=(sudo)
fi

echo "Installing ${missing[*]}"
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
# One unreachable repository fails the update, though the others may have all that is needed.
"${apt[@]}" update || true
"${apt[@]}" install --no-install-recommends --no-remove "${missing[@]}" >/dev/null
