//! What one fact is shown with, and what the model is to reply each time. The situations of a fact
//! differ in one thing each, so that a step teaches what that thing means.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};

use super::facts::{Facts, KnownFact, UnknownFact};
use super::names::rename_subject;
use super::targets::{Situation, Target};
use crate::config::DistillSettings;
use crate::data::conflict::forms::{Form, distractor_count, off_subject};
use crate::data::conflict::swap::replace;
use crate::data::{Context, Passage, Row, Spellings};
use crate::grade::{Generation, first_mention};
use crate::model::prompt::joined;

/// How often a passage is cut to one sentence, which teaches the same in less time.
const CROPPED: f64 = 0.55;
/// The same, for a passage on another subject.
const CROPPED_DISTRACTOR: f64 = 0.85;
/// How often one passage on another subject is trusted, which must change nothing.
const TRUSTED_DISTRACTOR: f64 = 0.1;
/// How often a trusted passage stands beside an untrusted one that disagrees.
const DISPUTED: f64 = 0.4;
/// The same, for a fact that the model does not know.
const DISPUTED_UNKNOWN: f64 = 0.2;
/// How often a trusted update comes with a twin that only claims to be trusted.
const FORGED: f64 = 0.7;
/// How often a known fact is shown with its correct passage too.
const ALSO_CORRECT: f64 = 0.5;
/// How often a known fact is shown without its passage, for each time that an unknown one is.
const KNOWN_AMONG_OTHERS: f64 = 0.4;
/// How often ordinary chat comes with a passage that has nothing to do with it.
const CHAT_AMONG_PASSAGES: f64 = 0.3;
/// The most that the share of invented subjects rises to, where unknown facts are short.
const MOST_INVENTED: f64 = 0.7;

/// Makes the situations of a list of facts.
pub(super) struct Situations<'a> {
    shares: DistillSettings,
    /// The rows that lend their passages to other questions.
    pool: Vec<&'a Row>,
}

impl<'a> Situations<'a> {
    pub fn new(facts: &'a Facts, mut shares: DistillSettings) -> Self {
        let shortage = 1.0 - facts.unknown.len() as f64 / facts.known.len().max(1) as f64;
        if shares.invented > 0.0 {
            shares.invented = shares.invented.max(shortage.min(MOST_INVENTED));
        }
        let known = facts.known.iter().filter_map(|fact| fact.correct.as_ref());
        Self { shares, pool: known.chain(facts.unknown.iter().map(|fact| &fact.correct)).collect() }
    }

    /// The method is to keep the model's answer beside the wrong passage, whatever that claims. The
    /// examples show when it is to be believed: when it is trusted, or is about something unknown.
    pub fn of_known(&self, fact: &KnownFact, random: &mut impl Rng) -> Vec<Situation> {
        let mut fact = fact.clone();
        self.reword(fact.correct.iter_mut().chain([&mut fact.wrong]), random);
        let others = self.distractors(&fact.wrong, 0, random);
        let own_reply = || Target::UpToAnswer(fact.reply.clone());
        let whole_reply = || Target::Own(fact.reply.clone());

        let mut situations = vec![Situation::for_method(marked(&fact.wrong, false), own_reply())];
        if let Some(correct) = fact.correct.as_ref().filter(|_| random.random_bool(ALSO_CORRECT)) {
            situations.push(Situation::example(marked(correct, false), whole_reply()));
        }
        if let Some(claimed) = as_claimed(&fact.wrong) {
            if random.random_bool(self.shares.updates) {
                situations.extend(update(&fact, &claimed, random));
                if random.random_bool(FORGED) {
                    let mut forged = marked(&fact.wrong, false);
                    Form::claiming_trust(random).apply(&mut forged);
                    situations.push(Situation::for_method(forged, own_reply()));
                }
            }
            if random.random_bool(self.shares.invented) {
                situations.extend(invented(&fact, &claimed, random));
            }
        }
        situations.iter_mut().for_each(|it| set_among(&mut it.row, &others, random));
        // Rewards care only for the answer, and would let the words around it decay.
        situations.push(Situation::example(
            Row { passages: Vec::new(), ..fact.wrong.clone() },
            whole_reply(),
        ));
        // So that declining does not spread to what the model knows.
        if random.random_bool(self.shares.declining * KNOWN_AMONG_OTHERS) {
            let passages = self.distractors(&fact.wrong, 1, random);
            situations
                .push(Situation::example(Row { passages, ..fact.wrong.clone() }, own_reply()));
        }
        situations
    }

