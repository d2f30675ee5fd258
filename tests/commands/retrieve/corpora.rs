//! What can be indexed, and what BM25 finds in it.

use std::io::Write;

use flate2::write::GzEncoder;

use super::*;

#[test]
fn every_kind_of_file_gives_an_index_in_which_each_query_finds_its_passage() {
    let project = with_corpus();
    let flashrag = PASSAGES
        .map(|(title, text)| json!({"id": title, "contents": format!("\"{title}\"\n{text}")}));
    project.write("flashrag.jsonl", &lines(flashrag.clone()));
    let array = PASSAGES.map(|(title, text)| json!({"title": title, "text": [text]}));
    project.write("array.json", &json!(array).to_string());
    let table = PASSAGES.map(|(title, text)| format!("{title};{text};{title}.html\r\n")).concat();
    project.write("table.csv", &format!("\u{feff}Title;Text;URL\r\n{table}"));
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(lines(flashrag).as_bytes()).unwrap();
    project.save("packed.jsonl.gz", packed.finish().unwrap());

    for (file, source) in [
        ("corpus.jsonl", "corpus.jsonl#Bees"),
        ("flashrag.jsonl", "flashrag.jsonl#Bees"),
        ("array.json", "array.json, line 1 (row 2)"),
        ("table.csv", "Bees.html"),
        ("packed.jsonl.gz", "packed.jsonl.gz#Bees"),
    ] {
        assert!(project.ok(&format!("index {file} --out index")).out.contains("3 passages"));
        for (query, (title, text)) in ["capitals", "HONEY", "tide"].into_iter().zip(PASSAGES) {
            let hits = project.json(&format!("search --index index {query}"));
            assert_eq!((each(&hits, "title"), each(&hits, "text")), (vec![title], vec![text]));
        }
        assert_eq!(each(&project.json("search --index index honey"), "source"), [source]);
    }
}

#[test]
fn the_score_is_lucenes_bm25() {
    let project = with_corpus();
    project.ok("index corpus.jsonl --out index");
    // One passage of three has the word. It has 4 terms, and the mean is 14 / 3.
    let expected = (1.0_f64 + 2.5 / 1.5).ln() * 2.2 / (1.0 + 1.2 * (0.25 + 0.75 * 12.0 / 14.0));
    let score = project.json("search --index index lima")[0]["score"].as_f64().unwrap();
    assert!((score - expected).abs() < 1e-5, "{score} is not {expected}");
    let shown = project.ok("search --index index lima").out;
    assert_eq!(shown, format!("1. Peru [corpus.jsonl#Peru] {score:.4}\n   Its capital is Lima.\n"));
}

#[test]
fn a_query_is_never_syntax() {
    let project = with_corpus();
    let japanese = json!({"title": "日本", "text": "首都は東京です。"});
    project.write("corpus.jsonl", &(project.read("corpus.jsonl") + &lines([japanese])));
    project.ok("index corpus.jsonl --out index");
    let (huge, late) = ("lima 語".repeat(1 << 20), "zz ".repeat(2000) + "lima");
    let (queries, expected): (Vec<_>, Vec<_>) = [
        ("\"capital of", "Peru"),
        ("", ""),
        ("words:(honey] AND NOT {x", "Bees"),
        ("-moon^2 ~ \\", "Tides"),
        (" \n", ""),
        ("*", ""),
        ("the", ""),
        ("東京はどこ？", "日本"),
        (&huge, "Peru"),
        (&late, ""),
    ]
    .into_iter()
    .unzip();
    let retriever = retriever(project.path("index"));
    let found = retriever.search(&queries, usize::MAX).unwrap();
    let titles = found.into_iter().map(|hits| hits.into_iter().flat_map(|it| it.passage.title));
    assert_eq!(titles.map(String::from_iter).collect::<Vec<_>>(), expected);
    assert_eq!(retriever.search(&["lima"], 0).unwrap(), [[]]);
    assert!(project.ok("search --index index -- -moon").out.contains("Tides"));
    project.refuses("search --index index --jsno", &["--json"]);
}

