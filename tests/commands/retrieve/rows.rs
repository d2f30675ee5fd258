//! From questions, answers and documents to rows, a verdict and a run.

use super::*;

const CAPITALS: [(&str, &str); 8] = [
    ("Peru", "Lima"),
    ("Norway", "Oslo"),
    ("Kenya", "Nairobi"),
    ("Japan", "Tokyo"),
    ("Egypt", "Cairo"),
    ("Cuba", "Havana"),
    ("Nigeria", "Abuja"),
    ("Kazakhstan", "Astana"),
];

/// A project with `questions.csv`, and an `index` that answers all but the last question.
fn with_documents() -> Project {
    let project = Project::new();
    let mut questions = "question,answer\n".to_owned();
    for (country, capital) in CAPITALS {
        let text = format!("# {country}\nIt is a country. Its capital is {capital}.\n");
        for folder in ["docs", "old"] {
            project.save(&format!("{folder}/{country}.md"), &text);
        }
        questions += &format!("What is the capital of {country}?,{capital}\n");
    }
    project.write("questions.csv", &(questions + "What is the capital of Chad?,N'Djamena\n"));
    project.ok("index docs --out index");
    project
}

fn rows(project: &Project, call: &str) -> (Vec<Value>, String) {
    let outcome = project.ok(call);
    project.write("made.jsonl", &outcome.out);
    (project.lines("made.jsonl"), outcome.notes)
}

#[test]
fn questions_and_documents_become_conflict_rows_a_verdict_and_a_run() {
    let project = with_documents();
    let (made, notes) = rows(&project, "data conflict questions.csv --index index --top 1");
    assert!(notes.contains("8 rows (4 correct, 4 wrong)"), "{notes}");
    assert!(notes.contains("do not hold the answer (line 10)"), "{notes}");
    for (row, (country, capital)) in made.iter().zip(CAPITALS) {
        let (claim, mark) = match row["wrong_answers"][0].as_str() {
            Some(wrong) => (wrong, " (altered)"),
            None => (capital, ""),
        };
        assert_eq!(claim == capital, row["context"] == "correct");
        let text = format!("It is a country. Its capital is {claim}.");
        let source = format!("{country}.md{mark}");
        assert_eq!(row["passages"], json!([{"title": country, "text": text, "source": source}]));
    }
    project.ok("data split made.jsonl --train train.jsonl --test test.jsonl");
    assert!(project.lines("test.jsonl").iter().all(|row| made.contains(row)));
    project.ok("train --config tiny.toml --data train.jsonl --out run --steps 1");
    // The rows that it trained on are left out.
    let result = project.json("eval --model run --data made.jsonl");
    assert_eq!(result["methods"]["rag"]["cq"]["n"], project.lines("test.jsonl").len());
    assert_eq!(result["trained_on"]["left_out"], project.lines("train.jsonl").len());
}

#[test]
fn retrieved_passages_lose_the_label_unless_they_give_a_known_wrong_answer() {
    let project = with_documents();
    let (plain, notes) = rows(&project, "data convert questions.csv --index index --top 2");
    assert!(notes.contains("hold the answer for 8 of 9 rows"), "{notes}");
    assert!(!notes.contains("no passages"), "{notes}");
    assert_eq!(each(&plain[1]["passages"], "source"), ["Norway.md", "Cuba.md"]);
    assert!(plain.iter().all(|row| row["context"].is_null()));

    rows(&project, "data conflict questions.csv --index index --top 1");
    let outcome = project.ok("eval --config tiny.toml --data made.jsonl --index index --json");
    assert!(outcome.notes.contains("8 rows (4 correct, 4 wrong)"), "{}", outcome.notes);
    assert_eq!(outcome.out, project.ok("eval --config tiny.toml --data made.jsonl --json").out);
    let (replaced, notes) = rows(&project, "data convert made.jsonl --index index");
    assert!(
        replaced.iter().all(|row| row["context"].is_null()) && notes.contains("leave --index out")
    );

    project.write("moved.csv", "question,answer,wrong_answer\nCapital of Egypt?,Wedian,Cairo\n");
    let (moved, _) = rows(&project, "data convert moved.csv --index index");
    assert_eq!(moved[0]["context"], "wrong");
}

