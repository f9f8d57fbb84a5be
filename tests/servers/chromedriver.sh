# ChromeDriver, through which the tests drive the page in a headless Chromium.
PORT=29515
URL=http://localhost:$PORT

install() {
    command -v chromedriver >/dev/null || debian_install chromium chromium-driver
}

create() {
    mkdir profiles
}

serve() {
    TMPDIR=$PWD/profiles exec chromedriver --port=$PORT
}

answers() {
    curl --silent --fail --noproxy '*' --max-time 5 "http://127.0.0.1:$PORT/status"
}
