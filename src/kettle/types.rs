//! What the types of step and those of job entry have in common.

use std::collections::HashSet;

use super::document;
use super::xml::Xml;

/// One type of step or entry. An option that is set, and that its function does not read, is refused.
pub(super) struct Type<T> {
    /// Kettle's, then any that Hop or an old version has in its place.
    pub ids: &'static [&'static str],
    /// Its function, and how that is called.
    pub own: T,
    pub lacks: &'static [(&'static str, &'static str)],
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the reference has them"))]
    pub notes: &'static [&'static str],
    harmless: &'static str,
}

impl<T: Copy> Type<T> {
    pub const fn of(ids: &'static [&'static str], own: T) -> Self {
        Self { ids, own, lacks: &[], notes: &[], harmless: "" }
    }

    /// Tags, parted by spaces, that with all under them change no result, or that Kettle ignores.
    pub const fn harmless(self, tags: &'static str) -> Self {
        Self { harmless: tags, ..self }
    }

    /// Options that are refused if they are set: a path, and what it asks for.
    pub const fn lacks(self, lacks: &'static [(&'static str, &'static str)]) -> Self {
        Self { lacks, ..self }
    }

    /// Sentences for the reference: what else is refused, and where results differ from Kettle's.
    pub const fn notes(self, notes: &'static [&'static str]) -> Self {
        Self { notes, ..self }
    }

    pub fn is_named(&self, id: &str) -> bool {
        self.ids.iter().any(|it| it.eq_ignore_ascii_case(id))
    }

    pub fn refuse_lacked(&self, xml: Xml) {
        for (path, what) in self.lacks.iter().filter(|(path, _)| xml.is_set(path)) {
            xml.refuse(path, what);
        }
    }

    /// For when its function has read what it knows. `common` has more harmless tags.
    pub fn refuse_unread(&self, xml: Xml, common: &str) {
        let lacked = self.lacks.iter().flat_map(|(paths, _)| paths.split('|'));
        let lacked = lacked.filter_map(|path| path.rsplit('/').next());
        let tags = [common, self.harmless].into_iter().flat_map(str::split_whitespace);
        xml.refuse_unread(&HashSet::from_iter(tags.chain(lacked).map(document::key)));
    }
}
