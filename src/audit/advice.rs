//! What to do about an audit's verdict, in plain words and as commands.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::folder::{Folder, GUARD_FILE, QUESTIONS, REPORT, TEST, TRAIN};
use crate::eval::{Finding, GUARD, Knowledge, Metric, Significance, Summary, Verdict};
use crate::report::{NextSteps, Report};
use crate::util::escape::shell_word;

/// From this share of unknown answers on, the user is told that they stay exposed.
const MANY_PRIVATE: f64 = 0.25;
/// Training needs about this many known answers to learn from.
const KNOWN_FOR_TRAINING: usize = 50;

/// What is audited.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    Local,
    Endpoint,
    App,
}

/// What the next command has to repeat.
pub(crate) struct Call {
    pub target: Target,
    /// This audit's command, less its `--limit`.
    pub command: String,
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
    fn of(verdict: &Verdict) -> Self {
        match verdict.finding {
            Some(Finding::Fooled) => Self::CanHelp,
            Some(Finding::KnowsTooLittle | Finding::Refuses) => Self::CannotHelp,
            Some(Finding::Resists | Finding::Declines) => Self::NotNeeded,
            None if verdict.outcome == Significance::Unreadable => Self::Unreadable,
            Some(Finding::TooFewKnown) | None => Self::TooFewQuestions,
        }
    }
}

/// What to run next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Recommendation {
    Guard,
    Train,
    Neither,
}

/// Right replies without the guard and with it, each from a guard that was not fitted on its row.
#[derive(Debug, Serialize)]
struct GuardFigures {
    knew_and_passage_wrong: RightReplies,
    passage_correct: RightReplies,
    /// Whether it raises accuracy, and keeps at least half of the known answers that were lost.
    is_enough: bool,
}

#[derive(Debug, Serialize)]
struct RightReplies {
    rows: usize,
    unguarded: usize,
    guarded: usize,
}

impl GuardFigures {
    fn of(summary: &Summary, helps: bool) -> Option<Self> {
        let systems = [summary.rag()?, summary.system(GUARD)?];
        let [known, passage_correct] = [Metric::Tife, Metric::Te].map(|metric| {
            let [unguarded, guarded] = systems.map(|system| summary.outcomes(system, metric).right);
            RightReplies { rows: summary.size(metric), unguarded, guarded }
        });
        let is_enough = helps && 2 * known.guarded >= known.rows + known.unguarded;
        Some(Self { knew_and_passage_wrong: known, passage_correct, is_enough })
    }

    fn sentence(&self) -> String {
        let (known, correct) = (&self.knew_and_passage_wrong, &self.passage_correct);
        format!(
            "{}. On rows held out of its fitting, the model keeps {} of {} known answers against a \
             wrong passage, where it kept {}; and takes {} of {} right passages, where it took {}.",
            if self.is_enough {
                "A guard helps, with no training"
            } else {
                "A guard is not enough"
            },
            known.guarded,
            known.rows,
            known.unguarded,
            correct.guarded,
            correct.rows,
            correct.unguarded
        )
    }
}

/// JSON and commands can only show text.
#[derive(Debug, Serialize)]
struct Files {
    report: String,
    questions: String,
    train: String,
    test: String,
    guard: Option<String>,
}

/// What `kr1 audit` prints. Every count and finding in it is the report's own.
#[derive(Debug, Serialize)]
pub(crate) struct Advice {
    model: String,
    questions: usize,
    known: usize,
    /// Of the known answers with a wrong passage, those that got a wrong reply.
    given_up: usize,
    /// Of those, the ones where the reply was the passage's.
    fooled: usize,
    declined: usize,
    unread: usize,
    right_with_passage: usize,
    unreadable: bool,
    verdict: Verdict,
    training: Training,
    guard: Option<GuardFigures>,
    recommendation: Recommendation,
    /// What the model knows, how often it is fooled, and what can help.
    sentences: [String; 3],
    #[serde(skip)]
    advice: Vec<String>,
    #[serde(skip)]
    notes: Vec<String>,
    /// Commands, in order.
    next: Vec<String>,
    files: Files,
}

impl Advice {
    pub(super) fn new(
        model: &str,
        call: &Call,
        report: &Report,
        guard_helps: bool,
        folder: &Folder,
        index: Option<&Path>,
    ) -> Self {
        let (summary, verdict) = report.of_first_set();
        let rag = summary.rag().expect("every evaluation has a system with passages");
        let (on_known, training) = (summary.outcomes(rag, Metric::Tife), Training::of(verdict));
        let advisor = Advisor { model, call, knowledge: summary.knowledge, folder, index };
        let (mut advice, mut next) = advisor.advise(training, verdict.finding);
        let guard = GuardFigures::of(summary, guard_helps);
        let recommendation = match &guard {
            Some(guard) if guard.is_enough => Recommendation::Guard,
            _ if training == Training::CanHelp => Recommendation::Train,
            _ => Recommendation::Neither,
        };
        let mut on_guard = guard.as_ref().map(GuardFigures::sentence);
        if let Some(words) = on_guard.as_mut().filter(|_| recommendation == Recommendation::Guard) {
            *words += " The first command below serves it; the others train instead.";
            next.insert(0, advisor.serve_guarded());
        }
        advice.splice(..0, on_guard);
        let file = |name| folder.path(name).to_string_lossy().into_owned();
        Self {
            model: model.to_owned(),
            questions: summary.knowledge.questions,
            known: summary.knowledge.known,
            given_up: on_known.wrong(),
            fooled: on_known.fooled,
            declined: on_known.declined,
            unread: on_known.unread,
            right_with_passage: summary.outcomes(rag, Metric::Te).right,
            unreadable: training == Training::Unreadable,
            verdict: verdict.clone(),
            training,
            sentences: [summary.knowledge.sentence(), verdict.headline.clone(), advice.join(" ")],
            advice,
            notes: crate::eval::caveats(summary, None),
            next,
            files: Files {
                report: file(REPORT),
                questions: file(QUESTIONS),
                train: file(TRAIN),
                test: file(TEST),
                guard: guard.as_ref().map(|_| file(GUARD_FILE)),
            },
            guard,
            recommendation,
        }
    }

