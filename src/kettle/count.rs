//! The ways in which Hop lets a number of rows be written.

const POWERS: [(&str, i32); 4] = [("k", 3), ("m", 6), ("g", 9), ("b", 9)];

/// Such as `10,000`, `10.000`, `10k`, `1.5m`, `1e4`, `2x10^4` and `10^4`. A fraction is dropped.
pub(super) fn parse(text: &str) -> Option<u64> {
    let text =
        text.to_lowercase().replace([' ', '_'], "").replace("x10^", "e").replace("×10^", "e");
    let scaled =
        POWERS.iter().find_map(|(letter, power)| Some((text.strip_suffix(letter)?, *power)));
    let (number, power) = match (scaled, text.split_once('e'), text.strip_prefix("10^")) {
        (Some(scaled), ..) => scaled,
        (_, Some((number, power)), _) => (number, power.parse().ok()?),
        (.., Some(power)) => ("1", power.parse().ok()?),
        // Without a power, a point can only part thousands.
        _ if text.split('.').skip(1).any(|group| group.len() != 3) => return None,
        _ => return text.replace([',', '.'], "").parse().ok(),
    };
    let decimals = number.rfind(['.', ',']).map_or(0, |at| number.len() - at - 1);
    let digits: u64 = number.replace([',', '.'], "").parse().ok()?;
    let power = power.checked_sub(decimals.try_into().ok()?)?;
    let scale = 10_u64.checked_pow(power.unsigned_abs())?;
    if power < 0 { Some(digits / scale) } else { digits.checked_mul(scale) }
}
