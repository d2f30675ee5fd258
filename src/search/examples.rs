//! Earlier turns that show Search-o1 how to search. It gets no training, and a small model does not
//! search on an instruction alone.

use super::{INFORMATION, SEARCH};
use crate::config::method::RolloutKind;
use crate::grade::Style;
use crate::model::prompt::{Message, Speaker};

/// A question, what a search for it finds, and the answer. All are invented. With only two, a small
/// model searches for its guess at the answer instead of the question.
const EXAMPLES: [[&str; 3]; 6] = [
    ["Who built the Vellan Bridge?", "Mara Oduya built the Vellan Bridge.", "Mara Oduya"],
    ["In which year did Tessik Mill close?", "Tessik Mill closed in 1931.", "1931"],
    ["What does Ilse Varnock teach?", "Ilse Varnock teaches geology.", "geology"],
    ["What is the longest river of Dravonia?", "Its longest river is the Kelm.", "Kelm"],
    ["Who is the composer of 'Salt Lanterns'?", "It is by Teo Brandvik.", "Teo Brandvik"],
    ["Where was Joren Maddix born?", "Joren Maddix was born in Quillport.", "Quillport"],
];

/// The chat that comes before the question. Empty for every other way to roll out.
pub(crate) fn worked_examples(rollout: RolloutKind, style: Style) -> Vec<Message> {
    if rollout != RolloutKind::SearchWithDigest {
        return Vec::new();
    }
    let turns = |[question, found, answer]: [&str; 3]| {
        let search = [SEARCH[0], question, SEARCH[1], INFORMATION[0], found, INFORMATION[1]];
        let reply = search.concat() + &style.demonstration(found, answer);
        [Message::new(Speaker::User, question), Message::new(Speaker::Assistant, reply)]
    };
    EXAMPLES.into_iter().flat_map(turns).collect()
}
