#!/bin/bash
# make-deb.sh VERSION ROOT OUTPUT_DIRECTORY: pack the tree that "make install" left in ROOT.
set -euo pipefail
umask 022

version=$1 root=$(realpath "$2") output=$3
architecture=$(dpkg --print-architecture)
docs=$root/usr/share/doc/lakemount

strip --strip-unneeded "$root/usr/bin/lakemount"
gzip -9n "$root"/usr/share/man/man*/*
mkdir -p "$docs"
cp -r README.md docs "$docs"
echo "lakemount is under the Apache License 2.0: /usr/share/common-licenses/Apache-2.0" \
    >"$docs/copyright"

# dpkg-shlibdeps insists on running in a source package.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/debian"
touch "$scratch/debian/control"
libraries=$(cd "$scratch" && dpkg-shlibdeps --warnings=0 -O "$root/usr/bin/lakemount")

mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: lakemount
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: fuse3, ${libraries#shlibs:Depends=}
Recommends: ca-certificates
Section: utils
Priority: optional
Description: Apache Iceberg tables as a versioned filesystem
 Mounts an Iceberg warehouse or catalog, on S3 or local disk, with a directory
 for each snapshot. Programs that only write files can publish new versions
 atomically.
CONTROL
(cd "$root" && find . -path ./DEBIAN -prune -o -type f -printf '%P\0' | sort -z | xargs -0 md5sum) \
    >"$root/DEBIAN/md5sums"
chmod -R u=rwX,go=rX "$root"

dpkg-deb --root-owner-group -Zgzip --build "$root" "$output/lakemount_${version}_$architecture.deb"
