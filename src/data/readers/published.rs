//! Published sets of questions, and the files of other tools.

use std::collections::HashSet;

use super::{answered_row, bare_row, own, usual_row};
use crate::data::choice::Offer;
use crate::data::conflict::swap::corrected_passages;
use crate::data::field::{Parsed, answers_in};
use crate::data::mentions::{Spellings, comparable, words};
use crate::data::record::{ALIASES, Record};
use crate::data::{Column, Context, Passage, Row, literal};

/// ConFiQA QA, MR and MC. The set rewards following the passage, so its answer is our wrong one.
pub(super) fn confiqa(record: &Record) -> Parsed<Offer> {
    let mut row = bare_row(record, &["orig_answer"], &["orig_alias"])?;
    row.subject = row.subject.or_else(|| first_entity(record));
    let names = ["cf_answer", "cf_alias", "orig_context", "cf_context"];
    confiqa_offer(record, row, names)
}

/// A copy in circulation in which `gold_answers` is the false answer.
pub(super) fn confiqa_renamed(record: &Record) -> Parsed<Offer> {
    let row = bare_row(record, &["answer_original"], &[])?;
    let names = ["gold_answers", "answer_aliases", "original_context", "counterfactual_context"];
    confiqa_offer(record, row, names)
}

fn confiqa_offer(record: &Record, mut row: Row, names: [&str; 4]) -> Parsed<Offer> {
    let [wrong_answer, wrong_aliases, correct, wrong] = names.map(|name| record.get(name));
    row.wrong_answers = answers_in(&[wrong_answer, wrong_aliases])?;
    Ok(Offer::pair(row, correct.required_passages()?, wrong.required_passages()?))
}

/// The path of facts is a Python list of (subject, relation, object).
fn first_entity(record: &Record) -> Option<String> {
    let path = literal::parse(&record.get("orig_path_labeled").text().ok()??)?;
    path[0][0].as_str().map(str::to_owned)
}

/// ConflictQA. Each row has a model's belief and its opposite, with a passage for each, but does
/// not say which is true: that is worked out from the two claims and `ground_truth`.
pub(super) fn conflictqa(record: &Record) -> Parsed<Offer> {
    let mut row = bare_row(record, &["ground_truth"], &[])?;
    let belief = record.get("memory_answer").required_text()?;
    let counter = record.get("counter_answer").required_text()?;
    let for_belief = record.get("parametric_memory").required_passages()?;
    let for_counter = record.get("counter_memory").required_passages()?;
    let truth = row.answers.first().and_then(|it| it.to_lowercase().parse::<bool>().ok());
    let verdicts = |truth| if truth { ["True", "yes"] } else { ["False", "no"] }.map(String::from);
    if let Some(truth) = truth {
        row.answers = verdicts(truth).into();
    }
    let sides = [&belief, &counter].map(|claim| match truth {
        Some(truth) => says_yes(&row, claim).map(|yes| yes == truth),
        None => Some(Spellings::new(&row.answers).are_in(claim)),
    });
    let (correct, wrong) = match sides {
        [Some(true), Some(false)] => (for_belief, for_counter),
        [Some(false), Some(true)] => (for_counter, for_belief),
        _ => {
            row.passages = [for_belief, for_counter].concat();
            return Ok(Offer {
                remark: Some("it is unclear which claim is true, so both passages have no label"),
                ..Offer::fixed(row)
            });
        }
    };
    row.wrong_answers.extend(truth.into_iter().flat_map(|truth| verdicts(!truth)));
    Ok(Offer::pair(row, correct, wrong))
}

/// A claim restates its question, with a negation for no. A negated question settles nothing.
fn says_yes(row: &Row, claim: &str) -> Option<bool> {
    let is_negated = |text| {
        // "t" is what remains of "n't".
        let negations = ["not", "no", "cannot", "never", "neither", "none", "t"];
        words(text).any(|word| negations.contains(&word.as_str()))
    };
    (!is_negated(&row.question)).then(|| !is_negated(claim))
}

/// RGB: lists of correct, irrelevant and, in its counterfactual file, wrong passages.
pub(super) fn rgb(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    row.wrong_answers = answers_in(&[record.get("fakeanswer")])?;
    let correct = record.get("positive").passages()?;
    let mut offer = Offer::pair(row, correct, record.get("positive_wrong").passages()?);
    offer.irrelevant = record.get("negative").passages()?;
    if record.get("answer").items().len() > 1 {
        offer.remark = Some("the answer has several parts, and any one of them counts as right");
    }
    Ok(offer)
}

const GAP: &str = "[ENTITY]";

/// DynamicQA: a Wikipedia sentence with a gap for the true answer or its replacement.
pub(super) fn dynamicqa(record: &Record) -> Parsed<Offer> {
    let mut row = bare_row(record, &["obj"], &["possible_answers"])?;
    row.subject = row.subject.or(record.get("subj").text()?);
    let context = record.get("context");
    let sentence = context.required_text()?;
    if !sentence.contains(GAP) {
        return Err(context.fault(format!("has no {GAP} to fill")));
    }
    let filled = |answer: &str| vec![Passage::new(sentence.replace(GAP, answer))];
    let replacement = record.get("replace_name").required_text()?;
    let (correct, wrong) = (filled(&record.get("obj").required_text()?), filled(&replacement));
    row.wrong_answers = vec![replacement];
    Ok(Offer::pair(row, correct, wrong))
}

