//! The `http` step over TLS, against OpenSSL's own little server.

use std::process::Stdio;

use samovar::steps::Http;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::authority;
use crate::engine::support::{failure, numbers, rows};
use crate::files::assert_says;

#[tokio::test]
#[ignore = "needs OpenSSL"]
async fn a_servers_certificate_is_checked() {
    let authority = authority().await;
    let mut server = Command::new("openssl")
        .args([
            "s_server",
            "-www",
            "-accept",
            "127.0.0.1:0",
            "-cert",
            "server.crt",
            "-key",
            "server.key",
        ])
        .current_dir(std::path::Path::new(&authority).parent().unwrap())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut said = BufReader::new(server.stdout.take().unwrap()).lines();
    let port = loop {
        if let Some(port) =
            said.next_line().await.unwrap().unwrap().strip_prefix("ACCEPT 127.0.0.1:")
        {
            break port.to_owned();
        }
    };
    let get = |host| {
        Http::get(format!("https://{host}:{port}/"))
            .body_field(None)
            .status_field("status")
            .retries(0)
    };
    let trusting = numbers(1).step("call", get("localhost").ca_file(&authority));
    assert_eq!(rows::<(i64, i64)>(&trusting).await, [(1, 200)]);
    for step in [get("localhost"), get("127.0.0.1").ca_file(&authority)] {
        assert_says(failure(&numbers(1).step("call", step)).await, &["invalid peer certificate"]);
    }
}
