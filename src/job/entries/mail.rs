use std::fmt;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{
    Attachment, Body, Mailbox, Mailboxes, MessageBuilder, MultiPart, SinglePart,
};
use lettre::transport::smtp::authentication::Credentials;
use lettre::{SmtpTransport, Transport};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::job::{Context, Entry};
use crate::step::{FileKind, Setting, expand};

const MOST_ATTACHED: u64 = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// Sends an e-mail through an SMTP server.
///
/// An option for addresses takes some such as `Ada <ada@example.com>` parted by commas, or plain
/// ones parted by spaces, commas or semicolons. Attachments can have 64 MiB in all.
///
/// ```
/// use samovar::job::entries::Mail;
///
/// let alert = Mail::new("smtp.example.com", "etl@example.com", "data@example.com")
///     .login("etl", "${env.SMTP_PASSWORD}")
///     .subject("The load of ${day} has failed");
/// ```
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Mail {
    /// The server's name.
    server: String,
    /// Its port. By default 587, or 465 for `tls` and 25 for `none`.
    port: Option<Setting<u64>>,
    /// How the connection is encrypted.
    security: MailSecurity,
    /// Who logs in.
    user: Option<String>,
    /// That user's password.
    password: Option<String>,
    /// The sender's address.
    from: String,
    /// The sender's name.
    from_name: Option<String>,
    /// The recipients.
    to: String,
    /// Those who get a copy.
    cc: String,
    /// Those who get a copy that the others do not know of.
    bcc: String,
    /// Where replies go.
    reply_to: String,
    /// The subject.
    subject: String,
    /// The text.
    body: String,
    /// Whether the text is HTML. The values of variables in it are escaped.
    html: bool,
    /// Whether those values are HTML themselves.
    paste: bool,
    /// Whether the text goes on with the outcome and the counters of the entry before.
    summary: bool,
    /// More headers.
    headers: IndexMap<String, String>,
    /// Files to attach.
    attach: Vec<String>,
    /// The kinds of result file to attach.
    attach_results: Vec<FileKind>,
    /// The name of one zip file to put all attachments in.
    zip: Option<String>,
}

/// How the connection to a mail server is encrypted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MailSecurity {
    /// It turns to TLS before anything is sent, or fails.
    #[default]
    Starttls,
    /// With TLS from its start.
    Tls,
    /// Not at all.
    None,
}

impl Mail {
    /// Without a subject or a text.
    pub fn new(server: impl Into<String>, from: impl Into<String>, to: impl Into<String>) -> Self {
        Self { server: server.into(), from: from.into(), to: to.into(), ..Self::default() }
    }

    /// Sets the port, and how the connection is encrypted.
    pub fn port(self, port: impl Into<Setting<u64>>, security: MailSecurity) -> Self {
        Self { port: Some(port.into()), security, ..self }
    }

    /// Logs in.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: Some(user.into()), password: Some(password.into()), ..self }
    }

    /// Sets the subject.
    pub fn subject(self, subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..self }
    }

    /// Sets the text.
    pub fn body(self, text: impl Into<String>) -> Self {
        Self { body: text.into(), ..self }
    }

    /// Attaches a file.
    pub fn attach(mut self, path: impl Into<String>) -> Self {
        self.attach.push(path.into());
        self
    }

    fn transport(&self, context: &Context) -> Result<SmtpTransport> {
        let server = context.expand(&self.server)?;
        let mut transport = match self.security {
            MailSecurity::Starttls => SmtpTransport::starttls_relay(&server).map_err(Error::new)?,
            MailSecurity::Tls => SmtpTransport::relay(&server).map_err(Error::new)?,
            MailSecurity::None => SmtpTransport::builder_dangerous(server),
        };
        if let Some(port) = &self.port {
            let port = context.setting(port)?.try_into();
            transport =
                transport.port(port.map_err(|_| Error::invalid("a port is at most 65535"))?);
        }
        if let Some(user) = &self.user {
            let password = context.expand(self.password.as_deref().unwrap_or_default())?;
            transport = transport.credentials(Credentials::new(context.expand(user)?, password));
        }
        Ok(transport.timeout(Some(PATIENCE)).build())
    }

    fn head(&self, context: &Context) -> Result<MessageBuilder> {
        let name = self.from_name.as_ref().map(|it| context.expand(it)).transpose()?;
        let mut head =
            MessageBuilder::new().subject(context.expand(&self.subject)?).message_id(None);
        for sender in addresses(&context.expand(&self.from)?)? {
            head = head.from(Mailbox { name: name.clone().or(sender.name), ..sender });
        }
        let lists: [(_, fn(_, _) -> _); 4] = [
            (&self.to, MessageBuilder::to),
            (&self.cc, MessageBuilder::cc),
            (&self.bcc, MessageBuilder::bcc),
            (&self.reply_to, MessageBuilder::reply_to),
        ];
        for (list, add) in lists {
            head = addresses(&context.expand(list)?)?.into_iter().fold(head, add);
        }
        for (name, value) in &self.headers {
            let name = HeaderName::new_from_ascii(name.clone()).map_err(Error::invalid)?;
            head = head.raw_header(HeaderValue::new(name, context.expand(value)?));
        }
        Ok(head)
    }

    fn text(&self, context: &Context) -> Result<SinglePart> {
        let escaped = |text: String| {
            if self.html { html_escape::encode_quoted_attribute(&text).into_owned() } else { text }
        };
        let mut text = match self.paste {
            true => context.expand(&self.body)?,
            false => {
                expand(&self.body, &|name| context.expand(&format!("${{{name}}}")).map(escaped))?
            }
        };
        if self.summary {
            let results = &context.results;
            let outcome = match &results.error {
                Some(error) => format!("failed: {error}"),
                None if results.has_succeeded => "succeeded.".to_owned(),
                None => "answered no.".to_owned(),
            };
            let job = context.execution.job.name();
            let summary = escaped(format!(
                "In the job {job}, the entry before {outcome}\n{}",
                results.counters
            ));
            text +=
                &if self.html { format!("<pre>{summary}</pre>") } else { format!("\n\n{summary}") };
        }
        Ok(if self.html { SinglePart::html(text) } else { SinglePart::plain(text) })
    }
}

