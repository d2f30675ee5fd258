//! Documents as people have them.

use super::writers::{pdf, pdf_text};
use super::*;

fn with_documents() -> Project {
    let project = Project::new();
    project.copy_fixture("documents", "docs");
    project
}

#[test]
fn every_format_gives_the_authors_words_under_their_headings() {
    let project = with_documents();
    for format in ["docx", "pdf", "html", "rst"] {
        let (passages, _) =
            indexed(&project, &format!("docs/handbook.{format} --trusted handbook.*"));
        let titles: Vec<_> = passages.iter().map(|it| it["title"].as_str().unwrap()).collect();
        assert_eq!(titles, ["Harbour handbook > Refunds", "Harbour handbook > Plans"], "{format}");
        assert_eq!(
            text(&passages[0]).replace('\n', " "),
            "Refunds of the Café Zoë take five days, under rule 2*3 of the guild. The form is \
             refund_form, and the clerk of the harbour stamps it on the same morning.",
            "{format}"
        );
        assert!(text(&passages[1]).contains("| Harbour | 20 | 45 |"), "{format}: {}", passages[1]);
        assert!(passages.iter().all(|passage| passage["trusted"] == true));
    }
}

/// One page, whose 30 lines all say `line`.
fn pdf_saying(line: &str) -> Vec<u8> {
    pdf(&[&(0..30)
        .map(|n| pdf_text(50, 700 - 14 * n, &format!("{line} {n}.")))
        .collect::<String>()])
}

#[test]
fn a_pdf_whose_spaces_are_lost_is_named() {
    let (project, line) = (Project::new(), "The clerk of the harbour stamps the form on day");
    project.save("docs/sound.pdf", pdf_saying(line));
    project.save("docs/joined.pdf", pdf_saying(&line.replace(' ', "")));
    let (passages, notes) = indexed(&project, "docs");
    assert!(notes.contains("joined.pdf: many of its spaces could not be read"), "{notes}");
    assert!(!notes.contains("sound.pdf") && passages.iter().any(|it| it["source"] == "sound.pdf"));
}

#[test]
fn a_page_gives_its_content_and_none_of_its_furniture() {
    let project = Project::new();
    let page = "<title>Fees</title><script>track()</script><nav>Home</nav><p>1 &lt; 2 &amp; a_b</p>\
        <table><tr><td>plan<td>price<tr><td>Basic<td>10</table><footer>Imprint</footer>";
    project.write("page.htm", page);
    let (passages, _) = indexed(&project, "page.htm");
    assert_eq!(passages[0]["title"], "Fees");
    assert_eq!(text(&passages[0]), "1 < 2 & a_b\n\n| plan | price |\n|---|---|\n| Basic | 10 |");
    project.write("deep.html", &"<div>a".repeat(300));
    project.refuses("index deep.html --out other", &["deeper than the limit of 256"]);
}

#[test]
fn an_faq_is_rows_and_passages_alike_in_every_kind_of_table() {
    let project = with_documents();
    let rows = project.ok("data convert docs/faq.csv").out;
    assert!(rows.contains("at the Café Zoë.") && rows.contains("\"19.5\""), "{rows}");
    for format in ["csv", "xlsx", "ods"] {
        assert_eq!(project.ok(&format!("data convert docs/faq.{format}")).out, rows);
        let (passages, _) = indexed(&project, &format!("docs/faq.{format} --trust-records faq.*"));
        assert_eq!(passages[0]["title"], "How long do refunds take?");
        assert_eq!(passages.iter().map(text).collect::<Vec<_>>()[1], "19.5");
        assert!(passages[0]["trusted"] == true && passages[1]["trusted"].is_null());
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_its_cause_and_the_rest_go_on() {
    let project = with_documents();
    for format in ["pdf", "docx", "xlsx"] {
        let name = if format == "xlsx" { "faq" } else { "handbook" };
        let whole = std::fs::read(project.path(&format!("docs/{name}.{format}"))).unwrap();
        project.save(&format!("docs/cut.{format}"), &whole[..200]);
    }
    project.write("docs/prices.csv", "plan,price\nDeluxe,7\n");
    let (passages, notes) = indexed(&project, "docs --trusted faq.ods");
    for (name, cause) in [
        ("encrypted.pdf", "it is encrypted"),
        ("scanned.pdf", "it is scanned"),
        ("cut.pdf", "damaged"),
        ("cut.docx", "damaged"),
        ("cut.xlsx", "damaged"),
    ] {
        assert!(notes.lines().any(|line| line.contains(name) && line.contains(cause)), "{notes}");
    }
    let from = |source: &'static str| passages.iter().filter(move |it| it["source"] == source);
    assert!(from("prices.csv").map(text).eq(["| plan | price |\n|---|---|\n| Deluxe | 7 |"]));
    assert!(from("faq.ods").map(|it| &it["trusted"]).eq([true, true].iter()));
}

#[test]
fn cuts_keep_sentences_and_headers_and_broken_words_are_found() {
    let project = Project::new();
    project.copy_fixture("faults/documents", "docs");
    let (passages, _) = indexed(&project, "docs");
    let from = |source| -> Vec<&str> {
        passages.iter().filter(|it| it["source"] == source).map(text).collect()
    };
    assert!(
        from("table.md").len() > 1 && from("table.md").iter().all(|it| it.starts_with("| plan |"))
    );
    assert!(from("hi.txt").len() > 1 && from("hi.txt").iter().all(|it| it.ends_with('।')));
    assert!(from("abbr.txt").iter().any(|it| it.contains("Dr. Imre")));
    for (word, source) in [("Rückerstattung", "shy.txt"), ("reimbursement", "hyph.txt")] {
        assert_eq!(project.json(&format!("search --index index {word}"))[0]["source"], source);
    }
}
