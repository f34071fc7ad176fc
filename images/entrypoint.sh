#!/bin/sh
# Starts FRR and ExaBGP, as far as their configs are bound into the container.

trap 'exit 0' TERM INT

# containerlab plugs the links in after it has started the container.
ports() {
    ip -o link show up | grep -c 'link/ether'
}
while [ "$(ports)" -lt "${CLAB_INTFS:-0}" ]; do
    sleep 0.1
done

if grep -q ' /etc/frr[ /]' /proc/self/mountinfo; then
    /usr/lib/frr/frrinit.sh start
fi

if [ -f /etc/exabgp/exabgp.conf ]; then
    # It stays root because its API processes open raw sockets.
    env exabgp_api_cli=false exabgp_daemon_drop=false exabgp_daemon_user=root exabgp_log_statistics=false PYTHONUNBUFFERED=1 \
        python3 -m exabgp server /etc/exabgp/exabgp.conf >/tmp/exabgp.out 2>&1 &
    echo $! >/run/exabgp.pid
fi

while :; do
    sleep 2147483647 &
    wait
done
