//! The questions and replies that the page lets a reader browse.

use serde_json::{Value, json};

use crate::eval::{Evaluation, Metric, Role, RowClass, Scores};
use crate::grade::{Outcome, Reply};
use crate::report::tables::is_shown;
use crate::report::{Section, excerpt, short_answer};
use crate::util::escape::clip;

/// How many characters a page spends on all passages, and again on all whole replies.
const BUDGET: usize = 6_000_000;
/// A shorter cut of a passage or a reply would tell the reader nothing.
const LEAST_LENGTH: usize = 300;

/// One set's rows with each system's first seed. Several sets share the page's budget.
pub(super) fn browsable(set: &Evaluation, section: &Section, sets: usize) -> Value {
    let summary = &section.summary;
    let systems = set.systems.iter().filter(|system| !system.runs.is_empty());
    let per_row = BUDGET / (sets * set.rows.len()).max(1);
    let per_reply = per_row / set.systems.len().max(1);
    let is_subset = |metric: &Metric| metric.is_subset() && is_shown(summary, *metric);
    let subsets: Vec<Metric> = Metric::every().filter(is_subset).collect();
    let row = |(at, class): (usize, RowClass)| {
        let row = &set.rows[at];
        let replies = systems.clone().map(|system| {
            let is_guess = system.role == Role::QueryOnly && class.answerable && !class.knew;
            reply(system.runs[0].get(at), is_guess, per_reply)
        });
        let within = subsets.iter().filter(|metric| metric.covers(class));
        json!({
            "question": clip(&row.question, 1000),
            "truth": clip(&row.answers.join(" / "), 200),
            "passages": excerpt(row, per_row.max(LEAST_LENGTH)),
            "context": row.context,
            "subsets": within.map(|metric| metric.key()).collect::<Value>(),
            "replies": replies.collect::<Value>(),
        })
    };
    let after = section.leaderboard().subject();
    let before = after.and_then(|after| summary.starting_point(after));
    let place = |system: Option<&Scores>| {
        systems.clone().position(|it| system.is_some_and(|system| system.name == it.name))
    };
    let title = |system: &Scores| match system.role {
        Role::QueryOnly => "Without passages".to_owned(),
        Role::Trained => format!("After training: {}", system.name),
        _ if before.is_some_and(|it| it.name == system.name) => "Before training".to_owned(),
        Role::Rag if summary.main_system().is_none() => "With passages".to_owned(),
        _ => format!("No training: {}", system.name),
    };
    let subset = |metric: &Metric| json!([metric.key(), metric.meaning(), summary.size(*metric)]);
    json!({
        "systems": summary.systems.iter().map(|system| system.name.as_str()).collect::<Value>(),
        "titles": summary.systems.iter().map(title).collect::<Value>(),
        "alone": place(summary.with_role(Role::QueryOnly).next()),
        "before": place(before),
        "after": place(after),
        "subsets": subsets.iter().map(subset).collect::<Value>(),
        "rows": set.row_classes().into_iter().enumerate().map(row).collect::<Value>(),
    })
}

/// How it scored, its answer and, where that adds something and there is room, its whole text.
fn reply(reply: Option<&Reply>, is_guess: bool, room: usize) -> Value {
    let Some(reply) = reply else {
        return json!(["unread", ""]);
    };
    let state = match reply.outcome() {
        Outcome::Right if is_guess => "guessed",
        Outcome::Right => "right",
        Outcome::Fooled => "fooled",
        Outcome::Wrong => "wrong",
        Outcome::Declined => "declined",
        Outcome::Unread => "unread",
    };
    let (answer, text) = (short_answer(reply), reply.text.trim());
    if text == answer || room < LEAST_LENGTH.min(text.len()) {
        json!([state, answer])
    } else {
        json!([state, answer, clip(text, room)])
    }
}
