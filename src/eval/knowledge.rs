//! How much a model knows without passages.

use crate::grade::Reply;
use crate::util::stats::percent;

/// A model that knows a smaller share of the answers has nothing to weigh passages against.
const LEAST_KNOWN: f64 = 0.05;
/// From this share of unread replies on, the figures say more about the format than about the model.
pub(super) const MOST_UNREAD: f64 = 0.3;

/// Counts of a model's replies to the questions alone.
pub(crate) struct Knowledge {
    pub known: usize,
    pub unread: usize,
    pub rows: usize,
}

impl Knowledge {
    pub fn of(replies: &[Reply]) -> Self {
        Self {
            known: replies.iter().filter(|reply| reply.correct).count(),
            unread: replies.iter().filter(|reply| !reply.was_read()).count(),
            rows: replies.len(),
        }
    }

    /// Says how many answers it knows, and when that is too few for training to help.
    pub fn sentence(&self) -> String {
        let Self { known, unread, rows } = *self;
        if rows == 0 {
            return "There are no questions to find out what the model knows.".to_owned();
        }
        if unread as f64 / rows as f64 >= MOST_UNREAD {
            return format!(
                "What the model knows cannot be told: {unread} of its {rows} replies without \
                 passages could not be read."
            );
        }
        let share = known as f64 / rows as f64;
        let count = format!(
            "Without passages, the model knows {known} of {rows} answers ({}).",
            percent(share)
        );
        if share >= LEAST_KNOWN {
            return count;
        }
        format!(
            "{count} That is next to none, as with private facts. The method cannot help here: it \
             teaches a model to weigh passages against what it already knows."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_says_that_nothing_is_known_only_of_replies_that_were_read() {
        let sentence = |known, unread, rows| Knowledge { known, unread, rows }.sentence();
        assert_eq!(
            sentence(114, 0, 300),
            "Without passages, the model knows 114 of 300 answers (38.0%)."
        );
        assert!(sentence(14, 0, 300).contains("cannot help"));
        assert!(!sentence(15, 0, 300).contains("cannot help"));
        assert!(sentence(0, 40, 40).starts_with("What the model knows cannot be told"));
        assert!(!sentence(0, 0, 0).contains("NaN"));
    }
}
