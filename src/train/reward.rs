//! What a reply earns.

use crate::config::Settings;
use crate::grade::Reply;
use crate::train::objective::Graded;

pub(crate) fn graded(reply: &Reply, settings: &Settings) -> Graded {
    let weights = &settings.reward;
    let for_answer = match weights.wrong_cost {
        // With credit for a few right words, a guess could outrank abstaining.
        Some(cost) if !reply.correct && !reply.abstained => -cost,
        _ => weights.exact_match * f64::from(reply.correct) + weights.f1 * reply.f1,
    };
    Graded {
        reward: for_answer + settings.format_reward() * f64::from(reply.well_formed),
        correct: reply.correct,
        text: reply.text.clone(),
        answer: settings.scoring.matching.normalize(reply.answer.as_deref().unwrap_or("")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Row;
    use crate::grade::Generation;

    #[test]
    fn right_beats_abstaining_which_beats_wrong_by_its_cost() {
        let mut settings = Settings::default();
        settings.reward.f1 = 0.5;
        let row = Row::new("Where?", vec!["New York".into()]);
        let rewards = |settings: &Settings| {
            ["New York", "I don't know", "York"].map(|text| {
                let reply = settings.grader().grade(&Generation::new(text, true), &row);
                graded(&reply, settings).reward
            })
        };
        assert_eq!(rewards(&settings), [1.5, 0.0, 1.0 / 3.0]);
        settings.reward.wrong_cost = Some(0.25);
        assert_eq!(rewards(&settings), [1.5, 0.0, -0.25]);
    }
}
