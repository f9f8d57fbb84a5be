# MariaDB, with or without TLS. The user has every privilege.
PORT=23306
URL=mysql://$LOGIN:$PASSWORD@localhost:$PORT/samovar

install() {
    # These packages have the programs but no service.
    [[ -x /usr/sbin/mariadbd && -x /usr/bin/mariadb ]] ||
        debian_install mariadb-server-core mariadb-client-core
}

create() {
    cp "$TLS"/server.{crt,key} .
    cat >init.sql <<SQL
CREATE DATABASE IF NOT EXISTS samovar;
CREATE USER IF NOT EXISTS '$LOGIN'@'127.0.0.1' IDENTIFIED BY '$PASSWORD';
GRANT ALL ON *.* TO '$LOGIN'@'127.0.0.1' WITH GRANT OPTION;
SQL
    hand_over
    quietly "${UNPRIVILEGED[@]}" mariadb-install-db --no-defaults --datadir="$PWD/data" \
        --skip-test-db --skip-name-resolve --auth-root-authentication-method=socket
}

serve() {
    exec "${UNPRIVILEGED[@]}" /usr/sbin/mariadbd --no-defaults --datadir="$PWD/data" \
        --bind-address=127.0.0.1 --port="$PORT" --socket="$PWD/socket" --skip-name-resolve \
        --init-file="$PWD/init.sql" --character-set-server=utf8mb4 \
        --ssl-cert="$PWD/server.crt" --ssl-key="$PWD/server.key"
}

answers() {
    mariadb --no-defaults --host=127.0.0.1 --port="$PORT" --user="$LOGIN" --password="$PASSWORD" \
        --connect-timeout=5 --execute='SELECT 1' samovar
}
