#!/bin/bash
# Fail if a layer includes a header of a later one.
set -euo pipefail
shopt -s nullglob

layers=(base format http store cache iceberg catalog lake publish query fs cli)

status=0
for directory in src/*/ include/lakemount/*/; do
    if [[ " ${layers[*]} " != *" $(basename "$directory") "* ]]; then
        echo "$directory is not a layer; see $0" >&2
        status=1
    fi
done

allowed=
for layer in "${layers[@]}"; do
    allowed+=${allowed:+|}$layer
    if grep -HnE '^\s*#\s*include\s*["<](lakemount/|\.\./)' /dev/null \
        "src/$layer"/* "include/lakemount/$layer"/* | grep -vE "[\"<]lakemount/($allowed)/" >&2; then
        echo "$layer may include only ${allowed//|/, }" >&2
        status=1
    fi
done
exit $status
