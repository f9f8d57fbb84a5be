//! The `mail` entry, against a real server.

use std::path::Path;

use super::{LOGIN, PASSWORD, SMTP, authority};
use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};

const JOB: &str = "
params: { host: localhost, port: ~, to: ~ }
entries:
  - mail:
      server: ${host}
      port: ${port}
      security: SECURITY
      user: LOGIN
      password: ${env.SMTP_PASSWORD}
      from: etl@example.com
      to: ${to}
      subject: Loaded
      body: \"one\\n.\\ntwo\"
      attach: [totals.csv]
";

struct Attempt {
    host: &'static str,
    security: &'static str,
    password: &'static str,
    is_trusted: bool,
}

const GOOD: Attempt =
    Attempt { host: "localhost", security: "starttls", password: PASSWORD, is_trusted: true };

/// What the server has received, or else what the run has said.
async fn send(Attempt { host, security, password, is_trusted }: Attempt) -> Result<String, String> {
    let (server, authority) = (SMTP.shared().await, authority().await);
    let port: u16 = server.rsplit(':').next().unwrap().parse().unwrap();
    let port = port + u16::from(security == "tls");
    let job = JOB.replace("SECURITY", security).replace("LOGIN", LOGIN);
    let folder = Folder::job(&job).with("totals.csv", "total\n7\n");
    let own = folder.path("").file_name().unwrap().to_str().unwrap().replace('.', "");
    let to = format!("{own}@example.com");
    let mut command = folder
        .command(&format!("run job.yaml --param host={host} --param port={port} --param to={to}"));
    command.env("SMTP_PASSWORD", password);
    if is_trusted {
        command.env("SSL_CERT_FILE", &authority);
    }
    let ended = Ended::of(&mut command);
    let kept = Path::new(&authority).parent().unwrap().with_file_name("smtp").join("mail").join(to);
    assert_eq!(kept.exists(), ended.code == 0, "{}", ended.stderr);
    assert!(!ended.stderr.contains(password), "{}", ended.stderr);
    std::fs::read_to_string(kept).map_err(|_| ended.stderr)
}

#[tokio::test]
#[ignore = "needs an SMTP server"]
async fn mail_arrives_over_tls_after_a_login() {
    for security in ["starttls", "tls"] {
        let message = send(Attempt { security, ..GOOD }).await.unwrap();
        assert_says(message, &["Subject: Loaded", "one\r\n.\r\ntwo", "filename=\"totals.csv\""]);
    }
}

#[tokio::test]
#[ignore = "needs an SMTP server"]
async fn mail_is_not_sent_with_a_wrong_password_or_to_a_server_that_is_not_trusted() {
    for (attempt, why) in [
        (Attempt { password: "tea-for-three", ..GOOD }, "535"),
        (Attempt { is_trusted: false, ..GOOD }, "invalid peer certificate"),
        (Attempt { host: "127.0.0.1", ..GOOD }, "invalid peer certificate"),
        (Attempt { security: "none", ..GOOD }, "cannot send mail"),
    ] {
        assert_says(send(attempt).await.unwrap_err(), &[why]);
    }
}
