//! `kr1 data questions` and `kr1 audit`, with a stand-in for a chat server as writer and model.

use serde_json::{Value, json};

use crate::endpoint::{Request, Response, Server, completion};
use crate::support::Project;

const MILLS: usize = 40;

/// Writes a sound question on each mill, knows the builders of the first `known`, and believes
/// any passage.
fn respond(request: &Request, known: usize) -> Response {
    let asked = request.body["messages"].as_array()?.last()?["content"].as_str()?;
    let number = asked.split("ill M").nth(1)?.split(|c: char| !c.is_numeric()).next()?;
    let builder = asked.split("built by ").nth(1).and_then(|rest| rest.split('.').next());
    let rest = format!("False: Fake{number}x");
    let reply = match builder {
        Some(_) if asked.contains("\nAnswer:") => {
            format!("Question: Who built mill M{number}?\n{rest}")
        }
        Some(builder) if asked.contains("Reply:") => format!("Answer: {builder}\n{rest}"),
        Some(builder) => format!("It was {builder}."),
        None if number.parse::<usize>().ok()? < known => format!("It was Ada{number}x."),
        None => "It was somebody else.".to_owned(),
    };
    completion(json!({"content": reply}), "stop")
}

fn with_mills() -> Project {
    let project = Project::new();
    for n in 0..MILLS {
        project.save(
            &format!("docs/{n}.md"),
            format!("# Mill M{n}\nThe old stone mill M{n} was built by Ada{n}x."),
        );
    }
    project
}

