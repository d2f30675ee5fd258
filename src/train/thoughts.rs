//! The replies that the warm-up teaches in the reasoning style. Their thoughts are the model's own:
//! a thought of ours that only names the answer would teach it to copy the passage.

use super::validation::replies;
use crate::Result;
use crate::config::Settings;
use crate::config::method::Cue;
use crate::data::Row;
use crate::grade::{Generation, Matching, Reply, Style, first_mention};
use crate::model::ChatModel;
use crate::model::local::Local;

/// For each row, a right reply in the format, if the model has one. Where it does not keep the
/// format, what it says when simply asked becomes the thought.
pub(super) fn own_replies(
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
    let prose = reply.answer.as_deref().filter(|_| reply.correct)?;
    let mention = first_mention(prose, &row.answers)?;
    let text =
        Style::Reasoning.demonstration(&prose[..mention.sentence.end], &prose[mention.answer]);
    let graded = settings.grader().grade(&Generation::new(text, true), row);
    (graded.correct && graded.well_formed).then_some(graded.text)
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
