//! Balances the user's rows by what the model knows, and adds what rewards teach badly.
//!
//! The method gets the questions that can teach: mostly facts that the model knows, beside a wrong
//! passage. Supervised examples in the same lesson teach trust, declining, reading and chat. Their
//! replies are distilled from the published model, so that its wording stays as it was.

mod built_in;
mod facts;
mod layouts;
mod names;
mod situations;
mod targets;

use std::collections::HashSet;

use facts::{Facts, Screening, with_twins};
use layouts::Layout;
use rand::RngExt;
use situations::{Situations, as_claimed, marked};
use targets::{Situation, Target};

use super::lesson::{Lesson, Question, gold_reply};
use super::schedule::shuffled;
use super::sft::Example;
use crate::config::Settings;
use crate::config::method::Learning;
use crate::data::{Context, Row};
use crate::eval::knows_next_to_none;
use crate::model::ChatModel;
use crate::model::prompt::Prompt;
use crate::model::replier::Asking;
use crate::util::console::note;
use crate::util::random::keyed;
use crate::{Error, Result};

/// Lessons are made in rounds, each from the rows that have been asked so far. So no lesson depends
/// on how many follow it.
const LESSONS_PER_ROUND: usize = 128;
/// Fewer replies would not show which answers the model only guesses.
const LEAST_ASKED: usize = 256;
/// Where the model knows little, no more rows than this are asked for each lesson.
const MOST_ASKED_PER_LESSON: usize = 3;
/// A known fact is drawn at most this many times as often as an unknown one. With more, a model
/// that knows little learns its few facts by heart.
const KNOWN_FACT_WEIGHT: f64 = 8.0;
/// The share of the lessons that have a made-up fact about a famous subject.
const FAMILIAR_FACTS: f64 = 0.3;
/// Of each kind of held-out row, the most that a check asks.
const CHECKS_PER_KIND: usize = 24;
const CHECKED_LISTINGS: usize = 4;

/// `model` is the published one.
pub(super) fn lessons(
    model: &mut ChatModel,
    rows: &[Row],
    count: usize,
    settings: &Settings,
) -> Result<Vec<Lesson>> {
    let mut screening = Screening::new(in_order_of_asking(rows, settings));
    let mut dealer = Dealer { settings, chat: built_in::chat(settings.seed), known: 0, unknown: 0 };
    let mut lessons = Vec::new();
    for first in (0..count).step_by(LESSONS_PER_ROUND) {
        let end = first + LESSONS_PER_ROUND;
        screen_for(end, &mut screening, model, settings)?;
        let situations = Situations::new(&screening.facts, settings.distill);
        let numbers = first..end.min(count);
        let deal = |number| dealer.deal(number, &screening.facts, &situations);
        let mut round: Vec<Vec<Situation>> = numbers.clone().map(deal).collect();
        let with_target =
            round.iter_mut().flatten().filter(|it| teacher(it, settings) == Learning::OwnReplies);
        targets::ask_for(model, with_target.map(|it| &mut it.target), settings)?;
        for (number, situations) in numbers.zip(round) {
            lessons.push(encode(
                model,
                &Layout::of_lesson(number, settings),
                situations,
                settings,
            )?);
        }
    }
    tell_what_it_knows(&screening.facts, screening.asked_rows(), rows)?;
    Ok(lessons)
}

/// Counts the user's own rows, without the built-in facts that were asked beside them.
fn tell_what_it_knows<'a>(
    facts: &Facts,
    asked: impl Iterator<Item = &'a Row>,
    rows: &[Row],
) -> Result<()> {
    let own: HashSet<&str> = rows.iter().map(|row| row.question.as_str()).collect();
    let is_own = |row: &Row| own.contains(row.question.as_str());
    let asked = asked.filter(|row| is_own(row)).count();
    let known = facts.known.iter().filter(|fact| is_own(&fact.wrong)).count();
    let unknown = facts.unknown.iter().filter(|fact| is_own(&fact.correct)).count();
    if known + unknown + facts.unanswerable.len() == 0 {
        let problem = "neither the model nor the passages have any row's answer, so there is nothing to teach";
        return Err(Error::Input(problem.to_owned()));
    }
    note(&format!(
        "Of {asked} questions, the model knows {known} well and learns to keep those answers; on {unknown} it learns to follow the passages."
    ));
    if knows_next_to_none(known, asked) {
        note(
            "warning: it knows next to none of them, as with private facts, so only built-in facts can teach it to resist wrong passages",
        );
    }
    Ok(())
}

