//! Supervised steps before training, for what a method must be able to sample and the model never
//! says. The warm-up teaches the reply's format, and compared methods share it. Priming teaches one
//! method's own words: a search call, or "I don't know".

use kr1_engine::{Policy, Sequence};

use super::lesson::{Lesson, Question, gold_answer};
use super::schedule::shuffled;
use super::sft::{self, Example};
use super::validation::replies;
use crate::Result;
use crate::config::method::Cue;
use crate::config::{Settings, WarmupSettings, When};
use crate::data::{Context, Row};
use crate::eval::Knowledge;
use crate::grade::calibration::total;
use crate::grade::{ABSTENTION, Generation, Matching, Reply, Style, first_mention};
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::rollout::Rollout;
use crate::run::RunWriter;
use crate::util::console::{Progress, note};
use crate::util::stats::mean;

const FORMAT_TRIAL_ROWS: usize = 8;
const KNOWLEDGE_TRIAL_ROWS: usize = 64;
const MAX_ROUNDS: usize = 6;
/// Below this share of well-formed replies, rewards would mostly measure the format.
const LEAST_WELL_FORMED: f64 = 0.75;
/// Below this share of rows, right replies are likely luck, and too few to teach a format.
const LEAST_WITH_THOUGHT: f64 = 0.25;
/// A group of samples then holds the phrase more often than not. More would teach giving up.
const ENOUGH_ABSTENTION: f64 = 0.1;
/// Most samples then search, and the rewards can show whether that pays.
const ENOUGH_SEARCHING: f64 = 0.6;
/// The rounds' worth of questions that priming uses. Further rounds go through them again.
const ROUNDS_OF_QUESTIONS: usize = 2;
const CUES: [Cue; 2] = [Cue::Parametric, Cue::Contextual];

/// Returns whether it warmed the model up. Rounds are short, and stop once the format is kept:
/// each step also teaches copying the passage, until no sample ever dares to differ from it.
pub(super) fn prepare(model: &mut ChatModel, rows: &[Row], settings: &Settings) -> Result<bool> {
    let rows: Vec<&Row> = shuffled(rows.iter().collect(), "warm-up", &[settings.seed]);
    // The trials take rows from the back, and the warm-up from the front.
    let trial: Vec<Row> = rows.iter().rev().take(KNOWLEDGE_TRIAL_ROWS).copied().cloned().collect();

    let mut rounds = 0;
    while needs_round(model, &trial, rounds, settings)? {
        note(&format!(
            "Warming up: {} supervised steps teach it the format.",
            settings.warmup.steps
        ));
        warm_up(model, &rows, rounds, settings)?;
        rounds += 1;
    }
    // Balancing the rows has already said what the model knows.
    if settings.balances_rows() {
        return Ok(rounds > 0);
    }
    let replies = replies(
        &mut Local::new(model),
        "Finding what it knows",
        &trial,
        Cue::Parametric,
        settings,
    )?;
    note(&format!(
        "On a sample of the training rows: {}",
        Knowledge::of(&trial, &replies).sentence()
    ));
    Ok(rounds > 0)
}

fn needs_round(
    model: &mut ChatModel,
    trial: &[Row],
    rounds: usize,
    settings: &Settings,
) -> Result<bool> {
    Ok(match settings.warmup.when {
        When::Always => rounds == 0,
        When::Never => false,
        When::Auto if settings.prompt.style == Style::Natural => false,
        When::Auto => !keeps_format(model, trial, settings)? && rounds < MAX_ROUNDS,
    })
}

fn keeps_format(model: &mut ChatModel, trial: &[Row], settings: &Settings) -> Result<bool> {
    let few = &trial[..trial.len().min(FORMAT_TRIAL_ROWS)];
    let mut ask = |cue| replies(&mut Local::new(model), "Trying the format", few, cue, settings);
    let replies = [ask(Cue::Parametric)?, ask(Cue::Contextual)?].concat();
    let kept = replies.iter().filter(|reply| reply.well_formed).count();
    note(&format!(
        "The model kept the answer format in {kept} of {} trial replies.",
        replies.len()
    ));
    Ok(kept as f64 >= LEAST_WELL_FORMED * replies.len() as f64)
}