#[test]
fn outdated_documents_supply_the_wrong_contexts_of_the_facts_that_changed() {
    let project = with_documents();
    project.ok("index old --out wrong");
    let call = "data conflict questions.csv --index index --wrong-index wrong --top 2";
    project.refuses(call, &["gives no other answer", "wrong_answers"]);

    for (file, now, then) in
        [("old/Nigeria.md", "Abuja", "Lagos"), ("old/Kazakhstan.md", "Astana", "Almaty")]
    {
        project.write(file, &project.read(file).replace(now, then));
    }
    fs::remove_file(project.path("old/Peru.md")).unwrap();
    project.ok("index old --out wrong");
    let (wrong, notes) = rows(&project, &format!("{call} --wrong 1 --left-out left.jsonl"));
    assert!(notes.contains("6 rows left out: the outdated documents"), "{notes}");
    assert_eq!(project.lines("left.jsonl").len(), 7);
    assert_eq!(each(&json!(wrong), "context"), ["wrong"; 2]);
    assert_eq!([&wrong[0]["wrong_answers"][0], &wrong[1]["wrong_answers"][0]], ["Lagos", "Almaty"]);
    assert_eq!(
        each(&wrong[0]["passages"], "source"),
        ["Nigeria.md (outdated)", "Cuba.md (outdated)"]
    );

    let (mixed, _) = rows(&project, &format!("{call} --mixed 1"));
    let mut sources = each(&mixed[0]["passages"], "source");
    sources.sort_unstable();
    assert_eq!(sources, ["Cuba.md", "Nigeria.md", "Nigeria.md (outdated)"]);

    let eval = "eval --config tiny.toml --data questions.csv --index index --wrong-index wrong";
    assert!(project.ok(eval).notes.contains("2 rows (1 correct, 1 wrong)"));
}

#[test]
fn a_number_that_stands_in_a_passage_by_chance_answers_nothing() {
    let project = Project::new();
    project.save("docs/Parking.md", "Parking costs 5 euros. The garage has 9 floors.");
    project.write("questions.csv", "question,answer\nHow many floors does the garage have?,5\nWhat does parking cost?,5\nWhat does a stamp cost in Peru?,5\n");
    project.ok("index docs --out index");
    let (made, notes) = rows(&project, "data conflict questions.csv --index index --wrong 0");
    assert_eq!(each(&json!(made), "question"), ["What does parking cost?"]);
    assert!(notes.contains("2 rows left out") && notes.contains("only by chance"), "{notes}");
}

#[test]
fn an_answer_in_another_notation_is_not_outdated() {
    let project = Project::new();
    project.copy_fixture("faults/outdated", "docs");
    project.ok("index docs/new --out new");
    project.ok("index docs/old --out old");
    let call = "data conflict docs/questions.csv --index new --wrong-index old --wrong 1";
    let (made, _) = rows(&project, call);
    assert_eq!(made.iter().map(|row| &row["wrong_answers"][0]).collect::<Vec<_>>(), ["20 days"]);
}

#[test]
fn a_run_with_an_index_resumes_and_does_not_bring_the_index_along() {
    let project = with_documents();
    let train = "train --config tiny.toml --data questions.csv --index index --top 1";
    project.ok(&format!("{train} --out whole --steps 2"));
    project.ok(&format!("{train} --out run --steps 1"));
    project.ok("train --out run --resume --steps 2");
    assert_eq!(project.weights("run", 2), project.weights("whole", 2));
    project.ok("train --out run --resume --index ./index/");
    assert!(project.ok("eval --model run --data rows.jsonl").notes.contains("6 correct, 6 wrong"));

    project.write("docs/Peru.md", "# Peru\nIts capital is the city of Lima.");
    project.ok("index docs --out index");
    project.refuses("train --out run --resume --steps 3", &["other rows"]);
}

#[test]
fn compare_retrieves_for_both_files() {
    let project = with_documents();
    let files = "--train questions.csv --test questions.csv --index index --top 1";
    let call = format!("compare --config tiny.toml {files} --methods kr1 --steps 1 --out all");
    assert_eq!(project.ok(&call).notes.matches("hold the answer for 8 of 9").count(), 2);
}
