//! Seeded property tests.

use kr1::data::{Context, Passage, ReadOptions, Row, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{Scratch, run, sample, savings};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Text that is full of what each format has to escape.
fn text() -> impl Strategy<Value = String> {
    "[a-zé語][a-z ,;|\t\n\"'\\\\{}\\[\\]é語]{0,12}[a-z\"]"
}

prop_compose! {
    fn row()(
        question in text(),
        answer in text(),
        passages in vec((proptest::option::of(text()), text(), proptest::option::of(text())), 1..3),
        context in select(vec![None, Some(Context::Correct), Some(Context::Wrong), Some(Context::Mixed)]),
        subject in proptest::option::of(text()),
    ) -> Row {
        let mut row = Row::new(question, vec![answer]);
        for (title, text, source) in passages {
            let mut passage = Passage::new(text);
            (passage.title, passage.source) = (title, source);
            row.passages.push(passage);
        }
        (row.context, row.subject) = (context, subject);
        row
    }
}

fn table(rows: &[Row], separator: u8) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    let header = ["question", "answers", "passages", "context", "subject"];
    writer.write_record(header).unwrap();
    for row in rows {
        let passages = serde_json::to_string(&row.passages).unwrap();
        let cells = (&row.question, &row.answers[0], passages, row.context, &row.subject);
        writer.serialize(cells).unwrap();
    }
    writer.into_inner().unwrap()
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn rows_survive_every_container(rows in vec(row(), 1..5), separator in select(b",;\t|".to_vec())) {
        let lines: String = rows.iter().map(|row| serde_json::to_string(row).unwrap() + "\n").collect();
        for content in [lines.into_bytes(), serde_json::to_vec_pretty(&rows).unwrap(), table(&rows, separator)] {
            prop_assert_eq!(&Scratch::new("rows", content).read().rows, &rows);
        }
    }

    #[test]
    fn a_damaged_file_gives_whole_rows_or_an_input_error(
        name in select(vec![
            "authors.json", "confiqa.json", "conflictqa.json", "dynamicqa.csv", "flashrag.jsonl",
            "hotpotqa.json", "musique.jsonl", "own.parquet", "rgb.json", "verl.parquet",
        ]),
        edits in vec((any::<Index>(), select(b"\0\xff\n\r\t \",:[]{}0a".to_vec())), 1..4),
    ) {
        let mut bytes = std::fs::read(sample(name)).unwrap();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        match read(&Scratch::new(name, bytes).path, &ReadOptions::default()) {
            Ok(data) => prop_assert!(data.rows.iter().all(|row| !row.question.is_empty() && !row.answers.is_empty())),
            Err(error) => prop_assert!(matches!(error, kr1::Error::Input(_)) && error.to_string().contains(name)),
        }
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn rows_survive_every_way_of_saving(rows in vec(row(), 1..4), is_array: bool) {
        let lines = rows.iter().map(|row| serde_json::to_string(row).unwrap() + "\n").collect();
        let text = if is_array { serde_json::to_string_pretty(&rows).unwrap() } else { lines };
        for content in savings(&text) {
            prop_assert_eq!(&Scratch::new("rows", content).read().rows, &rows);
        }
    }

    #[test]
    fn conflict_accounts_for_every_row_and_leaves_no_truth(
        facts in vec(("[A-C][a-c]{3,4}", "[a-c]{4}", "[a-c ,.]{0,8}"), 2..12),
        seed in 0..100u64,
    ) {
        let rows: Vec<_> = facts.iter().enumerate().map(|(n, (name, alias, filler))| {
            let mut row = Row::new(format!("Where is Town{n}?"), vec![name.clone(), alias.clone()]);
            let mut passage = Passage::new(format!("{name} {filler} {}.", alias.to_uppercase()));
            passage.title = Some(name.to_lowercase());
            row.passages.push(passage);
            row
        }).collect();
        let file = Scratch::of_rows(&rows);
        let outcome = run("conflict", &file.path, &format!("--wrong 1 --seed {seed} --left-out left"));
        prop_assert_eq!(outcome.code, Some(0), "{}", outcome.notes);
        let left_out = std::fs::read_to_string(file.folder.path().join("left")).unwrap();
        prop_assert_eq!(outcome.rows.len() + left_out.lines().count(), rows.len());
        for row in outcome.rows {
            let passage = &row.passages[0];
            let shown = format!("{} {}", passage.title.as_ref().unwrap(), passage.text).to_lowercase();
            prop_assert!(row.answers.iter().all(|answer| !shown.contains(&answer.to_lowercase())));
            prop_assert!(shown.contains(&row.wrong_answers[0].to_lowercase()));
        }
    }
}
