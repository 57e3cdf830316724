#!/bin/sh
# Makes this host a minion of Brine.
set -eu

if ! command -v brine >/dev/null 2>&1; then
@INSTALL@
fi

folder=${SALT_CONFIG_DIR:-/etc/brine}
file=$folder/minion
# An image's own config stays, and ours overrides it.
[ ! -e "$file" ] || file=$folder/minion.d/zz-cloud.conf
mkdir -p "${file%/*}"
rm -f "$file"
(umask 077 && printf '%s' @CONFIG@ >"$file")

if [ -z "${SALT_CONFIG_DIR:-}" ] && [ -d /run/systemd/system ] && systemctl enable brine; then
    systemctl restart brine
else
    brine node --daemon -c "$folder"
fi