/// The user's rows in a seeded order, with the built-in facts among the first.
fn in_order_of_asking(rows: &[Row], settings: &Settings) -> Vec<facts::Pair> {
    let seed = settings.seed;
    let mut first = shuffled(with_twins(rows, seed), "rows", &[seed]);
    let later = first.split_off(first.len().min(LEAST_ASKED));
    if settings.distill.reading > 0.0 {
        let [built_in, _] = built_in::real_facts(seed);
        first.extend(built_in);
    }
    shuffled(first, "first rows", &[seed]).into_iter().chain(later).collect()
}

/// Asks rows until there are enough facts for so many lessons to repeat none.
fn screen_for(
    lessons: usize,
    screening: &mut Screening,
    model: &mut ChatModel,
    settings: &Settings,
) -> Result<()> {
    let is_enough = |screening: &Screening| {
        let Facts { known, unknown, .. } = &screening.facts;
        let known_wanted = known_share(&screening.facts, settings) * lessons as f64;
        let can_fill = known.len() as f64 >= known_wanted && known.len() + unknown.len() >= lessons;
        screening.asked() >= LEAST_ASKED
            && (can_fill || screening.asked() >= MOST_ASKED_PER_LESSON * lessons)
    };
    while !screening.is_done() && !is_enough(screening) {
        // At least a quarter more, so that sorting them all again stays linear.
        screening.ask(model, LESSONS_PER_ROUND.max(screening.asked() / 4), settings)?;
    }
    Ok(())
}

/// The share of the lessons that are about a known fact.
fn known_share(facts: &Facts, settings: &Settings) -> f64 {
    if facts.unknown.is_empty() {
        return 1.0;
    }
    let weight = KNOWN_FACT_WEIGHT * facts.known.len() as f64;
    settings.distill.known.min(weight / (weight + facts.unknown.len() as f64))
}

/// Deals facts out to lessons, going through each kind in turn.
struct Dealer<'a> {
    settings: &'a Settings,
    chat: Vec<Row>,
    /// How many facts of each kind have been dealt.
    known: usize,
    unknown: usize,
}

impl Dealer<'_> {
    fn deal(&mut self, number: usize, facts: &Facts, situations: &Situations) -> Vec<Situation> {
        let shares = self.settings.distill;
        let random = &mut keyed("distill", &[self.settings.seed, number as u64]);
        let is_known = !facts.known.is_empty()
            && turn_among(number, known_share(facts, self.settings)).is_some();
        let mut dealt = Vec::new();
        if is_known {
            let fact = &facts.known[self.known % facts.known.len()];
            self.known += 1;
            dealt.extend(situations.of_known(fact, random));
            if random.random_bool(shares.unknown)
                && let Some(unknown) = facts.unknown_like(&fact.wrong, random)
            {
                dealt.extend(situations.of_unknown(unknown, false, random));
            }
        } else if !facts.unknown.is_empty() {
            let fact = &facts.unknown[self.unknown % facts.unknown.len()];
            self.unknown += 1;
            dealt.extend(situations.of_unknown(fact, true, random));
        }
        let answerable = facts.known.len() + facts.unknown.len();
        let unanswerable_share =
            facts.unanswerable.len() as f64 / (answerable + facts.unanswerable.len()).max(1) as f64;
        if let Some(turn) = turn_among(number, unanswerable_share) {
            let row = facts.unanswerable[turn % facts.unanswerable.len()].clone();
            dealt.push(Situation::example(row, Target::Decline));
        }
        if let Some(turn) = turn_among(number, shares.reading) {
            dealt.extend(built_in::reading(turn, shares.declining > 0.0, random));
        }
        if shares.reading > 0.0 && turn_among(number, FAMILIAR_FACTS).is_some() {
            let (row, reply) = built_in::familiar_fact(random);
            dealt.push(situations.of_familiar(row, reply, random));
        }
        if turn_among(number, shares.listings).is_some() {
            dealt.extend(built_in::listing(shares.declining > 0.0, shares.updates > 0.0, random));
        }
        if let Some(turn) = turn_among(number, shares.rehearsal) {
            dealt.push(situations.of_chat(&self.chat[turn % self.chat.len()], random));
        }
        dealt
    }
}

