use std::fs;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use kr1_engine::Completion;
use serde::Deserialize;
use tempfile::TempDir;

use super::template::{Rendering, TEMPLATE_FILE, Template};
use super::{Chat, Spelling, fixture};
use crate::Style;
use crate::data::Row;
use crate::grade::{Generation, Grader};
use crate::model::prompt::{Message, Speaker};
use crate::util::files::read_json;

/// What Transformers rendered; see `scripts/make_template_cases.py`.
#[derive(Deserialize)]
struct Case {
    template: PathBuf,
    date: Date,
    messages: Vec<Turn>,
    enable_thinking: bool,
    /// `None` where it failed.
    text: Option<String>,
}

#[derive(Deserialize)]
struct Turn {
    role: Speaker,
    content: String,
}

fn check_cases(file: &Path) {
    let (cases, folder): (Vec<Case>, _) = (read_json(file).unwrap(), TempDir::new().unwrap());
    let config = read_json(&fixture("headers/tokenizer_config.json")).unwrap();
    let mut faults = Vec::new();
    for Case { template, date, messages, enable_thinking, text } in &cases {
        fs::copy(template, folder.path().join(TEMPLATE_FILE)).unwrap();
        let messages: Vec<_> =
            messages.iter().map(|it| Message::new(it.role, &it.content)).collect();
        let rendering = Rendering {
            add_generation_prompt: true,
            enable_thinking: *enable_thinking,
            date: Some(*date),
        };
        let found =
            Template::load(folder.path(), &config).and_then(|it| it.render(&messages, rendering));
        if found.as_ref().ok() != text.as_ref() {
            faults.push(format!("{}: {found:?}, not {text:?}", template.display()));
        }
    }
    assert!(cases.len() >= 18 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn templates_render_as_in_transformers() {
    check_cases(&fixture("templates/cases.json"));
}

#[test]
#[ignore = "needs TRL's templates; scripts/make_template_cases.py says how to run it"]
fn trls_templates_render_as_in_transformers() {
    check_cases(std::env::var("TEMPLATE_CASES").expect("TEMPLATE_CASES names a file").as_ref());
}

fn chat_with(template: &str, generation_config: &str) -> Chat {
    let folder = TempDir::new().unwrap();
    for name in ["tokenizer.json", "tokenizer_config.json"] {
        fs::copy(fixture("chatml").join(name), folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join(TEMPLATE_FILE), template).unwrap();
    fs::write(folder.path().join("generation_config.json"), generation_config).unwrap();
    Chat::load(folder.path()).unwrap()
}

/// The tokens that are taught for a reply, as text, and that reply as it is then read and streamed.
fn taught_and_read(chat: &Chat, reply: &str) -> (String, String) {
    let mut completion = Completion::default();
    (completion.tokens, completion.stopped) = (chat.encode_reply(reply).unwrap(), true);
    let read = chat.decode_reply(&completion).unwrap();
    let (said, mut spelling) =
        (&completion.tokens[..completion.tokens.len() - 1], Spelling::default());
    let pieces = said.iter().map(|&token| chat.spell(&mut spelling, Some(token)).unwrap());
    assert_eq!(pieces.collect::<String>(), read);
    (chat.decode(said).unwrap(), read)
}

#[test]
fn a_thought_that_the_template_opens_is_not_taught_twice_and_keeps_the_format() {
    let always = chat_with("{{ messages[0].content }}<think>\n\n", "{}");
    let row = Row::new("Capital?", vec!["Lima".to_owned()]);
    for (style, expected) in [
        (Style::Reasoning, "It is Lima.</think>\n<answer>Lima</answer>"),
        (Style::Direct, "\n</think>\n\nLima"),
    ] {
        let (taught, read) =
            taught_and_read(&always.clone().for_style(style), &style.stating("Lima"));
        assert_eq!(taught, expected);
        let reply = Grader { style, ..Grader::default() }.grade(&Generation::new(read, true), &row);
        assert!(reply.well_formed && reply.correct, "{reply:?}");
    }
}

#[test]
fn a_thought_that_the_template_closes_or_never_opens_changes_no_reply() {
    let template =
        "{{ messages[0].content }}{{ '' if enable_thinking else '<think>\n</think>\n' }}";
    for style in [Style::Reasoning, Style::Direct] {
        let (chat, reply) = (chat_with(template, "{}").for_style(style), style.stating("Lima"));
        assert_eq!(taught_and_read(&chat, &reply), (reply.clone(), reply));
    }
}

#[test]
fn the_instruction_to_reason_survives_a_template_that_deletes_its_thinking_switch() {
    let chat = chat_with("{{ messages[0].content.replace('/think', '') }}", "{}");
    let instruction = Style::Reasoning.instruction();
    let ids = chat.encode_chat(&[Message::new(Speaker::System, instruction)], Style::Reasoning);
    assert_eq!(chat.decode(&ids.unwrap()).unwrap(), instruction);
}

#[test]
fn the_end_token_that_is_taught_is_the_one_that_ends_a_turn() {
    let template =
        "{% for it in messages %}{{ it.content }} <|endoftext|>\n{% endfor %}{{ eos_token }}";
    let chat = chat_with(template, r#"{"eos_token_id": [259, 257]}"#);
    assert_eq!(chat.decode(&chat.encode_reply("").unwrap()).unwrap(), "<|endoftext|>");
    assert!(chat.stop_tokens.contains(&259));
}
