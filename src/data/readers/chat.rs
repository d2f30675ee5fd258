//! Chats, as OpenAI's `messages` or ShareGPT's `conversations`. The first exchange is the row,
//! since later questions lean on it.

use super::{answered_row, own, with_id_and_subject};
use crate::data::choice::Offer;
use crate::data::field::{Field, Parsed};
use crate::data::record::{ALIASES, Record};
use crate::data::{Column, Passage, Row};

#[derive(PartialEq)]
enum Role {
    User,
    Assistant,
    Tool,
    Other,
}

struct Turn {
    role: Role,
    text: String,
}

pub(super) fn read(record: &Record) -> Parsed<Offer> {
    let chat = Some(record.get("messages")).filter(Field::exists);
    let chat = chat.unwrap_or_else(|| record.get("conversations"));
    let mut turns = Vec::new();
    for message in chat.items() {
        turns.extend(turn(&message)?);
    }
    let asked = turns.iter().position(|turn| turn.role == Role::User);
    let asked = asked.ok_or_else(|| chat.fault("has no message from the user"))?;
    let (question, later) = (turns[asked].text.clone(), &turns[asked + 1..]);
    let exchange = later.split(|turn| turn.role == Role::User).next().unwrap_or_default();

    let answer_names = Column::Answers.usual_names();
    let row = if record.find(Column::Answers, answer_names).is_empty() {
        let reply = exchange.iter().rfind(|turn| turn.role == Role::Assistant);
        let reply = reply.ok_or_else(|| chat.fault("has no reply from the assistant"))?;
        with_id_and_subject(record, Row::new(question, vec![reply.text.clone()]))?
    } else {
        answered_row(record, question, answer_names, &ALIASES)?
    };
    let mut offer = own::with_passages(record, row)?;
    let results = exchange.iter().filter(|turn| turn.role == Role::Tool);
    offer.row.passages.extend(results.map(|turn| Passage::new(&turn.text)));
    own::mark_trusted(record, &mut offer.row)?;
    if exchange.len() < later.len() {
        offer.remark = Some("the chat goes on, and only its first exchange is read");
    }
    Ok(offer)
}

/// `None` for a message with no text, such as a call to a tool.
fn turn(message: &Field) -> Parsed<Option<Turn>> {
    let either =
        |one, other| Some(message.get(one)).filter(Field::exists).unwrap_or(message.get(other));
    let role = match either("role", "from").required_text()?.to_lowercase().as_str() {
        "user" | "human" => Role::User,
        "assistant" | "gpt" | "model" => Role::Assistant,
        "tool" | "function" | "observation" => Role::Tool,
        _ => Role::Other,
    };
    let mut texts = Vec::new();
    for part in either("content", "value").items() {
        texts.extend(if part.value().is_object() {
            part.get("text").text()?
        } else {
            part.text()?
        });
    }
    Ok((!texts.is_empty()).then(|| Turn { role, text: texts.join("\n") }))
}
