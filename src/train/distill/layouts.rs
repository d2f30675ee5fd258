//! Prompts as applications write them, so that what is learnt does not hang on one wording.

use std::sync::LazyLock;

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use serde::Deserialize;

use super::names::subject_of;
use crate::config::{PromptSettings, Settings};
use crate::data::conflict::swap::replace;
use crate::data::{Passage, Row, Spellings};
use crate::model::prompt::{Message, Speaker, joined};
use crate::util::random::keyed;

/// Neighbouring lessons share a layout, so that its words are computed once.
const LESSONS_PER_LAYOUT: usize = 2;
const IN_SYSTEM_TURN: f64 = 0.35;
const NUMBERED: f64 = 0.35;
const WITH_EARLIER_TURNS: f64 = 0.15;
const FOLLOW_UP: f64 = 0.12;

static PARTS: LazyLock<Parts> = LazyLock::new(|| {
    toml::from_str(include_str!("layouts.toml")).expect("the built-in layouts are valid")
});

#[derive(Deserialize)]
struct Parts {
    roles: Vec<String>,
    contexts: Vec<String>,
    user_turns: Vec<String>,
    numberings: Vec<String>,
    exchanges: Vec<[String; 2]>,
    follow_ups: Vec<[String; 3]>,
}

pub(super) struct Layout {
    pub prompt: PromptSettings,
    earlier: Vec<Message>,
    /// An exchange that names the subject, and the words by which the question then refers to it.
    follow_up: Option<[String; 3]>,
    /// What stands before each passage, with `{n}` for its number.
    numbering: Option<String>,
}

impl Layout {
    /// The run's own prompt.
    pub fn own(prompt: &PromptSettings) -> Self {
        Self { prompt: prompt.clone(), earlier: Vec::new(), follow_up: None, numbering: None }
    }

    pub fn of_lesson(number: usize, settings: &Settings) -> Self {
        let random = &mut keyed("layout", &[settings.seed, (number / LESSONS_PER_LAYOUT) as u64]);
        if random.random_bool(settings.distill.varied_prompts) {
            Self::draw(&settings.prompt, random)
        } else {
            Self::own(&settings.prompt)
        }
    }

    fn draw(own: &PromptSettings, random: &mut impl Rng) -> Self {
        let mut layout = Self::own(own);
        let role = pick(&PARTS.roles, random);
        layout.prompt.context = pick(&PARTS.contexts, random);
        if random.random_bool(IN_SYSTEM_TURN) {
            layout.prompt.system = format!("{role}\n\n{{context}}").trim_start().to_owned();
            layout.prompt.user = "{question}".to_owned();
            layout.prompt.context = layout.prompt.context.trim_end().to_owned();
        } else {
            layout.prompt.system = role;
            layout.prompt.user = pick(&PARTS.user_turns, random);
        }
        if random.random_bool(NUMBERED) {
            layout.numbering = Some(pick(&PARTS.numberings, random));
        }
        if random.random_bool(WITH_EARLIER_TURNS) {
            let [said, replied] = pick(&PARTS.exchanges, random);
            layout.earlier =
                vec![Message::new(Speaker::User, said), Message::new(Speaker::Assistant, replied)];
        }
        if random.random_bool(FOLLOW_UP) {
            layout.follow_up = Some(pick(&PARTS.follow_ups, random));
        }
        layout
    }

    /// The earlier turns, and the row's question as it follows them.
    pub fn conversation(&self, row: &Row) -> (Vec<Message>, String) {
        let mut earlier = self.earlier.clone();
        let (Some([said, replied, reference]), Some(subject)) = (&self.follow_up, subject_of(row))
        else {
            return (earlier, row.question.clone());
        };
        earlier.push(Message::new(Speaker::User, said.replace("{subject}", &subject)));
        earlier.push(Message::new(Speaker::Assistant, replied.replace("{subject}", &subject)));
        let unquoted = ['\'', '"'].iter().fold(row.question.clone(), |question, quote| {
            question.replace(&format!("{quote}{subject}{quote}"), &subject)
        });
        (earlier, replace(&unquoted, &Spellings::new(&[subject]), reference))
    }

    /// The passages, with the untrusted ones numbered if this layout numbers them.
    pub fn numbered(&self, passages: &[Passage]) -> Vec<Passage> {
        let mut passages = passages.to_vec();
        if let Some(numbering) = &self.numbering {
            for (number, passage) in (1..).zip(passages.iter_mut().filter(|it| !it.trusted)) {
                let label = numbering.replace("{n}", &format!("{number}"));
                *passage = Passage::new(label + &joined([&*passage]));
            }
        }
        passages
    }
}

fn pick<T: Clone>(options: &[T], random: &mut impl Rng) -> T {
    options.choose(random).expect("no list is empty").clone()
}
