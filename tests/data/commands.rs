//! `kr1 data convert` and `kr1 data split`.

use std::process::Stdio;

use kr1::data::{Column, Context, ContextChoice, ReadOptions, Row};

use crate::support::{Scratch, assert_says, command, count, read_with, run, texts};

fn rows_with_both_contexts(rows: usize) -> Scratch {
    let row = |n| format!("Q{n}?,yes{n},no{n},It is yes{n}.,It is no{n}.\n");
    let rows: String = (0..rows).map(row).collect();
    Scratch::new(
        "both.csv",
        format!("question,orig_answer,cf_answer,orig_context,cf_context\n{rows}"),
    )
}

#[test]
fn half_is_a_seeded_even_draw_in_the_files_order() {
    let file = rows_with_both_contexts(40);
    let rows = run("convert", &file.path, "").rows;
    assert_eq!((count(&rows, Context::Correct), count(&rows, Context::Wrong)), (20, 20));
    for (n, row) in rows.iter().enumerate() {
        let told = if row.context == Some(Context::Wrong) { "no" } else { "yes" };
        assert_eq!(texts(row), [format!("It is {told}{n}.")]);
        assert_eq!(row.answers, [format!("yes{n}")]);
    }
    assert_eq!(run("convert", &file.path, "--context half").rows, rows);
    let reseeded = run("convert", &file.path, "--data-seed 1").rows;
    assert_ne!(reseeded, rows);
    assert_eq!(run("convert", &file.path, "--seed 1").rows, reseeded);
}

#[test]
fn mixed_passages_come_in_either_order() {
    let rows = read_with(&rows_with_both_contexts(40).path, ContextChoice::Mixed).rows;
    let true_first = rows.iter().filter(|row| texts(row)[0].contains("yes")).count();
    assert!((10..=30).contains(&true_first), "{true_first}");
}

#[test]
fn columns_can_be_named() {
    let content = "Export\nFrage;Answer;Key phrase;Text 1;Text 2;Worth\nWer?;It was built by Ada.;Ada;Eins;Zwei;correct\n";
    let file = Scratch::new("a.csv", content);
    let sentences = run("convert", &file.path, "--column question=frage");
    assert_says(&sentences.notes, "whole sentences");

    let flags = "--column question=Frage --column answers=key_phrase --column passages=text_1,text_2 --column label=worth";
    let named = run("convert", &file.path, flags);
    assert!(!named.notes.contains("whole sentences"));
    assert_eq!(named.rows[0].answers, ["Ada"]);
    assert_eq!(texts(&named.rows[0]), ["Eins", "Zwei"]);
    assert_eq!(named.rows[0].context, Some(Context::Correct));

    let mistyped = run("convert", &file.path, "--column question=frage --column passages=txet");
    assert_eq!(mistyped.code, Some(2));
    assert_says(&mistyped.notes, "`txet` is missing");
}

#[test]
fn options_are_a_toml_table() {
    let text = "context = 'wrong'\ntop_passages = 5\n[columns]\nwrong_answers = 'fake'";
    let options: ReadOptions = toml::from_str(text).unwrap();
    assert_eq!(options.columns[&Column::WrongAnswers], "fake");
    for options in [options, ReadOptions::default()] {
        assert_eq!(toml::from_str(&toml::to_string(&options).unwrap()), Ok(options));
    }
    let refusal = |text| toml::from_str::<ReadOptions>(text).unwrap_err().to_string();
    assert!(refusal("top_passages = 0").contains("nonzero"));
    assert!(refusal("[columns]\nreply = 'x'").contains("unknown variant `reply`"));
}

#[test]
fn bad_rows_stop_the_command_or_are_listed() {
    let file = Scratch::new("a.csv", "question,answer\nA?,a\nB?,\nC?,c\n");
    let stopped = run("convert", &file.path, "");
    assert_eq!((stopped.code, stopped.rows.len()), (Some(2), 0));

    let skipped = run("convert", &file.path, "--skip-bad-rows --left-out left.jsonl");
    assert_eq!((skipped.code, skipped.rows.len()), (Some(0), 2));
    assert_says(&skipped.notes, "1 row left out: field `answer` is empty");
    let listed = std::fs::read_to_string(file.folder.path().join("left.jsonl")).unwrap();
    assert_says(&listed, r#"{"place":"line 3","reason":"field `answer`"#);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let file = rows_with_both_contexts(2000);
    let mut convert = command("convert", &file.path);
    let mut child = convert.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(output.stderr.ends_with(b"2000 rows (1000 correct, 1000 wrong)\n"));
}

/// Twenty subjects of two rows each. The first two subjects share a question.
fn rows_by_subject() -> Scratch {
    let row = |n: usize| {
        let question = if n == 2 { "q0".to_owned() } else { format!("Q{n}?") };
        let mut row = Row::new(question, vec![n.to_string()]);
        row.subject = Some(format!("S{}", n / 2));
        row
    };
    Scratch::of_rows(&(0..40).map(row).collect::<Vec<_>>())
}

#[test]
fn split_keeps_subjects_and_questions_together() {
    let file = rows_by_subject();
    let mut test_parts = Vec::new();
    for seed in 0..8 {
        let flags = format!("--train a.jsonl --test b.jsonl --test-share 0.5 --seed {seed}");
        assert!(!run("split", &file.path, &flags).notes.contains("shares"));
        let [train, test] = ["a.jsonl", "b.jsonl"].map(|name| {
            let rows = read_with(&file.folder.path().join(name), ContextChoice::Half).rows;
            rows.iter().map(|row| row.answers[0].parse().unwrap()).collect::<Vec<usize>>()
        });
        assert!((6..=34).contains(&test.len()), "{seed}");
        assert!((0..40).all(|n| train.contains(&n) != test.contains(&n)));
        assert!(test.iter().all(|n| test.contains(&(n ^ 1))));
        assert_eq!(test.contains(&0), test.contains(&2));
        test_parts.push(test);
    }
    assert_ne!(test_parts[0], test_parts[1]);
}

#[test]
fn split_by_question_warns_of_shared_subjects() {
    let outcome = run("split", &rows_by_subject().path, "--train a --test b --by question");
    assert_says(&outcome.notes, "the training file shares a subject");
}

#[test]
fn split_refuses_what_would_lose_rows() {
    let file = rows_by_subject();
    for flags in [
        "--train ./rows.json --test b",
        "--train a --test ./a",
        "--train a --test b --test-share 1",
    ] {
        assert_eq!(run("split", &file.path, flags).code, Some(2), "{flags}");
    }
    assert_eq!(file.read().rows.len(), 40);
    let one = Scratch::new("a.csv", "question,answer\nQ?,a\nq,b\n");
    assert_says(&run("split", &one.path, "--train a --test b").notes, "cannot split");
}
