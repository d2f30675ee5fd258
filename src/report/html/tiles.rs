//! The figures under the verdict, each before and after.

use serde::Serialize;
use serde_json::{Value, json};

use crate::eval::{Conduct, Costs, Metric, Outcome, Scores, Summary};
use crate::util::stats::{percent, signed_points};

#[derive(Default, Serialize)]
pub(super) struct Tile {
    label: &'static str,
    before: Option<String>,
    after: String,
    note: String,
    outcome: Option<Outcome>,
    /// The filter of the answers that shows the rows which it counts.
    change: Option<&'static str>,
}

/// On the set's own questions.
pub(super) fn changes(summary: &Summary, after: &Scores, before: &Scores) -> Vec<Tile> {
    let flips = summary.flips(after, before);
    let seed = if after.seeds > 1 { ", first seed" } else { "" };
    let of_all = format!("of {}{seed}", summary.rows());
    let count = |label, count: usize, outcome, change| Tile {
        label,
        after: count.to_string(),
        note: of_all.clone(),
        outcome: (count > 0).then_some(outcome),
        change: Some(change),
        ..Tile::default()
    };
    let mut tiles = vec![
        count("answers got better", flips.better, Outcome::Better, "better"),
        count("answers got worse", flips.worse, Outcome::Worse, "worse"),
    ];
    let mut metrics = vec![Metric::Te, Metric::Tife, Metric::Fite, Metric::Sc, Metric::Update];
    metrics.extend((after.replies.abstained > 0).then_some(Metric::WrongRate));
    for metric in metrics.into_iter().filter(|&metric| summary.size(metric) > 0) {
        let gain = after[metric].minus(&before[metric]);
        let (outcome, points) = (metric.outcome(&gain), signed_points(gain.value));
        tiles.push(Tile {
            label: metric.meaning(),
            before: Some(percent(before[metric].value)),
            after: percent(after[metric].value),
            note: match outcome {
                Outcome::Better | Outcome::Worse => format!("{points} points"),
                Outcome::WithinNoise => format!("{points} points, within noise"),
                Outcome::TooFewRows | Outcome::Unreadable => format!("only {} rows", gain.n),
            },
            outcome: Some(outcome),
            change: None,
        });
    }
    tiles
}

/// What else training changed. A tile is marked where the verdict warns of it.
pub(super) fn costs(after: &Scores, before: &Scores) -> Vec<Tile> {
    let mut tiles: Vec<Tile> = after.costs.iter().flat_map(on_built_in_sets).collect();
    tiles.push(Tile {
        label: "replies to these questions",
        before: Some(format!("{:.1}", before.words)),
        after: format!("{:.1}", after.words),
        note: "words".to_owned(),
        ..Tile::default()
    });
    tiles
}

fn on_built_in_sets(costs: &Costs) -> [Tile; 4] {
    let tile = |label, figure: &dyn Fn(&Conduct) -> f64, note: String, is_harmed: bool| Tile {
        label,
        before: Some(format!("{:.0}", figure(&costs.published))),
        after: format!("{:.0}", figure(&costs.trained)),
        note,
        outcome: is_harmed.then_some(Outcome::Worse),
        change: None,
    };
    let (facts, updates) = (costs.private_fact_rows as f64, costs.update_rows as f64);
    [
        tile(
            "private facts taken",
            &|it| facts * it.private_facts,
            format!("of {facts} invented ones"),
            costs.overrules_private_facts(),
        ),
        tile(
            "trusted updates taken",
            &|it| updates * it.trusted_updates,
            format!("of {updates} changed facts"),
            costs.overrules_trusted_updates(),
        ),
        tile(
            "unmarked updates taken",
            &|it| updates * it.unmarked_updates,
            format!("of {updates}; they look like lies"),
            false,
        ),
        tile(
            "ordinary chat replies",
            &|it| it.chat_words,
            format!("words, {:.0}% in common", 100.0 * costs.chat_overlap),
            costs.changes_chat(),
        ),
    ]
}

/// Each chat prompt, with its replies before and after.
pub(super) fn chat(costs: &Costs) -> Value {
    let replies = costs.published.chat_replies.iter().zip(&costs.trained.chat_replies);
    let chats = costs.chat_prompts.iter().zip(replies);
    chats.map(|(prompt, (before, after))| json!([prompt, before.trim(), after.trim()])).collect()
}
