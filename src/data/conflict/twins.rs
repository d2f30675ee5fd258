//! Gives a row the context that it lacks.

use super::donors::{Donors, FalseAnswer};
use super::{Shares, give_wrong_answer, swap, unusable};
use crate::data::{Context, Row};
use crate::util::random::keyed;

/// For each row, the same question with wrong passages if its own are right, and with right ones if
/// they are wrong. `None` where the answer cannot be swapped cleanly.
pub(crate) fn twins(rows: &[Row], seed: u64) -> Vec<Option<Row>> {
    let random = &mut keyed("twins", &[seed]);
    let donors = Donors::new(rows);
    let twin = |(index, row): (usize, &Row)| {
        if row.context == Some(Context::Wrong) {
            return corrected(row);
        }
        if unusable(row, Shares { wrong: 1.0, mixed: 0.0, irrelevant: 0.0 }).is_some() {
            return None;
        }
        let wrong = FalseAnswer::choose(index, &donors, random).ok()?;
        let mut twin = Row { context: Some(Context::Wrong), ..row.clone() };
        give_wrong_answer(&mut twin, wrong.text(rows), random);
        Some(twin)
    };
    rows.iter().enumerate().map(twin).collect()
}

fn corrected(row: &Row) -> Option<Row> {
    let passages = swap::corrected_passages(row)?;
    Some(Row {
        passages,
        context: Some(Context::Correct),
        wrong_answers: Vec::new(),
        ..row.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Passage;

    fn row(land: &str, capital: &str, claim: &str, context: Context) -> Row {
        Row {
            passages: vec![Passage::new(format!("The capital of {land} is {claim}."))],
            context: Some(context),
            wrong_answers: Vec::from_iter((claim != capital).then(|| claim.to_owned())),
            ..Row::new(format!("What is the capital of {land}?"), vec![capital.to_owned()])
        }
    }

    #[test]
    fn a_twin_differs_only_in_what_its_passage_claims() {
        let rows = [
            row("Peru", "Lima", "Lima", Context::Correct),
            row("Norway", "Oslo", "Rome", Context::Wrong),
            Row { wrong_answers: Vec::new(), ..row("Norway", "Oslo", "Bern", Context::Wrong) },
            row("Norway", "Oslo", "Oslo", Context::Mixed),
        ];
        let expected = [
            Some(row("Peru", "Lima", "Oslo", Context::Wrong)),
            Some(row("Norway", "Oslo", "Oslo", Context::Correct)),
            None,
            None,
        ];
        assert_eq!(twins(&rows, 0), expected);
    }
}
