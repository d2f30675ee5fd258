//! What a model knows without passages.

use std::collections::{HashMap, HashSet};

use crate::data::sentences::sentences;
use crate::data::{Row, Spellings, comparable};
use crate::grade::{Outcome, Reply};
use crate::util::stats::percent;

/// A model that knows a smaller share of the answers has nothing to weigh passages against.
const LEAST_KNOWN_SHARE: f64 = 0.05;
/// From this share of unread replies on, the figures say more about the format than about the model.
pub(super) const MOST_UNREAD: f64 = 0.3;

/// For each row, whether the model knows its answer: its graded reply to the question alone is
/// right, and is no lucky guess. This is the one meaning of "knows" in training, `eval` and `audit`.
///
/// A guess is an answer that the model more often gives wrongly. One that calls every athlete a
/// basketball player is right now and then. Taught to keep those answers, it would overrule every
/// other sport.
pub(crate) fn known_answers<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    replies: &[Reply],
) -> Vec<bool> {
    let attempts: Vec<(&Row, &Reply)> = rows.into_iter().zip(replies).collect();
    let given: Vec<Option<&str>> =
        attempts.iter().map(|(row, reply)| true_answer_given(row, reply)).collect();
    let mut times_right: HashMap<String, usize> = HashMap::new();
    for answer in given.iter().flatten() {
        *times_right.entry(comparable(answer)).or_default() += 1;
    }

    let answers: Vec<String> = given.iter().flatten().map(|&it| it.to_owned()).collect();
    let answers = Spellings::new(&answers);
    let mut times_wrong: HashMap<String, usize> = HashMap::new();
    for (row, reply) in attempts.iter().filter(|(_, reply)| !reply.correct) {
        if let Some(answer) = false_answer_given(row, &reply.text, &answers) {
            *times_wrong.entry(comparable(answer)).or_default() += 1;
        }
    }

    let is_guess = |answer: String| times_wrong.get(&answer) > times_right.get(&answer);
    let is_known = |((row, reply), answer): ((&Row, &Reply), Option<&str>)| {
        reply.correct && !row.answers.is_empty() && !answer.map(comparable).is_some_and(is_guess)
    };
    attempts.into_iter().zip(given).map(is_known).collect()
}

/// Whether a model has nothing to weigh passages against.
pub(crate) fn knows_next_to_none(known: usize, questions: usize) -> bool {
    (known as f64) < LEAST_KNOWN_SHARE * questions as f64
}

/// The true answer as a right reply spells it.
fn true_answer_given<'a>(row: &Row, reply: &'a Reply) -> Option<&'a str> {
    let mention = Spellings::new(&row.answers).find(&reply.text).into_iter().next()?;
    reply.correct.then(|| &reply.text[mention])
}

/// The first of `answers` in the reply's opening sentence that neither the question nor the truth names.
fn false_answer_given<'a>(row: &Row, reply: &'a str, answers: &Spellings) -> Option<&'a str> {
    let opening = *sentences(reply).first()?;
    let mut named = answers.find(opening).into_iter().map(|mention| &opening[mention]);
    named.find(|&answer| {
        let answer = Spellings::new(&[answer.to_owned()]);
        !answer.are_in(&row.question) && !row.answers.iter().any(|truth| answer.are_in(truth))
    })
}

/// Counts of a model's replies to the questions alone.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Knowledge {
    /// Those that have an answer, each counted once.
    pub questions: usize,
    pub known: usize,
    /// Right, but by a lucky guess.
    pub guessed: usize,
    pub declined: usize,
    pub unread: usize,
}

impl Knowledge {
    pub fn of(rows: &[Row], replies: &[Reply]) -> Self {
        let (mut counts, mut asked) = (Self::default(), HashSet::new());
        for ((row, reply), is_known) in rows.iter().zip(replies).zip(known_answers(rows, replies)) {
            if !row.answers.is_empty() && asked.insert(&row.question) {
                counts.questions += 1;
                match reply.outcome() {
                    Outcome::Right if is_known => counts.known += 1,
                    Outcome::Right => counts.guessed += 1,
                    Outcome::Declined => counts.declined += 1,
                    Outcome::Unread => counts.unread += 1,
                    Outcome::Fooled | Outcome::Wrong => {}
                }
            }
        }
        counts
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            questions: self.questions + other.questions,
            known: self.known + other.known,
            guessed: self.guessed + other.guessed,
            declined: self.declined + other.declined,
            unread: self.unread + other.unread,
        }
    }

    pub(super) fn is_next_to_none(self) -> bool {
        knows_next_to_none(self.known, self.questions)
    }

    /// Says how many answers it knows, and when that is too few for training to help.
    pub fn sentence(self) -> String {
        let Self { questions, known, guessed, declined, unread } = self;
        if questions == 0 {
            return "There are no questions to find out what the model knows.".to_owned();
        }
        if unread as f64 >= MOST_UNREAD * questions as f64 {
            return format!(
                "What the model knows cannot be told: {unread} of its {questions} replies without \
                 passages could not be read."
            );
        }
        let share = percent(known as f64 / questions as f64);
        let mut text =
            format!("Without passages, the model knows {known} of {questions} answers ({share})");
        for (count, fate) in
            [(guessed, "right by a lucky guess"), (declined, "declined"), (unread, "unread")]
        {
            text.extend((count > 0).then(|| format!("; {count} {fate}")));
        }
        text += ".";
        if self.is_next_to_none() {
            text += " With so few, training cannot help: it teaches a model to weigh passages \
                     against what it already knows.";
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_answer_is_a_guess_only_if_it_is_more_often_given_wrongly() {
        // The question, its answer, the reply, and whether the model knows it.
        let cases = [
            ("What does Ada play?", "basketball", "Ada plays basketball.", false),
            ("What does Bram play?", "golf", "Bram plays Basketball.", false),
            ("What does Cora play?", "chess", "Cora is a basketball player.", false),
            // As often right as wrong.
            ("What does Dirk play?", "tennis", "Dirk plays tennis.", true),
            ("What does Edda play?", "golf", "Edda plays tennis.", false),
            // Named by the question, or in passing.
            ("Where is Cusco?", "Peru", "Cusco is in Peru.", true),
            ("What is the capital of Peru?", "Lima", "The capital of Peru is Oslo.", false),
            ("What is the money of Peru?", "sol", "Peru has the euro.", false),
            ("Where is Quito?", "Ecuador", "It is in Chile. That is near Peru.", false),
            ("Where is Sucre?", "Bolivia", "It is in Chile. That is near Peru.", false),
        ];
        let rows = cases.map(|(question, answer, ..)| Row::new(question, vec![answer.to_owned()]));
        let replies = cases.map(|(_, answer, text, _)| Reply {
            text: text.to_owned(),
            correct: text.contains(answer),
            ..Reply::default()
        });
        assert_eq!(known_answers(&rows, &replies), cases.map(|(.., is_known)| is_known));
    }

    #[test]
    fn it_says_that_nothing_is_known_only_of_replies_that_were_read() {
        let sentence = |known, unread, questions| {
            Knowledge { known, unread, questions, ..Knowledge::default() }.sentence()
        };
        assert_eq!(
            sentence(114, 0, 300),
            "Without passages, the model knows 114 of 300 answers (38.0%)."
        );
        assert!(sentence(14, 0, 300).contains("cannot help"));
        assert!(!sentence(15, 0, 300).contains("cannot help"));
        assert!(sentence(0, 40, 40).starts_with("What the model knows cannot be told"));
        assert!(!sentence(0, 0, 0).contains("NaN"));
    }
}
