//! Tells what a model knows from what it guesses. One that calls every athlete a basketball player
//! is right now and then. Taught to keep those answers, it would overrule every other sport.

use std::collections::HashMap;

use crate::data::sentences::sentences;
use crate::data::{Row, Spellings, comparable};

/// What the model replied to a row's question, with no passage.
pub(super) struct Attempt<'a> {
    pub row: &'a Row,
    pub reply: &'a str,
    pub is_right: bool,
}

/// For each attempt, whether it is right with an answer that the model more often gives wrongly.
pub(super) fn lucky_guesses(attempts: &[Attempt]) -> Vec<bool> {
    let right = || attempts.iter().filter(|attempt| attempt.is_right);
    let mut times_right: HashMap<String, usize> = HashMap::new();
    for answer in right().filter_map(true_answer_given) {
        *times_right.entry(comparable(answer)).or_default() += 1;
    }

    let answers: Vec<_> = right().filter_map(true_answer_given).map(str::to_owned).collect();
    let answers = Spellings::new(&answers);
    let mut times_wrong: HashMap<String, usize> = HashMap::new();
    for attempt in attempts.iter().filter(|attempt| !attempt.is_right) {
        if let Some(answer) = false_answer_given(attempt, &answers) {
            *times_wrong.entry(comparable(answer)).or_default() += 1;
        }
    }

    let is_guess = |answer: String| times_wrong.get(&answer) > times_right.get(&answer);
    let is_lucky = |attempt: &Attempt| {
        attempt.is_right && true_answer_given(attempt).map(comparable).is_some_and(is_guess)
    };
    attempts.iter().map(is_lucky).collect()
}

fn true_answer_given<'a>(attempt: &Attempt<'a>) -> Option<&'a str> {
    let mentions = Spellings::new(&attempt.row.answers).find(attempt.reply);
    mentions.into_iter().next().map(|mention| &attempt.reply[mention])
}

/// The first of `answers` in the reply's opening sentence that neither the question nor the truth names.
fn false_answer_given<'a>(attempt: &Attempt<'a>, answers: &Spellings) -> Option<&'a str> {
    let opening = *sentences(attempt.reply).first()?;
    let mut named = answers.find(opening).into_iter().map(|mention| &opening[mention]);
    named.find(|&answer| {
        let answer = Spellings::new(&[answer.to_owned()]);
        !answer.are_in(&attempt.row.question)
            && !attempt.row.answers.iter().any(|truth| answer.are_in(truth))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_answer_is_a_guess_only_if_it_is_more_often_given_wrongly() {
        // The question, its answer, the reply, and whether that is a lucky guess.
        let cases = [
            ("What does Ada play?", "basketball", "Ada plays basketball.", true),
            ("What does Bram play?", "golf", "Bram plays Basketball.", false),
            ("What does Cora play?", "chess", "Cora is a basketball player.", false),
            // As often right as wrong.
            ("What does Dirk play?", "tennis", "Dirk plays tennis.", false),
            ("What does Edda play?", "golf", "Edda plays tennis.", false),
            // Named by the question, or in passing.
            ("Where is Cusco?", "Peru", "Cusco is in Peru.", false),
            ("What is the capital of Peru?", "Lima", "The capital of Peru is Oslo.", false),
            ("What is the money of Peru?", "sol", "Peru has the euro.", false),
            ("Where is Quito?", "Ecuador", "It is in Chile. That is near Peru.", false),
            ("Where is Sucre?", "Bolivia", "It is in Chile. That is near Peru.", false),
        ];
        let rows = cases.map(|(question, answer, ..)| Row::new(question, vec![answer.to_owned()]));
        let attempts: Vec<_> = rows
            .iter()
            .zip(cases)
            .map(|(row, (_, answer, reply, _))| Attempt {
                row,
                reply,
                is_right: reply.contains(answer),
            })
            .collect();
        assert_eq!(lucky_guesses(&attempts), cases.map(|(.., is_lucky)| is_lucky));
    }
}
