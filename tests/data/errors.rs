//! Bad files get a message that names the file, the line and the cause.

use crate::support::{Scratch, assert_says, command, gzip, run, sample};

const GOOD: &str = r#"{"question": "Q?", "answers": ["a"]}"#;

#[test]
fn a_malformed_row_names_its_file_line_and_field() {
    for (row, message) in [
        (r#"{"answers": ["a"]}"#, "field `question` is missing"),
        (r#"{"questoin": "Q?"}"#, "--column question=questoin"),
        (r#"{"question": " ", "answers": "a"}"#, "field `question` is empty"),
        (r#"{"question": ["Q?"], "answers": "a"}"#, "field `question` must be text"),
        (r#"{"question": {"0": "Q?"}, "answers": {"0": "a"}}"#, "holds a whole column"),
        (r#"{"question": ["Q?", "R?"], "answers": ["a", "b"]}"#, "holds a whole column"),
        ("{'question': 'Q?'}", "needs double quotes"),
        (r#"{"question": "Q?", "answers": [""]}"#, "field `answers` is empty"),
        (r#"{"question": "Q?", "answers": ["a", {}]}"#, "field `answers[1]` must be text"),
        (
            r#"{"question": "Q?", "answer": "a", "passages": [{"title": "t"}]}"#,
            "`passages[0].text` is missing",
        ),
        (r#"{"question": "Q?", "answer": "a", "passages": 7}"#, "field `passages` must be text"),
        (
            r#"{"question": "Q?", "answer": "a", "passages": "p", "context": "bad"}"#,
            "field `context`",
        ),
        (
            r#"{"question": "Q?", "answer": "a", "ground_truth": "b"}"#,
            "--column answers=ground_truth",
        ),
        (r#"{"question": "Q?", "answer": "a", "Answer": "b"}"#, "two fields are named `Answer`"),
        (r#"{"a": [{"question": "Q?"}], "b": [{"question": "R?"}]}"#, "inside `a`"),
        (r#"{"question": "Q?", "answer": NaN}"#, "for NaN or None write null"),
        (r#"{"question": "Q?", "answer": "a""#, "not valid JSON"),
        ("// a comment", "found: // a comment"),
    ] {
        let error = Scratch::new("bad.jsonl", format!("{GOOD}\r\n\r\n{row}\r\n{GOOD}")).error();
        assert_says(&error, "bad.jsonl, line 3: ");
        assert_says(&error, message);
    }
}

#[test]
fn a_row_of_an_array_has_its_number_too() {
    let error = Scratch::new("a.json", format!("[\n{GOOD}, {{\"question\": \"Q?\"}}]")).error();
    assert_says(&error, "line 2 (row 2): field `answers` is missing");
}

#[test]
fn a_bad_table_row_names_the_line_that_it_starts_on() {
    for line_end in ["\n", "\r\n", "\r"] {
        for (row, message) in [
            ("Q?,,p", "field `answer` is empty"),
            ("Q?,a,one, two", "4 cells but the header names 3"),
            ("Q?,a,\"never closed", "quote"),
            ("Q?,a,\"open\nQ?,b,\"open again", "quote"),
            ("Q?,a,\"Ume\" is a song", "quote"),
            ("```", "the line holds only: ```"),
        ] {
            let content =
                format!("question,answer,context\nQ?,a,\"two\nlines\"\n\n{row}\nQ?,a,p\n");
            let error = Scratch::new("bad.csv", content.replace('\n', line_end)).error();
            assert_says(&error, "bad.csv, line 5: ");
            assert_says(&error, message);
        }
    }
}

#[test]
fn a_file_that_is_not_data_says_what_it_is() {
    let parquet = std::fs::read(sample("verl.parquet")).unwrap();
    let cut_array = format!("[{GOOD},");
    let cases: [(&[u8], &str); 12] = [
        (b"", "holds no rows"),
        (b"[]", "holds no rows"),
        (b"question,answer\n", "holds no rows"),
        (cut_array.as_bytes(), "cut short"),
        (b"question,answer\nQ?,Zo\xeb\n", "line 2: the text is not UTF-8"),
        (b"{\"question\": \"Zo\xeb\"}", "line 1: the text is not UTF-8"),
        (b"PK\x03\x04...", "save it as CSV"),
        (b"\x1f\x8b\x08\0", "the gzip is damaged or cut short"),
        (b"\x28\xb5\x2f\xfd...", "unpack it"),
        (&gzip(&parquet), "Parquet must be a plain file"),
        (b"version https://git-lfs", "git lfs pull"),
        (&parquet[..parquet.len() / 2], "damaged or unsupported Parquet"),
    ];
    for (content, message) in cases {
        assert_says(&Scratch::new("a.csv", content).error(), message);
    }
}

#[test]
fn a_terminal_is_never_sent_a_files_commands() {
    let hidden = "\u{1b}[2J\u{9b}2J\u{202e}";
    let good = Scratch::new("a.csv", format!("question,answer,x{hidden}\nQ{hidden}?,a,b"));
    let bad = Scratch::new(&format!("{hidden}.csv"), "question\nQ?");
    for file in [&good, &bad] {
        let output = command("convert", &file.path).output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_says(&shown, r"\u001b[2J\u009b2J\u202e");
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
    assert_eq!(run("convert", &good.path, "").rows[0].question, format!("Q{hidden}?"));
}

/// Runs itself again, since only another process can see what a panic prints.
#[test]
fn only_the_parquet_librarys_panic_is_silent() {
    if std::env::var_os("KR1_TEST_PANICS").is_some() {
        let mut bytes = std::fs::read(sample("own.parquet")).unwrap();
        bytes[916] = 0xff;
        // An error of the library's own would add its cause.
        assert!(Scratch::new("a", bytes).error().ends_with("damaged or unsupported Parquet"));
        panic!("a fault elsewhere");
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["only_the_parquet_librarys_panic", "--nocapture"]).env("KR1_TEST_PANICS", "1");
    let printed = String::from_utf8(again.output().unwrap().stderr).unwrap();
    assert_says(&printed, "a fault elsewhere");
    assert_eq!(printed.matches("panicked at").count(), 1, "{printed}");
}
