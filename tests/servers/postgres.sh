# PostgreSQL, with or without TLS. The user is a superuser.
PORT=25432
URL=postgres://$LOGIN:$PASSWORD@localhost:$PORT/samovar
# TERM would wait for the clients to leave.
STOP_SIGNAL=INT

# The folder of the newest version's programs.
bin() {
    local server
    server=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | sort -V | tail -n 1) && dirname "$server"
}

install() {
    # For the tests of the feature `odbc`.
    [[ -e /usr/include/sql.h ]] && grep -qs psqlodbcw /etc/odbcinst.ini ||
        debian_install unixodbc-dev odbc-postgresql

    ! bin >/dev/null || return 0
    # Debian's package would otherwise create a cluster, and run it as a service.
    local setting=/etc/postgresql-common/createcluster.d/samovar.conf
    debian_install postgresql-common
    "${AS_ROOT[@]}" mkdir -p "${setting%/*}"
    echo 'create_main_cluster = false' | "${AS_ROOT[@]}" tee "$setting" >/dev/null
    debian_install postgresql
    "${AS_ROOT[@]}" rm "$setting"
}

create() {
    cp "$TLS"/server.{crt,key} .
    echo "$PASSWORD" >password
    hand_over
    quietly "${UNPRIVILEGED[@]}" "$(bin)/initdb" --pgdata=data --username="$LOGIN" \
        --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C.UTF-8 --no-sync
    quietly "${UNPRIVILEGED[@]}" "$(bin)/postgres" --single -D data postgres <<<'CREATE DATABASE samovar'
}

serve() {
    exec "${UNPRIVILEGED[@]}" "$(bin)/postgres" -D data -p "$PORT" -c listen_addresses=127.0.0.1 \
        -c unix_socket_directories= -c ssl=on -c ssl_cert_file="$PWD/server.crt" \
        -c ssl_key_file="$PWD/server.key"
}

answers() {
    "$(bin)/psql" --no-psqlrc "$URL?connect_timeout=5" --command 'SELECT 1'
}
