#!/bin/bash
# demo.sh PROGRAM DIRECTORY: publish a sample table into a new local warehouse, and read its rows.
set -euo pipefail

program=$1 demo=$2
lake=$demo/lake
orders=$lake/sales.orders

unusable() {
    printf 'The demo needs FUSE, but %s.\n%s\n' "$1" "$2" >&2
    exit 1
}

say() {
    printf '\n# %s\n' "$1"
}

# Print a command line as one would type it, and run it.
show() {
    printf '$ %s\n' "$1"
    eval "$1"
}

[[ -c /dev/fuse ]] || unusable "there is no /dev/fuse" \
    "Run \"modprobe fuse\" as root; start a container with --device /dev/fuse --cap-add SYS_ADMIN."
(exec <>/dev/fuse) 2>/dev/null || unusable "$(id -un) may not open /dev/fuse" \
    "Its usual mode is 0666; a container needs --device /dev/fuse."
command -v fusermount3 >/dev/null || unusable "fusermount3 is missing" "Install the fuse3 package."

# An earlier run may have left its mount, and a shell may still be inside that.
fusermount3 -uqz "$lake" 2>/dev/null || true
rm -rf --one-file-system "$demo"
mkdir -p "$demo/warehouse" "$lake"

say "Mount an empty directory as a warehouse. An s3:// address or a catalog works alike."
show "$program $demo/warehouse $lake -o state_dir=$demo/state" || {
    echo "If mounting is not permitted: a container needs --cap-add SYS_ADMIN, and on some" \
        "hosts --security-opt apparmor=unconfined." >&2
    exit 1
}

say "Stage files with any tool, then publish them all at once."
show "mkdir -p $orders/staging/summer"
show "cp docs/examples/orders/summer/*.parquet $orders/staging/summer/"
show "echo 'publish summer files=2 message=\"July and August\"' > $orders/control"
first=$(readlink "$orders/current")

say "Publish a second version, this time with one command."
show "$program publish $orders docs/examples/orders/september mode=append message=September"
second=$(readlink "$orders/current")

say "Every version stays readable, as plain files."
show "$program log $orders"
show "ls -l $orders/$first/"
show "ls -l $orders/current/"

say "What changed? Both commands exit with 1 when there is a difference."
show "diff -r $orders/$first/ $orders/current/" || (($? == 1))
show "$program diff $orders/$first $orders/current" || (($? == 1))

say "The table's rows are plain files too: CSV, TSV, JSON Lines or Parquet."
show "head -4 $orders/rows/csv/current.csv"

say "Correct one amount with sed, and publish the CSV as the next version."
show "sed s/137.47/173.47/ $orders/rows/csv/current.csv > $demo/orders.csv"
show "$program publish $orders $demo/orders.csv mode=replace convert=yes message=Correction"
show "diff -r $orders/rows/csv/{$second,current}/" || (($? == 1))

say "Take it back."
show "echo 'rollback $second' > $orders/control"

cat <<TEXT

The lake is still mounted, and $demo/warehouse holds a standard Iceberg table.
  Look around:  ls -l $orders
                cat $orders/info/history.tsv
  Unmount:      $program unmount $lake
TEXT
