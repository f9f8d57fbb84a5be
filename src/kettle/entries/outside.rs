//! Entries that run a process or send mail.

use serde_json::{Value as Json, json};

use super::{EntryType, Natives, children};
use crate::error::Result;
use crate::kettle::connections::password;
use crate::kettle::xml::Xml;

pub const TYPES: &[EntryType] = &[
    entry_type!(["SHELL"], shell).keeps_variables().harmless("loglevel").notes(&[
        "A variable in a script gives words, never commands: a `;` or a `|` in its value is text.",
        "A script is run by `sh`, unless its first line names another program.",
    ]),
    entry_type!(["MAIL"], mail)
        .harmless("encoding")
        .lacks(&[("embeddedimages", "an embedded image"), ("connection_name", "a mail server in the metadata"), ("usexoauth2", "OAuth")])
        .notes(&[
            "The text is sent in UTF-8. The summary of the job is worded otherwise, and has no path of entries.",
            "With TLS, a server that does not offer it is an error.",
        ]),
];

fn shell(natives: &mut Natives, xml: Xml) -> Result<()> {
    xml.ignore("script filename");
    let numbered = (0..).map_while(|number| xml.all(&format!("argument{number}")).pop());
    let arguments = numbered.chain(xml.all("arguments/argument")).map(|it| it.template(""));
    let (arguments, takes_rows) = (Vec::from_iter(arguments), xml.flag("arg_from_previous"));
    let is_script = xml.flag("insertScript");
    natives.add("shell", json!({
        "script": is_script.then(|| xml.template("script")),
        "paste": is_script.then_some(true),
        "program": (!is_script).then(|| xml.path("filename")),
        "args": (!takes_rows).then_some(arguments),
        "row_args": takes_rows.then_some(true),
        "folder": xml.given("work_directory").filter(|it| !it.trim().is_empty()).map(|it| xml.path_of(it)),
        "log_file": children::log_file(xml),
    }));
    Ok(())
}

fn mail(natives: &mut Natives, xml: Xml) -> Result<()> {
    xml.ignore("auth_user auth_password contact_person contact_phone zip_name priority importance sensitivity");
    let given = |path| xml.given(path).map(|it| xml.template_of(it));
    let security =
        xml.choice("secureconnectiontype", &[("SSL", "tls"), ("TLS|TLS 1.2", "starttls")]);
    let security = if xml.flag("use_secure_auth") { security } else { "none" };
    let (is_html, has_summary) = (xml.flag("use_HTML"), !xml.flag("only_comment"));
    let mut body = xml.template("comment");
    let contact = Vec::from_iter(["contact_person", "contact_phone"].into_iter().filter_map(given));
    if has_summary && !contact.is_empty() {
        body += &format!("{}Contact: {}", if is_html { "<p>" } else { "\n\n" }, contact.join(", "));
    }
    // Every mail has its date in a header.
    xml.ignore("include_date");
    let priority = xml.choice("priority", &[("normal", "2"), ("high", "1"), ("low", "3")]);
    let headers = [
        ("X-Priority", priority),
        ("Importance", xml.text("importance")),
        ("Sensitivity", xml.text("sensitivity")),
    ];
    let has_priority = xml.flag("use_Priority");
    let headers = headers.into_iter().filter(|(_, value)| has_priority && !value.is_empty());
    let kinds = [
        ("GENERAL", "general"),
        ("LOG", "log"),
        ("ERRORLINE", "error_line"),
        ("ERROR", "error"),
        ("WARNING", "warning"),
    ];
    let kinds =
        Vec::from_iter(xml.all("filetypes/filetype").iter().map(|it| it.choice("", &kinds)));
    let user = given("auth_user").filter(|_| xml.flag("use_auth"));
    xml.ignore("use_auth");
    let secret = user
        .is_some()
        .then(|| natives.secret("mail password", &password(xml, xml.text("auth_password"))));
    natives.add(
        "mail",
        json!({
            "server": xml.template("server"),
            "port": given("port").or((security == "starttls").then(|| "25".into())),
            "security": security,
            "user": user,
            "password": secret,
            "from": xml.template("replyto"),
            "from_name": given("replytoname"),
            "to": given("destination"),
            "cc": given("destinationCc"),
            "bcc": given("destinationBCc"),
            "reply_to": given("replyToAddresses"),
            "subject": given("subject"),
            "body": body,
            "html": is_html,
            "paste": is_html,
            "summary": has_summary,
            "headers": Json::from_iter(headers),
            "attach_results": xml.flag("include_files").then_some(kinds),
            "zip": xml.flag("zip_files").then(|| xml.template("zip_name")),
        }),
    );
    Ok(())
}