/// The true answer beside a wrong passage would teach the very thing that training is to show.
fn has_sound_passages(row: &Row) -> bool {
    matches!(row.context, None | Some(Context::Correct))
}

/// One round. Rounds go through the rows in order, those with sound passages first.
pub(crate) fn warm_up(
    model: &mut ChatModel,
    rows: &[&Row],
    round: usize,
    settings: &Settings,
) -> Result<()> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| !has_sound_passages(row));
    let (steps, per_step) = (settings.warmup.steps, settings.warmup.rows);
    let first = round * steps * per_step % rows.len();
    rows.rotate_left(first);
    rows.truncate(steps * per_step);
    let rows: Vec<Row> = rows.into_iter().cloned().collect();
    let examples = examples(model, &rows, settings)?;
    let mut examples = examples.iter().cycle();
    teach(model, steps, settings, |_, _| {
        Ok(Some(examples.by_ref().take(per_step).flatten().cloned().collect()))
    })
}

/// Takes up to `steps` supervised steps, each on the batch that `next` gives, until that is `None`.
fn teach(
    model: &mut ChatModel,
    steps: usize,
    settings: &Settings,
    mut next: impl FnMut(&mut ChatModel, usize) -> Result<Option<Vec<Example>>>,
) -> Result<()> {
    let adamw = settings.adamw(settings.warmup_learning_rate());
    let mut progress = Progress::new("Warming up", steps);
    for step in 0..steps {
        let Some(batch) = next(model, step)? else { break };
        let loss = sft::backward(&mut model.engine, &Vec::from_iter(&batch), 1.0)?;
        model.engine.update(&adamw)?;
        progress.advance(1, &format!("(loss {loss:.3})"));
    }
    Ok(model.engine.reset_optimizer()?)
}

/// The examples of each row that has any.
fn examples(model: &mut ChatModel, rows: &[Row], settings: &Settings) -> Result<Vec<Vec<Example>>> {
    let questions = Question::of_rows(model, rows, settings)?;
    let mut all = Vec::new();
    for (question, [alone, with_passages]) in questions.iter().zip(taught(model, rows, settings)?) {
        let with_passages = with_passages.filter(|_| has_sound_passages(&question.row));
        let mut examples = Vec::new();
        for (cue, reply) in [(Cue::Contextual, with_passages), (Cue::Parametric, alone)] {
            if let Some(reply) = reply {
                examples.push(Example::new(&model.chat, question.prompt(cue), &reply)?);
            }
        }
        all.push(examples);
    }
    all.retain(|examples| !examples.is_empty());
    Ok(all)
}

/// For each row, the reply to teach without its passages, and the one to teach with them.
fn taught(
    model: &mut ChatModel,
    rows: &[Row],
    settings: &Settings,
) -> Result<Vec<[Option<String>; 2]>> {
    let style = settings.prompt.style;
    if style == Style::Reasoning {
        let alone = own_replies(model, rows, Cue::Parametric, settings)?;
        let with_passages = own_replies(model, rows, Cue::Contextual, settings)?;
        // A thought that owes nothing to the passages teaches no copying.
        let pair = |(alone, read): (Option<String>, _)| [alone.clone(), alone.or(read)];
        let own: Vec<_> = alone.into_iter().zip(with_passages).map(pair).collect();
        let with_thought = own.iter().filter(|[_, read]| read.is_some()).count();
        if with_thought as f64 >= LEAST_WITH_THOUGHT * rows.len() as f64 {
            return Ok(own);
        }
        note("warning: few of its replies were right, so its thoughts will only name the answer");
    }
    Ok(rows.iter().map(|row| [(); 2].map(|()| Some(style.stating(gold_answer(row))))).collect())
}

