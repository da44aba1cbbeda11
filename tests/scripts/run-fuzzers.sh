#!/bin/bash
# run-fuzzers.sh BUILD SECONDS NAME...: run libFuzzer targets side by side.
# Corpora, logs and findings stay in BUILD; the committed seeds are only read.
set -euo pipefail

export build=$1 seconds=$2
shift 2

fuzz() {
    local name=$1 seeds=()
    local corpus=$build/corpus/$name log=$build/$name.log
    mkdir -p "$corpus"
    [[ ! -d tests/fuzz/seeds/$name ]] || seeds=("tests/fuzz/seeds/$name")
    if "$build/tests/fuzz/fuzz_$name" -max_total_time="$seconds" -timeout=20 -rss_limit_mb=2048 \
        -artifact_prefix="$build/$name-" "$corpus" "${seeds[@]}" >"$log" 2>&1; then
        echo "$name: no finding. $(tail -n 1 "$log")"
    else
        tail -n 60 "$log"
        echo "$name: FAILED; see $log"
        return 1
    fi
}
export -f fuzz

# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" bash -c 'fuzz "$0"'
