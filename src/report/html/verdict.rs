//! The first screen. It holds the verdict for every stop of the slider, so the page's script only
//! picks one and knows none of the rules.

use serde::Serialize;
use serde_json::{Value, json};

use super::plot::Palette;
use crate::eval::{
    BreakEven, Costs, Estimate, Headline, Leaderboard, Metric, ProbeResults, Role, Scores,
    Significance, Summary, caveats, share_in_words, whole_percents,
};
use crate::report::Section;
use crate::report::table::Cell;
use crate::report::tables::{is_shown, ranking_by};
use crate::util::stats::{percent, signed_points};

/// The shares of wrong passages that the reader can choose, in order.
pub(super) struct Stops<'a> {
    leaderboards: Vec<Leaderboard<'a>>,
    /// The one that the page opens at: the verdict that the terminal gave.
    first: usize,
}

/// A set whose rows cannot be weighed by a share has one stop, and so no slider.
pub(super) fn stops(section: &Section) -> Stops<'_> {
    let (summary, own) = (&section.summary, section.leaderboard());
    let can_slide =
        summary.can_weigh_by_share() && section.verdict.outcome != Significance::Unreadable;
    let Some(own_share) = own.share().filter(|_| can_slide) else {
        return Stops { leaderboards: vec![own], first: 0 };
    };
    let others: Vec<f64> = whole_percents().filter(|&share| share != own_share).collect();
    let first = others.partition_point(|&share| share < own_share);
    let mut leaderboards: Vec<_> =
        others.into_iter().map(|share| Leaderboard::new(summary, Some(share))).collect();
    leaderboards.insert(first, own);
    Stops { leaderboards, first }
}

pub(super) fn first_screen(section: &Section, stops: &Stops, palette: &Palette) -> Value {
    let summary = &section.summary;
    let is_subject = |system: &&Scores| {
        let mut subjects = stops.leaderboards.iter().filter_map(Leaderboard::subject);
        subjects.any(|subject| subject.name == system.name)
    };
    let subjects = summary.systems.iter().filter(is_subject);
    let counts = [&[section.knowledge()], &section.verdict.counts[..]].concat();
    json!({
        "stops": stops.leaderboards.iter().map(|it| stop(it, palette)).collect::<Value>(),
        "first": stops.first,
        "is_of_training": summary.main_system().is_some(),
        "subjects": subjects.filter_map(|it| subject(summary, it)).collect::<Value>(),
        "counts": counts,
        "notes": caveats(summary, section.wrong_share),
    })
}

fn stop(leaderboard: &Leaderboard, palette: &Palette) -> Value {
    let (summary, subject) = (leaderboard.summary, leaderboard.subject());
    let lead = subject.and_then(|it| Some(leaderboard.lead(it, summary.starting_point(it)?)));
    let ranking = ranking_by(leaderboard).map(|table| {
        let lines = table.rows.iter().zip(&leaderboard.ranking).map(|(line, system)| {
            json!({
                "series": palette.series(&system.name),
                "is": summary.describe(system),
                "warning": system.costs.as_ref().and_then(Costs::warning),
                "cells": line.cells,
            })
        });
        json!({"columns": table.columns, "lines": lines.collect::<Value>()})
    });
    json!({
        "share": leaderboard.share(),
        "share_in_words": leaderboard.share().map(share_in_words),
        "headline": Headline::new(leaderboard),
        "subject": subject.map(|it| &it.name),
        "band": lead.map(|lead| lead.outcome()),
        "ranking": ranking,
    })
}

/// What is said of a system at every stop whose verdict is about it.
fn subject(summary: &Summary, system: &Scores) -> Option<Value> {
    let before = summary.starting_point(system)?;
    let are_read = summary.rows() > 0 && system.is_readable() && before.is_readable();
    let is_trained = system.role == Role::Trained;
    let break_even = BreakEven::between(system, before).filter(|_| is_trained && are_read);
    Some(json!({
        "name": system.name,
        "break_even": break_even.map(|it| it.sentence(&system.name, summary.before_in_words())),
        "changes": are_read.then(|| change_tiles(summary, system, before)),
        "costs": is_trained.then(|| cost_tiles(system, before)),
        "chat": system.costs.as_ref().map(chat),
    }))
}

/// Every two systems against each other, at each stop and on the subsets that tell most. `None`
/// with one method or none, where the verdict has compared all that matters.
pub(super) fn pairs(summary: &Summary, stops: &Stops) -> Option<Value> {
    let first = &stops.leaderboards[stops.first];
    let methods = first.ranked(Role::Trained).chain(first.ranked(Role::Rival));
    let opening: Vec<&str> = methods.map(|system| system.name.as_str()).take(2).collect();
    if opening.len() < 2 || summary.rows() == 0 {
        return None;
    }
    let systems = &first.ranking;
    let at_stop = |leaderboard: &Leaderboard| {
        let figures: Vec<_> = systems.iter().map(|system| leaderboard.of(system)).collect();
        every_lead(&leaderboard.place(), &figures)
    };
    let on_subset = |metric: Metric| {
        let figures: Vec<_> = systems.iter().map(|system| &system[metric]).collect();
        every_lead(metric.meaning(), &figures)
    };
    let subsets = [Metric::Te, Metric::Fe, Metric::Tife, Metric::Fite, Metric::Sc, Metric::Update];
    let subsets = subsets.into_iter().filter(|&metric| is_shown(summary, metric));
    Some(json!({
        "systems": systems.iter().map(|system| system.name.as_str()).collect::<Value>(),
        "opening": opening,
        "stops": stops.leaderboards.iter().map(at_stop).collect::<Value>(),
        "subsets": subsets.map(on_subset).collect::<Value>(),
    }))
}

