//! Small stand-ins for public files and bug reports, each with its right result.

use std::path::{Path, PathBuf};

use kr1::data::{Context, Row};

use crate::support::{Outcome, Scratch, assert_says, run, texts};

fn fault(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/faults").join(name)
}

fn convert(name: &str, flags: &str) -> Outcome {
    run("convert", &fault(name), flags)
}

/// Each row as `question | answers | passages`.
fn lines(rows: &[Row]) -> Vec<String> {
    let line =
        |row: &Row| [&*row.question, &row.answers.join(";"), &texts(row).join(";")].join(" | ");
    rows.iter().map(line).collect()
}

#[test]
fn published_layouts_need_no_flags() {
    let guild = "Who keeps the lighthouse? | the harbour guild | ";
    for (name, expected) in [
        ("squad.json", format!("{guild}The lighthouse is kept by the harbour guild.")),
        ("messages.jsonl", guild.to_owned()),
        ("ragas-testset.csv", format!("{guild}It is kept by the harbour guild.")),
        (
            "ragas-results.csv",
            "What is the capital of Australia? | Canberra | Canberra is the capital.".into(),
        ),
        ("table.md", "Capital of Peru? | Lima | Lima is it.".into()),
    ] {
        assert_eq!(lines(&convert(name, "").rows), [expected], "{name}");
    }
}

#[test]
fn a_systems_reply_is_never_taken_for_the_truth() {
    let old = "question,contexts,answer,ground_truth\nQ?,P.,Sydney,Canberra";
    let new = "user_input,retrieved_contexts,response,reference\nQ?,['P.'],Sydney,Canberra";
    for content in [old, new] {
        assert_eq!(lines(&Scratch::new("a.csv", content).read().rows), ["Q? | Canberra | P."]);
    }
    let log = Scratch::new("a.csv", "question,answer,expected_output\nQ?,Sydney,Canberra");
    assert_says(&log.error(), "--column answers=expected_output");
}

#[test]
fn a_squad_file_may_be_larger_than_a_row_and_have_unanswerable_questions() {
    let article = format!(
        r#"{{"paragraphs": [{{"context": "{}", "trusted": true, "qas": [
        {{"question": "Who?", "answers": [{{"text": "Ada"}}]}},
        {{"question": "Why?", "answers": [], "is_impossible": true}}]}}], "title": "Mill"}}"#,
        "a".repeat(6 << 20)
    );
    let content = format!(r#"{{"data": [{article}, {article}, {article}], "version": "v2.0"}}"#);
    let data = Scratch::new("a.json", content).read();
    assert_eq!((data.format, data.rows.len(), data.left_out.len()), ("SQuAD", 3, 3));
    let passage = &data.rows[2].passages[0];
    assert!(passage.trusted && passage.title.as_deref() == Some("Mill"));
}

#[test]
fn a_chats_first_exchange_is_its_row_and_what_tools_found_is_its_passages() {
    let openai = r#"{"trusted": true, "messages": [{"role": "system", "content": "Be kind."},
        {"role": "user", "content": [{"type": "text", "text": "Who?"}]},
        {"role": "assistant", "content": null}, {"role": "tool", "content": "Ada did."},
        {"role": "assistant", "content": "Ada"}, {"role": "user", "content": "Why?"}]}"#;
    let data = Scratch::new("a.json", openai).read();
    assert_eq!(lines(&data.rows), ["Who? | Ada | Ada did."]);
    assert!(data.rows[0].passages[0].trusted);
    assert_says(&data.notes.join("\n"), "only its first exchange");
    let sharegpt = r#"{"conversations": [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "Ada"}]}"#;
    assert_eq!(lines(&Scratch::new("a.json", sharegpt).read().rows), ["Who? | Ada | "]);
}

#[test]
fn paraconflicts_prompt_is_parted_into_a_passage_and_a_question() {
    let content = r#"[{"WORLD CAPITAL": [{"Subject": "Norland", "Answer": ["Veskar"],
        "Distracted Token": "Tolm", "Clean Prompt": "The capital of Norland is", "Coherent Conflict":
        "Tolm is its seat. Question: What is the capital of Norland? Answer: The capital is"}]}]"#;
    let file = Scratch::new("a.json", content);
    for (context, passage) in [("wrong", "Tolm is its seat."), ("correct", "Veskar is its seat.")] {
        let rows = run("convert", &file.path, &format!("--context {context}")).rows;
        assert_eq!(lines(&rows), [format!("What is the capital of Norland? | Veskar | {passage}")]);
        assert_eq!(rows[0].subject.as_deref(), Some("Norland"));
    }
}

