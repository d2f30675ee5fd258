//! Finds the passages that an application has put inside its messages.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use crate::answer::Conversation;
use crate::data::Passage;
use crate::model::prompt::{Message, Speaker};

/// The applications' default prompts, by the words that mark them. The first that fits is taken.
const KNOWN: [&str; 11] = [
    // Open WebUI. Older releases repeat the question inside the template.
    "### Task:{...}<context>{passages}</context> <user_query>{question}</user_query>",
    "### Task:{...}<context>{passages}</context>",
    // LangChain.
    "Use the following pieces of context{...}\n----------------\n{passages}",
    "Use the following pieces of context{...}make up an answer.{passages}\nQuestion:{question}",
    "You are an assistant for question-answering tasks.{...}\nQuestion:{question}\nContext:{passages}",
    "You are an assistant for question-answering tasks.{...}answer concise.\n{passages}",
    // LlamaIndex.
    "Context information{...}below.\n---------------------{passages}\n---------------------{...}Query:{question}",
    "Use the context information below{...}\n--------------------{passages}\n--------------------",
    "The following is a friendly conversation{...}documents for the context:{passages}\nInstruction: Based on{...}in the document.",
    // As many applications write them.
    "{...}<context>{passages}</context>",
    "{...}Context:{passages}\nQuestion:{question}",
];
/// LlamaIndex's system message forbids prior knowledge, which is all that a question alone has.
const CONTEXT_ONLY: &str = "You are an expert Q&A system";
/// What many templates end with.
const ANSWER_CUES: [&str; 2] = ["Helpful Answer:", "Answer:"];

/// How a message holds `{passages}`, and perhaps the `{question}`.
#[derive(Clone, Debug)]
pub(crate) struct Layout(Regex);

impl FromStr for Layout {
    type Err = String;

    /// White space is matched loosely, but a line break must be there. Passages run to the last
    /// place where the template goes on, so that none can end them early and pose as the question.
    fn from_str(template: &str) -> Result<Self, String> {
        static PARTS: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(?s)\{passages\}|\{question\}|\{\.\.\.\}|\s+|."));
        if template.matches("{passages}").count() != 1 || template.matches("{question}").count() > 1
        {
            return Err("it must hold {passages} once, and {question} at most once".to_owned());
        }
        let template = template.replace("\\n", "\n");
        let pattern = PARTS.find_iter(template.trim()).map(|part| match part.as_str() {
            "{passages}" => "(?<passages>.*)".to_owned(),
            "{question}" => "(?<question>.*)".to_owned(),
            "{...}" => ".*?".to_owned(),
            space if space.contains('\n') => r"\s*\n\s*".to_owned(),
            space if space.trim().is_empty() => r"\s*".to_owned(),
            text => regex::escape(text),
        });
        let pattern = format!("(?s){}", pattern.collect::<String>());
        Regex::new(&pattern).map(Self).map_err(|cause| cause.to_string())
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// One message, taken apart.
struct Parts<'a> {
    passages: Vec<Passage>,
    question: Option<&'a str>,
    /// The text before and after the layout.
    rest: String,
}

impl Layout {
    fn split<'a>(&self, text: &'a str) -> Option<Parts<'a>> {
        let found = self.0.captures(text)?;
        let (whole, part) = (found.get(0)?, |name| Some(without_cue(found.name(name)?.as_str())));
        Some(Parts {
            passages: passages_in(part("passages")?),
            question: part("question"),
            rest: format!("{}\n{}", &text[..whole.start()], without_cue(&text[whole.end()..]))
                .trim()
                .to_owned(),
        })
    }
}

fn without_cue(text: &str) -> &str {
    let text = text.trim();
    ANSWER_CUES.iter().find_map(|cue| text.strip_suffix(cue)).unwrap_or(text).trim_end()
}

/// Open WebUI's `<source>` tags, or else paragraphs. None is ever trusted.
fn passages_in(text: &str) -> Vec<Passage> {
    static TAGGED: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?s)<source id="[^"]*"(?: name="([^"]*)")?[^>]*>(.*?)</source>"#)
    });
    // LlamaIndex puts a document's metadata in a paragraph before it.
    static METADATA: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\A(?:\w+: .*\n)*file_(?:path|name): (.*)(?:\n\w+: .*)*\z"));
    let passage = |text: &str, source: Option<&str>| Passage {
        source: source.map(str::to_owned),
        ..Passage::new(text.trim())
    };
    let tagged =
        TAGGED.captures_iter(text).map(|it| passage(&it[2], it.get(1).map(|it| it.as_str())));
    let mut passages: Vec<Passage> = tagged.collect();
    if passages.is_empty() {
        let mut source = None;
        for paragraph in text.split("\n\n").map(str::trim) {
            match METADATA.captures(paragraph) {
                Some(metadata) => source = metadata.get(1).map(|it| it.as_str()),
                None => passages.push(passage(paragraph, source)),
            }
        }
    }
    passages.retain(|passage| !passage.text.is_empty());
    passages
}

/// Takes the passages out of the question or of a system message, by the owner's layouts or the
/// known ones. The conversation keeps the messages as they were sent.
pub(super) fn take_passages(
    conversation: &mut Conversation,
    own: &[Layout],
) -> Option<Vec<Passage>> {
    static LAYOUTS: LazyLock<[Layout; KNOWN.len()]> =
        LazyLock::new(|| KNOWN.map(|template| template.parse().expect("the layout is valid")));
    let split = |text| own.iter().chain(&*LAYOUTS).find_map(|layout| layout.split(text));
    let (mut passages, mut question) = (Vec::new(), conversation.question.clone());
    let mut earlier = Vec::new();
    for message in &conversation.earlier {
        match (message.role == Speaker::System).then(|| split(&message.content)) {
            Some(Some(parts)) => {
                passages.extend(parts.passages);
                earlier.push(Message::new(Speaker::System, parts.rest));
            }
            Some(None) if message.content.starts_with(CONTEXT_ONLY) => {}
            _ => earlier.push(message.clone()),
        }
    }
    if let Some(parts) = split(&conversation.question) {
        passages.extend(parts.passages);
        let rest = parts.rest.strip_prefix("Question:").unwrap_or(&parts.rest);
        question = parts.question.unwrap_or(rest.trim_start()).to_owned();
    }
    if passages.is_empty() || question.is_empty() {
        return None;
    }
    let as_sent = Some(Box::new(std::mem::take(conversation)));
    *conversation = Conversation { earlier, question, as_sent };
    Some(passages)
}

/// Whether this is Open WebUI asking for a chat's title, tags or follow-ups, and so no question.
pub(super) fn is_housekeeping(question: &str) -> bool {
    let question = question.trim();
    question.starts_with("### Task:")
        && question.contains("<chat_history>")
        && !question.contains("</context>")
}
