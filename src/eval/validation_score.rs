//! The one number by which checkpoints and the tuned baselines' settings are chosen.

use crate::config::Settings;
use crate::data::{Context, Row};
use crate::grade::Reply;
use crate::util::stats::mean;

/// The share of right answers, less the cost of the wrong ones where they have a cost. Given a
/// `wrong_share`, rows with wrong passages count for that share and rows with right ones for the rest.
pub(crate) fn validation_score<'a>(
    replies: impl Iterator<Item = (&'a Row, &'a Reply)> + Clone,
    settings: &Settings,
) -> f64 {
    let value = |(_, reply): (&Row, &Reply)| match (reply.correct, reply.abstained) {
        (true, _) => 1.0,
        (false, true) => 0.0,
        (false, false) => -settings.reward.wrong_cost.unwrap_or(0.0),
    };
    let with =
        |context| mean(replies.clone().filter(|(row, _)| row.context == Some(context)).map(value));
    let weighted =
        |share: f64| (1.0 - share) * with(Context::Correct) + share * with(Context::Wrong);
    let weighted =
        settings.wrong_share.map(weighted).filter(|validation_score| validation_score.is_finite());
    weighted.unwrap_or_else(|| mean(replies.map(value)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::fixtures::{reply, row};

    #[test]
    fn it_follows_the_users_share_of_wrong_passages_and_cost() {
        let contexts = [Context::Correct, Context::Correct, Context::Wrong, Context::Wrong];
        let rows = contexts.map(|context| row(0, Some(context)));
        let replies =
            [reply(true), reply(true), reply(false), Reply { abstained: true, ..reply(false) }];
        let mut settings = Settings::default();
        let of = |count, settings: &Settings| {
            validation_score(rows.iter().zip(&replies).take(count), settings)
        };
        assert_eq!(of(4, &settings), 0.5);
        settings.reward.wrong_cost = Some(4.0);
        assert_eq!(of(4, &settings), -0.5);
        settings.wrong_share = Some(0.25);
        assert_eq!((of(4, &settings), of(2, &settings)), (0.25, 1.0));
    }
}