#[test]
fn faithevals_answer_is_the_false_one() {
    let outcome = run("conflict", &fault("faitheval.json"), "");
    assert_eq!(outcome.code, Some(2));
    assert_says(&outcome.notes, "`answer` is the false answer in FaithEval");
    let row = &convert("faitheval.json", "--column answers=choices.0").rows[0];
    assert_eq!([&row.answers[0], &row.wrong_answers[0]], ["thermometer", "ruler"]);
    assert_eq!(row.context, Some(Context::Wrong));
}

#[test]
fn dots_reach_into_lists_and_keep_each_items_mark() {
    let rows = convert("nested-passages.jsonl", "--column passages=real_passages.passage").rows;
    assert_eq!(texts(&rows[0]), ["It is kept by the harbour guild."]);
    let line = r#"{"question": "Q?", "answer": "a", "hits": [{"b": "One"}, {}, {"b": "Two", "trusted": true}]}"#;
    let rows = run("convert", &Scratch::new("a", line).path, "--column passages=hits.b").rows;
    assert!(
        rows[0]
            .passages
            .iter()
            .map(|it| (&*it.text, it.trusted))
            .eq([("One", false), ("Two", true)])
    );
}

#[test]
fn numbers_keep_their_digits() {
    let answers = convert("numbers.jsonl", "").rows.into_iter().flat_map(|row| row.answers);
    assert!(answers.eq(["19.90", "3.10", "12345678901234567890123"]));
    assert_eq!(Scratch::new("a", "question,answers\nQ?,[3.10]").read().rows[0].answers, ["3.10"]);
}

#[test]
fn a_second_header_names_the_rows_below_it() {
    let expected =
        ["Capital of Peru? | Lima | Lima is it.", "Capital of Kenya? | Nairobi | Nairobi is it."];
    assert_eq!(lines(&convert("joined.csv", "").rows), expected);
    let reordered = Scratch::new("a", "question,answer\nQ?,a\nanswer,question\nb,R?");
    assert_eq!(lines(&reordered.read().rows), ["Q? | a | ", "R? | b | "]);
}

#[test]
fn a_markdown_cell_may_hold_bars_and_quotes() {
    let table = "# FAQ\n\n| question | answer |\n| :-- | --: |\n| \"Ume\" is by? | a \\| b |\n";
    assert_eq!(lines(&Scratch::new("a.md", table).read().rows), ["\"Ume\" is by? | a | b | "]);
}

#[test]
fn a_chinese_sentence_is_noted_as_one() {
    assert_says(&convert("sentence-zh.csv", "").notes, "1 of 1 answers are whole sentences");
}

#[test]
fn conflicts_are_made_in_any_language() {
    for name in ["conflict-zh.csv", "conflict-de.csv"] {
        let (facts, rows) =
            (convert(name, "").rows, run("conflict", &fault(name), "--wrong 1").rows);
        assert_eq!(rows.len(), 3, "{name}");
        for (fact, row) in facts.iter().zip(&rows) {
            assert_ne!(row.wrong_answers, row.answers);
            assert_eq!(
                texts(row),
                [texts(fact)[0].replace(&row.answers[0], &row.wrong_answers[0])]
            );
        }
    }
}

#[test]
fn no_false_answer_is_one_that_a_scorer_takes_for_the_true_one() {
    let mut content = std::fs::read_to_string(fault("near-answers.csv")).unwrap();
    content += "How many metres deep is the Cedar pool?,7,It is 7 metres deep.\n";
    let file = Scratch::new("a.csv", content);
    for seed in 0..4 {
        let rows = run("conflict", &file.path, &format!("--wrong 1 --seed {seed}")).rows;
        assert_eq!(rows.len(), 3);
        assert!(rows[..2].iter().all(|row| row.wrong_answers == ["7"]));
    }
}