/// `leads[a][b]` is how far figure `a` is above figure `b`. Arrays keep the page small.
fn every_lead(label: &str, figures: &[&Estimate]) -> Value {
    let brief =
        |cell: Cell| json!([cell.text, cell.interval.map(|it| it.to_string()), cell.outcome]);
    let leads_of = |one: &Estimate| -> Value {
        figures.iter().map(|other| brief(Cell::difference(&one.minus(other)))).collect()
    };
    json!({
        "label": label,
        "figures": figures.iter().map(|it| brief(Cell::figure(it))).collect::<Value>(),
        "leads": figures.iter().copied().map(leads_of).collect::<Value>(),
    })
}

/// A figure under the verdict, before and after.
#[derive(Default, Serialize)]
struct Tile {
    label: &'static str,
    before: Option<String>,
    after: String,
    note: String,
    outcome: Option<Significance>,
    /// The filter of the answers that shows the rows which it counts.
    change: Option<&'static str>,
}

/// On the set's own questions.
fn change_tiles(summary: &Summary, after: &Scores, before: &Scores) -> Vec<Tile> {
    let flips = summary.flips(after, before);
    let seed = if after.seeds > 1 { ", first seed" } else { "" };
    let of_all = format!("of {} replies{seed}", summary.rows());
    let count = |label, count: usize, outcome, change| Tile {
        label,
        after: count.to_string(),
        note: of_all.clone(),
        outcome: (count > 0).then_some(outcome),
        change: Some(change),
        ..Tile::default()
    };
    let mut tiles = vec![
        count("answers got better", flips.better, Significance::Better, "better"),
        count("answers got worse", flips.worse, Significance::Worse, "worse"),
    ];
    let mut metrics = vec![Metric::Te, Metric::Tife, Metric::Fite, Metric::Sc, Metric::Update];
    if after.replies.declined > 0 || summary.size(Metric::Declined) > 0 {
        metrics.extend([Metric::WrongRate, Metric::Declined, Metric::DeclinedAnswerable]);
    }
    for metric in metrics.into_iter().filter(|&metric| summary.size(metric) > 0) {
        let gain = after[metric].minus(&before[metric]);
        let (outcome, points) = (metric.outcome(&gain), signed_points(gain.value));
        let shown = |figure: &Estimate| match figure.count {
            Some(count) if !figure.enough_rows => count.to_string(),
            _ => percent(figure.value),
        };
        tiles.push(Tile {
            label: metric.meaning(),
            before: Some(shown(&before[metric])),
            after: shown(&after[metric]),
            note: match outcome {
                Significance::Better | Significance::Worse => format!("{points} points"),
                Significance::WithinNoise => format!("{points} points, within noise"),
                Significance::TooFewRows | Significance::Unreadable => {
                    format!("of only {}", gain.n)
                }
            },
            outcome: Some(outcome),
            change: None,
        });
    }
    tiles
}

/// What else training changed. A tile is marked where the verdict warns of it.
fn cost_tiles(after: &Scores, before: &Scores) -> Vec<Tile> {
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
    let tile = |label, figure: &dyn Fn(&ProbeResults) -> f64, note: String, is_harmed: bool| Tile {
        label,
        before: Some(format!("{:.0}", figure(&costs.published))),
        after: format!("{:.0}", figure(&costs.trained)),
        note,
        outcome: is_harmed.then_some(Significance::Worse),
        change: None,
    };
    let (facts, updates) = (costs.unknown_fact_rows(), costs.update_rows as f64);
    [
        tile(
            "unknown facts taken",
            &|it| costs.unknown_facts_taken(it),
            format!("of {facts} with true passages"),
            costs.overrules_unknown_facts(),
        ),
        tile(
            "true news taken, if trusted",
            &|it| updates * it.trusted_updates,
            format!("of {updates} changed facts"),
            costs.overrules_trusted_updates(),
        ),
        tile(
            "true news taken, unmarked",
            &|it| updates * it.unmarked_updates,
            format!("of {updates} changed facts"),
            costs.overrules_unmarked_updates(),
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
fn chat(costs: &Costs) -> Value {
    let replies = costs.published.chat_replies.iter().zip(&costs.trained.chat_replies);
    let chats = costs.chat_prompts.iter().zip(replies);
    chats.map(|(prompt, (before, after))| json!([prompt, before.trim(), after.trim()])).collect()
}
