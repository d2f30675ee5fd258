//! What a sampled answer earns.

use std::ops::Range;

use kr1_engine::Completion;

use super::objective::Graded;
use super::reward_command::RewardProgram;
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::data::sentences::sentences;
use crate::grade::{Generation, Grader, Reply, first_mention};
use crate::model::Chat;
use crate::model::rollout::Episode;

/// A user's own reward, in place of the `[reward]` weights.
pub(crate) type RewardFunction = dyn Fn(&Row, &Reply) -> f64 + Send + Sync;

/// The benchmarks have no text to grade, and draw their rewards at random.
pub(crate) trait Grade {
    /// May cut the episode short, to the part that earned its reward.
    fn grade(&mut self, row: &Row, episode: &mut Episode) -> Result<Graded>;
}

pub(crate) struct RowGrader<'a> {
    pub chat: &'a Chat,
    pub settings: &'a Settings,
    pub reward: Option<&'a RewardFunction>,
    pub program: Option<&'a RewardProgram<'a>>,
}

impl Grade for RowGrader<'_> {
    fn grade(&mut self, row: &Row, episode: &mut Episode) -> Result<Graded> {
        let reply = self.settings.grader().grade(&episode.decode(self.chat)?, row);
        let only_answers_earn =
            self.reward.is_none() && self.program.is_none() && self.settings.reward.f1 == 0.0;
        let mut graded = graded(&reply, self.settings);
        if self.settings.balances_rows() && only_answers_earn {
            let answer = deciding_answer(&reply, row, self.settings.grader());
            graded.lead_in = self.cut_after(answer, &mut episode.turns[0].said)?;
        }
        if let Some(reward) = self.reward {
            graded.reward = reward(row, &reply);
        }
        if let Some(program) = self.program {
            graded.reward = program.reward(row, &reply)?;
        }
        Ok(graded)
    }
}

impl RowGrader<'_> {
    /// Drops the tokens after the answer, and returns how many come before it.
    fn cut_after(&self, answer: Range<usize>, said: &mut Completion) -> Result<usize> {
        let length = self.tokens_to_spell(answer.end, &said.tokens)?;
        said.tokens.truncate(length);
        said.log_probs.truncate(length);
        if answer.is_empty() {
            return Ok(length);
        }
        Ok(self.tokens_to_spell(answer.start + 1, &said.tokens)?.saturating_sub(1))
    }

    /// How many of the tokens it takes to spell so many bytes.
    fn tokens_to_spell(&self, bytes: usize, tokens: &[u32]) -> Result<usize> {
        for length in 1..tokens.len() {
            if self.chat.decode(&tokens[..length])?.trim_start().len() >= bytes {
                return Ok(length);
            }
        }
        Ok(tokens.len())
    }
}

/// Where a reply gives the answer that settles its grade. If it names no answer of the row, this is
/// the empty place after its first sentence. What follows has earned nothing. Were it reinforced
/// too, replies would drift in length and come to repeat themselves.
fn deciding_answer(reply: &Reply, row: &Row, grader: Grader) -> Range<usize> {
    let text = reply.text.trim();
    let answers = if reply.correct { &row.answers } else { &row.wrong_answers };
    let named = first_mention(text, answers).map(|mention| mention.answer);
    let sentence_end = sentences(text).first().map(|sentence| sentence.trim_end().len());
    let grades_alike = |bytes: &Range<usize>| {
        let start = grader.grade(&Generation::new(&text[..bytes.end], true), row);
        (start.correct, start.abstained) == (reply.correct, reply.abstained)
    };
    let mut candidates = named.into_iter().chain(sentence_end.map(|end| end..end));
    candidates.find(grades_alike).unwrap_or(text.len()..text.len())
}

fn graded(reply: &Reply, settings: &Settings) -> Graded {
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
        lead_in: 0,
        answer: settings.scoring.matching.normalize(reply.answer.as_deref().unwrap_or("")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_learnt_from_only_as_far_as_its_grade_is_settled() {
        let row = Row {
            wrong_answers: vec!["Oslo".into()],
            ..Row::new("Peru's capital?", vec!["Lima".into()])
        };
        for (lead_in, answer, rest) in [
            ("The capital is ", "Lima", ", a large city. It lies by the sea."),
            ("The capital is ", "Oslo", ". Oslo is cold."),
            ("It is Rome.", "", " Rome is old."),
            ("The passage says Oslo, but that is wrong. It is ", "Lima", "."),
        ] {
            let grader = Settings::default().grader();
            let reply =
                grader.grade(&Generation::new(format!("{lead_in}{answer}{rest}"), true), &row);
            let bytes = deciding_answer(&reply, &row, grader);
            assert_eq!((&reply.text[..bytes.start], &reply.text[bytes]), (lead_in, answer));
        }
    }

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
