#!/bin/bash
# watchdog.sh SECONDS MOUNTPOINT REPORT: free a test that hangs on its mount.
#
# Reads the daemon's process id from standard input, then waits for a second line, which
# dismisses it. If time runs out or the test process dies first, it ends the daemon and the mount.
# It is a process of its own because a test that is blocked in the kernel can run no Python.
seconds=$1 mountpoint=$2 report=$3

read -r pid || exit 0
read -r -t "$seconds" _
status=$?
((status == 0)) && exit 0
if ((status > 128)); then
    echo "the watchdog ended this mount after $seconds s" >"$report"
    timeout 20 gdb -q -batch -p "$pid" -ex 'thread apply all backtrace' >>"$report" 2>/dev/null
fi
kill -KILL "$pid"
umount --no-canonicalize --force --lazy "$mountpoint" || fusermount3 -uz "$mountpoint"