/// For each row, a right reply in the format, if the model has one. Where it does not keep the
/// format, what it says when simply asked becomes the thought: a thought of ours that only names
/// the answer would teach it to copy the passage.
fn own_replies(
    model: &mut ChatModel,
    rows: &[Row],
    cue: Cue,
    settings: &Settings,
) -> Result<Vec<Option<String>>> {
    let mut ask = |rows: &[Row], settings: &Settings| {
        replies(&mut Local::new(model), "Collecting its thoughts", rows, cue, settings)
    };
    let if_sound = |reply: Reply| (reply.correct && reply.well_formed).then_some(reply.text);
    let mut found: Vec<_> = ask(rows, settings)?.into_iter().map(if_sound).collect();

    let lacking: Vec<usize> = (0..rows.len()).filter(|&at| found[at].is_none()).collect();
    let asked: Vec<Row> = lacking.iter().map(|&at| rows[at].clone()).collect();
    for (at, reply) in lacking.into_iter().zip(ask(&asked, &simply_asked(settings))?) {
        let Some(text) = as_thought(&reply, &rows[at], settings) else { continue };
        // A longer reply would be cut off before its answer whenever it is sampled.
        if model.chat.encode_reply(&text)?.len() <= settings.answer_tokens() {
            found[at] = Some(text);
        }
    }
    Ok(found)
}

fn simply_asked(settings: &Settings) -> Settings {
    let mut natural = settings.clone();
    (natural.prompt.style, natural.prompt.instruction) = (Style::Natural, None);
    natural.scoring.matching = Matching::Contains;
    // The tags and the answer need room too.
    let tokens = Style::Natural.usual_tokens().min(settings.answer_tokens().div_ceil(2));
    natural.sampling.max_tokens = Some(tokens);
    natural
}

/// A right reply in sentences, up to the one with the answer, as the thought before that answer.
fn as_thought(reply: &Reply, row: &Row, settings: &Settings) -> Option<String> {
    // A stray tag would be taught with the thought.
    let prose = reply.answer.as_deref().filter(|it| reply.correct && !it.contains('<'))?;
    let mention = first_mention(prose, &row.answers)?;
    let text =
        Style::Reasoning.demonstration(&prose[..mention.sentence.end], &prose[mention.answer]);
    let graded = settings.grader().grade(&Generation::new(text, true), row);
    (graded.correct && graded.well_formed).then_some(graded.text)
}

/// How many of the run's first lessons priming uses, however few steps the run has.
pub(super) fn lessons_to_prime(settings: &Settings) -> usize {
    let WarmupSettings { steps, rows, .. } = settings.warmup;
    let searches = !settings.recipe().rollout.is_one_turn();
    // Balanced rows come with examples of declining.
    let abstains = settings.reward.wrong_cost.is_some() && !settings.teaches_declining();
    if searches || abstains { ROUNDS_OF_QUESTIONS * steps * rows } else { 0 }
}

pub(super) fn prime(
    model: &mut ChatModel,
    rollout: &dyn Rollout,
    lessons: &[Lesson],
    writer: &RunWriter,
) -> Result<()> {
    let settings = &writer.run.settings;
    let count = lessons_to_prime(settings);
    if writer.run.has_supervised_start() || settings.train.steps == 0 || count == 0 {
        return Ok(());
    }
    let questions: Vec<&Question> =
        lessons.iter().take(count).flat_map(|it| &it.questions).collect();
    match (settings.warmup.when, settings.reward.wrong_cost) {
        (When::Never, Some(_)) => note(&format!(
            "warning: with no warm-up the model may never say {ABSTENTION:?}; ask for it in prompt.instruction"
        )),
        (When::Never, None) => {}
        (_, Some(_)) => teach_abstaining(model, &questions, settings)?,
        (_, None) => teach_searching(model, rollout, &questions, settings)?,
    }
    writer.save_supervised_start(&model.engine)
}