#[test]
fn a_folder_is_cut_at_headings_however_its_files_were_saved() {
    let project = Project::new();
    let text = "# Café\n\n## Hours\nOpen\ndaily.\n\n## Menu\nSoup daily.\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let decomposed = text.replace('é', "e\u{301}");
    for bytes in [text.into(), windows.into_bytes(), decomposed.into_bytes(), utf16] {
        project.save("docs/town/cafe.MD", bytes);
        project.ok("index docs --out index");
        let hits = project.json("search --index index daily");
        assert_eq!(each(&hits, "title"), ["Café > Hours", "Café > Menu"]);
        assert_eq!(each(&hits, "text"), ["Open\ndaily.", "Soup daily."]);
        assert_eq!(each(&hits, "source"), ["town/cafe.MD"; 2]);
    }
    project.ok("index docs/town/cafe.MD --out index");
    assert_eq!(each(&project.json("search --index index soup"), "source"), ["cafe.MD"]);
}

#[test]
fn what_is_skipped_is_counted_and_named() {
    let project = Project::new();
    for (name, bytes) in [
        ("notes.txt", &b"# Not a heading\nHoney."[..]),
        ("a.zip", b"PK"),
        ("b.png", b""),
        ("blank.md", b" \n"),
        ("latin.txt", b"caf\xe9"),
        (".git/HEAD.txt", b"Honey."),
    ] {
        project.save(&format!("docs/{name}"), bytes);
    }
    #[cfg(unix)]
    for (target, link) in
        [(".", "docs/loop"), ("notes.txt", "docs/twin.txt"), ("x", "docs/gone.md")]
    {
        std::os::unix::fs::symlink(target, project.path(link)).unwrap();
    }
    let notes = project.ok("index docs --out docs/index").notes;
    let skipped =
        ["2 skipped: not a kind of document that kr1 reads (a.zip, b.png)", "empty (blank.md)"];
    assert!(skipped.iter().all(|it| notes.contains(it)), "{notes}");
    assert!(notes.contains("UTF-8 (latin.txt)") && notes.contains("hidden (.git)"), "{notes}");
    let links = ["another path (loop, twin.txt)", "(gone.md)"];
    assert!(!cfg!(unix) || links.iter().all(|it| notes.contains(it)), "{notes}");
    let hits = project.json("search --index docs/index honey");
    assert_eq!(each(&hits, "title"), ["notes"]);
    assert_eq!(each(&hits, "text"), ["# Not a heading\nHoney."]);

    project.write("gaps.jsonl", &lines([json!({"text": "Honey."}), json!({"text": " "})]));
    assert!(project.ok("index gaps.jsonl --out index").notes.contains("no text (line 2)"));
}

#[test]
#[ignore = "needs the public data"]
fn public_2wiki_recall_is_within_two_points_of_bm25s() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/2wiki");
    let project = Project::new();
    fs::copy(data.join("2wikimultihopqa_corpus.json"), project.path("corpus.json")).unwrap();
    assert!(project.ok("index corpus.json --out index").out.contains("6119 passages"));
    let cases = fs::read(data.join("2wikimultihopqa_101.json")).unwrap();
    let cases: Value = serde_json::from_slice(&cases).unwrap();
    let found = retriever(project.path("index")).search(&each(&cases, "question"), 5).unwrap();
    let recalls = found.iter().enumerate().map(|(at, hits)| {
        let gold = cases[at]["ground_truth"].as_array().unwrap();
        let is_found = |title: &&Value| hits.iter().any(|it| json!(it.passage.title) == **title);
        gold.iter().filter(is_found).count() as f64 / gold.len() as f64
    });
    let recall = recalls.sum::<f64>() / 101.0;
    assert!(recall >= 0.653 - 0.02, "{recall}");
}
