//! The settings that every reader has.

use indexmap::IndexMap;

use crate::formats::Compression;
use crate::row::{DateOrder, Declared};
use crate::step::Setting;
use crate::steps::TimeSpan;

/// What [`reader!`] gives a configuration's `settings()`.
pub(super) struct Settings<'a> {
    pub path: Option<&'a str>,
    pub path_field: Option<&'a str>,
    pub fields: &'a IndexMap<String, Declared>,
    pub decimal: Option<&'a str>,
    pub date_order: Option<DateOrder>,
    pub file_field: Option<&'a str>,
    pub line_field: Option<&'a str>,
    pub literal: bool,
    pub required: bool,
    pub sample: bool,
    pub compression: Option<Compression>,
    pub follow: bool,
    pub poll_every: Option<&'a Setting<TimeSpan>>,
    /// For a format whose records name their values: what is taken of each file.
    pub selection: Option<String>,
}

impl Settings<'_> {
    /// For a reader that takes these `records`, and has fields at these `paths`.
    pub fn selecting(self, records: &str, paths: &IndexMap<String, String>) -> Self {
        let paths = paths.iter().map(|(name, path)| format!(", {name}: {path}"));
        Self { selection: Some(format!(" at {records}{}", String::from_iter(paths))), ..self }
    }
}

/// Declares a reader's configuration: the shared settings with their methods, and its own. Each of
/// its own starts as its `Default`, or as what follows `=`. `: follows` adds `follow`.
///
/// It is a macro because serde cannot both flatten a struct and refuse unknown keys.
macro_rules! reader {
    ($(#[$meta:meta])* pub struct $name:ident: follows { $($own:tt)* }) => {
        $crate::steps::files::settings::reader! {
            $(#[$meta])*
            pub struct $name {
                $($own)*
                /// Whether to go on reading as files grow and new ones appear, until the run is
                /// stopped.
                #[serde(default)]
                follow: bool,
                /// How long `follow` waits before it looks again. By default, `250ms`.
                poll_every: Option<$crate::step::Setting<$crate::steps::TimeSpan>>,
            }
            (follow, poll_every)
        }

        impl $name {
            /// Goes on reading as files grow and new ones appear, until the run is stopped.
            #[must_use]
            pub fn follow(self) -> Self {
                Self { follow: true, ..self }
            }

            /// Sets how long [`follow`](Self::follow) waits before it looks again.
            #[must_use]
            pub fn poll_every(
                self,
                wait: impl Into<$crate::step::Setting<$crate::steps::TimeSpan>>,
            ) -> Self {
                Self { poll_every: Some(wait.into()), ..self }
            }
        }
    };
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$($own_meta:tt)*])* $own:ident: $kind:ty $(= $default:expr)?,)*
        }
        $(($follow:ident, $poll_every:ident))?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// A file, a folder, a pattern such as `orders-*`, or `-` for standard input. Files are
            /// read in the order of their names, and their columns are matched by name.
            path: Option<String>,
            /// The types of some or all columns, each perhaps with a format.
            #[serde(default)]
            fields: indexmap::IndexMap<String, $crate::Declared>,
            $($(#[$($own_meta)*])* $own: $kind,)*
            /// What comes before the decimals of a number that is written as text: `"."` or `","`.
            /// By default, what the first rows show.
            decimal: Option<String>,
            /// How to read a date such as `03/04/2026`. By default, as the first rows show.
            date_order: Option<$crate::DateOrder>,
            /// The name of a field to add, with the path of each row's file.
            file_field: Option<String>,
            /// The name of a field to add, with each row's line or number in its file.
            line_field: Option<String>,
            /// Makes the step take rows, and read the files that this field of each names. The
            /// row's fields come first in its output. The columns are those of `path`, which is
            /// only sampled, or else those under `fields`.
                        path_field: Option<String>,
            /// Whether a path names one file, and is never a folder or a pattern.
            #[serde(default)]
            literal: bool,
            /// Whether a path that finds no file is an error.
            #[serde(default = "super::yes")]
            required: bool,
            /// Whether to look at the first rows before the run. If not, the columns are those
            /// under `fields`, and a check needs no file.
            #[serde(default = "super::yes")]
            sample: bool,
            /// `gzip`, `zstd` or `zip`. By default, what a file's name says.
            compression: Option<$crate::steps::Compression>,
        }

        impl $name {
            /// Reads a file, a folder, the files that match a pattern, or standard input for `-`.
            pub fn new(path: impl Into<String>) -> Self {
                Self { path: Some(path.into()), path_field: None, ..Self::from_field("") }
            }

            /// Reads the files that a field of its input names. Their columns must be declared.
            pub fn from_field(name: impl Into<String>) -> Self {
                Self {
                    path: None,
                    fields: indexmap::IndexMap::new(),
                    $($own: $crate::steps::files::settings::reader!(@default $($default)?),)*
                    decimal: None,
                    date_order: None,
                    file_field: None,
                    line_field: None,
                    path_field: Some(name.into()),
                    literal: false,
                    required: true,
                    sample: true,
                    compression: None,
                }
            }

            /// Takes each path for one file, never for a folder or a pattern.
            #[must_use]
            pub fn literal(self) -> Self {
                Self { literal: true, ..self }
            }

            /// Gives no rows for a path that finds no file.
            #[must_use]
            pub fn optional(self) -> Self {
                Self { required: false, ..self }
            }

            /// Opens no file before the run. The columns are those that are declared.
            #[must_use]
            pub fn without_sample(self) -> Self {
                Self { sample: false, ..self }
            }

            /// Says how the files are compressed, whatever their names.
            #[must_use]
            pub fn compression(self, compression: $crate::steps::Compression) -> Self {
                Self { compression: Some(compression), ..self }
            }

            /// Reads the files that a field of its input names, and only samples its own path.
            #[must_use]
            pub fn path_field(self, name: impl Into<String>) -> Self {
                Self { path_field: Some(name.into()), ..self }
            }

            /// Declares a column.
            #[must_use]
            pub fn field(
                mut self,
                name: impl Into<String>,
                declared: impl Into<$crate::Declared>,
            ) -> Self {
                self.fields.insert(name.into(), declared.into());
                self
            }

            /// Says what comes before decimals: `.` or `,`.
            #[must_use]
            pub fn decimal(self, mark: char) -> Self {
                Self { decimal: Some(mark.into()), ..self }
            }

            /// Says how to read a date such as `03/04/2026`.
            #[must_use]
            pub fn date_order(self, order: $crate::DateOrder) -> Self {
                Self { date_order: Some(order), ..self }
            }

            /// Adds a field with the path of each row's file.
            #[must_use]
            pub fn file_field(self, name: impl Into<String>) -> Self {
                Self { file_field: Some(name.into()), ..self }
            }

            /// Adds a field with each row's line or number in its file.
            #[must_use]
            pub fn line_field(self, name: impl Into<String>) -> Self {
                Self { line_field: Some(name.into()), ..self }
            }

            fn settings(&self) -> $crate::steps::files::settings::Settings<'_> {
                $crate::steps::files::settings::Settings {
                    path: self.path.as_deref(),
                    path_field: self.path_field.as_deref(),
                    fields: &self.fields,
                    decimal: self.decimal.as_deref(),
                    date_order: self.date_order,
                    file_field: self.file_field.as_deref(),
                    line_field: self.line_field.as_deref(),
                                        literal: self.literal,
                    required: self.required,
                    sample: self.sample,
                    compression: self.compression,
                    follow: false $(| self.$follow)?,
                    poll_every: None $(.or(self.$poll_every.as_ref()))?,
                    selection: None,
                }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

pub(super) use reader;