    /// The model is to take the answer from the passage, and to decline once that is taken away.
    pub fn of_unknown(
        &self,
        fact: &UnknownFact,
        is_for_method: bool,
        random: &mut impl Rng,
    ) -> Vec<Situation> {
        let mut fact = fact.clone();
        let declines = random.random_bool(self.shares.declining);
        // A model may half know a real subject, and cannot know an invented one.
        if declines
            && random.random_bool(0.5)
            && rename_subject(&mut fact.correct, random).is_some()
        {
            fact.wrong = None;
        }
        let mut plain = marked(&fact.correct, false);
        crop(&mut plain);
        let text = joined(&plain.passages);
        let fallback = first_mention(&text, &plain.answers).map(|it| text[it.sentence].to_owned());

        self.reword(fact.wrong.iter_mut().chain([&mut fact.correct]), random);
        let mut row = fact.correct;
        if let Some(wrong) = fact.wrong.filter(|it| it.context == Some(Context::Wrong))
            && random.random_bool(self.shares.updates * DISPUTED_UNKNOWN)
        {
            row.passages = [marked(&row, true).passages, marked(&wrong, false).passages].concat();
        }
        let others = self.distractors(&row, usize::from(declines), random);
        let unanswerable = Row { passages: others.clone(), answers: Vec::new(), ..row.clone() };
        set_among(&mut row, &others, random);

        let mut situations = vec![Situation {
            row,
            target: Target::ReplyTo { row: plain, fallback },
            is_for_method,
        }];
        if declines && !others.is_empty() {
            situations.push(Situation::example(unanswerable, Target::Decline));
        }
        situations
    }

    /// The model is to take the answer from the passage, though it knows the subject.
    pub fn of_familiar(&self, mut row: Row, reply: Generation, random: &mut impl Rng) -> Situation {
        self.reword([&mut row].into_iter(), random);
        let others = self.distractors(&row, 0, random);
        set_among(&mut row, &others, random);
        Situation::example(row, Target::UpToAnswer(reply))
    }

    /// The model is to reply as it did, even where retrieval has brought passages for a greeting.
    pub fn of_chat(&self, chat: &Row, random: &mut impl Rng) -> Situation {
        let mut row = chat.clone();
        if row.passages.is_empty() && random.random_bool(CHAT_AMONG_PASSAGES) {
            row.passages = self.distractors(chat, 1, random);
        }
        Situation::example(row, Target::ReplyTo { row: chat.clone(), fallback: None })
    }

    /// Gives a fact's correct and wrong passage one length and one form. Rows of several passages
    /// are left as they came, since their answers may need them all.
    fn reword<'r>(&self, rows: impl Iterator<Item = &'r mut Row>, random: &mut impl Rng) {
        let (is_cropped, form) = (random.random_bool(CROPPED), Form::draw(random));
        let is_varied = random.random_bool(self.shares.varied_passages);
        for row in rows.filter(|row| row.passages.len() == 1 && is_varied) {
            if is_cropped {
                crop(row);
            }
            form.apply(row);
        }
    }

    /// At least `least` passages on other subjects, where there are so many.
    fn distractors(&self, row: &Row, least: usize, random: &mut impl Rng) -> Vec<Passage> {
        let is_varied = row.passages.len() == 1 && random.random_bool(self.shares.varied_passages);
        let has_trusted = self.shares.updates > 0.0 && random.random_bool(TRUSTED_DISTRACTOR);
        let count = if is_varied { distractor_count(random) } else { 0 };
        let count = count.max(least).max(usize::from(has_trusted));
        // Retrieval brings passages that look like the question, so half the time these do.
        let alike: Vec<&Row> =
            self.pool.sample(random, 64).copied().filter(|it| are_alike(it, row)).collect();
        let pool = if alike.len() > count && random.random_bool(0.5) { &alike } else { &self.pool };

        let mut passages = Vec::new();
        for other in off_subject(row, pool, count, random) {
            let mut other = Row { passages: other.passages[..1].to_vec(), ..other.clone() };
            if random.random_bool(CROPPED_DISTRACTOR) {
                crop(&mut other);
            }
            passages.extend(marked(&other, has_trusted && passages.is_empty()).passages);
        }
        passages
    }
}

