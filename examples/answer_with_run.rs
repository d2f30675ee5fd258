//! Answers a question with a trained run, and says when a passage changed the model's mind.
//!
//! `cargo run --release --example answer_with_run -- RUN_FOLDER QUESTION [PASSAGE]...`

use kr1::Settings;
use kr1::answer::Answerer;
use kr1::data::Passage;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [run, question, passages @ ..] = &arguments[..] else {
        return Err("give a run folder, a question and any passages".into());
    };
    let passages: Vec<Passage> = passages.iter().map(Passage::new).collect();
    let answer = Answerer::open(&Settings::for_model(run)?)?.ask(question, &passages)?;
    println!("{}", answer.answer.unwrap_or(answer.reply));
    if let Some(own) = answer.own_answer.filter(|_| answer.conflict) {
        println!("Without the passages it would have said: {own}");
    }
    Ok(())
}