fn questions(project: &Project, arguments: &str) -> Vec<Value> {
    let call = format!("data questions {arguments} --writer w");
    let cache = project.path("cache");
    let outcome = project.run_with(&call, &[("XDG_CACHE_HOME", cache.to_str().unwrap())]);
    assert_eq!(outcome.code, Some(0), "{}", outcome.notes);
    outcome.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn questions_are_marked_as_written_and_a_longer_run_asks_only_for_the_rest() {
    let (project, server) = (with_mills(), Server::new(|request, _| respond(request, 0)));
    let first = questions(&project, &format!("docs --limit 10 --endpoint {}", server.url));
    let all = questions(&project, &format!("docs --endpoint {}", server.url));
    assert_eq!((first.len(), all.len(), server.requests().len()), (10, MILLS, 2 * MILLS));
    let row = all.iter().find(|row| row["subject"] == "M7").unwrap();
    let expected = json!({"question": "Who built mill M7?", "answers": ["Ada7x"],
        "passages": [{"title": "Mill M7", "text": "The old stone mill M7 was built by Ada7x.", "source": "7.md"}],
        "context": "correct", "wrong_answers": ["Fake7x"], "subject": "M7", "written_by": "w"});
    assert_eq!(*row, expected);
}

#[test]
fn an_faqs_sentence_gives_its_key_phrase_and_is_its_passage() {
    let (project, server) = (Project::new(), Server::new(|request, _| respond(request, 0)));
    project.save("docs/faq.csv", "question,answer\nWho built mill M1?,It was built by Ada1x.\n");
    for corpus in ["docs/faq.csv", "docs"] {
        let row = &questions(&project, &format!("{corpus} --endpoint {}", server.url))[0];
        let parts = [&row["question"], &row["answers"][0], &row["passages"][0]["text"]];
        assert_eq!(parts, ["Who built mill M1?", "Ada1x", "It was built by Ada1x."]);
    }
}

#[test]
fn an_audit_ends_in_advice_with_files_that_share_nothing() {
    let (project, server) = (with_mills(), Server::new(|request, _| respond(request, 24)));
    let call = format!("audit docs --out docs/audit --model m --endpoint {}", server.url);
    let result = project.json(&call);
    let counts = ["questions", "known", "fooled", "right_with_passage"].map(|key| &result[key]);
    assert_eq!(counts, [MILLS, 24, 24, MILLS]);
    let train = "kr1 train --model m --data docs/audit/train.jsonl --out docs/audit/run";
    assert_eq!(result["training"], "can-help");
    assert!(result["next"].as_array().unwrap().contains(&json!(train)), "{result}");
    assert!(project.read("docs/audit/report.html").contains("Training can help"));
    let [train, test] =
        ["train", "test"].map(|name| project.lines(&format!("docs/audit/{name}.jsonl")));
    assert!(train.len() + test.len() == MILLS && (6..=18).contains(&test.len()), "{test:?}");
    assert!(test.iter().all(|row| train.iter().all(|other| other["subject"] != row["subject"])));

    // A question written and answered by the writer, then asked alone, with its passage and with a wrong one.
    assert_eq!(server.greedy_requests().len(), 5 * MILLS);
    assert!(project.ok(&call).out.contains("The other 16 of 40 answers are private facts"));
    // The questions are kept, and the model is asked afresh.
    assert_eq!(server.greedy_requests().len(), 8 * MILLS);
}

#[test]
fn a_second_audit_keeps_edited_questions_rows_and_marks_of_trust() {
    let (project, server) = (with_mills(), Server::new(|request, _| respond(request, MILLS)));
    let call = format!("audit docs --out audit --model m --endpoint {}", server.url);
    project.ok(&format!("{call} --limit 20"));
    let questions = project.read("audit/questions.jsonl");
    let (deleted, rest) = questions.split_once('\n').unwrap();
    let edited = rest.replacen("Who built", "Who once built", 1);
    project.write("audit/questions.jsonl", &edited);
    let train = project.read("audit/train.jsonl").replacen("old stone", "older stone", 1);
    project.write("audit/train.jsonl", &train);
    let test = project.read("audit/test.jsonl");
    project.ok("index docs --out audit/index --trusted 7.md");

    assert_eq!(project.json(&call)["questions"], 19);
    assert!(project.read("audit/report.html").contains("Who once built"));
    // More questions are added after the edited ones, and a deleted one does not come back.
    assert_eq!(project.json(&format!("{call} --limit 40"))["questions"], 39);
    let now = project.read("audit/questions.jsonl");
    assert!(now.starts_with(&edited) && !now.contains(deleted), "{now}");
    assert_eq!(
        [project.read("audit/train.jsonl"), project.read("audit/test.jsonl")],
        [train, test]
    );
    assert!(
        project.json("search --index audit/index M7").to_string().contains(r#""trusted":true"#)
    );
}

#[test]
fn more_questions_move_no_trained_one_into_the_test() {
    let (project, server) = (with_mills(), Server::new(|request, _| respond(request, MILLS)));
    let subjects = |limit: usize, part: &str| {
        project.ok(&format!(
            "audit docs --out audit --model m --endpoint {} --limit {limit}",
            server.url
        ));
        Vec::from_iter(
            project.lines(&format!("audit/{part}.jsonl")).iter().map(|it| it["subject"].clone()),
        )
    };
    let (trained, tested) = (subjects(20, "train"), subjects(40, "test"));
    assert!(tested.len() > 5 && !tested.iter().any(|it| trained.contains(it)), "{tested:?}");
}

#[test]
fn a_users_questions_find_their_passages_and_private_facts_are_called_so() {
    let (project, server) = (with_mills(), Server::new(|request, _| respond(request, 0)));
    let rows: String = (0..24).map(|n| format!("Who built mill M{n}?;Ada{n}x\n")).collect();
    project.write("mine.csv", &format!("Frage;Antwort\n{rows}Who sold mill M1?;Nobody\n"));
    let columns = "--column question=Frage --column answers=Antwort";
    let outcome = project.ok(&format!(
        "audit docs --out audit --questions mine.csv {columns} --model m --endpoint {}",
        server.url
    ));
    assert!(outcome.out.contains("0 of 24") && outcome.out.contains("Training cannot help"));
    assert!(outcome.notes.contains("1 left out: no passage holds the answer"), "{}", outcome.notes);
}

#[test]
fn what_would_fail_late_or_overwrite_something_is_refused_first() {
    let project = with_mills();
    project.refuses("audit docs --out docs --model model", &["something other than an audit"]);
    project.refuses("audit docs --out audit", &["give --model or --endpoint"]);
    project.refuses("audit nowhere --out audit --model model", &["cannot read nowhere"]);
    assert!(!project.path("audit").exists());
}
