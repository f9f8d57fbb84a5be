//! The variables by which an installation of Kettle changes how values convert.

use std::sync::Arc;

use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::scope::Scope;
use crate::kettle::xml::unsupported;

tokio::task_local! {
    /// They hold for every value of a run, so no caller has to hand them on.
    static RULES: Arc<Rules>;
}

const MASKS: [(Kind, &str, &str); 5] = [
    (Kind::Integer, "INTEGER", "0"),
    (Kind::Number, "NUMBER", "0.0#########"),
    (Kind::BigNumber, "BIGNUMBER", "0.0###################"),
    (Kind::Date, "DATE", "yyyy/MM/dd HH:mm:ss.SSS"),
    (Kind::Timestamp, "TIMESTAMP", "yyyy/MM/dd HH:mm:ss.SSSSSSSSS"),
];

#[derive(Default)]
pub(in crate::kettle) struct Rules {
    masks: [Option<String>; MASKS.len()],
    pub has_lenient_numbers: bool,
    /// Whether a number that becomes a Timestamp counts milliseconds rather than nanoseconds.
    pub reads_millis: bool,
    /// Whether a Timestamp becomes a count of nanoseconds rather than milliseconds.
    pub writes_nanos: bool,
}

impl Rules {
    pub fn of(scope: &Scope) -> Result<Arc<Self>> {
        let prefix = scope.document.prefix();
        let get = |name: &str| scope.get(&format!("{prefix}_{name}")).filter(|it| !it.is_empty());
        let is_on = |name| get(name).is_some_and(super::is_true);
        for name in
            ["EMPTY_STRING_DIFFERS_FROM_NULL", "DO_NOT_NORMALIZE_SPACES_ONLY_STRING_TO_EMPTY"]
        {
            if is_on(name) {
                let error = unsupported(format_args!("{prefix}_{name}=Y"));
                return Err(error.help(format!(
                    "if the results do not depend on it, give `--var {prefix}_{name}=N`"
                )));
            }
        }
        let mode = get("TIMESTAMP_NUMBER_CONVERSION_MODE").unwrap_or_default();
        let mut masks = MASKS.map(|it| get(&format!("DEFAULT_{}_FORMAT", it.1)).map(str::to_owned));
        // A file that Kettle 4 or earlier has saved was made for a space in place of an integer's
        // plus. Kettle 5 brought the second element.
        let has = |path| !scope.document.root.all(path).is_empty();
        if !scope.document.is_hop() && has("step/GUI") && !has("step/custom_distribution") {
            masks[0].get_or_insert(" 0;-0".into());
        }
        Ok(Arc::new(Self {
            masks,
            has_lenient_numbers: is_on("LENIENT_STRING_TO_NUMBER_CONVERSION"),
            reads_millis: mode.eq_ignore_ascii_case("MILLISECONDS"),
            writes_nanos: mode.eq_ignore_ascii_case("NANOSECONDS"),
        }))
    }

    /// Makes them the [current](Self::current) ones for `work`.
    pub async fn during<T>(self: Arc<Self>, work: impl Future<Output = T>) -> T {
        RULES.scope(self, work).await
    }

    pub fn current() -> Arc<Self> {
        RULES.try_with(Arc::clone).unwrap_or_default()
    }

    /// The mask of a value that has none of its own.
    pub fn mask(&self, kind: Kind) -> Option<String> {
        let at = MASKS.iter().position(|it| it.0 == kind)?;
        Some(self.masks[at].as_deref().unwrap_or(MASKS[at].2).to_owned())
    }
}
