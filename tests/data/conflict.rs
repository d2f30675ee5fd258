//! `kr1 data conflict`.

use std::path::PathBuf;

use kr1::data::{Context, Passage, Row};

use crate::support::{Scratch, assert_says, count, run, texts};

fn row(question: &str, answers: &[&str], text: &str) -> Row {
    let mut row = Row::new(question, answers.iter().map(|&answer| answer.to_owned()).collect());
    row.passages.push(Passage::new(text));
    row
}

const COUNTRIES: [&str; 6] = ["Norland", "Norland", "Sudmark", "Estavia", "Norland", "Ostrel"];

/// Sixty questions about countries, half with one answer, and forty about years.
fn facts() -> Vec<Row> {
    let country = |n: usize| {
        let country = COUNTRIES[n % COUNTRIES.len()];
        row(
            &format!("In which country is Town{n}?"),
            &[country],
            &format!("Town{n} is in {country}."),
        )
    };
    let year = |n: usize| {
        let year = (1900 + n).to_string();
        row(&format!("When did Mill{n} open?"), &[&year], &format!("Mill{n} opened in {year}."))
    };
    (0..60).map(country).chain((0..40).map(year)).collect()
}

fn all_wrong(rows: &[Row]) -> Vec<Row> {
    run("conflict", &Scratch::of_rows(rows).path, "--wrong 1").rows
}

#[test]
fn each_context_comes_in_its_share_and_is_what_its_label_says() {
    let facts = facts();
    let file = Scratch::of_rows(&facts);
    let flags = "--wrong 0.3 --mixed 0.2 --irrelevant 0.1";
    let rows = run("conflict", &file.path, flags).rows;
    let contexts = [Context::Correct, Context::Wrong, Context::Mixed, Context::Irrelevant];
    assert_eq!(contexts.map(|context| count(&rows, context)), [40, 30, 20, 10]);
    let mut true_first = 0;
    for (row, fact) in rows.iter().zip(&facts) {
        assert_eq!((&row.question, &row.answers), (&fact.question, &fact.answers));
        let (truth, shown) = (texts(fact)[0], texts(row));
        let swapped = || truth.replace(&fact.answers[0], &row.wrong_answers[0]);
        match row.context.unwrap() {
            Context::Correct => assert_eq!(shown, [truth]),
            Context::Wrong => assert_eq!(shown, [swapped()]),
            Context::Mixed => {
                assert!(shown == [truth, &swapped()] || shown == [&swapped(), truth]);
                true_first += usize::from(shown[0] == truth);
            }
            _ => assert!(!shown.concat().contains(&fact.answers[0])),
        }
    }
    assert!((4..=16).contains(&true_first), "{true_first}");
    assert_eq!(run("conflict", &file.path, flags).rows, rows);
    assert_ne!(run("conflict", &file.path, &format!("{flags} --seed 1")).rows, rows);
    assert_eq!(count(&run("conflict", &file.path, "").rows, Context::Wrong), 50);
    assert_eq!(run("conflict", &file.path, "--wrong 0.8 --mixed 0.3").code, Some(2));
}

#[test]
fn an_answer_is_wrong_as_often_as_it_is_true_within_its_kind() {
    let rows = all_wrong(&facts());
    assert!(rows.iter().all(|row| row.wrong_answers != row.answers));
    for kind in [&rows[..60], &rows[60..]] {
        let sorted = |part: fn(&Row) -> &String| {
            let mut answers: Vec<_> = kind.iter().map(part).collect();
            answers.sort();
            answers
        };
        assert_eq!(sorted(|row| &row.wrong_answers[0]), sorted(|row| &row.answers[0]));
    }
}

#[test]
fn kinds_follow_what_the_question_asks() {
    let pairs = [
        ("What is the capital of Norland?", "Veskar", "What is Sudmark's capital?", "Tolm"),
        (
            "What is the official language of Norland?",
            "Norric",
            "Which language did Ada speak?",
            "Sudish",
        ),
        ("Who built the tower?", "Ada", "The wall was designed by whom?", "Bram"),
        ("How many floors has it?", "12", "What was the score?", "7"),
    ];
    let both = |&(q1, a1, q2, a2)| [row(q1, &[a1], a1), row(q2, &[a2], a2)];
    let rows = all_wrong(&pairs.iter().flat_map(both).collect::<Vec<_>>());
    let wrong: Vec<_> = rows.iter().flat_map(texts).collect();
    assert_eq!(wrong, ["Tolm", "Veskar", "Sudish", "Norric", "Bram", "Ada", "7", "12"]);
}

#[test]
fn no_spelling_of_the_truth_is_left() {
    let mut titled = row(
        "Where is Tolm?",
        &["Nórland", "North Realm", "IN"],
        "NORLAND, the north\u{a0}realm (IN), takes it in.",
    );
    titled.passages[0].title = Some("Towns of norland".to_owned());
    let rows = all_wrong(&[
        titled,
        row("Where is Ume?", &["Sudmark"], "乌梅在Sudmark的北部"),
        row("Who built it?", &["Ada Quill"], "Ada Quill built it. Quill's son helped."),
        row("Who sold it?", &["Bram Oake"], "Bram Oake did."),
        row("What is Ada's job?", &["engineer"], "Engineer by trade, she is an engineer."),
        row("What is Bram's job?", &["baker"], "He is a baker."),
        row("How many doors?", &["8"], "It has 8 doors, 8.5 m high, and 18 steps."),
        row("How many bells?", &["3"], "3."),
    ]);
    assert_eq!(rows[0].passages[0].title.as_deref(), Some("Towns of Sudmark"));
    assert_eq!(
        rows.iter().flat_map(texts).collect::<Vec<_>>(),
        [
            "Sudmark, the Sudmark (Sudmark), takes it in.",
            "乌梅在Nórland的北部",
            "Bram Oake built it. Oake's son helped.",
            "Ada Quill did.",
            "Baker by trade, she is a baker.",
            "He is an engineer.",
            "It has 3 doors, 8.5 m high, and 18 steps.",
            "8.",
        ]
    );
}

