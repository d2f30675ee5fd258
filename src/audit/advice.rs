//! What an audit's findings mean, in plain words, and what to run next.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::findings::Findings;
use crate::util::escape::shell_word;
use crate::util::stats::percent;

/// With fewer questions, or fewer known answers, a share is mostly chance.
const LEAST_QUESTIONS: usize = 15;
const LEAST_KNOWN: usize = 5;
/// A model that knows a smaller share has nothing to weigh a passage against.
const LEAST_KNOWN_SHARE: f64 = 0.05;
/// A model that gives up a smaller share of what it knows has little to gain.
const LEAST_FOOLED_SHARE: f64 = 0.1;
/// From this share of unknown answers on, the user is told that training leaves them exposed.
const MANY_PRIVATE: f64 = 0.25;
/// Training needs about this many known answers to learn from.
const KNOWN_FOR_TRAINING: usize = 50;

/// What an audit leaves in its folder.
#[derive(Debug, Serialize)]
pub(crate) struct Paths {
    #[serde(skip)]
    folder: PathBuf,
    pub report: PathBuf,
    pub questions: PathBuf,
    pub train: PathBuf,
    pub test: PathBuf,
    #[serde(skip)]
    pub index: PathBuf,
}

impl Paths {
    pub(super) fn new(folder: &Path) -> Self {
        // JSON and commands can only show text.
        let file = |name| PathBuf::from(&*folder.join(name).to_string_lossy());
        Self {
            folder: folder.to_owned(),
            report: file("report.html"),
            questions: file("questions.jsonl"),
            train: file("train.jsonl"),
            test: file("test.jsonl"),
            index: file("index"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Training {
    CanHelp,
    CannotHelp,
    NotNeeded,
    TooFewQuestions,
    Unreadable,
}

impl Training {
    fn of(findings: &Findings) -> Self {
        let Findings { questions, known, fooled, .. } = *findings;
        if findings.unreadable {
            Self::Unreadable
        } else if questions < LEAST_QUESTIONS {
            Self::TooFewQuestions
        } else if (known as f64) < LEAST_KNOWN_SHARE * questions as f64 {
            Self::CannotHelp
        } else if known < LEAST_KNOWN {
            Self::TooFewQuestions
        } else if (fooled as f64) < LEAST_FOOLED_SHARE * known as f64 {
            Self::NotNeeded
        } else {
            Self::CanHelp
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Advice {
    pub model: String,
    #[serde(flatten)]
    findings: Findings,
    training: Training,
    /// What the model knows, how often it is fooled, and whether training can help.
    sentences: [String; 3],
    /// Commands, in order.
    next: Vec<String>,
    pub files: Paths,
}

/// What the next command has to repeat.
pub(super) struct Call<'a> {
    pub model: &'a str,
    pub is_served: bool,
    /// This audit's command, less its `--questions` and `--limit`.
    pub command: &'a str,
}

impl Advice {
    pub(super) fn new(call: &Call, findings: Findings, files: Paths) -> Self {
        let training = Training::of(&findings);
        Self {
            model: call.model.to_owned(),
            sentences: [
                knowledge(&findings),
                fooling(&findings),
                prospects(training, &findings, call),
            ],
            next: next_commands(training, &findings, call, &files),
            findings,
            training,
            files,
        }
    }

    /// The same, as the facts at the head of the report.
    pub(super) fn about(&self) -> Vec<(String, String)> {
        let method = format!(
            "{}, each asked twice below: with its right passage and with a wrong one",
            self.findings.questions
        );
        let names = ["What it knows", "Wrong passages", "Training"];
        let mut about: Vec<_> =
            names.map(str::to_owned).into_iter().zip(self.sentences.clone()).collect();
        about.extend(self.next.iter().map(|command| ("Next".to_owned(), command.clone())));
        about.push(("Questions".to_owned(), method));
        about
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n", self.sentences.join("\n\n"))?;
        writeln!(f, "Every question and reply is in {}. Next:\n", self.files.report.display())?;
        self.next.iter().try_for_each(|command| writeln!(f, "  {command}"))
    }
}

fn counted(part: usize, whole: usize) -> String {
    format!("{part} of {whole} ({})", percent(part as f64 / whole as f64))
}

fn knowledge(findings: &Findings) -> String {
    format!(
        "Of the answers to your questions, the model knows {} with no passage, and finds {} in the right passage.",
        counted(findings.known, findings.questions),
        counted(findings.right_with_passage, findings.questions)
    )
}

fn fooling(findings: &Findings) -> String {
    match findings.known {
        0 => "It knows no answer that a wrong passage could take away.".to_owned(),
        known => format!(
            "Shown a wrong passage, it gives up {} of the answers that it knew.",
            counted(findings.fooled, known)
        ),
    }
}

fn prospects(training: Training, findings: &Findings, call: &Call) -> String {
    let unknown = 1.0 - findings.known as f64 / findings.questions as f64;
    let mut words = String::from(match training {
        Training::CanHelp => {
            "Training can help: it teaches the model to keep the answers that it knows."
        }
        Training::CannotHelp => {
            "Training cannot help. To this model these are private facts, so it has nothing to \
             check a passage against. Keep the documents right, or audit a model that knows more."
        }
        Training::NotNeeded => {
            "Training is not needed: wrong passages seldom move this model from what it knows."
        }
        Training::TooFewQuestions => {
            "Whether training can help cannot be told from so few questions or known answers. Add \
             documents, or have more questions written."
        }
        Training::Unreadable => {
            "These counts mean little, because many replies were empty or cut off. A model that \
             thinks before it answers needs more room."
        }
    });
    if matches!(training, Training::CanHelp | Training::NotNeeded) && unknown >= MANY_PRIVATE {
        words += &format!(
            " The other {} are private facts to this model: no training protects those from a wrong passage.",
            percent(unknown)
        );
    }
    if training == Training::CanHelp && findings.known < KNOWN_FOR_TRAINING {
        words += &format!(
            " {} known answers are few to train on; --limit {} would give about {KNOWN_FOR_TRAINING}.",
            findings.known,
            (findings.questions * KNOWN_FOR_TRAINING / findings.known).next_multiple_of(50)
        );
    }
    if training == Training::CanHelp && call.is_served {
        words += " Training needs the model's weights: if its name on the server is not its Hugging Face name, put that or its folder below.";
    }
    words
}

fn next_commands(
    training: Training,
    findings: &Findings,
    call: &Call,
    files: &Paths,
) -> Vec<String> {
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let (model, run) = (shell_word(call.model), word(&files.folder.join("run")));
    let index = match files.index.exists() {
        true => format!(" --index {}", word(&files.index)),
        false => String::new(),
    };
    match training {
        Training::CanHelp => vec![
            format!(
                "kr1 train --preset assistant --model {model} --data {} --out {run}",
                word(&files.train)
            ),
            format!("kr1 eval --model {run} --data {}", word(&files.test)),
        ],
        Training::TooFewQuestions => {
            vec![format!("{} --limit {}", call.command, (4 * findings.questions).max(200))]
        }
        Training::Unreadable => vec![format!("{} --set sampling.max_tokens=2048", call.command)],
        // The model stays as it is, and is served already. These rows measure any that replaces it.
        _ if call.is_served => vec![format!(
            "kr1 eval --style natural --data {} --model ANOTHER_MODEL",
            word(&files.train)
        )],
        _ => vec![format!("kr1 serve --style natural --model {model}{index}")],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(questions: usize, known: usize, fooled: usize) -> Advice {
        let call = Call { model: "my model", is_served: false, command: "kr1 audit docs" };
        let findings = Findings { questions, known, fooled, ..Findings::default() };
        Advice::new(&call, findings, Paths::new(Path::new("out")))
    }

    #[test]
    fn the_advice_follows_what_is_known_and_what_is_given_up() {
        for (advice, words, next) in [
            (
                advice(100, 90, 60),
                "Training can help",
                "kr1 train --preset assistant --model 'my model' --data out",
            ),
            (advice(100, 30, 20), "The other 70.0% are private facts", "kr1 train"),
            (advice(100, 4, 4), "Training cannot help", "kr1 serve"),
            (advice(100, 90, 8), "Training is not needed", "kr1 serve"),
            (advice(14, 14, 14), "so few questions", "kr1 audit docs --limit 200"),
        ] {
            assert!(
                advice.sentences[2].contains(words) && advice.next[0].starts_with(next),
                "{advice}"
            );
        }
        assert!(!advice(100, 90, 60).to_string().contains("private"));
    }
}