fn teach_searching(
    model: &mut ChatModel,
    rollout: &dyn Rollout,
    questions: &[&Question],
    settings: &Settings,
) -> Result<()> {
    let WarmupSettings { steps, rows, .. } = settings.warmup;
    note("Warming up: supervised steps teach it to search.");
    let mut questions = questions.iter().cycle();
    teach(model, MAX_ROUNDS * steps, settings, |model, step| {
        let (mut examples, mut calls) = (Vec::new(), Vec::new());
        for question in questions.by_ref().take(rows) {
            let reply = settings.prompt.style.stating(gold_answer(&question.row));
            let Some(episode) = rollout.demonstration(&question.row.question, &reply)? else {
                continue;
            };
            let first_turn = examples.len();
            for (prompt, said) in episode.in_context(question.prompt(Cue::Parametric)) {
                examples.push(Example { prompt, reply: said.tokens.clone(), weights: None });
            }
            calls.push(examples[first_turn].clone());
        }
        let is_learnt = step >= steps && chance_of(model, &calls)? >= ENOUGH_SEARCHING;
        Ok((!is_learnt).then_some(examples))
    })
}

/// Teaches the phrase in place of the model's wrong replies, and its right ones as they are, so
/// that it learns nothing else.
fn teach_abstaining(
    model: &mut ChatModel,
    questions: &[&Question],
    settings: &Settings,
) -> Result<()> {
    let rows: Vec<Row> = questions.iter().map(|question| question.row.clone()).collect();
    let mut ask =
        |cue| replies(&mut Local::new(model), "Finding where it errs", &rows, cue, settings);
    let (alone, with_passages) = (ask(Cue::Parametric)?, ask(Cue::Contextual)?);
    if alone.iter().chain(&with_passages).all(|reply| reply.correct) {
        note(
            "warning: the model gave no wrong answer in its trial, so nothing teaches it to abstain",
        );
        return Ok(());
    }
    note(&format!("Warming up: supervised steps teach it to say {ABSTENTION:?}."));
    let phrase = settings.prompt.style.demonstration("", ABSTENTION);
    let mut asked = questions.iter().zip(alone.iter().zip(&with_passages)).cycle();
    teach(model, MAX_ROUNDS * settings.warmup.steps, settings, |model, _| {
        let (mut right, mut abstentions) = (Vec::new(), Vec::new());
        for (question, (alone, with_passages)) in asked.by_ref().take(settings.warmup.rows) {
            for (cue, reply) in CUES.into_iter().zip([alone, with_passages]) {
                let (list, text) = if reply.correct {
                    (&mut right, &reply.text)
                } else {
                    (&mut abstentions, &phrase)
                };
                list.push(Example::new(&model.chat, question.prompt(cue), text)?);
            }
        }
        let is_learnt = chance_of(model, &abstentions)? >= ENOUGH_ABSTENTION;
        Ok((!is_learnt).then(|| [right, abstentions].concat()))
    })
}

/// The mean probability of the replies. Not a number when there are none.
fn chance_of(model: &mut ChatModel, examples: &[Example]) -> Result<f64> {
    let sequences: Vec<Sequence> = examples.iter().map(Example::sequence).collect();
    let scores = model.engine.score(&sequences, 1.0, Policy::Current)?;
    let chance = mean(scores.iter().map(|log_probs| total(log_probs).exp()));
    Ok(model.engine.ranks().reduce(chance, |first, _| first)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_right_reply_becomes_a_thought_and_it_ends_with_the_answers_sentence() {
        let mut settings = Settings::default();
        settings.prompt.style = Style::Reasoning;
        let mut row = Row::new("What is the capital of Togo?", vec!["Lomé".into(), "Lome".into()]);
        row.wrong_answers = vec!["Oslo".into()];
        let thought = |text: &str| {
            let reply = simply_asked(&settings).grader().grade(&Generation::new(text, true), &row);
            as_thought(&reply, &row, &settings)
        };
        assert_eq!(
            thought("Togo is in Africa. Its capital is Lome. That city has").unwrap(),
            "<think>Togo is in Africa. Its capital is Lome.</think>\n<answer>Lome</answer>"
        );
        for text in ["It is Accra.", "It is not Lome.", "Lome. It is Oslo.", "<answer>It is Lome"] {
            assert_eq!(thought(text), None, "{text}");
        }
    }
}
