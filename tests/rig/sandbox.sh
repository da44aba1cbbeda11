#!/bin/bash
# sandbox.sh SCRATCH SCRIPT [ARGUMENT...]: run a bash script that may install things system-wide.
#
# It gets mount and process namespaces of its own, and whatever it writes under /usr, /etc and
# /var goes to memory. So no file, mount or daemon outlives it, however it ends. Needs root.
set -euo pipefail

if (($$ != 1)); then
    exec unshare --mount --propagation private --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
scratch=$1 script=$2
shift 2

# Our copies of other tests' mounts would keep their daemons alive.
while read -r _ point type _; do
    if [[ $type == fuse.* ]]; then
        umount --lazy --no-canonicalize --internal-only "$(printf '%b' "${point//\\/\\0}")" || true
    fi
done <<<"$(</proc/self/mounts)"

mount -t tmpfs tmpfs "$scratch"
for top in usr etc var; do
    mkdir "$scratch/$top" "$scratch/$top.work"
    mount -t overlay -o "lowerdir=/$top,upperdir=$scratch/$top,workdir=$scratch/$top.work" \
        overlay "/$top"
done
mount -t tmpfs tmpfs /run
bash -euxo pipefail -c "$script" bash "$@"