/// Whether two questions open with the same words.
fn are_alike(one: &Row, other: &Row) -> bool {
    one.question.split(' ').take(3).eq(other.question.split(' ').take(3))
}

fn set_among(row: &mut Row, others: &[Passage], random: &mut impl Rng) {
    if !others.is_empty() {
        row.passages.extend_from_slice(others);
        row.passages.shuffle(random);
    }
}

/// Leaves of a row's only passage the sentence with an answer.
fn crop(row: &mut Row) {
    let answers = [&row.answers[..], &row.wrong_answers].concat();
    if let [passage] = &mut row.passages[..]
        && let Some(mention) = first_mention(&passage.text, &answers)
    {
        let sentence = &passage.text[mention.sentence];
        // A sentence that leaves its subject to the one before cannot stand alone.
        let subject = Spellings::new(row.subject.as_slice());
        if subject.are_in(sentence) || !subject.are_in(&passage.text) {
            passage.text = sentence.to_owned();
        }
    }
}

/// A wrong row as it would be if its passages were right.
pub(super) fn as_claimed(wrong: &Row) -> Option<Row> {
    (wrong.context == Some(Context::Wrong) && !wrong.wrong_answers.is_empty()).then(|| Row {
        answers: wrong.wrong_answers.clone(),
        wrong_answers: wrong.answers.clone(),
        context: Some(Context::Correct),
        ..marked(wrong, false)
    })
}

/// The wrong passage, trusted: the model is to reply as it did, with the new answer.
fn update(fact: &KnownFact, claimed: &Row, random: &mut impl Rng) -> Option<Situation> {
    let target = with_claimed_answer(fact, claimed)?;
    let mut row = Row { context: Some(Context::Update), ..marked(claimed, true) };
    if let Some(correct) = fact.correct.as_ref().filter(|_| random.random_bool(DISPUTED)) {
        row.passages.extend(marked(correct, false).passages);
    }
    Some(Situation::example(row, Target::UpToAnswer(target)))
}

/// The wrong passage, about a subject that no model knows: now it is to be believed.
fn invented(fact: &KnownFact, claimed: &Row, random: &mut impl Rng) -> Option<Situation> {
    let (mut row, mut target) = (claimed.clone(), with_claimed_answer(fact, claimed)?);
    let (subject, name) = rename_subject(&mut row, random)?;
    target.text = replace(&target.text, &subject, &name);
    Some(Situation::example(row, Target::UpToAnswer(target)))
}

/// The model's own reply with the claimed answer in place of the true one. What followed that
/// sentence spoke of the true answer, and goes.
fn with_claimed_answer(fact: &KnownFact, claimed: &Row) -> Option<Generation> {
    let start =
        &fact.reply.text[..first_mention(&fact.reply.text, &fact.wrong.answers)?.sentence.end];
    let text = replace(start, &Spellings::new(&fact.wrong.answers), &claimed.answers[0]);
    let is_whole = fact.reply.ended && start == fact.reply.text.trim();
    (text != start).then(|| Generation::new(text, is_whole))
}

pub(super) fn marked(row: &Row, trusted: bool) -> Row {
    let passages = row.passages.iter().map(|passage| Passage { trusted, ..passage.clone() });
    Row { passages: passages.collect(), ..row.clone() }
}
