//! An index's folder: what replaces it, what never does, and what later releases must open.

use super::*;

/// The fixture is `corpus.jsonl`, indexed for hybrid search with the encoder in `./bert`.
#[test]
fn an_index_of_format_1_opens_and_is_not_written_to() {
    let project = with_corpus();
    project.copy_fixture("bert", "bert");
    project.copy_fixture("index-1", "stored");
    project.ok("index corpus.jsonl --out fresh --retriever hybrid --encoder bert");
    let file_count = || walkdir::WalkDir::new(project.path("stored")).into_iter().count();
    let before = file_count();
    for (retriever, count) in [("bm25", 1), ("dense", 3), ("hybrid", 3)] {
        let [stored, fresh] = ["stored", "fresh"]
            .map(|it| project.json(&format!("search --index {it} --retriever {retriever} oceans")));
        assert_eq!(each(&stored, "source"), each(&fresh, "source"));
        assert_eq!(each(&stored, "text").len(), count);
        let score = |hits: &Value| hits[0]["score"].as_f64().unwrap();
        assert!((score(&stored) - score(&fresh)).abs() < 1e-5);
    }
    assert_eq!(file_count(), before);
}

/// The release that wrote the fixture also gave the hits beside it. Never remake either.
#[test]
fn a_stored_index_keeps_its_marks_of_trust_and_its_scores() {
    let project = Project::new();
    project.copy_fixture("index-1-trusted", "stored");
    for search in project.lines("stored/searches.jsonl") {
        let mut command = project.command("", "search --index stored/index --json");
        let found = Outcome::of(command.arg(search["query"].as_str().unwrap())).assert(0, &[]);
        assert_eq!(serde_json::from_str::<Value>(&found.out).unwrap(), search["hits"]);
    }
}

#[test]
fn a_build_that_fails_leaves_the_earlier_index_or_none() {
    let project = with_corpus();
    project.write("cut.jsonl", "{\"text\": \"Honey is sweet.\"}\n{\"text\": \"Hon");
    project.refuses("index cut.jsonl --out index", &["line 2", "cut short"]);
    project.refuses("search --index index honey", &["is not an index", "kr1 index"]);
    assert!(!project.path("index").exists());
    // As a killed build leaves it.
    project.save("index/.lock", "");
    project.save("index/build-1/passages.jsonl", "{");
    project.refuses("search --index index honey", &["is not an index"]);
    project.ok("index corpus.jsonl --out index");
    project.refuses("index cut.jsonl --out index", &["cut short"]);
    assert_eq!(each(&project.json("search --index index honey"), "title"), ["Bees"]);

    let open = retriever(project.path("index"));
    project.write("new.jsonl", r#"{"title": "Jars", "text": "Honey is sweet."}"#);
    project.ok("index new.jsonl --out index");
    assert_eq!(each(&project.json("search --index index honey"), "title"), ["Jars"]);
    assert!(!project.path("index/build-1").exists());
    assert_eq!(open.search(&["honey"], 1).unwrap()[0][0].passage.text, PASSAGES[1].1);
}

#[test]
#[cfg(unix)]
fn a_full_disk_is_named_and_keeps_the_earlier_index() {
    let project = with_corpus();
    project.ok("index corpus.jsonl --out index");
    project.write("large.jsonl", &lines((0..400).map(|at| json!({"text": format!("honey {at}")}))));
    let outcome = project.run_short_of_room(4, "index large.jsonl --out index");
    assert!(outcome.code == Some(1) && outcome.notes.contains("cannot write"), "{}", outcome.notes);
    assert_eq!(each(&project.json("search --index index honey"), "title"), ["Bees"]);
    assert!(!project.path("index/build-2").exists());
}

#[test]
fn whoever_may_read_the_corpus_may_read_every_file_of_the_index() {
    let project = with_corpus();
    project.ok("index corpus.jsonl --out index");
    let usual = fs::metadata(project.path("corpus.jsonl")).unwrap().permissions();
    let entries = walkdir::WalkDir::new(project.path("index")).into_iter().flatten();
    for file in entries.filter(|entry| entry.path().is_file()) {
        assert_eq!(file.metadata().unwrap().permissions(), usual, "{}", file.path().display());
    }
}

#[test]
fn a_folder_that_holds_something_else_is_left_alone() {
    let project = with_corpus();
    project.ok("index corpus.jsonl --out shared");
    for file in ["shared/mine.txt", "site/index.json", "builds/build-7/log", "file"] {
        project.save(file, "{}");
        let out = file.split('/').next().unwrap();
        project.refuses(&format!("index corpus.jsonl --out {out}"), &["choose another --out"]);
        assert_eq!(project.read(file), "{}");
    }
    project.ok("index corpus.jsonl --out busy");
    let lock = fs::File::open(project.path("busy/.lock")).unwrap();
    lock.lock().unwrap();
    project.refuses("index corpus.jsonl --out busy", &["another kr1"]);
}

#[test]
fn a_newer_or_damaged_index_is_refused() {
    let project = with_corpus();
    project.copy_fixture("bert", "bert");
    project.copy_fixture("index-1", "index");
    let manifest = project.read("index/index.json");
    for newer in [r#"{"format": 2}"#.to_owned(), manifest.replace("english-", "klingon-")] {
        project.write("index/index.json", &newer);
        project.refuses("search --index index honey", &["needs a newer kr1"]);
        project.refuses("index corpus.jsonl --out index", &["choose another --out"]);
    }
    project.write("index/index.json", &manifest);
    let files = walkdir::WalkDir::new(project.path("index/build-1")).into_iter().flatten();
    for file in files.filter(|it| it.path().is_file() && it.file_name() != ".managed.json") {
        let whole = fs::read(file.path()).unwrap();
        fs::write(file.path(), &whole[..whole.len() / 2]).unwrap();
        project.refuses("search --index index honey", &["makes the index again"]);
        fs::write(file.path(), whole).unwrap();
    }
}

#[test]
fn wrong_calls_say_what_to_do() {
    let project = with_corpus();
    project.ok("index corpus.jsonl --out index");
    project.save("docs/a.pdf", "");
    for (call, cause) in [
        ("index missing --out new", "cannot read missing"),
        ("index docs --out new", "holds no text"),
        ("index rows.jsonl --out new", "and its `answer`; this one has: id, question"),
        ("index corpus.jsonl --out new --encoder bert", "--retriever dense"),
        ("index corpus.jsonl --out new --retriever dense --encoder model", "must be a BERT"),
        ("index corpus.jsonl --out new --retriever dense", "e5-small-v2, it is not in the cache"),
        ("search honey", "give --index"),
        ("search --index index --top 0 honey", "from 1 to 1000"),
        ("search --index index --retriever dense honey", "holds no embeddings"),
        ("data convert rows.jsonl --top 2", "--top-passages"),
        ("eval --model model --data rows.jsonl --top 2", "need --index"),
    ] {
        project.refuses(call, &[cause]);
    }
}