#[async_trait]
impl Entry for Mail {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (transport, head, text) =
            (self.transport(context)?, self.head(context)?, self.text(context)?);
        let mut paths =
            self.attach.iter().map(|it| context.path(it)).collect::<Result<Vec<_>>>()?;
        let results = context.results.files.list().into_iter();
        paths.extend(
            results
                .filter(|it| self.attach_results.contains(&it.kind) && it.path.is_file())
                .map(|it| it.path),
        );
        let zip = self.zip.as_ref().map(|it| context.expand(it)).transpose()?;
        let server = context.expand(&self.server)?;
        // The job does not wait for this after a cancellation, since a server may be slow to answer.
        let sent = tokio::task::spawn_blocking(move || {
            let message = match attachments(&paths, zip)? {
                files if files.is_empty() => head.singlepart(text),
                files => head.multipart(
                    files
                        .into_iter()
                        .fold(MultiPart::mixed().singlepart(text), MultiPart::singlepart),
                ),
            };
            let sent = transport.send(&message.map_err(Error::invalid)?);
            sent.map_err(|why| {
                Error::new(why).prefixed(format_args!("cannot send mail through {server}"))
            })
        });
        sent.await?.map(|_| true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        if self.server.is_empty()
            || self.from.is_empty()
            || [&self.to, &self.cc, &self.bcc].iter().all(|it| it.is_empty())
        {
            return Err(Error::invalid(
                "mail needs a `server`, a sender in `from` and a recipient",
            ));
        }
        if self.password.is_some() && self.user.is_none() {
            return Err(Error::invalid("`password` needs a `user`").about("password"));
        }
        self.head(context).map(drop)
    }
}

impl fmt::Debug for Mail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mail")
            .field("server", &self.server)
            .field("to", &self.to)
            .finish_non_exhaustive()
    }
}

fn addresses(list: &str) -> Result<Vec<Mailbox>> {
    let wrong = |text: &str| Error::invalid(format!("{text:?} is not an e-mail address"));
    if list.contains('<') {
        return list.trim().parse::<Mailboxes>().map(Vec::from).map_err(|_| wrong(list.trim()));
    }
    let parts = list.split(|it: char| it.is_whitespace() || ",;".contains(it));
    parts.filter(|it| !it.is_empty()).map(|it| it.parse().map_err(|_| wrong(it))).collect()
}

/// Blocks.
fn attachments(paths: &[PathBuf], zip: Option<String>) -> Result<Vec<SinglePart>> {
    let (mut files, mut room) = (Vec::new(), MOST_ATTACHED);
    for path in paths {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|it| it.take(room + 1).read_to_end(&mut bytes));
        let size = read.map_err(|why| Error::io("attach", path.display(), why))? as u64;
        room = room
            .checked_sub(size)
            .ok_or_else(|| Error::new("the attachments have more than 64 MiB"))?;
        files.push((name_of(path), bytes));
    }
    if let Some(name) = zip.filter(|_| !files.is_empty()) {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in files {
            archive
                .start_file(name, zip::write::SimpleFileOptions::default())
                .map_err(Error::caused_by)?;
            archive.write_all(&bytes)?;
        }
        files = vec![(
            name_of(name.as_ref()),
            archive.finish().map_err(Error::caused_by)?.into_inner(),
        )];
    }
    let kind = ContentType::parse("application/octet-stream").map_err(Error::caused_by)?;
    // In any other encoding, a file's line ends become those of whoever receives it.
    let attach = |(name, bytes): (String, Vec<u8>)| {
        let body = Body::new_with_encoding(bytes, ContentTransferEncoding::Base64);
        let body = body.map_err(|_| Error::new(format!("cannot encode {name}")))?;
        Ok(Attachment::new(name).body(body, kind.clone()))
    };
    files.into_iter().map(attach).collect()
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
