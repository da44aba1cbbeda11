#!/bin/bash
# Runs as process 1 of new pid and mount namespaces, where it can choose process ids, and where
# "every mount" is only its own. Whatever it starts dies with it.
set -eu

awk '/ - fuse.lakemount / { print $5 }' /proc/self/mountinfo | while read -r inherited; do
    umount --lazy --no-canonicalize --internal-only "$(printf %b "$inherited")" || true
done

"$LAKEMOUNT" run true || echo "no mount: $?"

release() {
    echo "$1" >a
    for name in left 'right side'; do
        "$LAKEMOUNT" publish "$name/ops.rates" a >/dev/null
    done
}

for name in left 'right side'; do
    mkdir "$name" "$name.warehouse"
    "$LAKEMOUNT" "$PWD/$name.warehouse" "$name" -o "state_dir=$PWD/$name.state,log=stderr"
done
release one

mkfifo ready go
both='cat left/ops.rates/current/a right?side/ops.rates/current/a | xargs'
"$LAKEMOUNT" run sh -c "$both >ready; read _ <go; echo pinned: \$($both) >ready; exec sleep 100" &
supervisor=$!
read -r _ <ready
release two
echo >go
cat ready
echo "outside: $(sh -c "$both")"

# The next process gets the dead run's id, and has a child as that run had.
sleep 0.02
kill -KILL "$supervisor"
wait "$supervisor" || true
echo $((supervisor - 1)) >/proc/sys/kernel/ns_last_pid
sh -c "[ \$\$ = $supervisor ] && echo same id: \$(cat left/ops.rates/current/a)"

mkdir read-only
mount --bind -o ro left read-only
echo "read-only bind: $("$LAKEMOUNT" run cat read-only/ops.rates/current/a)"
umount read-only

mkdir bound
mount --bind left/ops.rates bound
echo "bound dataset: $("$LAKEMOUNT" run cat bound/current/a)"
umount --lazy left
"$LAKEMOUNT" run true || echo "only a dataset: $?"
