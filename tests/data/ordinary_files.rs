//! Files as people save them give the clean file's rows.

use kr1::data::{Context, Passage, Row};

use crate::support::{Scratch, assert_says, savings, texts};

const CSV: &str = "question,answer,context\nWho built it?,Zoë Quill,\"Zoë, a mason.\"\nHow tall?,120,It is tall.\n";
const LINES: &str = r#"{"question": "Who built it?", "answer": "Zoë Quill", "context": "Zoë, a mason."}
{"question": "How tall?", "answers": [120], "passages": [{"text": "It is tall."}]}
"#;

fn clean_rows() -> [Row; 2] {
    [("Who built it?", "Zoë Quill", "Zoë, a mason."), ("How tall?", "120", "It is tall.")].map(
        |(question, answer, text)| {
            let mut row = Row::new(question, vec![answer.to_owned()]);
            row.passages.push(Passage::new(text));
            row
        },
    )
}

#[test]
fn any_way_of_saving_text() {
    let array = format!("[\n{}\n]", LINES.trim().replace('\n', ",\n"));
    for (name, text) in [
        ("a.csv", CSV),
        ("a.jsonl", LINES),
        ("a.json", LINES),
        ("a.JSONL", &array),
        ("a.txt", &array),
    ] {
        let retyped = [
            text.replace('ë', "e\u{308}").into(),
            text.replace("question", " Question ").replace("answer", "ANSWER").into(),
        ];
        for content in savings(text).into_iter().chain(retyped) {
            let shown = String::from_utf8_lossy(&content);
            assert_eq!(Scratch::new(name, &content).read().rows, clean_rows(), "{shown}");
        }
    }
}

#[test]
fn any_layout_of_a_table() {
    let separated = |separator| CSV.replace(", ", "~").replace(',', separator).replace('~', ", ");
    for content in [
        separated(";"),
        separated("\t"),
        separated("|"),
        separated(", "),
        format!("sep=;\n{}", separated(";")),
        format!("Question, answers and more\n,,\nExported,today\n{CSV}"),
        format!("[Draft] FAQ\n\n{CSV},,\n"),
        CSV.replace('\n', ",\n"),
        CSV.replace("context\n", "context,\n").replace(".\n", ".,7\n"),
        CSV.replace("How", "question,answer,context\nHow"),
    ] {
        assert_eq!(Scratch::new("a.csv", &content).read().rows, clean_rows(), "{content}");
    }
}

#[test]
fn files_joined_end_to_end() {
    for text in [CSV, LINES, &CSV.replace("question", "\"Question\"")] {
        let file = Scratch::new("a", format!("\u{feff}{text}").repeat(2));
        assert_eq!(file.read().rows, [clean_rows(), clean_rows()].concat(), "{text}");
    }
}

#[test]
fn passages_as_pandas_and_numpy_print_them() {
    for cell in [
        "[{'Title': 'A', 'Page Content': 'One. Two.'}\n {'title': 'B', 'text': 'Three.'}]",
        "[('A', ('One.', 'Two.')), ('B', ('Three.',))]",
        "{'title': array(['A', 'B'], dtype=object), 'sentences': array([array(['One.', 'Two.'],\n \
         dtype=object),\n array(['Three.'], dtype='<U6')], dtype=object)}",
    ] {
        let file = Scratch::new("a", format!("question,answer,context\nQ?,a,\"{cell}\""));
        let row = &file.read().rows[0];
        assert_eq!(texts(row), ["One. Two.", "Three."], "{cell}");
        assert_eq!(row.passages[0].title.as_deref(), Some("A"));
    }
}

#[test]
fn a_source_that_is_not_text_is_passed_over() {
    let line = r#"{"question": "Q?", "answer": "a", "passages": [{"text": "t", "source": {}}]}"#;
    assert_eq!(Scratch::new("a", line).read().rows[0].passages, [Passage::new("t")]);
}

#[test]
fn a_ground_truth_that_agrees_is_no_rival() {
    let file = Scratch::new("a", "question,answer,ground_truth,aliases\nQ?,Ada,Ada,Quill");
    assert_eq!(file.read().rows[0].answers, ["Ada", "Quill"]);
}

#[test]
fn what_is_passed_over_is_noted() {
    let file = Scratch::new("a.csv", "Our FAQ\nquestion,answer,source_text\nWho?,Ada\n");
    let notes = file.read().notes.join("\n");
    assert_says(&notes, "the header is on line 2");
    assert_says(&notes, "fields not used: `source_text`");
    assert_says(&notes, "(first line 3) are shorter than the header");
    assert_says(&notes, "1 row with no passages");
}

#[test]
fn quotes_in_plain_tsv_are_text() {
    let file = Scratch::new("a.tsv", "question\tanswer\tcontext\nWho?\tAda\t\"Ume\" is by Ada.\n");
    assert_eq!(texts(&file.read().rows[0]), ["\"Ume\" is by Ada."]);
}

#[test]
fn answers_of_any_type() {
    let json = |value| format!(r#"{{"question": "Q?", "answers": {value}}}"#);
    let cell = |value: &str| format!("question,answers\nQ?,\"{}\"", value.replace('"', "\"\""));
    for (content, expected) in [
        (json("true"), vec!["true"]),
        (json("[0, 2.5, \"x\", null, \"x\"]"), vec!["0", "2.5", "x"]),
        (json("1969.0"), vec!["1969", "1969.0"]),
        (json(r#"{"text": ["Ada"], "answer_start": [3]}"#), vec!["Ada"]),
        (json(r#""[1, 2]""#), vec!["[1, 2]"]),
        (cell(r#"["Ada", "Quill, A."]"#), vec!["Ada", "Quill, A."]),
        (cell(r#"['Ada', "O'Hare", 'a\'b\xe9', None]"#), vec!["Ada", "O'Hare", "a'bé"]),
        (cell("['Ada' 'Quill']"), vec!["Ada", "Quill"]),
        (cell("{'text': array(['Ada'], dtype=object), 'answer_start': array([3])}"), vec!["Ada"]),
        (cell("[sic] Ada"), vec!["[sic] Ada"]),
        (cell("007"), vec!["007"]),
    ] {
        assert_eq!(Scratch::new("a", &content).read().rows[0].answers, expected, "{content}");
    }
}

#[test]
fn a_label_needs_passages_or_a_known_wrong_answer() {
    for (fields, passage, label) in [
        (r#""passages": "Tolm.", "context": " Wrong""#, "Tolm.", Some(Context::Wrong)),
        (r#""context": "wrong""#, "wrong", None),
        (r#""context": "Tolm.""#, "Tolm.", None),
        (r#""context": "Tolm.", "wrong_answers": "tolm""#, "Tolm.", Some(Context::Wrong)),
        (r#""context": "Tolmar.", "wrong_answers": "Tolm""#, "Tolmar.", None),
        (
            r#""context": "Tolm, Veskar.", "wrong_answer": "Tolm""#,
            "Tolm, Veskar.",
            Some(Context::Mixed),
        ),
    ] {
        let content = format!(r#"{{"question": "Q?", "answer": "Veskar", {fields}}}"#);
        let rows = Scratch::new("a.json", content).read().rows;
        assert_eq!((texts(&rows[0]), rows[0].context), (vec![passage], label), "{fields}");
    }
}
