//! From the name of a connection to the URL of a database.

mod definition;
mod password;
mod url;

use self::definition::Definition;
pub(super) use self::password::password;
use self::url::Url;
use super::lowering::Lowering;
use super::xml::{Xml, verbatim};
use crate::database::{self, Syntax};
use crate::error::Error;

/// The kinds of database whose SQL differs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum System {
    Postgres,
    MySql,
    Sqlite,
    /// One that is reached through ODBC, or that a check does not know.
    #[default]
    Other,
}

pub(super) struct Connection {
    pub system: System,
    name: String,
    url: Url,
    definition: Definition,
}

impl Connection {
    /// The one that is named at `path`. What is wrong with it, or missing, is reported to `xml`.
    pub fn read(xml: Xml, path: &str) -> Self {
        let name = xml.value(path);
        let definition = Definition::find(xml, &name).unwrap_or_else(|error| {
            xml.report(path, error);
            None
        });
        let mut redirects = xml.scope().project.connections.iter();
        let url = match (redirects.find(|it| it.0.eq_ignore_ascii_case(&name)), &definition) {
            (Some((_, url)), _) => Ok(Url::redirected(xml, url, definition.as_ref())),
            (None, Some(definition)) => Url::defined(xml, definition),
            (None, None) if name.is_empty() => Err(Error::invalid("no connection is chosen")),
            (None, None) => Err(Error::not_known_yet("is not defined")),
        };
        let url = url.unwrap_or_else(|mut error| {
            if error.is_unknown() {
                error =
                    Error::not_known_yet(format!("the connection `{name}` {}", error.message()))
                        .help(format!("say where it is: --connection '{name}=URL'"));
            }
            xml.report(path, error);
            Url::default()
        });
        Self { system: url.system, name, url, definition: definition.unwrap_or_default() }
    }

    /// The `url` of a native step.
    pub fn url(&self, step: &mut Lowering) -> String {
        self.template(|name, value| step.secret(name, value))
    }

    /// The URL as a [template](Xml::template). `secret` is given a name and a password, and gives
    /// what stands for that.
    pub fn template(&self, secret: impl FnOnce(&str, &str) -> String) -> String {
        let Url { before, secret: hidden, after, .. } = &self.url;
        let what = if before.is_empty() { "url" } else { "password" };
        let hidden = match hidden.is_empty() {
            true => String::new(),
            false => secret(&format!("{} {what}", self.name), hidden),
        };
        format!("{before}{hidden}{after}")
    }

    /// A template for the `table` of a native step that is `lenient`, from two templates.
    pub fn table(&self, xml: Xml, schema: &str, table: &str) -> String {
        let preferred = self.definition.attribute("PREFERRED_SCHEMA_NAME");
        let schema = if schema.is_empty() { &xml.template_of(preferred) } else { schema };
        let parts = [schema, table].into_iter().filter(|it| !it.is_empty());
        Vec::from_iter(parts.map(|part| self.name(part.trim()))).join(".")
    }

    fn name(&self, name: &str) -> String {
        let name = match name.contains("${") {
            false if self.is("FORCE_IDENTIFIERS_TO_LOWERCASE") => name.to_lowercase(),
            false if self.is("FORCE_IDENTIFIERS_TO_UPPERCASE") => name.to_uppercase(),
            _ => name.to_owned(),
        };
        match self.is("QUOTE_ALL_FIELDS") && !name.contains(['"', '`', '[']) {
            true => format!("\"{name}\""),
            false => name,
        }
    }

    /// A name as Kettle writes it in SQL: in quotes only if it is not a word.
    pub fn in_sql(&self, name: &str) -> String {
        let quote = if self.system == System::MySql { "`" } else { "\"" };
        let is_plain = |part: &str| part.chars().all(|it| it.is_alphanumeric() || it == '_');
        let part = |part: &str| match part.trim_matches(['"', '`']) {
            // MySQL minds no letter case in quotes, and there a keyword needs them.
            inside if inside == part && is_plain(part) && self.system != System::MySql => {
                part.to_owned()
            }
            inside => format!("{quote}{inside}{quote}"),
        };
        if name.contains("${") {
            name.replace('"', quote)
        } else {
            Vec::from_iter(name.split('.').map(part)).join(".")
        }
    }

    /// Whether Kettle uses the database's `BOOLEAN` or `TIMESTAMP`. Without a definition, it does.
    pub fn supports(&self, kind: &str) -> bool {
        self.definition.kind.is_empty() || self.is(&format!("SUPPORTS_{kind}_DATA_TYPE"))
    }

    fn is(&self, attribute: &str) -> bool {
        self.definition.attribute(attribute).eq_ignore_ascii_case("Y")
    }

    pub fn syntax(&self) -> Syntax {
        match self.system {
            System::Postgres => Syntax::Postgres,
            System::MySql => Syntax::MySql,
            System::Sqlite | System::Other => Syntax::Standard,
        }
    }

    /// The statements of a script. `is_single` is Kettle's option to send it whole.
    pub fn statements<'a>(&self, script: &'a str, is_single: bool) -> Vec<&'a str> {
        database::statements(script, self.syntax(), is_single)
    }

    /// The statements of a script, as templates for a native step with `splice`.
    /// `has_variables` is Kettle's option to replace them.
    pub fn script(
        &self,
        xml: Xml,
        text: &str,
        has_variables: bool,
        is_single: bool,
    ) -> Vec<String> {
        let count = |script: &str| self.statements(script, is_single).len();
        let script = match xml.scope().substitute(text) {
            _ if !has_variables => verbatim(text),
            Ok(it) if count(&it.text) == count(text) => xml.template_of(text),
            // A variable holds statements, so it cannot stay one.
            _ => verbatim(&xml.substitute(text)),
        };
        self.statements(&script, is_single).into_iter().map(str::to_owned).collect()
    }
}