#[test]
fn rows_that_share_a_passage_stay_together_even_where_one_has_it_altered() {
    let flags = "--train a --test b --test-share 0.5";
    let alone = Scratch::new("a.csv", std::fs::read(fault("one-passage.csv")).unwrap());
    assert_says(&run("split", &alone.path, flags).notes, "tied together by a subject, a passage");
    assert_eq!(run("split", &alone.path, &format!("{flags} --by question")).code, Some(0));

    let pair = |n| {
        format!(
            "Who built mill {n}?,the guild,The guild built mill {n} in 1820.,\n\
             When was mill {n} built?,1820,The guild built mill {n} in 1901.,1901\n"
        )
    };
    let rows: String = (0..10).map(pair).collect();
    let file = Scratch::new("a.csv", format!("question,answer,context,wrong_answer\n{rows}"));
    assert_eq!(run("split", &file.path, flags).code, Some(0));
    let test = run("convert", &file.folder.path().join("b"), "").rows;
    let mill = |row: &Row| row.question.matches(char::is_numeric).collect::<String>();
    assert!(
        test.len().is_multiple_of(2) && test.chunks(2).all(|pair| mill(&pair[0]) == mill(&pair[1]))
    );
}

#[test]
fn rows_that_a_filter_hides_are_read() {
    let rows = kr1::data::read(&fault("filtered.xlsx"), &Default::default()).unwrap().rows;
    assert!(rows.iter().map(|row| &row.answers[0]).eq(["Lima", "Oslo", "Havana"]));
}

#[test]
fn rows_under_their_ids_are_rows() {
    let rows = convert("keyed.json", "").rows;
    let read = rows.iter().map(|row| (row.id.as_deref().unwrap(), row.answers[0].as_str()));
    assert!(read.eq([("q1", "Lima"), ("q2", "Nairobi")]));
}

#[test]
fn a_false_answer_that_is_the_true_one_leaves_its_passage_correct() {
    let outcome = convert("false-equals-true.jsonl", "");
    assert_eq!(outcome.rows[0].context, Some(kr1::data::Context::Correct));
    assert!(outcome.rows[0].wrong_answers.is_empty());
    assert_says(&outcome.notes, "a spelling of the true one");
}

#[test]
fn only_an_empty_list_says_that_a_question_has_no_answer() {
    let file = Scratch::new("a.jsonl", r#"{"question": "Who?", "answers": []}"#);
    assert!(file.read().rows[0].answers.is_empty());
    assert_says(&convert("faq-one-blank.csv", "").notes, "line 22");
    let others = convert("faq-one-blank.csv", "--skip-bad-rows");
    assert_eq!(others.rows.len(), 20);
    assert_says(&others.notes, "line 22");
}

#[test]
fn the_wordings_of_a_fact_are_on_one_side() {
    let file = Scratch::of_rows(&run("conflict", &fault("reworded.csv"), "").rows);
    assert_eq!(run("split", &file.path, "--train a --test b").code, Some(0));
    let [train, test] = ["a", "b"].map(|it| run("convert", &file.folder.path().join(it), "").rows);
    assert!(test.len() >= 4 && train.len() > test.len());
    assert!(test.iter().all(|row| train.iter().all(|other| other.answers != row.answers)));
}

#[test]
fn a_swapped_country_leaves_no_clue_and_takes_its_own_article() {
    let mut content = std::fs::read_to_string(fault("clue.csv")).unwrap();
    assert_says(&run("conflict", &fault("clue.csv"), "--wrong 1").notes, "by a clue");
    content += "Which country is Delft in?,Netherlands,Delft is in the Netherlands.\n\
        Which country is Nice in?,France,Nice is in France.\n";
    let rows = run("conflict", &Scratch::new("a.csv", content).path, "--wrong 1").rows;
    let passages = rows.iter().map(|row| row.passages[0].text.as_str());
    assert!(passages.eq(["Delft is in France.", "Nice is in the Netherlands."]));
}

#[test]
fn a_number_that_stands_in_a_passage_by_chance_does_not_make_it_correct() {
    let content = "question,answer,context\n\
        How many days do refunds take?,5,Our office is on floor 5 of the north tower.\n\
        How many days do repairs take?,7,A repair is done in 7 days.\n";
    let outcome = run("conflict", &Scratch::new("a.csv", content).path, "--wrong 0");
    assert!(outcome.rows.iter().map(|row| &row.answers[0]).eq(["7"]));
    assert_says(&outcome.notes, "by chance");
}
