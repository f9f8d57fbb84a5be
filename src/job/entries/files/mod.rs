//! Entries that work on the files and folders of this machine.

/// Declares options that may all be left out, with a builder method for each.
macro_rules! options {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// A file or a folder.
            path: String,
            $($(#[$doc])* $field: $kind,)*
        }

        impl $name {
            /// With this as its `path`.
            #[allow(clippy::needless_update, reason = "an entry may have one option")]
            pub fn new(path: impl Into<String>) -> Self {
                Self { path: path.into(), ..Self::default() }
            }

            $(
                $(#[$doc])*
                #[must_use]
                pub fn $field(self, $field: impl Into<$kind>) -> Self {
                    Self { $field: $field.into(), ..self }
                }
            )*
        }
    };
}

/// Declares options that start with those for choosing files. It is a macro because serde cannot
/// both flatten a struct and refuse unknown keys.
macro_rules! chooser {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        options! {
            $(#[$meta])*
            $name {
                /// A regular expression that the whole name of a file in the folder must match.
                pattern: String,
                /// One that it must not match.
                exclude: String,
                /// Whether those are matched against the absolute path instead of the name.
                whole_path: bool,
                /// Whether the files in sub-folders count.
                recursive: bool,
                /// Does the work for each result row, with options from its fields.
                for_rows: Option<$crate::job::entries::RowFields>,
                /// Chooses among the result's files, in place of `path`.
                for_files: bool,
                $($own)*
            }
        }

        impl $name {
            fn choice(&self) -> $crate::job::entries::files::choice::Choice<'_> {
                $crate::job::entries::files::choice::Choice {
                    path: &self.path,
                    pattern: &self.pattern,
                    exclude: &self.exclude,
                    is_whole_path: self.whole_path,
                    is_recursive: self.recursive,
                    rows: self.for_rows.as_ref(),
                    takes_files: self.for_files,
                    to: None,
                    deletes: false,
                }
            }
        }
    };
}

mod archives;
mod changing;
mod choice;
mod looking;

pub use archives::{Unzip, Zip};
pub use changing::{CopyFiles, CreateFolder, DeleteFiles, WriteFile};
pub use choice::RowFields;
pub use looking::{AddFiles, CompareFiles, MoreFiles, TestFiles, WaitForFile};

pub use crate::formats::IfExists;