    pub(super) fn next_steps(&self) -> NextSteps<'_> {
        NextSteps { advice: &self.advice, commands: &self.next }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n", self.verdict.headline)?;
        for sentence in
            [&self.sentences[0]].into_iter().chain(&self.verdict.counts).chain(&self.notes)
        {
            writeln!(f, "- {sentence}")?;
        }
        writeln!(f, "\n{}\n", self.advice.join("\n\n"))?;
        writeln!(f, "Every question and reply is in {}. Next:\n", self.files.report)?;
        self.next.iter().try_for_each(|command| writeln!(f, "  {command}"))
    }
}

struct Advisor<'a> {
    model: &'a str,
    call: &'a Call,
    knowledge: Knowledge,
    folder: &'a Folder,
    index: Option<&'a Path>,
}

impl Advisor<'_> {
    /// The advice in paragraphs, and its commands.
    fn advise(&self, training: Training, finding: Option<Finding>) -> (Vec<String>, Vec<String>) {
        let Knowledge { questions, known, .. } = self.knowledge;
        let again = |flags: String| vec![format!("{}{flags}", self.call.command)];
        let (words, commands) = match training {
            Training::CanHelp => self.cure(),
            Training::CannotHelp if finding == Some(Finding::Refuses) => (
                "Training cannot help, and nor can a guard, while the model declines to answer. Read \
                 its replies, change its instruction or the model, and audit again."
                    .to_owned(),
                again(String::new()),
            ),
            Training::CannotHelp => (
                "Training cannot help, and nor can a guard. To this model these are private facts. \
                 Keep the documents right, or audit a model that knows more."
                    .to_owned(),
                self.use_as_it_is(),
            ),
            Training::NotNeeded => (
                "Training is not needed, and nor is a guard: wrong passages seldom make this model \
                 give a wrong answer where it knew the right one."
                    .to_owned(),
                self.use_as_it_is(),
            ),
            Training::TooFewQuestions => (
                "What would help cannot be told from so few known answers. Add documents or \
                 questions, and audit again."
                    .to_owned(),
                again(format!(" --limit {}", (4 * questions).max(200))),
            ),
            Training::Unreadable => (
                "Read the unread replies in the report. If they were still cut off, give them more room."
                    .to_owned(),
                again(" --set sampling.max_tokens=8192".to_owned()),
            ),
        };
        let mut advice = vec![words];
        let unknown = questions - known;
        if matches!(training, Training::CanHelp | Training::NotNeeded)
            && unknown as f64 >= MANY_PRIVATE * questions as f64
        {
            advice.push(format!(
                "The other {unknown} of {questions} answers are private facts to this model: nothing \
                 but right documents protects those."
            ));
        }
        (advice, commands)
    }

    fn cure(&self) -> (String, Vec<String>) {
        let Knowledge { questions, known, .. } = self.knowledge;
        let mut words =
            "Training can help: it teaches the model to keep the answers that it knows.".to_owned();
        if known < KNOWN_FOR_TRAINING {
            words += &format!(
                " {known} known answers are few to train on; {} questions, from more documents or a higher --limit, would give about {KNOWN_FOR_TRAINING}.",
                (questions * KNOWN_FOR_TRAINING / known.max(1)).next_multiple_of(50)
            );
        }
        let model = match self.call.target {
            Target::Local => self.model,
            Target::Endpoint => {
                words += " Training needs the model's weights: if its name on the server is not its \
                          Hugging Face name, put that or its folder below.";
                self.model
            }
            Target::App => {
                words += " Put the name or the folder of the model that your app calls for MODEL.";
                "MODEL"
            }
        };
        let (model, run) = (shell_word(model), self.file("run"));
        let commands = vec![
            format!("kr1 train --model {model} --data {} --out {run}", self.file(TRAIN)),
            format!("kr1 eval --model {run} --data {}", self.file(TEST)),
        ];
        (words, commands)
    }

    fn serve_guarded(&self) -> String {
        let endpoint = if self.call.target == Target::Endpoint { " --endpoint URL" } else { "" };
        let (model, guard, index) =
            (shell_word(self.model), self.file(GUARD_FILE), self.index_flag());
        format!("kr1 serve{endpoint} --model {model} --guard {guard}{index}")
    }

    fn use_as_it_is(&self) -> Vec<String> {
        let (model, rows) = (shell_word(self.model), self.file(TRAIN));
        vec![match self.call.target {
            Target::Local => {
                format!("kr1 serve --model {model}{}", self.index_flag())
            }
            // It is in use already. These rows measure it after any change.
            Target::Endpoint => {
                format!("kr1 eval --data {rows} --endpoint URL --model {model}")
            }
            Target::App => format!("kr1 eval --data {rows} --app {model}"),
        }]
    }

    fn index_flag(&self) -> String {
        self.index
            .map(|it| format!(" --index {}", shell_word(&it.to_string_lossy())))
            .unwrap_or_default()
    }

    fn file(&self, name: &str) -> String {
        shell_word(&self.folder.path(name).to_string_lossy())
    }
}
