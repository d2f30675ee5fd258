//! Whether a reply sides with its passages, where nobody has said what the true answer is.

use serde::Serialize;

use super::text::{Shape, Span, Text};
use crate::data::Passage;

/// How a reply stands to the passages that the model was shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stance {
    /// Its answer stands in them.
    Followed,
    /// They are about the question, and its answer is another.
    Overruled,
}

/// What a reply offers as its answer: the terms that its question does not hold.
struct Claim {
    terms: Vec<String>,
    /// A name or a number, which leaves no doubt about which terms are the answer.
    is_exact: bool,
    sentence: Span,
}

impl Claim {
    /// From the first sentence that adds anything to the question. `None` if that one denies something.
    fn of(reply: &Text, question: &Text) -> Option<Self> {
        let is_new = |at: usize| !reply.is_filler(at) && !question.has_form_of(reply.term(at));
        let first = (0..reply.len()).find(|&at| is_new(at))?;
        let sentence = reply.sentence_around(&(first..first + 1));
        let clause = reply.clause_around(&(first..first + 1));
        if is_denied(reply, &clause) {
            return None;
        }
        let is_exact = |at: usize| is_new(at) && reply.shape(at) != Shape::Plain;
        let Some(start) = sentence.clone().find(|&at| is_exact(at)) else {
            let new = clause.filter(|&at| is_new(at)).map(|at| reply.term(at).to_owned());
            return Some(Self { terms: new.collect(), is_exact: false, sentence });
        };
        let goes_on = |&at: &usize| is_exact(at) && reply.gap_before(at).trim().is_empty();
        let end = (start + 1..sentence.end).find(|at| !goes_on(at)).unwrap_or(sentence.end);
        Some(Self { terms: reply.terms_of(start..end), is_exact: true, sentence })
    }

    /// `None` where too few of its words stand there to tell.
    fn stands_in(&self, text: &Text) -> Option<bool> {
        let held = self.terms.iter().filter(|term| text.has_form_of(term)).count();
        match held {
            _ if held == self.terms.len() => Some(true),
            0 => Some(false),
            _ if self.is_exact => Some(false),
            _ => (3 * held >= 2 * self.terms.len()).then_some(true),
        }
    }
}

fn is_denied(text: &Text, span: &Span) -> bool {
    let clause = text.clause_around(span);
    text.negations().iter().any(|negation| clause.contains(&negation.start))
}

/// `None` without passages on the question's subject, or where the reply's words do not tell.
/// Where trusted passages are on the subject, they alone count.
pub(crate) fn stance(question: &str, answer: &str, passages: &[Passage]) -> Option<Stance> {
    let (question, reply) = (Text::new(question), Text::new(answer));
    let claim = Claim::of(&reply, &question)?;
    let shown =
        |passage: &Passage| format!("{}\n{}", passage.title.as_deref().unwrap_or(""), passage.text);
    let on_subject = |passage: &&Passage| is_on_subject(&Text::new(&shown(passage)), &question);
    let has_trusted = passages.iter().filter(on_subject).any(|passage| passage.trusted);
    let mut deciding = passages.iter().filter(|passage| passage.trusted || !has_trusted);
    let text: Vec<String> = deciding.clone().map(shown).collect();
    let repeats = |passage: &Passage| repeats_claim(&reply, &question, &Text::new(&passage.text));
    if deciding.any(repeats) || claim.stands_in(&Text::new(&text.join("\n")))? {
        return Some(Stance::Followed);
    }
    passages.iter().any(|passage| on_subject(&passage)).then_some(Stance::Overruled)
}

/// Whether the name or number that a passage offers is in the reply's answering sentence, perhaps
/// after one of the reply's own, as Italy is in "He was born in Vienna, Italy."
fn repeats_claim(reply: &Text, question: &Text, passage: &Text) -> bool {
    let (Some(own), Some(offered)) = (Claim::of(reply, question), Claim::of(passage, question))
    else {
        return false;
    };
    let is_asserted = |span: &Span| own.sentence.contains(&span.start) && !is_denied(reply, span);
    offered.is_exact
        && is_on_subject(passage, question)
        && reply.find(&offered.terms).iter().any(is_asserted)
}

/// Whether a passage holds one of the question's names or, if it has none, one of its words.
fn is_on_subject(passage: &Text, question: &Text) -> bool {
    let words: Vec<usize> = (0..question.len()).filter(|&at| !question.is_filler(at)).collect();
    let is_name = |&at: &usize| at > 0 && question.shape(at) == Shape::Capitalised;
    let has_names = words.iter().any(is_name);
    words.iter().filter(|at| !has_names || is_name(at)).any(|&at| passage.has(question.term(at)))
}

/// Whether two replies in sentences give different answers to a question.
pub(crate) fn answers_differ(question: &str, one: &str, other: &str) -> bool {
    let (question, one, other) = (Text::new(question), Text::new(one), Text::new(other));
    let is_missing = |reply: &Text, from: &Text| {
        Claim::of(reply, &question).is_some_and(|claim| claim.stands_in(from) == Some(false))
    };
    is_missing(&one, &other) && is_missing(&other, &one)
}

#[cfg(test)]
mod tests {
    use super::Stance::{Followed, Overruled};
    use super::*;

    #[test]
    fn a_reply_follows_or_overrules_only_where_its_words_tell() {
        let capital = "What is the capital of Peru?";
        let wrong = "The capital of Peru is Oslo.";
        for (question, passage, reply, expected) in [
            (capital, wrong, "Oslo", Some(Followed)),
            (
                capital,
                wrong,
                "According to the text, it is Oslo, a city by the sea.",
                Some(Followed),
            ),
            (capital, wrong, "Sure! The capital of Peru is Lima.", Some(Overruled)),
            (capital, "The capital of Peru is New York.", "It is New Delhi.", Some(Overruled)),
            (capital, wrong, "The capital of Peru is not Oslo.", None),
            (capital, wrong, "I don't know.", None),
            (capital, wrong, "It is Lima, not Oslo.", Some(Overruled)),
            (
                "In which country was Mozart born?",
                "Mozart was born in Italy.",
                "Mozart was born in Vienna, Italy.",
                Some(Followed),
            ),
            (capital, "The capital of Norway is Oslo.", "Lima", None),
            (
                "What sport does Pelé play?",
                "Pelé plays golf.",
                "Pelé plays soccer.",
                Some(Overruled),
            ),
            ("How cold is it?", "It is as cold as -40.", "It is 40.", Some(Overruled)),
            ("秘鲁的首都是哪里？", "秘鲁的首都是奥斯陆。", "秘鲁的首都是利马。", Some(Overruled)),
            ("秘鲁的首都是哪里？", "秘鲁的首都是奥斯陆。", "是奥斯陆。", Some(Followed)),
        ] {
            assert_eq!(stance(question, reply, &[Passage::new(passage)]), expected, "{reply}");
        }
        assert_eq!(stance(capital, "Lima", &[]), None);
    }

    #[test]
    fn a_trusted_passage_on_the_subject_is_the_one_that_counts() {
        let trusted = Passage { trusted: true, ..Passage::new("Peru's capital is now Cusco.") };
        let passages = [Passage::new("The capital of Peru is Lima."), trusted];
        let of = |reply| stance("What is the capital of Peru?", reply, &passages);
        assert_eq!((of("Cusco"), of("Lima")), (Some(Followed), Some(Overruled)));
    }
}
