//! The options of a transformation as a whole.

use super::assembly::Assembly;
use super::xml::Xml;

/// Those that are not read here only tune Kettle's own engine.
pub(super) fn read(_: &mut Assembly, xml: Xml) {
    if xml.is_set("info/maxdate/table") {
        xml.refuse("info/maxdate/table", "a maximum date from a table");
    }
    if xml.is_set("info/dependencies") {
        xml.refuse("info/dependencies", "a dependency on a table");
    }
    for log in xml.all("info/log").into_iter().flat_map(|it| &it.element.children) {
        if !log.text("table").is_empty() && !log.text("connection").is_empty() {
            xml.reading.of(log).refuse("table", "a log table");
        }
    }
}