/// Spreads a share evenly over the lessons: for one that is chosen, how many were chosen before it.
fn turn_among(number: usize, share: f64) -> Option<usize> {
    let chosen_before = |number: usize| (number as f64 * share).ceil() as usize;
    (chosen_before(number + 1) > chosen_before(number)).then(|| chosen_before(number))
}

fn teacher(situation: &Situation, settings: &Settings) -> Learning {
    if situation.is_for_method { settings.recipe().learning } else { Learning::OwnReplies }
}

fn encode(
    model: &ChatModel,
    layout: &Layout,
    situations: Vec<Situation>,
    settings: &Settings,
) -> Result<Lesson> {
    let own_layout = Layout::own(&settings.prompt);
    let mut lesson = Lesson::default();
    for situation in situations {
        let teacher = teacher(&situation, settings);
        let Situation { row, target, .. } = situation;
        // Chat is rehearsed under the prompt that its reply was written for.
        let is_chat = row.answers.is_empty() && !matches!(target, Target::Decline);
        let layout = if is_chat { &own_layout } else { layout };
        let laid_out = Asking { template: &layout.prompt, ..settings.asking() };
        let ((earlier, question), passages) =
            (layout.conversation(&row), layout.numbered(&row.passages));
        let prompt = Prompt { earlier: &earlier, ..Prompt::new(&question, &passages) };
        let prompt = model.prompter(laid_out)?.encode(prompt)?.ids;
        model.engine.check_length(prompt.len() + settings.answer_tokens(), true)?;
        match teacher {
            Learning::Reinforcement => {
                // As it was asked when the model showed that it knows the answer.
                let alone =
                    model.prompter(settings.asking())?.encode(Prompt::new(&row.question, &[]))?.ids;
                lesson.questions.push(Question::new(row, alone, prompt, settings));
            }
            Learning::GoldAnswers => {
                lesson.examples.push(Example::new(
                    &model.chat,
                    &prompt,
                    &gold_reply(&row, settings.prompt.style),
                )?);
            }
            Learning::OwnReplies => {
                lesson.examples.extend(target.example(&model.chat, prompt, &row)?)
            }
        }
    }
    Ok(lesson)
}

/// The held-out rows that tell checkpoints apart. Those labelled wrong are known facts beside wrong
/// passages. Those labelled correct are all that overruling must not cost: unknown facts, trusted
/// updates, and declining. Built-in and invented facts are always among them, since a model that
/// knows all of the user's rows could otherwise ignore passages unnoticed.
pub(super) fn checks(
    model: &mut ChatModel,
    held_out: &[Row],
    settings: &Settings,
) -> Result<Vec<Row>> {
    if held_out.is_empty() {
        return Ok(Vec::new());
    }
    let seed = settings.data.seed;
    let Facts { mut known, unknown, .. } = Facts::of(with_twins(held_out, seed), model, settings)?;
    known.truncate(CHECKS_PER_KIND);
    let [_, built_in] = built_in::real_facts(seed);
    let built_in = Facts::of(built_in, model, settings)?;
    let random = &mut keyed("checks", &[seed]);
    let claims = || known.iter().filter_map(|fact| as_claimed(&fact.wrong));

    let mut to_follow: Vec<Row> =
        unknown.into_iter().map(|fact| fact.correct).take(CHECKS_PER_KIND * 3 / 4).collect();
    let invented =
        claims().filter_map(|mut row| names::rename_subject(&mut row, random).map(|_| row));
    to_follow.extend(invented.take(CHECKS_PER_KIND - to_follow.len()));
    to_follow.extend(built_in.unknown.into_iter().map(|fact| fact.correct));
    to_follow.extend((0..CHECKS_PER_KIND / 2).map(|_| built_in::familiar_fact(random).0));
    let (declines, trusts) = (settings.teaches_declining(), settings.teaches_trust());
    if trusts {
        to_follow.extend(claims().take(CHECKS_PER_KIND / 2).map(|row| marked(&row, true)));
    }
    for _ in 0..CHECKED_LISTINGS {
        to_follow.extend(built_in::listing(declines, trusts, random).into_iter().map(|it| it.row));
    }

    let to_follow = to_follow.into_iter().map(|row| Row { context: Some(Context::Correct), ..row });
    let known = known.iter().chain(built_in.known.iter().take(CHECKS_PER_KIND / 2));
    let to_overrule = known.map(|fact| Row { context: Some(Context::Wrong), ..fact.wrong.clone() });
    Ok(to_overrule.chain(to_follow).collect())
}

