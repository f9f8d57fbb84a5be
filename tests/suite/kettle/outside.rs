//! Entries that run a process or send mail.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use samovar::job::Job;
use samovar::job::entries::Shell;
use samovar::{CancellationToken, ErrorKind};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::files::assert_says;
use crate::files::{Folder, binary::Ended};

/// Takes one message by SMTP, and returns all that the client has said.
async fn mail_server(listener: TcpListener) -> String {
    let mut client = BufReader::new(listener.accept().await.unwrap().0);
    let (mut said, mut is_in_data, mut reply) = (String::new(), false, "220 ready\r\n");
    loop {
        let mut line = String::new();
        if client.write_all(reply.as_bytes()).await.is_err()
            || client.read_line(&mut line).await.unwrap_or(0) == 0
        {
            return said;
        }
        said += &line;
        (reply, is_in_data) = match line.split_whitespace().next() {
            _ if is_in_data && line != ".\r\n" => ("", true),
            Some("EHLO") => ("250-here\r\n250 AUTH PLAIN\r\n", false),
            Some("AUTH") => ("235 welcome\r\n", false),
            Some("DATA") => ("354 go on\r\n", true),
            Some("QUIT") => ("221 bye\r\n", false),
            _ => ("250 ok\r\n", false),
        };
    }
}

/// `{port}` in the arguments is the server's.
async fn mailed(folder: &Folder, arguments: &str) -> (Ended, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let mut command = folder.command(&arguments.replace("{port}", &port));
    let ended = tokio::task::spawn_blocking(move || Ended::of(&mut command));
    let (ended, said) =
        tokio::join!(ended, crate::engine::support::finishes(mail_server(listener)));
    (ended.unwrap(), said)
}

/// The text of a message's last attachment.
fn attachment(message: &str) -> String {
    let part = message.rsplit_once("filename=").unwrap().1.split_once("\r\n\r\n").unwrap().1;
    let encoded = part.split_once("--").unwrap().0.replace("\r\n", "");
    String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap()
}

#[tokio::test]
async fn mail_reaches_each_named_recipient_with_its_files_unchanged() {
    let job = |login: &str| {
        let to = r#""Müller, Ada" <a@example.com>, Bob <b@example.com>"#;
        let folder = Folder::job(&format!(
            "entries: [mail: {{ server: 127.0.0.1, port: '${{port}}', security: none,
               from: etl@example.com, to: '{to}', attach: [totals.csv], {login} }}]"
        ));
        folder.with("totals.csv", "total\r\n7\r\n")
    };
    let arguments = "run job.yaml --log-level trace --var port={port}";
    let (ended, said) = mailed(&job("user: etl, password: oolong"), arguments).await;
    let log = ended.with_code(0).stderr;
    assert_says(&said, &["RCPT TO:<a@example.com>\r\nRCPT TO:<b@example.com>"]);
    assert_eq!(attachment(&said), "total\r\n7\r\n");
    assert!(!log.contains("oolong") && !log.contains(&STANDARD.encode("\0etl\0oolong")), "{log}");

    let refused = job("password: oolong").samovar("check job.yaml --var port=25").with_code(7);
    assert_says(refused.stderr, &["`password` needs a `user`"]);
}

#[tokio::test]
async fn kettles_mail_has_its_recipients_its_summary_and_the_log() {
    let folder = super::cases::copy_of_cases();
    let (ended, said) = mailed(&folder, "run MAIL.kjb --var port={port}").await;
    ended.with_code(0);
    assert_says(
        &said,
        &[
            // \0etl\0password
            "AUTH PLAIN AGV0bABwYXNzd29yZA==",
            "MAIL FROM:<etl@example.com>",
            "RCPT TO:<a@example.com>\r\nRCPT TO:<b@example.com>\r\nRCPT TO:<hidden@example.com>",
            "Subject: MAIL has failed",
            "X-Priority: 1",
            "the entry before failed",
            "filename=\"shell.log\"",
        ],
    );
    assert_says(attachment(&said), &["no luck"]);
    assert!(!said.contains("Bcc"), "{said}");
    let yaml = folder.samovar("convert MAIL.kjb --var port=25").with_code(0).stdout;
    assert_says(yaml, &["password: ${env.MAIL_PASSWORD}"]);
}

#[tokio::test]
async fn values_stay_text_in_mail_and_nothing_is_sent_in_the_clear() {
    let job = |security| {
        Folder::job(&format!(
            r#"
vars: {{ name: "<b>\r\nBcc: x@example.com" }}
entries:
  - mail: {{ server: 127.0.0.1, port: '${{port}}', from: a@example.com, to: b@example.com,
      subject: '${{name}}', body: '<p>${{name}}', html: true, user: u, password: p, {security} }}"#
        ))
    };
    let (ended, said) = mailed(&job("security: none"), "run job.yaml --var port={port}").await;
    ended.with_code(0);
    let (head, body) = said.split_once("\r\n\r\n").unwrap();
    assert!(!head.contains("\r\nBcc") && body.starts_with("<p>&lt;b&gt;"), "{said}");

    let (ended, said) = mailed(&job(""), "run job.yaml --var port={port}").await;
    assert_says(ended.with_code(1).stderr, &["STARTTLS"]);
    assert!(!said.contains("AUTH"), "{said}");
}

#[tokio::test]
async fn cancelling_a_job_ends_what_its_shell_has_started() {
    let folder = Folder::new();
    let pipe = folder.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let shell = Shell::script(r#"(echo started; exec sleep 1000) > "$1" & wait"#)
        .arg(pipe.to_str().unwrap());
    let cancel = CancellationToken::new();
    let job = Job::new("slow").entry("shell", shell).cancelled_by(cancel.clone());
    let watch = async {
        let mut pipe = BufReader::new(tokio::fs::File::open(&pipe).await.unwrap());
        pipe.read_line(&mut String::new()).await.unwrap();
        cancel.cancel();
        // The pipe ends when the last process that has it open does.
        pipe.read_to_end(&mut Vec::new()).await.unwrap()
    };
    let (ended, rest) =
        crate::engine::support::finishes(async { tokio::join!(job.run(), watch) }).await;
    assert_eq!((ended.unwrap_err().kind(), rest), (ErrorKind::Cancelled, 0));
}
