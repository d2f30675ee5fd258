//! Plain statistics.

/// Not a number when there are no values.
pub(crate) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The share of the items that count. Not a number when there are none.
pub(crate) fn share<T>(items: impl IntoIterator<Item = T>, counts: impl Fn(T) -> bool) -> f64 {
    mean(items.into_iter().map(|item| f64::from(counts(item))))
}

/// A share, as a sentence gives it.
pub(crate) fn percent(fraction: f64) -> String {
    format!("{}%", in_percent(fraction))
}

/// To one decimal. What rounds to zero has no sign.
pub(crate) fn in_percent(fraction: f64) -> String {
    format!("{:.1}", 100.0 * fraction).replace("-0.0", "0.0")
}

/// A difference of shares, with a plus sign if it is a gain.
pub(crate) fn signed_points(difference: f64) -> String {
    let points = in_percent(difference);
    if difference > 0.0 && points != "0.0" { format!("+{points}") } else { points }
}
