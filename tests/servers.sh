#!/usr/bin/env bash
# Runs the servers that the tests under tests/suite/servers need, on loopback. For Debian.
#
#   tests/servers.sh start|stop|restart [NAME…]   without names, all that tests/servers/ has
#   tests/servers.sh install [NAME…]              only gets the programs
#   tests/servers.sh url NAME                     where a running server listens
#   tests/servers.sh authority                    the certificate that signed those of the servers
#   tests/servers.sh programs                     the folder of what was not installed from Debian
#
# Programs, data and logs are kept in $SAMOVAR_SERVERS, by default /tmp/samovar-servers-$UID. To
# start afresh, stop the servers and delete it.
#
# A server is a file tests/servers/NAME.sh. It is read in the server's own folder, and defines:
#   URL           what `url` prints
#   STOP_SIGNAL   if it is not TERM
#   install       gets the programs, unless they are there
#   create        makes the server's data, once, in an empty folder
#   serve         becomes the server, with `exec`
#   answers       succeeds if the server is ready
set -euo pipefail

DEFINITIONS=$(cd "$(dirname "${BASH_SOURCE[0]}")/servers" && pwd)
SCRATCH=$(realpath -m "${SAMOVAR_SERVERS:-/tmp/samovar-servers-$UID}")
readonly DEFINITIONS SCRATCH
readonly TLS=$SCRATCH/tls PROGRAMS=$SCRATCH/programs
readonly LOGIN=samovar PASSWORD=tea-for-two
readonly START_SECONDS=180 STOP_SECONDS=60

# Prefixes for commands. The databases refuse to run as root.
if ((UID == 0)); then
    AS_ROOT=() UNPRIVILEGED=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
else
    AS_ROOT=(sudo) UNPRIVILEGED=()
fi

fail() {
    echo "servers.sh: $*" >&2
    exit 1
}

# Shows the output of a command only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "$1 failed:"$'\n'"$output"
}

debian_install() {
    local apt=("${AS_ROOT[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
    quietly "${apt[@]}" update
    quietly "${apt[@]}" install --yes --no-install-recommends "$@"
}

# Gives the current folder to the user that UNPRIVILEGED runs commands as.
hand_over() {
    ((UID != 0)) || chown -R nobody:nogroup .
}

# Makes NAME.key and NAME.crt, given the NAME and options of `openssl req`.
certificate() {
    quietly openssl req -x509 -days 800 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -keyout "$TLS/$1.key" -out "$TLS/$1.crt" "${@:2}"
}

# Has the authority certify a NAME for a PURPOSE. That is for `localhost` alone, so 127.0.0.1 is a
# host that does not match.
certify() {
    certificate "$1" -subj /CN=localhost -CA "$TLS/ca.crt" -CAkey "$TLS/ca.key" \
        -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost \
        -addext "extendedKeyUsage=$2"
}

make_certificates() {
    [[ ! -e $TLS/server.crt ]] || return 0
    mkdir -p "$TLS"
    certificate ca -subj '/CN=samovar tests'
    certify server serverAuth
}

# Prints a live process's id and start time. An id alone could be another process's by now.
identity() {
    local stat fields
    stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "$1 ${fields[19]}"
}

is_running() {
    local pid started
    [[ -e $STATE.process ]] && read -r pid started <"$STATE.process" &&
        [[ $(identity "$pid") == "$pid $started" ]]
}

start() {
    if ! is_running; then
        install
        if [[ ! -e $STATE.created ]]; then
            find . -mindepth 1 -delete
            create
            touch "$STATE.created"
        fi
        : >"$STATE.log"
        # In a process group of its own, the server outlives whatever ran this script.
        set -m
        serve </dev/null >>"$STATE.log" 2>&1 9>&- &
        set +m
        disown
        identity $! >"$STATE.process" || true
    fi
    local deadline=$((SECONDS + START_SECONDS))
    until is_running && answers >/dev/null 2>&1; do
        if ! is_running || ((SECONDS > deadline)); then
            tail -n 30 "$STATE.log" >&2
            fail "$NAME did not start; its log is $STATE.log"
        fi
        sleep 0.3
    done
    echo "$NAME is running"
}

stop() {
    if is_running; then
        local pid deadline=$((SECONDS + STOP_SECONDS))
        read -r pid _ <"$STATE.process"
        kill -s "${STOP_SIGNAL:-TERM}" "$pid"
        while is_running; do
            ((SECONDS < deadline)) || kill -s KILL -- "-$pid"
            sleep 0.1
        done
    fi
    rm -f "$STATE.process"
    echo "$NAME is stopped"
}

restart() {
    stop
    start
}

url() {
    is_running || fail "$NAME is not running: run tests/servers.sh start $NAME"
    echo "$URL"
}

# Does one of the above for one server, in a shell of its own, and under that server's lock.
act() (
    readonly NAME=$2 STATE=$SCRATCH/$2
    [[ $NAME != */* && -e $DEFINITIONS/$NAME.sh ]] || fail "there is no server named $NAME"
    mkdir -p "$STATE"
    cd "$STATE"
    exec 9>"$STATE.lock"
    flock 9
    # shellcheck source=/dev/null
    source "$DEFINITIONS/$NAME.sh"
    "$1"
)

action=${1:-}
[[ $action =~ ^(install|start|stop|restart|url|authority|programs)$ ]] ||
    fail 'usage: servers.sh install|start|stop|restart [NAME…] | url NAME | authority | programs'
shift

umask 022
mkdir -p "$SCRATCH"
[[ -O $SCRATCH ]] || fail "$SCRATCH belongs to another user: set SAMOVAR_SERVERS"
mkdir -p "$PROGRAMS"
(
    flock 9
    make_certificates
) 9>"$TLS.lock"

case $action in
authority) exec echo "$TLS/ca.crt" ;;
programs) exec echo "$PROGRAMS" ;;
esac
(($#)) || mapfile -t all < <(basename -s .sh "$DEFINITIONS"/*.sh)
for name in "$@" "${all[@]}"; do
    act "$action" "$name"
done
