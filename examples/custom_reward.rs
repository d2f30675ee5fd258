//! Trains with a reward that punishes repeating a passage's false claim.
//!
//! `cargo run --release --example custom_reward -- MODEL ROWS_FILE RUN_FOLDER`

use kr1::score::Scorer;
use kr1::{Settings, Trainer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, file, folder] = &arguments[..] else {
        return Err("give a model, a data file and a run folder".into());
    };
    let settings = Settings::for_model(model)?;
    let rows = kr1::data::read(file.as_ref(), &settings.data)?.rows;
    let trainer = Trainer::new(settings).reward(|row, reply| {
        let answer = reply.answer.as_deref().unwrap_or("");
        let was_fooled = Scorer::default().score(answer, &row.wrong_answers).correct;
        f64::from(reply.correct) - 0.5 * f64::from(was_fooled)
    });
    Ok(trainer.run(&rows, folder.as_ref())?)
}
