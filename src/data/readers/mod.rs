//! One reader per schema. To add one, write its function and give it a line in [`READERS`].

mod chat;
mod own;
mod published;

use super::choice::Offer;
use super::field::{Parsed, answers_in};
use super::record::{ALIASES, Record};
use super::{Column, Row};

pub(super) use own::unused_fields;

pub(super) struct Reader {
    pub name: &'static str,
    /// The fields that mark this schema.
    marks: &'static [&'static str],
    read: fn(&Record) -> Parsed<Offer>,
}

const fn reader(
    name: &'static str,
    marks: &'static [&'static str],
    read: fn(&Record) -> Parsed<Offer>,
) -> Reader {
    Reader { name, marks, read }
}

/// The first whose marks are all in a file's first record reads that file.
const READERS: &[Reader] = &[
    reader("ConFiQA", &["orig_answer", "cf_answer"], published::confiqa),
    reader("ConFiQA", &["answer_original", "gold_answers"], published::confiqa_renamed),
    reader("Knowledgeable-r1", &["mixcontext"], published::authors),
    reader("ConflictQA", &["memory_answer", "counter_answer"], published::conflictqa),
    reader("RGB", &["query", "positive", "negative"], published::rgb),
    reader("DynamicQA", &["obj", "replace_name"], published::dynamicqa),
    reader("2WikiMultiHopQA", &["supporting_facts", "evidences"], published::hotpot),
    reader("HotpotQA", &["supporting_facts", "context"], published::hotpot),
    reader("MuSiQue", &["paragraphs", "question_decomposition"], published::musique),
    reader("verl", &["prompt", "reward_model"], published::verl),
    reader("FlashRAG", &["golden_answers"], own::read),
    reader("SQuAD", &["is_impossible", "context"], published::squad),
    reader("FaithEval", &["answerkey", "justification", "answer", "context"], published::faitheval),
    reader("ragas", &["contexts", "ground_truths"], published::ragas_old),
    reader("ragas", &["contexts", "ground_truth", "answer"], published::ragas_old),
];

/// The same, for a record with no field that is a question by its name or by `--column`.
const READERS_WITHOUT_QUESTION: &[Reader] = &[
    reader("ragas", &["user_input"], published::ragas),
    reader("ParaConflict", &["coherent_conflict", "distracted_token"], published::paraconflict),
    reader("chat messages", &["messages"], chat::read),
    reader("chat messages", &["conversations"], chat::read),
];

const OWN: Reader = reader("plain rows", &[], own::read);

impl Reader {
    pub fn for_record(record: &Record) -> &'static Self {
        let fits = |reader: &&Self| reader.marks.iter().all(|mark| record.get(mark).exists());
        let has_question =
            !record.find(Column::Question, Column::Question.usual_names()).is_empty();
        let others = if has_question { &[] } else { READERS_WITHOUT_QUESTION };
        READERS.iter().chain(others).find(fits).unwrap_or(&OWN)
    }

    /// The fields that mark a schema whose question has no usual name.
    pub fn unusual_names() -> impl Iterator<Item = &'static str> {
        let marks = READERS_WITHOUT_QUESTION.iter().flat_map(|reader| reader.marks);
        marks.copied().chain(["reference"])
    }

    pub fn offer(&self, record: &Record) -> Parsed<Offer> {
        let mut offer = (self.read)(record)?;
        // A schema's contexts and labels give way to those that the user names.
        let overrides = [Column::Passages, Column::Label, Column::WrongAnswers];
        let is_overridden = overrides.into_iter().any(|column| record.is_renamed(column));
        if !self.is_own() && is_overridden && offer.lack.is_none() {
            offer = own::with_passages(record, offer.row)?;
        }
        Ok(offer)
    }

    pub fn is_own(&self) -> bool {
        self.marks.is_empty()
    }
}

/// A row with no passages yet, whose question and answers have their usual names.
fn usual_row(record: &Record) -> Parsed<Row> {
    bare_row(record, Column::Answers.usual_names(), &ALIASES)
}

/// A row with no passages yet. Its answers are the first of `answer_names` that exists, and
/// every one of `alias_names`.
fn bare_row(record: &Record, answer_names: &[&str], alias_names: &[&str]) -> Parsed<Row> {
    let question = record.require(Column::Question, Column::Question.usual_names())?;
    if question[0].value().get("0").or(question[0].value().get(1)).is_some() {
        return Err(question[0].fault(
            "holds a whole column; save one object per row (in pandas, orient=\"records\")",
        ));
    }
    answered_row(record, question[0].required_text()?, answer_names, alias_names)
}

fn answered_row(
    record: &Record,
    question: String,
    answer_names: &[&str],
    alias_names: &[&str],
) -> Parsed<Row> {
    let mut fields = record.require(Column::Answers, answer_names)?;
    if !record.is_renamed(Column::Answers) {
        fields.extend(alias_names.iter().map(|name| record.get(name)));
    }
    let answers = answers_in(&fields)?;
    if answers.is_empty() && !record.is_unanswerable() {
        return Err(fields[0].fault("is empty; every question needs its true answer"));
    }
    with_id_and_subject(record, Row::new(question, answers))
}

fn with_id_and_subject(record: &Record, row: Row) -> Parsed<Row> {
    let text = |column: Column| record.optional_text(column, column.usual_names());
    Ok(Row { id: text(Column::Id)?, subject: text(Column::Subject)?, ..row })
}
