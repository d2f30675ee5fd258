//! The first screen. It holds the verdict for every stop of the slider, so the page's script only
//! picks one and knows none of the rules.

use serde_json::{Value, json};

use super::palette::Palette;
use super::tiles;
use crate::eval::{
    BreakEven, Costs, Estimate, Headline, Metric, Outcome, Role, Scores, Summary, Yardstick,
    caveats, share_in_words, whole_percents,
};
use crate::report::Section;
use crate::report::metric_tables::is_shown;
use crate::report::table::Cell;
use crate::report::tables::ranking_by;

/// The shares of wrong passages that the reader can choose, in order.
pub(super) struct Stops<'a> {
    yardsticks: Vec<Yardstick<'a>>,
    /// The one that the page opens at: the verdict that the terminal gave.
    first: usize,
}

/// A set whose rows cannot be weighed by a share has one stop, and so no slider.
pub(super) fn stops(section: &Section) -> Stops<'_> {
    let (summary, own) = (&section.summary, section.yardstick());
    let can_slide = summary.can_weigh_by_share() && section.verdict.outcome != Outcome::Unreadable;
    let Some(own_share) = own.share().filter(|_| can_slide) else {
        return Stops { yardsticks: vec![own], first: 0 };
    };
    let others: Vec<f64> = whole_percents().filter(|&share| share != own_share).collect();
    let first = others.partition_point(|&share| share < own_share);
    let mut yardsticks: Vec<_> =
        others.into_iter().map(|share| Yardstick::new(summary, Some(share))).collect();
    yardsticks.insert(first, own);
    Stops { yardsticks, first }
}

pub(super) fn first_screen(section: &Section, stops: &Stops, palette: &Palette) -> Value {
    let summary = &section.summary;
    let is_subject = |system: &&Scores| {
        let mut subjects = stops.yardsticks.iter().filter_map(Yardstick::subject);
        subjects.any(|subject| subject.name == system.name)
    };
    let subjects = summary.systems.iter().filter(is_subject);
    let mut notes = vec![section.knowledge()];
    notes.extend(caveats(summary, section.wrong_share));
    json!({
        "stops": stops.yardsticks.iter().map(|it| stop(it, palette)).collect::<Value>(),
        "first": stops.first,
        "is_of_training": summary.main_system().is_some(),
        "subjects": subjects.filter_map(|it| subject(summary, it)).collect::<Value>(),
        "notes": notes,
    })
}

fn stop(yardstick: &Yardstick, palette: &Palette) -> Value {
    let (summary, subject) = (yardstick.summary, yardstick.subject());
    let lead = subject.and_then(|it| Some(yardstick.lead(it, summary.starting_point(it)?)));
    let ranking = ranking_by(yardstick).map(|table| {
        let lines = table.rows.iter().zip(&yardstick.ranking).map(|(line, system)| {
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
        "share": yardstick.share(),
        "share_in_words": yardstick.share().map(share_in_words),
        "headline": Headline::new(yardstick),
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
        "changes": are_read.then(|| tiles::changes(summary, system, before)),
        "costs": is_trained.then(|| tiles::costs(system, before)),
        "chat": system.costs.as_ref().map(tiles::chat),
    }))
}

/// Every two systems against each other, at each stop and on the subsets that tell most. `None`
/// with one method or none, where the verdict has compared all that matters.
pub(super) fn pairs(summary: &Summary, stops: &Stops) -> Option<Value> {
    let first = &stops.yardsticks[stops.first];
    let methods = first.ranked(Role::Trained).chain(first.ranked(Role::Rival));
    let opening: Vec<&str> = methods.map(|system| system.name.as_str()).take(2).collect();
    if opening.len() < 2 || summary.rows() == 0 {
        return None;
    }
    let systems = &first.ranking;
    let at_stop = |yardstick: &Yardstick| {
        let figures: Vec<_> = systems.iter().map(|system| yardstick.of(system)).collect();
        every_lead(&yardstick.place(), &figures)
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
        "stops": stops.yardsticks.iter().map(at_stop).collect::<Value>(),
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
