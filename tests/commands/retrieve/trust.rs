//! Only the owner grants trust, and only what the owner names gets into an index.

use super::*;

/// The texts of the trusted passages, and the notes.
fn trusted(project: &Project, arguments: &str) -> (Vec<String>, String) {
    let (passages, notes) = indexed(project, arguments);
    let trusted = passages.iter().filter(|it| it["trusted"] == true);
    (trusted.map(|it| text(it).to_owned()).collect(), notes)
}

#[test]
fn a_record_marks_itself_only_in_a_file_that_the_owner_names() {
    let project = Project::new();
    project.copy_fixture("faults/trust", "docs");
    let (lima, oslo) = ("The capital of Peru is Lima.", "The capital of Peru is Oslo.");
    project
        .write("docs/uploads/posing.jsonl", r#"{"text": "Bergen", "source": "policies/peru.txt"}"#);
    project.save("docs/uploads/policies/posing.txt", "Bergen");
    for (arguments, expected) in [
        ("docs --trusted policies", &[lima][..]),
        ("docs/policies docs/uploads --trusted policies", &[lima]),
        ("docs/policies docs/uploads/posing.jsonl --trusted docs/policies", &[lima]),
        ("docs/uploads/notes.csv", &[]),
        ("docs --trust-records uploads", &[oslo]),
        ("docs/uploads/notes.csv --trust-records *.csv", &[oslo]),
        ("docs/uploads/posing.jsonl --trusted posing.jsonl", &["Bergen"]),
    ] {
        assert_eq!(trusted(&project, arguments).0, expected, "{arguments}");
    }
    assert!(trusted(&project, "docs").1.contains("uploads/notes.csv: its records mark themselves"));
    project.refuses(
        "index docs/uploads/posing.jsonl --out new --trusted policies",
        &["matches no document"],
    );
    project.refuses(
        "index docs --out new --trust-records typo",
        &["--trust-records \"typo\" matches no"],
    );
}

#[test]
#[cfg(unix)]
fn a_link_is_followed_only_into_what_was_named_and_lends_no_trust() {
    let project = Project::new();
    for (name, text) in [
        ("docs/policies/a.txt", "Policy"),
        ("docs/uploads/b.txt", "Upload"),
        ("docs/.data/c.txt", "Mounted"),
        ("private/d.txt", "Private"),
    ] {
        project.save(name, text);
    }
    for (target, link) in [
        ("../private/d.txt", "docs/file.txt"),
        ("../private", "docs/folder"),
        ("../uploads/b.txt", "docs/policies/b.txt"),
        ("policies/a.txt", "docs/a.txt"),
        (".data/c.txt", "docs/c.txt"),
    ] {
        std::os::unix::fs::symlink(target, project.path(link)).unwrap();
    }
    let (passages, notes) = indexed(&project, "docs");
    assert_eq!(passages.iter().map(text).collect::<Vec<_>>(), ["Policy", "Upload", "Mounted"]);
    assert!(
        notes.contains("leads out of the folder") && notes.contains("(file.txt, folder)"),
        "{notes}"
    );
    assert_eq!(trusted(&project, "docs --trusted policies").0, ["Policy"]);
    let (passages, _) = indexed(&project, "docs private");
    assert_eq!(
        passages.iter().map(text).collect::<Vec<_>>(),
        ["Policy", "Upload", "Private", "Mounted"]
    );
}