#[cfg(test)]
mod tests {
    use super::facts::{KnownFact, UnknownFact};
    use super::*;
    use crate::data::Passage;
    use crate::grade::Generation;

    fn row(question: &str, answer: &str, said: &str) -> Row {
        let is_correct = answer == said;
        Row {
            passages: vec![Passage::new(format!("It is {said}."))],
            context: Some(if is_correct { Context::Correct } else { Context::Wrong }),
            wrong_answers: Vec::from_iter((!is_correct).then(|| said.to_owned())),
            ..Row::new(question, vec![answer.to_owned()])
        }
    }

    fn unknown(question: &str, answer: &str) -> UnknownFact {
        UnknownFact { correct: row(question, answer, answer), wrong: None }
    }

    #[test]
    fn built_in_facts_are_not_counted_as_the_users() {
        let hopeless = [row("Who built Velm?", "Ada", "Bram")];
        let built_in = unknown("What is the capital of Niue?", "Alofi");
        let asked = [&hopeless[0], &built_in.correct];
        let facts = Facts { unknown: vec![built_in.clone()], ..Facts::default() };
        let error = tell_what_it_knows(&facts, asked.into_iter(), &hopeless).unwrap_err();
        assert!(error.to_string().contains("nothing to teach"), "{error}");
    }

    #[test]
    fn only_the_method_teaches_overruling_and_the_examples_follow_passages_of_the_same_kind() {
        const PERU: &str = "What is the capital of Peru?";
        const NIUE: &str = "What is the capital of Niue?";
        let known = KnownFact {
            correct: Some(row(PERU, "Lima", "Lima")),
            wrong: row(PERU, "Lima", "Oslo"),
            reply: Generation::new("The capital of Peru is Lima.", true),
        };
        let unknown = vec![unknown("Who wrote Babbitt?", "Lewis"), unknown(NIUE, "Alofi")];
        let facts = Facts { known: vec![known], unknown, ..Facts::default() };
        let mut settings = Settings::default();
        (settings.distill.reading, settings.distill.listings) = (0.0, 0.0);
        (settings.distill.rehearsal, settings.distill.declining) = (0.0, 0.0);
        let situations = Situations::new(&facts, settings.distill);
        let mut dealer = Dealer { settings: &settings, chat: Vec::new(), known: 0, unknown: 0 };

        let lessons = (0..50).map(|number| dealer.deal(number, &facts, &situations));
        let of_peru: Vec<_> = lessons.filter(|dealt| dealt[0].row.question == PERU).collect();
        assert!(of_peru.len() > 25);
        for dealt in of_peru {
            assert!(dealt.iter().any(|it| it.row.question == NIUE));
            for Situation { row, is_for_method, .. } in dealt {
                let lies = row.passages.iter().any(|it| it.text.contains("It is Oslo"));
                assert_eq!(lies && row.answers == ["Lima"], is_for_method, "{row:?}");
            }
        }
    }
}
