//! Finds what Kettle or Hop has stored of a connection.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::kettle::children::Child;
use crate::kettle::document::{Document, Element};
use crate::kettle::scope::Values;
use crate::kettle::surroundings;
use crate::kettle::xml::Xml;

/// Each text may name variables.
#[derive(Clone, Default)]
pub struct Definition {
    /// Kettle's type, such as `POSTGRESQL`.
    pub kind: String,
    /// `Native`, `JNDI` and so on.
    pub access: String,
    pub host: String,
    pub port: String,
    pub database: String,
    pub user: String,
    pub password: String,
    /// A JDBC URL, in place of the host, the port and the database.
    pub url: String,
    pub has_tunnel: bool,
    pub attributes: Values,
}

impl Definition {
    /// As in Kettle, a repository's connection hides a shared one, and that hides the file's own.
    pub fn find(xml: Xml, name: &str) -> Result<Option<Self>> {
        let scope = xml.scope();
        if name.is_empty() {
            return Ok(None);
        }
        if xml.is_hop() {
            return Ok(scope.metadata("rdbms", name)?.as_ref().and_then(Self::from_json));
        }
        let named = |parent: &Element| {
            let is_it = |it: &&Element| it.text("name").eq_ignore_ascii_case(name);
            parent.all("connection").into_iter().rfind(is_it).map(Self::from_xml)
        };
        let file = Child::InRepository { directory: String::new(), name: format!("{name}.kdb") };
        let stored = || match file.find(scope) {
            Ok(path) => Document::read(&path).map(|it| Some(Self::from_xml(&it.root))),
            Err(_) => Ok(None),
        };
        let mut found = if scope.project.repository.is_some() { stored()? } else { None };
        if found.is_none()
            && let Some(path) = shared_file(xml).filter(|it| it.is_file())
        {
            found = named(&Document::read(&path)?.root);
        }
        let found = found.or_else(|| named(&scope.document.root));
        found.map_or_else(stored, |it| Ok(Some(it)))?.map(|it| it.with_jndi(xml)).transpose()
    }

    pub fn attribute(&self, code: &str) -> &str {
        self.attributes.get(code).map_or("", String::as_str)
    }

    fn from_xml(element: &Element) -> Self {
        let text = |path| element.text(path).to_owned();
        let attributes = element.all("attributes/attribute").into_iter();
        let attributes = attributes.map(|it| (it.text("code").into(), it.text("attribute").into()));
        let definition = Self {
            kind: text("type"),
            access: text("access"),
            host: text("server"),
            port: text("port"),
            database: text("database"),
            user: text("username"),
            password: text("password"),
            attributes: attributes.collect(),
            ..Self::default()
        };
        definition.with_custom_url()
    }

    fn from_json(json: &serde_json::Value) -> Option<Self> {
        let (kind, it) = json["rdbms"].as_object()?.iter().next()?;
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let attributes = it["attributes"].as_object().into_iter().flatten();
        let definition = Self {
            kind: kind.clone(),
            access: String::new(),
            host: text(&it["hostname"]),
            port: text(&it["port"]),
            database: text(&it["databaseName"]),
            user: text(&it["username"]),
            password: text(&it["password"]),
            url: text(&it["manualUrl"]),
            has_tunnel: it["sshTunnelEnabled"] == true,
            attributes: attributes.map(|(code, value)| (code.clone(), text(value))).collect(),
        };
        Some(definition.with_custom_url())
    }

    fn with_custom_url(mut self) -> Self {
        if self.url.is_empty() && self.kind.eq_ignore_ascii_case("GENERIC") {
            self.url = self.attribute("CUSTOM_URL").to_owned();
        }
        self
    }

    /// Fills in what simple-JNDI knows of it.
    fn with_jndi(mut self, xml: Xml) -> Result<Self> {
        if !self.access.eq_ignore_ascii_case("JNDI") {
            return Ok(self);
        }
        let (scope, name) = (xml.scope(), xml.substitute(&self.database));
        let settings = scope.project.settings_folder();
        let above = scope.document.folder().ancestors().chain([Path::new("")]);
        let usual = above.chain(settings.as_deref()).map(|it| it.join("simple-jndi"));
        for folder in setting(xml, "KETTLE_JNDI_ROOT").into_iter().chain(usual) {
            let mut sources = surroundings::properties(&folder.join("jdbc.properties"))?;
            let mut take = |part| sources.swap_remove(&format!("{name}/{part}"));
            if let Some(url) = take("url") {
                [self.user, self.password] =
                    ["user", "password"].map(|it| take(it).unwrap_or_default());
                (self.url, self.access) = (url, String::new());
                break;
            }
        }
        Ok(self)
    }
}

fn shared_file(xml: Xml) -> Option<PathBuf> {
    let scope = xml.scope();
    match scope.document.root.text("info/shared_objects_file|shared_objects_file") {
        "" => setting(xml, "KETTLE_SHARED_OBJECTS")
            .or_else(|| Some(scope.project.settings_folder()?.join("shared.xml"))),
        path => local(xml, path),
    }
}

/// A path that a variable names, or else the environment.
fn setting(xml: Xml, name: &str) -> Option<PathBuf> {
    let path = xml.scope().get(name).map(str::to_owned).or_else(|| std::env::var(name).ok());
    local(xml, &path.filter(|it| !it.is_empty())?)
}

/// Kettle goes on without a file that it cannot find, so such a path is no mistake.
fn local(xml: Xml, path: &str) -> Option<PathBuf> {
    let scope = xml.scope();
    scope.project.local_path(&scope.substitute(path).ok()?.text).ok().map(PathBuf::from)
}
