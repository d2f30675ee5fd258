use std::path::PathBuf;

use serde_json::json;

use super::flags::ScoringArgs;
use crate::config::Settings;
use crate::grade::{Generation, Grader, Style};
use crate::util::console::print;
use crate::util::stats::mean;
use crate::{Result, data};

#[derive(clap::Args, Debug)]
pub(super) struct Score {
    /// Rows of {prediction, answers}, with any question and wrong_answers
    file: PathBuf,
    /// Print one JSON value, with every row's scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scoring: ScoringArgs,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let mut settings = Settings::default();
        settings.scoring.matching = self.scoring.matching.unwrap_or_default();
        settings.scoring.f1_threshold = self.scoring.f1_threshold;
        settings.check()?;
        let rows = data::read_predictions(&self.file)?;
        let grader = Grader { style: Style::Natural, scorer: settings.scoring };
        let grade = |(text, row): &(String, _)| grader.grade(&Generation::new(text, true), row);
        let scores: Vec<_> = rows.iter().map(grade).collect();
        let em = mean(scores.iter().map(|score| f64::from(score.correct)));
        let f1 = mean(scores.iter().map(|score| score.f1));
        let rows: Vec<_> = scores
            .iter()
            .map(|it| json!({"em": u8::from(it.correct), "f1": it.f1, "outcome": it.outcome()}))
            .collect();
        print(&if self.json {
            json!({"em": em, "f1": f1, "rows": rows}).to_string()
        } else {
            format!(
                "{}: exact match {:.1}%, F1 {:.1}%",
                data::counted_rows(rows.len()),
                100.0 * em,
                100.0 * f1
            )
        })
    }
}
