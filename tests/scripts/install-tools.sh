#!/bin/bash
# install-tools.sh [--required] NAME...: install test servers and clients from conda-forge.
# Each name is an environment of its own under LAKEMOUNT_TOOLS, since their needs conflict.
set -euo pipefail

tools=${LAKEMOUNT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/lakemount-tools}
declare -A environments=(
    [env]="python=3.13 pyiceberg=0.11 pyarrow pandas sqlalchemy psycopg2 fastavro zstandard
        python-duckdb boto3 thrift pytest pytest-xdist ruff minio-server rclone"
    [trino]=trino-server
    [hive]=pyspark=4.1 # for the metastore's jars alone, so without its dependencies
    [seaweedfs]=seaweedfs
    [s3fs]=s3fs-fuse
)

required=${CI:-false}
if [[ $1 == --required ]]; then
    required=true
    shift
fi
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# Debian's nginx is only unpacked, since installing it would start a web server on port 80.
unpack_nginx() {
    mkdir -p "$1"
    (cd "$1" && apt-get -qq download nginx libnginx-mod-http-echo &&
        for package in *.deb; do dpkg -x "$package" . && rm "$package"; done)
}

for name; do
    prefix=$tools/$name
    if [[ $name == nginx ]]; then
        [[ -x $prefix/usr/sbin/nginx ]] || unpack_nginx "$prefix"
        continue
    fi
    read -r -d '' -a packages <<<"${environments[$name]}" || true
    missing=()
    for package in "${packages[@]}"; do
        compgen -G "$prefix/conda-meta/${package%=*}-[0-9]*.json" >/dev/null || missing+=("$package")
    done
    ((${#missing[@]})) || continue

    if [[ -z $conda ]]; then
        echo "No micromamba, mamba or conda is on PATH to install: ${missing[*]}" >&2
        [[ $required != true ]] || exit 1
        echo "What needs those will be skipped." >&2
        continue
    fi
    echo "Installing ${missing[*]} into $prefix"
    action=create
    [[ ! -d $prefix/conda-meta ]] || action=install
    [[ $name != hive ]] || missing+=(--no-deps)
    "$conda" "$action" -y -q -p "$prefix" --override-channels -c conda-forge "${missing[@]}" >/dev/null
done
