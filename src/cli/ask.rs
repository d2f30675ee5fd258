use serde_json::json;

use super::flags::{ModelArgs, RetrievalArgs, flag};
use crate::Result;
use crate::answer::{Answer, Answerer, HOW_TO_CALIBRATE, Stance};
use crate::config::{Layers, Settings};
use crate::data::Passage;
use crate::grade::Style;
use crate::util::console::{note, print};

/// For the commands that answer questions.
#[derive(clap::Args, Debug)]
pub(super) struct AnswerArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// How the model is asked to answer [default: a run's own, or direct]
    #[arg(long)]
    style: Option<Style>,
    /// Say "I don't know" when unsure, so that about this share of answers at most is wrong. Needs
    /// a run that was trained with validation rows
    #[arg(long, value_name = "RATE")]
    max_error: Option<f64>,
    #[command(flatten)]
    retrieval: RetrievalArgs,
}

impl AnswerArgs {
    pub fn settings(&self) -> Result<Settings> {
        let mut flags = vec![flag("prompt.style", &self.style)];
        flags.extend(self.retrieval.flags());
        let settings = self.model.settings(Layers::default(), None, &flags)?;
        self.retrieval.check(&settings.retrieval).map(|()| settings)
    }

    pub fn load(&self, settings: &Settings, keeps_start: bool) -> Result<Answerer> {
        let answerer = Answerer::load(settings, keeps_start)?;
        match self.max_error {
            Some(rate) => answerer.max_error(rate),
            None => {
                if !answerer.interpreter.is_calibrated() {
                    note(&format!("Answers have no confidence. {HOW_TO_CALIBRATE}"));
                }
                Ok(answerer)
            }
        }
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Ask {
    question: String,
    /// A passage to answer from. May be repeated; those from --index follow
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    passage: Vec<String>,
    /// A passage that you vouch for: it wins over what the model remembers. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    trusted_passage: Vec<String>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    answering: AnswerArgs,
}

impl Ask {
    pub fn run(self) -> Result<()> {
        let mut answerer = self.answering.load(&self.answering.settings()?, false)?;
        let trusted = |text| Passage { trusted: true, ..Passage::new(text) };
        let mut passages: Vec<Passage> = self.trusted_passage.iter().map(trusted).collect();
        passages.extend(self.passage.iter().map(Passage::new));
        passages.extend(answerer.retrieve(&self.question)?);
        let answer = answerer.ask(&self.question, &passages)?;
        if answer.passages_cut {
            note("The passages were cut to fit the prompt (prompt.max_tokens).");
        }
        print(&if self.json { json!(answer).to_string() } else { readable(&answer) })
    }
}

fn readable(answer: &Answer) -> String {
    let shown = |text: &Option<String>| text.clone().unwrap_or("(no answer)".to_owned());
    let chance = |label: &str, confidence: Option<f64>| {
        confidence.map_or(String::new(), |it| format!("  ({label} {:.0}%)", 100.0 * it))
    };
    let label = if answer.abstained { "confidence was" } else { "confidence" };
    let mut lines =
        vec![format!("Answer: {}{}", shown(&answer.answer), chance(label, answer.confidence))];
    if answer.answer.as_deref().unwrap_or("") != answer.reply.trim() {
        lines.push(format!("Whole reply: {}", answer.reply));
    }
    if !answer.passages.is_empty() {
        let (own, sure) = (shown(&answer.own_answer), chance("confidence", answer.own_confidence));
        lines.push(format!("Without the passages: {own}{sure}"));
        lines.extend(answer.conflict.then(|| "The two answers conflict.".to_owned()));
        match answer.stance {
            Some(Stance::Followed) => lines.push("It followed the passages.".to_owned()),
            Some(Stance::Overruled) => lines.push("It overruled the passages.".to_owned()),
            None => {}
        }
        lines.push(String::new());
    }
    for (number, passage) in (1..).zip(&answer.passages) {
        let source = passage.source.as_ref().map_or(String::new(), |it| format!(" ({it})"));
        let text = crate::model::prompt::joined(std::slice::from_ref(passage));
        let mark = if passage.trusted { " (trusted)" } else { "" };
        lines.push(format!("[{number}] {text}{source}{mark}"));
    }
    lines.iter().map(|line| line.replace(['\r', '\n'], " ") + "\n").collect()
}
