//! Questions, their passages, and the files that hold them.
//!
//! `file` turns any container into records, a reader in `readers` turns a record into a row with
//! the contexts that it offers, and `choice` takes one of them.

mod checks;
mod choice;
pub(crate) mod conflict;
mod countries;
mod dataset;
mod field;
mod file;
mod left_out;
mod literal;
mod mentions;
pub(crate) mod normal_form;
mod options;
mod predictions;
mod readers;
mod record;
mod row;
pub(crate) mod sentences;
pub(crate) mod split;
pub(crate) mod terms;
mod wording;
mod write;

pub(crate) use checks::{is_sentence, is_statement, is_yes_or_no, sentence_answers_problem};
pub(crate) use countries::country;
pub use dataset::{Dataset, read};
pub(crate) use field::field_key;
pub(crate) use file::{
    RawRecord, for_each_record, for_each_record_of_rows, for_each_table_row, office, read_bytes,
    read_text,
};
pub use left_out::LeftOut;
pub(crate) use mentions::{Spellings, comparable};
pub use options::{Column, ContextChoice, ReadOptions};
pub(crate) use predictions::read_predictions;
pub use row::{Context, Passage, Row};
pub(crate) use split::overlap_warning;
pub(crate) use wording::{counted_rows, excerpt, set_name};
pub(crate) use write::{save_rows, save_together, write_rows};
