#!/usr/bin/env bash
# A private Docker engine for the tests, with an image made from this machine's own programs.
# It needs root and Debian or Ubuntu, and no registry. Keep DIR short: it holds sockets.
#
#   exports=$(.ci/docker.sh start DIR) && eval "$exports"
#   .ci/docker.sh stop DIR
set -euo pipefail

IMAGE=nightlab-test:local
PROGRAMS=(sh cat cp env false grep head id ln ls mkdir mv python3 rm setsid sleep touch true wc)

install_packages() {
    [[ -x /usr/sbin/dockerd && -x /usr/bin/docker && -x /usr/bin/python3 ]] &&
        command -v ip >/dev/null && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        docker.io iproute2 python3
}

client() {
    DOCKER_CONFIG=$dir/client /usr/bin/docker --host "unix://$dir/docker.sock" "$@"
}

# With its own /run and network, the engine meets neither another engine nor the outside.
run_engine() {
    mount -t tmpfs tmpfs /run
    ip link set lo up
    echo "{\"deprecated-key-path\": \"$dir/key.json\"}" >"$dir/daemon.json"
    # Later engines write no key, and refuse the setting.
    [[ $(/usr/sbin/dockerd --version) == *"version 20."* ]] || echo '{}' >"$dir/daemon.json"
    PATH=/usr/sbin:/usr/bin:/sbin:/bin exec /usr/sbin/dockerd --host "unix://$dir/docker.sock" \
        --config-file "$dir/daemon.json" --pidfile "$dir/pid" \
        --data-root "$dir/data" --exec-root "$dir/exec" \
        --bridge=none --iptables=false --ip-forward=false --ip-masq=false
}

start_engine() {
    setsid unshare --net --mount "$0" engine "$dir" </dev/null >"$dir/log" 2>&1 &
    for _ in {1..300}; do
        [[ -S $dir/docker.sock ]] && client version >/dev/null 2>&1 && return
        kill -0 $! 2>/dev/null || break
        sleep 0.1
    done
    tail -n 20 "$dir/log"
    echo "The Docker engine did not start. Its log is $dir/log."
    return 1
}

build_image() {
    local root=$dir/image programs=("${PROGRAMS[@]/#//usr/bin/}") library
    library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
    mkdir -p "$root"/{etc,tmp,usr/bin}
    ln -sfn usr/bin "$root/bin"
    cp -L "${programs[@]}" "$root/usr/bin"
    tar -C / -c --exclude=test --exclude='config-3*' "${library#/}" | tar -C "$root" -x
    ldd "${programs[@]}" "$library"/lib-dynload/*.so | grep -oP '\s\K/\S+' | sort -u |
        xargs cp -L --parents -t "$root"
    tar -C "$root" -c . | client import --change 'ENV PATH=/usr/bin:/image/bin' - "$IMAGE"
    rm -r "$root"
}

stop_engine() {
    [[ -f $dir/pid ]] || return 0
    kill "$(<"$dir/pid")"
    for _ in {1..300}; do
        [[ -f $dir/pid ]] || return 0
        sleep 0.1
    done
    echo "The Docker engine did not stop. Its log is $dir/log." >&2
    return 1
}

usage() {
    echo "usage: $0 start|stop DIR" >&2
    exit 2
}

[[ $# == 2 ]] || usage
dir=$(realpath -m "$2")
case $1 in
start)
    mkdir -p "$dir"
    {
        install_packages
        start_engine
        trap stop_engine EXIT
        build_image
        trap - EXIT
    } >&2
    printf 'export DOCKER_HOST=%q\nexport NIGHTLAB_TEST_IMAGE=%q\n' "unix://$dir/docker.sock" "$IMAGE"
    ;;
stop) stop_engine ;;
engine) run_engine ;;
*) usage ;;
esac
