//! Bad files get a message that names the file, the line and the cause.

use crate::support::{Scratch, assert_says, sample};

const GOOD: &str = r#"{"question": "Q?", "answers": ["a"]}"#;

#[test]
fn a_malformed_row_names_its_file_line_and_field() {
    for (row, message) in [
        (r#"{"answers": ["a"]}"#, "field `question` is missing"),
        (r#"{"questoin": "Q?"}"#, "--column question=questoin"),
        (r#"{"question": " ", "answers": "a"}"#, "field `question` is empty"),
        (r#"{"question": ["Q?"], "answers": "a"}"#, "field `question` must be text"),
        (r#"{"question": "Q?", "answers": []}"#, "field `answers` is empty"),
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
        (r#"{"data": [{"question": "Q?"}]}"#, "inside `data`"),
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
    let cases: [(&[u8], &str); 10] = [
        (b"", "holds no rows"),
        (b"[]", "holds no rows"),
        (b"question,answer\n", "holds no rows"),
        (cut_array.as_bytes(), "cut short"),
        (b"question,answer\nQ?,Zo\xeb\n", "line 2: the text is not UTF-8"),
        (b"{\"question\": \"Zo\xeb\"}", "line 1: the text is not UTF-8"),
        (b"PK\x03\x04...", "save it as CSV"),
        (b"\x1f\x8b\x08\0", "cannot read"),
        (b"version https://git-lfs", "git lfs pull"),
        (&parquet[..parquet.len() / 2], "damaged or unsupported Parquet"),
    ];
    for (content, message) in cases {
        assert_says(&Scratch::new("a.csv", content).error(), message);
    }
}

#[test]
fn rows_are_read_up_to_the_limits_and_refused_past_them() {
    for layout in
        [r#"{"question": "Q?", "answer": "a", "context": "@"}"#, "question,answer,context\nQ?,a,@"]
    {
        let file = |mib: usize| Scratch::new("a", layout.replace('@', &"x".repeat(mib << 20)));
        assert_eq!(file(15).read().rows[0].passages[0].text.len(), 15 << 20);
        assert_says(&file(17).error(), "limit of 16 MiB");
    }
    let nested = |levels: usize| {
        let (open, close) = ("[".repeat(levels - 1), "]".repeat(levels - 1));
        Scratch::new("a", format!(r#"{{"question": "Q?", "answer": {open}"a"{close}}}"#))
    };
    assert_eq!(nested(127).read().rows[0].answers, ["a"]);
    assert_says(&nested(128).error(), "deeper than 127 levels");
    assert_says(&nested(100_000).error(), "deeper than 127 levels");
}