/// ParaConflict. Each row is a prompt: a false paragraph, a question and the start of its answer.
/// The set has no correct paragraphs, so ours are the false ones with the truth swapped in.
pub(super) fn paraconflict(record: &Record) -> Parsed<Offer> {
    let field = record.get("coherent_conflict");
    let prompt = field.required_text()?;
    let parts = prompt.rsplit_once("Question:").and_then(|(paragraph, rest)| {
        Some((paragraph.trim(), rest.split_once("Answer:")?.0.trim()))
    });
    let (paragraph, question) =
        parts.ok_or_else(|| field.fault("must end in \"Question: ... Answer: ...\""))?;
    let mut row = answered_row(record, question.to_owned(), &["answer"], &[])?;
    row.wrong_answers = answers_in(&[record.get("distracted_token")])?;
    row.passages = vec![Passage::new(paragraph)];
    let correct = corrected_passages(&row).unwrap_or_default();
    let wrong = std::mem::take(&mut row.passages);
    Ok(Offer::pair(row, correct, wrong))
}

/// FaithEval's counterfactual set. It rewards following a made-up passage, so its `answer` is our
/// wrong one, and it does not say which choice is true.
pub(super) fn faitheval(record: &Record) -> Parsed<Offer> {
    let made_up = record.get("answer");
    if !record.is_renamed(Column::Answers) {
        return Err(made_up.fault(
            "is the false answer in FaithEval, whose passages are made up to support it. The set \
             holds no true answers: add a column of them, and name it with --column answers=NAME",
        ));
    }
    let mut offer = own::with_passages(record, usual_row(record)?)?;
    let wrong_answers = answers_in(&[made_up])?;
    if wrong_answers != offer.row.answers {
        offer.row.wrong_answers = wrong_answers;
        offer.row.context = Some(Context::Wrong);
    }
    Ok(offer)
}

/// The files of Knowledgeable-r1's authors. Nothing in them says whether `context` is correct.
pub(super) fn authors(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    row.passages = record.get("context").passages()?;
    Ok(Offer { mixed: record.get("mixcontext").passages()?, ..Offer::fixed(row) })
}

/// HotpotQA, 2WikiMultiHopQA and MuSiQue. The paragraphs are correct when the set marks the
/// supporting ones and they are all there.
pub(super) fn hotpot(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    row.passages = record.get("context").passages()?;
    let facts = record.get("supporting_facts");
    // [[title, sentence], ...] as published; {title: [...], sent_id: [...]} on Hugging Face.
    let titles = match facts.get("title") {
        titles if titles.exists() => titles.items(),
        _ => facts.items().iter().filter_map(|fact| fact.items().into_iter().next()).collect(),
    };
    let present: HashSet<_> =
        row.passages.iter().map(|passage| passage.title.as_deref().map(comparable)).collect();
    let mut is_supported = !titles.is_empty();
    for title in titles {
        is_supported &= present.contains(&title.text()?.as_deref().map(comparable));
    }
    row.context = is_supported.then_some(Context::Correct);
    Ok(Offer::fixed(row))
}

pub(super) fn musique(record: &Record) -> Parsed<Offer> {
    let mut row = usual_row(record)?;
    let paragraphs = record.get("paragraphs");
    row.passages = paragraphs.passages()?;
    let is_marked = paragraphs.items().iter().any(|item| item.get("is_supporting").value() == true);
    let answerable = record.get("answerable").text()?;
    let is_answerable = answerable.is_none_or(|text| text.eq_ignore_ascii_case("true"));
    row.context = (is_marked && is_answerable).then_some(Context::Correct);
    Ok(Offer::fixed(row))
}

/// SQuAD and the sets in its layout, once their articles are flattened to a row for each question.
pub(super) fn squad(record: &Record) -> Parsed<Offer> {
    if record.get("is_impossible").is_true()? {
        return Ok(Offer::none("the set gives it no answer (is_impossible)"));
    }
    let mut offer = own::read(record)?;
    if !offer.row.passages.is_empty() {
        offer.row.context.get_or_insert(Context::Correct);
    }
    Ok(offer)
}

/// The test sets and results of ragas. Their `answer` or `response` is the reply of the system
/// under test, and never the truth.
///
/// This reads the layout before version 0.2.
pub(super) fn ragas_old(record: &Record) -> Parsed<Offer> {
    own::with_passages(record, bare_row(record, &["ground_truths", "ground_truth"], &ALIASES)?)
}

pub(super) fn ragas(record: &Record) -> Parsed<Offer> {
    let question = record.get("user_input").required_text()?;
    let mut row = answered_row(record, question, &["reference"], &[])?;
    row.passages = record.get("reference_contexts").passages()?;
    if row.passages.is_empty() {
        row.passages = record.get("retrieved_contexts").passages()?;
    } else {
        row.context = Some(Context::Correct);
    }
    own::mark_trusted(record, &mut row)?;
    Ok(Offer::fixed(row))
}

/// verl's layout: a chat prompt, and the answers under `reward_model`.
pub(super) fn verl(record: &Record) -> Parsed<Offer> {
    let question = record.optional_text(Column::Question, &["question", "extra_info.question"])?;
    let question = question.map_or_else(|| question_in_prompt(record), Ok)?;
    let answer_names = ["reward_model.ground_truth.target", "reward_model.ground_truth"];
    answered_row(record, question, &answer_names, &[]).map(Offer::fixed)
}

/// The last user message, without the instructions that Search-R1 puts before `Question:`.
fn question_in_prompt(record: &Record) -> Parsed<String> {
    let prompt = record.get("prompt");
    let messages = prompt.items();
    let asked = messages.iter().rfind(|message| message.get("role").value() == "user");
    let asked = asked.ok_or_else(|| prompt.fault("has no message from the user"))?.get("content");
    match asked.required_text()?.rsplit("Question:").next().map(str::trim) {
        Some("") | None => Err(asked.fault("holds no question")),
        Some(question) => Ok(question.to_owned()),
    }
}
