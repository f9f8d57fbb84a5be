//! The builder methods that several database steps have.

/// The builder methods of a step that has `parameters: Vec<String>` and `fields` with types.
macro_rules! parameter_and_type_builders {
    () => {
        /// Names the input field for the next `?`.
        #[must_use]
        pub fn parameter(mut self, field: impl Into<String>) -> Self {
            self.parameters.push(field.into());
            self
        }

        /// Declares the type of a field that the database gives.
        #[must_use]
        pub fn field(mut self, name: impl Into<String>, kind: crate::Type) -> Self {
            self.fields.insert(name.into(), kind);
            self
        }
    };
}
pub(super) use parameter_and_type_builders;

/// Builder methods: for the options that several steps share, for a flag (`name = "doc"`), and for
/// an optional name (`name: "doc"`).
macro_rules! option_builders {
    () => {};
    (lenient $(, $($rest:tt)*)?) => {
        option_builders!(@flag lenient "Takes values and names as Kettle does.");
        option_builders!($($($rest)*)?);
    };
    (splice $(, $($rest:tt)*)?) => {
        option_builders!(@flag splice "Pastes each `${name}` into the SQL as text.");
        option_builders!($($($rest)*)?);
    };
    (commit_every $(, $($rest:tt)*)?) => {
        /// Commits after so many rows, and when the step ends; with 0, only then.
        #[must_use]
        pub fn commit_every(self, rows: u64) -> Self {
            Self { commit_every: Some(rows.into()), ..self }
        }
        option_builders!($($($rest)*)?);
    };
    ($name:ident = $doc:literal $(, $($rest:tt)*)?) => {
        option_builders!(@flag $name $doc);
        option_builders!($($($rest)*)?);
    };
    ($name:ident: $doc:literal $(, $($rest:tt)*)?) => {
        #[doc = $doc]
        #[must_use]
        pub fn $name(self, name: impl Into<String>) -> Self {
            Self { $name: Some(name.into()), ..self }
        }
        option_builders!($($($rest)*)?);
    };
    (@flag $name:ident $doc:literal) => {
        #[doc = $doc]
        #[must_use]
        pub fn $name(self) -> Self {
            Self { $name: true, ..self }
        }
    };
}
pub(super) use option_builders;
