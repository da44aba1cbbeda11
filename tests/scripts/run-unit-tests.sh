#!/bin/bash
# run-unit-tests.sh PROGRAM...: run cmocka programs side by side; show only what failed.
set -euo pipefail

export AWS_EC2_METADATA_DISABLED=true
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=suppressions=$PWD/tests/rig/tsan.supp

status=0
# shellcheck disable=SC2016 # the inner shell expands them
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" sh -c '
    timeout 300 "$0" >"$0.log" 2>&1 || { cat "$0.log"; echo "FAILED: $0"; exit 1; }' || status=1

passed=$(cat "${@/%/.log}" | grep -c '^\[       OK \]' || true)
if ((status == 0)); then
    echo "unit: $passed passed, 0 failed"
fi
exit $status
