//! Transfers a question's parametric answers only when most of them earned a reward.
//!
//! `cargo run --release --example custom_advantage -- MODEL ROWS_FILE RUN_FOLDER`

use kr1::{Advantages, Rewards, Settings, Trainer};

fn transfer_only_firm_knowledge(rewards: &Rewards, advantages: &mut Advantages) {
    let rewarded = rewards.parametric.iter().filter(|&&reward| reward > 0.0).count();
    if 2 * rewarded < rewards.parametric.len() {
        advantages.transfer.fill(0.0);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut next = |what: &str| arguments.next().ok_or(format!("give {what}"));
    let mut settings = Settings::for_model(&next("a model")?)?;
    settings.name = Some("firm-transfer".to_owned());
    let rows = kr1::data::read(next("a data file")?.as_ref(), &settings.data)?.rows;
    let trainer = Trainer::new(settings).advantage(transfer_only_firm_knowledge);
    Ok(trainer.run(&rows, next("a run folder")?.as_ref())?)
}