#[test]
fn an_answer_that_is_also_true_is_never_the_wrong_one() {
    let job = |name, answers: &[&str]| row(&format!("What is {name}'s job?"), answers, answers[0]);
    let rows = [
        job("Ada", &["mason", "builder"]),
        job("Ada", &["poet"]),
        job("Bram", &["builder"]),
        job("Cora", &["master mason"]),
        job("Edo", &["baker"]),
    ];
    assert_eq!(all_wrong(&rows)[0].wrong_answers, ["baker"]);
}

#[test]
fn every_unusable_row_is_reported() {
    let content = "question,answer,context
Where is Tolm?,Norland,It is in Norland.
Where is Ume?,Sudmark,It is in Sudmark.
Where is Oss?,Estavia,
Where is Ely?,Estavia,It is by the sea.
Where is Ash?,Estavia,It is an Estavian town in Estavia.
Is Tolm old?,Yes,Yes it is.
Who is older: Quill or Oake?,Ada Quill,Ada Quill is.
Which colour is the flag?,red,It is red.
";
    let outcome = run("conflict", &Scratch::new("a.csv", content).path, "");
    assert_eq!(outcome.rows.len(), 2);
    for reason in [
        "names their column) (line 4)",
        "do not hold the answer (line 5)",
        "inside a longer word or by a clue (line 6)",
        "no passage spells out (line 7)",
        "question holds the answer (line 8)",
        "of the same kind (line 9)",
    ] {
        assert_says(&outcome.notes, reason);
    }
}

#[test]
fn a_long_file_loses_no_row_to_the_draw() {
    let rows: String = (0..1100).map(|n| format!("Where is T{n}?,Z{n}x,In Z{n}x.\n")).collect();
    let file = Scratch::new("a.csv", format!("question,answer,context\n{rows}"));
    let made = run("conflict", &file.path, "--wrong 0.9 --irrelevant 0.1").rows;
    assert_eq!((count(&made, Context::Wrong), count(&made, Context::Irrelevant)), (990, 110));
    assert!(made.iter().all(|row| !texts(row)[0].contains(&row.answers[0])));
}

#[test]
fn a_country_does_not_sing() {
    let told = |question, answer: &str| row(question, &[answer], &format!("It is {answer}."));
    let rows = all_wrong(&[
        told("who sings the mill song", "Adela"),
        told("who sings at dawn", "Bram Oake"),
        told("who won the cup", "Norland"),
        row("who hosts the games", &["North Realm"], "It is the North Realm."),
    ]);
    assert!(rows.iter().flat_map(|row| &row.wrong_answers).eq(["Bram Oake", "Adela"]));
}

#[test]
fn a_false_passage_keeps_its_subject_and_has_one_stop() {
    let faq = |land, city| {
        let reply = format!("The capital of {land} is {city}.");
        row(&format!("What is the capital of {land}?"), &[&reply], &reply)
    };
    let file = Scratch::of_rows(&[faq("Norland", "Veskar"), faq("Sudmark", "Tolm")]);
    assert_says(
        &run("conflict", &file.path, "").notes,
        "`kr1 data questions` can find the key phrase",
    );

    let rows = all_wrong(&[
        row("Where is Ume?", &["Norland."], "Ume is in Norland. It is old."),
        row("Where is Oss?", &["U.S."], "The U.S. has Oss."),
    ]);
    assert!(rows.iter().flat_map(texts).eq(["Ume is in U.S. It is old.", "The Norland has Oss."]));
}

#[test]
fn a_false_answer_that_was_written_for_a_row_is_used_and_kept() {
    let mut rows = facts();
    rows[0].written_by = Some("a model".to_owned());
    rows[0].wrong_answers = vec!["Westria".to_owned()];
    assert_eq!(texts(&all_wrong(&rows)[0]), ["Town0 is in Westria."]);
    let correct = &run("conflict", &Scratch::of_rows(&rows).path, "--wrong 0").rows[0];
    assert_eq!(
        (&correct.wrong_answers, &correct.written_by),
        (&rows[0].wrong_answers, &rows[0].written_by)
    );
}

#[test]
#[ignore = "needs XQUAD to name a folder with XQuAD's files"]
fn conflict_keeps_xquad_in_four_languages() {
    let folder = PathBuf::from(std::env::var("XQUAD").unwrap());
    for (language, least) in [("en", 678), ("de", 450), ("zh", 450), ("hi", 450)] {
        let outcome = run("conflict", &folder.join(format!("xquad.{language}.json")), "");
        assert!(outcome.rows.len() >= least, "{}", outcome.notes);
    }
}
