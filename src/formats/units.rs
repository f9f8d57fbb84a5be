//! Tells a row of units under a table's header from the first row of data.

use super::header::TextRow;
use super::title::is_value;

/// Their letter case counts.
const SYMBOLS: &str = "% ‰ # $ € £ ¥ ° A J K L N V W Ω d g h l m s t";
/// In any letter case.
const WORDS: &str = "\
    aud cad chf cny dkk eur gbp inr jpy nok pln sek usd euro euros dollars cents \
    mg µg kg lb lbs oz grams tons tonnes nm µm mm cm km ft yd mi inch inches feet miles metres meters \
    ml gal litres liters ha mol mmol ppm ppb ns µs ms sec min hr hrs seconds minutes hours days weeks \
    months years yr mph kph rpm hz khz mhz ghz °c °f degc degf deg degrees rad pa hpa kpa mpa bar mbar \
    psi mmhg kn kj kcal kw mw wh kwh mwh mv kv ma ohm db kb mb gb bytes percent pct pc pcs pieces stk \
    qty count items unit units each thousands millions utc yyyy-mm-dd dd.mm.yyyy dd yyyy hh:mm \
    hh:mm:ss";
/// Those that may be squared or cubed. `A2` is more likely a code.
const POWERS: [&str; 7] = ["mm", "cm", "m", "km", "ft", "mi", "s"];
/// What such a row has in a column without a unit.
const FILLERS: &str = "- – text string einheit";
/// They stand for a missing value, though `N/A` could be newtons by the ampere.
const NULLS: &str = r"- na n/a nan none null \N";

pub(super) enum Verdict {
    Units,
    Data,
    /// It has only words, and some are above numbers or dates.
    Either,
}

/// What the row under the header is.
pub(super) fn verdict(row: &TextRow, below: &[TextRow]) -> Verdict {
    let cells = || row.filled().map(|column| (column, row.cells[column].trim()));
    if cells().any(|(_, cell)| is_value(cell)) {
        return Verdict::Data;
    }
    let is_over_values = |column: usize| {
        let cells = below.iter().filter_map(|it| it.cells.get(column));
        let mut cells = cells.filter(|cell| !cell.trim().is_empty()).peekable();
        cells.peek().is_some() && cells.all(|cell| is_value(cell))
    };
    let words = cells().filter(|(column, cell)| !is_among(NULLS, cell) && is_over_values(*column));
    let words = Vec::from_iter(words.map(|(_, cell)| cell));
    let belongs =
        |(column, cell)| is_unit(cell) || is_among(FILLERS, cell) || is_over_values(column);
    let is_shown = match Vec::from_iter(words.iter().filter(|cell| is_unit(cell)))[..] {
        [] => false,
        // One letter may be a size or a grade.
        [only] => !matches!(only.as_bytes(), [letter] if letter.is_ascii_alphabetic()),
        _ => true,
    };
    match is_shown && cells().all(belongs) {
        true => Verdict::Units,
        false if words.is_empty() => Verdict::Data,
        false => Verdict::Either,
    }
}

/// Whether the rows below could show that it is one of units.
pub(super) fn may_be_units(row: &TextRow) -> bool {
    row.cells.iter().any(|it| is_unit(it.trim())) && !row.cells.iter().any(|it| is_value(it))
}

/// Such as `kg`, `[m/s²]` or `(in EUR)`.
fn is_unit(text: &str) -> bool {
    let text = text.trim_matches(['[', ']', '(', ')']);
    let is_simple = |part: &str| {
        let base = part.strip_suffix(['2', '3', '²', '³']).map(|it| it.trim_end_matches('^'));
        base.is_some_and(|base| POWERS.contains(&base))
            || SYMBOLS.split(' ').any(|it| it == part)
            || is_among(WORDS, part.trim_end_matches('.'))
    };
    let parts = text.split(['/', '*', '·', ' ']).filter(|it| !["", "in", "per"].contains(it));
    let mut parts = parts.peekable();
    parts.peek().is_some() && parts.all(is_simple) && !is_among(NULLS, text)
}

fn is_among(words: &str, text: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(text))
}
