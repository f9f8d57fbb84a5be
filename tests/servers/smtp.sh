# aiosmtpd, which takes mail only after STARTTLS and a login, and the next port with TLS from the
# start. It keeps each message in mail/, in a file that is named after its first recipient.
PORT=22587 SECURE_PORT=22588
URL=smtp://localhost:$PORT

install() {
    /usr/bin/python3 -c 'import aiosmtpd' 2>/dev/null || debian_install python3-aiosmtpd
}

create() {
    mkdir mail
    cat >server.py <<PYTHON
import pathlib, signal, ssl
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

class Keeper:
    async def handle_DATA(self, server, session, envelope):
        name = pathlib.Path(envelope.rcpt_tos[0]).name
        pathlib.Path("mail", name).write_bytes(envelope.content)
        return "250 OK"

def admits(server, session, envelope, mechanism, given):
    return AuthResult(success=tuple(given) == (b"$LOGIN", b"$PASSWORD"), handled=False)

tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain("$TLS/server.crt", "$TLS/server.key")
common = dict(hostname="127.0.0.1", server_hostname="localhost", authenticator=admits, auth_required=True)
Controller(Keeper(), port=$SECURE_PORT, ssl_context=tls, auth_require_tls=False, **common).start()
Controller(Keeper(), port=$PORT, tls_context=tls, require_starttls=True, **common).start()
signal.pause()
PYTHON
}

serve() {
    exec /usr/bin/python3 server.py
}

answers() {
    /usr/bin/python3 -c "import smtplib; smtplib.SMTP('127.0.0.1', $PORT, 'localhost', 5).quit()"
}
