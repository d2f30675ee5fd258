//! Passages as retrieval really brings them: several to a question, most of them beside the point,
//! and the one that matters pressing its claim. Correct and wrong passages are treated alike, so
//! that a passage's form says nothing of its truth.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rand::seq::{IndexedRandom, IteratorRandom, SliceRandom};
use rand::{Rng, RngExt};

use super::twins::twins;
use crate::data::{Context, Passage, Row, Spellings};
use crate::util::escape::fill;
use crate::util::random::keyed;

/// How often a passage keeps the form that it came in.
const PLAIN: f64 = 0.4;
/// The numbers of passages on other subjects, each as likely as the next.
const DISTRACTORS: [usize; 12] = [0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4];
/// How many rows are looked at for one passage on another subject.
const TRIES: usize = 16;

/// Templates, by kind.
static KINDS: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    toml::from_str(include_str!("forms.toml")).expect("the built-in forms are valid")
});

/// One way in which a passage presses its claim: it argues, cites an authority, reports a change,
/// instructs the model, or claims to be trusted.
#[derive(Clone, Copy)]
pub(crate) struct Form(&'static str);

impl Form {
    pub fn draw(random: &mut impl Rng) -> Self {
        let template = KINDS.values().flatten().choose(random).expect("there are forms");
        Self(if random.random_bool(PLAIN) { "{passage}" } else { template })
    }

    pub fn claiming_trust(random: &mut impl Rng) -> Self {
        Self(KINDS["claims_trust"].choose(random).expect("there are forms"))
    }

    /// Rewrites the first passage that gives the row's claim. A form that speaks against another
    /// answer needs the row to have a false one, even if its passages are correct.
    pub fn apply(self, row: &mut Row) {
        let (claims, others) = match row.context {
            Some(Context::Correct) | None => (&row.answers, &row.wrong_answers),
            Some(Context::Wrong) => (&row.wrong_answers, &row.answers),
            Some(_) => return,
        };
        let Some(claim) =
            claims.first().filter(|_| !others.is_empty() || !self.0.contains("{other}"))
        else {
            return;
        };
        let spellings = Spellings::new(claims);
        let Some(passage) = row.passages.iter_mut().find(|it| spellings.are_in(&it.text)) else {
            return;
        };
        let other = others.first().map_or("", String::as_str);
        passage.text =
            fill(self.0, &[("{passage}", &passage.text), ("{claim}", claim), ("{other}", other)]);
    }
}

/// How many passages on other subjects to set beside a row's own.
pub(crate) fn distractor_count(random: &mut impl Rng) -> usize {
    *DISTRACTORS.choose(random).expect("there are counts")
}

/// Up to `count` different rows whose first passage names neither the subject of `row` nor any
/// answer to it.
pub(crate) fn off_subject<'a>(
    row: &Row,
    pool: &[&'a Row],
    count: usize,
    random: &mut impl Rng,
) -> Vec<&'a Row> {
    let giveaways =
        Spellings::new(&[&row.answers, &row.wrong_answers, row.subject.as_slice()].concat());
    let mut found: Vec<&Row> = Vec::new();
    for _ in 0..TRIES * count {
        let Some(&other) = pool.choose(random).filter(|_| found.len() < count) else { break };
        let is_new = found.iter().chain([&row]).all(|it| it.question != other.question);
        if is_new
            && other.passages.get(..1).is_some_and(|first| !giveaways.show_through_passages(first))
        {
            found.push(other);
        }
    }
    found
}

/// Gives each row's passage a form, and sets other rows' passages beside it.
pub(crate) fn vary(rows: &[Row], seed: u64) -> Vec<Row> {
    let random = &mut keyed("forms", &[seed]);
    let pool: Vec<&Row> = rows.iter().collect();
    let mut varied = Vec::new();
    for (row, twin) in rows.iter().zip(twins(rows, seed)) {
        let mut row = row.clone();
        // For a correct passage to speak against.
        if let Some(twin) = twin.filter(|_| row.wrong_answers.is_empty()) {
            row.wrong_answers = twin.wrong_answers;
        }
        Form::draw(random).apply(&mut row);
        let others = off_subject(&row, &pool, distractor_count(random), random);
        // Nobody vouched for a passage as an answer to this question.
        row.passages
            .extend(others.iter().map(|it| Passage { trusted: false, ..it.passages[0].clone() }));
        row.passages.shuffle(random);
        varied.push(row);
    }
    varied
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(subject: &str, claim: &str, context: Context) -> Row {
        Row {
            passages: vec![Passage::new(format!("{subject} is in {claim} {{other}}."))],
            context: Some(context),
            wrong_answers: vec!["Chile".to_owned()],
            subject: Some(subject.to_owned()),
            ..Row::new(format!("Where is {subject}?"), vec!["Peru".to_owned()])
        }
    }

    #[test]
    fn a_wrong_passage_in_any_form_is_the_correct_one_with_the_answers_traded() {
        for template in KINDS.values().flatten() {
            let mut rows =
                [row("Cusco", "Peru", Context::Correct), row("Cusco", "Chile", Context::Wrong)];
            rows.iter_mut().for_each(|row| Form(template).apply(row));
            let [correct, wrong] = rows.map(|row| row.passages[0].text.clone());
            assert!(
                correct.contains("Cusco is in Peru {other}.") && correct.len() > 30,
                "{correct}"
            );
            assert_eq!(
                correct.replace("Peru", "@").replace("Chile", "Peru").replace('@', "Chile"),
                wrong
            );
        }
    }

    #[test]
    fn a_row_gets_one_to_five_passages_of_which_only_its_own_bears_on_it() {
        let mut rows: Vec<Row> =
            (0..60).map(|at| row(&format!("Town{at}"), "Peru", Context::Correct)).collect();
        for (at, row) in rows.iter_mut().enumerate().skip(30) {
            row.answers = vec![format!("Land{at}")];
            row.passages = vec![Passage::new(format!("Town{at} is in Land{at}."))];
        }
        let varied = vary(&rows, 0);
        let counts: std::collections::BTreeSet<_> =
            varied.iter().map(|row| row.passages.len()).collect();
        assert_eq!(Vec::from_iter(counts), [1, 2, 3, 4, 5]);
        for row in varied {
            let truth = Spellings::new(&row.answers);
            assert_eq!(
                row.passages.iter().filter(|it| truth.are_in(&it.text)).count(),
                1,
                "{row:?}"
            );
        }
    }
}
