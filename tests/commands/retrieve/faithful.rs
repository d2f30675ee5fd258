//! Small documents that a converter to Markdown misreads, each with what it says.

use super::writers::{docx, pdf, pdf_text, xlsx, zip};
use super::*;

fn with_faults() -> Project {
    let project = Project::new();
    project.copy_fixture("faults/pages", "docs");
    project
}

fn texts_of<'a>(passages: &'a [Value], source: &str) -> Vec<&'a str> {
    passages.iter().filter(|it| it["source"] == source).map(text).collect()
}

#[test]
fn each_document_says_what_its_page_says() {
    let project = with_faults();
    let (passages, notes) = indexed(&project, "docs");
    assert_eq!(notes, "");
    let (litres, plans) =
        ("The tank holds 10^6 litres.", "| Region | Plan | Price |\n|---|---|---|\n");
    let basic = "| Plan | Price |\n|---|---|\n| Basic | 10 |";
    let expected: [(&str, &[&str]); _] = [
        ("row-headers.html", &["Founded: 1921\nStaff: 240"]),
        ("infobox.html", &["Capital: Lima\nCurrency: Sol\nCode: PE"]),
        ("caption.html", &["Table: Fees for students\n| Item | Fee |\n|---|---|\n| Setup | 10 |"]),
        ("spans.html", &[&format!("{plans}| North | Basic | 10 |\n| North | Plus | 25 |")]),
        ("merged.xlsx", &[&format!("{plans}| EU | Basic | 10 |\n| EU | Pro | 20 |"), basic]),
        ("superscript.html", &[litres]),
        ("superscript.docx", &[litres]),
        ("struck.html", &["The fee is 70 euros."]),
        ("struck.docx", &["The fee is 70 euros."]),
        ("hidden.html", &["The gate opens at nine."]),
        ("hidden.docx", &["The gate opens at nine."]),
        ("special-characters.docx", &["Delivery takes 2-3 days.\n\nThe dose is 5 µg."]),
        ("cp1252.html", &["The café costs €5."]),
        ("split-words.pdf", &["We picked the model that produced the best result of the year."]),
        (
            "cars.csv",
            &[
                "body: hatchback\nmodel: Golf\nprice: 25000\nseats: 5",
                "body: estate\nmodel: Passat\nprice: 35000\nseats: 5",
            ],
        ),
        ("prices.csv", &["| plan | price |\n|---|---|\n| Basic | 10 |\n| Pro | 20 |"]),
        ("two.xlsx", &["It is Lima.", "It is Oslo.", "It is Havana.", basic]),
        (
            "stray-cell.xlsx",
            &["| plan | price | seats |\n|---|---|---|\n| Basic | 10 | 1 |\n| x |  |  |"],
        ),
    ];
    for (source, expected) in expected {
        assert_eq!(texts_of(&passages, source), expected, "{source}");
    }
    for (source, part, count) in [
        ("superscript.pdf", "holds 10^6 litres", 1),
        (
            "code.rst",
            "`date` && ls *.txt *.md\ndef f(*args, **kw): return a[0]_b\nif x:\n    y = 2**3 + 4**5",
            1,
        ),
        ("code.rst", "z = 2**3 + 4**5\n\nThe limit is 10^6 rows.", 1),
        ("datasheets.pdf", "Maximum load in kilograms: ", 5),
        ("datasheets.pdf", "Price in euros: ", 5),
        ("ocr.pdf", "is cleaned after every crossing", 13),
        ("logo.pdf", "days of leave a year", 30),
        ("table.pdf", "| Plan39 | 139 | 39 |", 1),
    ] {
        assert_eq!(
            texts_of(&passages, source).concat().matches(part).count(),
            count,
            "{source}: {part}"
        );
    }
    for (source, top) in [
        ("table.pdf", "| Plan | Price | Seats |"),
        ("title-row.csv", "Table: Price list 2026\n| plan | price | seats |"),
    ] {
        let pieces = texts_of(&passages, source);
        assert!(pieces.len() > 1 && pieces.iter().all(|it| it.starts_with(top)), "{pieces:#?}");
    }
    let hits = project.json("search --index index maximum,load,of,Gamma");
    assert!(
        hits[0]["title"] == "Product Gamma" && text(&hits[0]).contains("kilograms: 60"),
        "{hits}"
    );
}

#[test]
fn a_table_gives_the_same_passages_alone_and_in_a_folder() {
    let project = with_faults();
    let (together, _) = indexed(&project, "docs");
    for file in ["cars.csv", "prices.csv", "title-row.csv", "two.xlsx", "short-names.jsonl"] {
        let (alone, _) = indexed(&project, &format!("docs/{file}"));
        assert_eq!(alone.iter().map(text).collect::<Vec<_>>(), texts_of(&together, file));
    }
}

#[test]
fn a_second_row_of_names_or_of_units_joins_the_header() {
    let project = Project::new();
    for (table, header) in [
        ("sep=;\nplan;price;seats\n;$;\nPro;20;5", "| plan | price $ | seats |"),
        ("Plan,Sold,Sold\nname,May,June\nPro,20,5", "| Plan name | Sold May | Sold June |"),
        ("plan,price,seats\nBasic,free,any\nPro,20,5", "| plan | price | seats |"),
    ] {
        project.write("a.csv", table);
        assert_eq!(text(&indexed(&project, "a.csv").0[0]).lines().next(), Some(header));
    }
}

#[test]
fn search_tells_short_names_and_numbers_apart() {
    let project = with_faults();
    let more = [
        "Use gate B.",
        "Take the lift, and then use gate A.",
        "Version 3.4 is out.",
        "Version 4.3 is out at long last.",
    ];
    project.write("more.jsonl", &lines(more.map(|text| json!({"text": text}))));
    project.ok("index docs/short-names.jsonl more.jsonl --out index");
    let queries =
        ["C# course", "C course", "IT desk", "gate A", "gate B", "version 4.3", "version 3.4"];
    for (query, hits) in
        queries.iter().zip(retriever(project.path("index")).search(&queries, 1).unwrap())
    {
        assert!(hits[0].passage.text.to_lowercase().contains(&query.to_lowercase()), "{query}");
    }
}

#[test]
fn what_is_left_out_is_named() {
    let project = Project::new();
    let cell = |text: &str| format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#);
    project.save(
        "docs/a.xlsx",
        xlsx(&format!(
            r#"<sheetData><row>{}</row><row hidden="1">{}</row></sheetData>"#,
            cell("Seen"),
            cell("Draft")
        )),
    );
    project.save("docs/b.pdf", pdf(&[&pdf_text(72, 700, "Seen"), ""]));
    project.save("docs/c.csv", "question,answer,wrong answer\nWhat?,Seen,Draft\n");
    let (passages, notes) = indexed(&project, "docs");
    assert_eq!(passages.iter().map(text).collect::<Vec<_>>(), ["Seen"; 3]);
    for note in [
        "a.xlsx: hidden sheets, rows",
        "b.pdf: no text can be read on page 2;",
        "c.csv: these fields are not indexed: wrong_answer",
    ] {
        assert!(notes.contains(note), "{notes}");
    }
}

#[test]
fn a_footnote_stays_with_its_sentence_and_columns_are_read_in_turn() {
    let project = Project::new();
    let filler = "Nothing is said here. ".repeat(35);
    let body = format!(
        r#"<w:p><w:r><w:t>{filler}The fee is 70.</w:t><w:footnoteReference w:id="2"/><w:t> {filler}</w:t></w:r></w:p>"#
    );
    project.save(
        "docs/a.docx",
        docx(
            &body,
            r#"<w:footnote w:id="2"><w:p><w:r><w:t>Nonrefundable.</w:t></w:r></w:p></w:footnote>"#,
        ),
    );
    let line = |at: usize| format!("the clerk of the harbour stamps form {at} with care");
    let page: String =
        (0..12).map(|at| pdf_text(72 + 240 * (at / 6), 700 - 12 * (at % 6), &line(at))).collect();
    project.save("docs/b.pdf", pdf(&[&page]));
    let (passages, _) = indexed(&project, "docs");
    assert!(
        texts_of(&passages, "a.docx")
            .iter()
            .any(|it| it.contains("The fee is 70. [note: Nonrefundable.]"))
    );
    assert_eq!(texts_of(&passages, "b.pdf"), [(0..12).map(line).collect::<Vec<_>>().join(" ")]);
}

#[test]
fn words_keep_their_spaces_in_a_font_whose_glyph_32_is_a_letter() {
    let project = Project::new();
    let words = ["The", "gate", "opens", "at", "nine"]
        .map(|word| word.bytes().map(|it| format!("{it:04x}")).collect::<String>());
    project.save(
        "a.pdf",
        pdf(&[&format!("BT /Wide 10 Tf 72 700 Td [<{}>] TJ ET", words.join("> -250 <"))]),
    );
    assert_eq!(text(&indexed(&project, "a.pdf").0[0]), "The gate opens at nine");
}

#[test]
fn opendocument_keeps_its_scripts_and_loses_its_hidden_text() {
    let project = Project::new();
    let spaces = ["office", "style", "text"]
        .map(|it| format!(r#"xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0""#));
    let style = |name, property| {
        format!(
            r#"<style:style style:name="{name}" style:family="text"><style:text-properties {property}/></style:style>"#
        )
    };
    let content = format!(
        r#"<office:document-content {}><office:automatic-styles>{}{}</office:automatic-styles><office:body><office:text>
        <text:p>10<text:span text:style-name="A">6</text:span><text:span text:style-name="B">7</text:span> litres</text:p>
        </office:text></office:body></office:document-content>"#,
        spaces.join(" "),
        style("A", r#"style:text-position="super 58%""#),
        style("B", r#"text:display="none""#)
    );
    project.save(
        "a.odt",
        zip(&[
            ("mimetype", "application/vnd.oasis.opendocument.text".to_owned()),
            ("content.xml", content),
        ]),
    );
    assert_eq!(text(&indexed(&project, "a.odt").0[0]), "10^6 litres");
}

#[test]
fn a_file_past_a_limit_is_named_and_the_rest_is_indexed() {
    let project = Project::new();
    let diagonal = (1..=26 * 26 * 3).map(|at: usize| {
        let column: String = [at / 676, at / 26 % 26, at % 26]
            .map(|it| char::from(b'A' + it as u8))
            .iter()
            .collect();
        format!(r#"<row r="{at}"><c r="{column}{at}"><v>1</v></c></row>"#)
    });
    let mut false_size = docx("", "");
    let entry = false_size.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    false_size[entry + 27] = 0x7f;
    let files: [(&str, Vec<u8>, &str); _] = [
        ("deep.html", "<div>".repeat(100_000).into(), "limit of 256 levels"),
        (
            "spans.html",
            format!(
                "<table><tr><td rowspan=0 colspan=1000>{}{}",
                "a".repeat(9999),
                "<tr>".repeat(99)
            )
            .into(),
            "128 MiB of text",
        ),
        ("deep.docx", docx(&"<w:sdt>".repeat(300), ""), "256 levels of XML"),
        ("large.docx", false_size, "limit of 128 MiB"),
        (
            "diagonal.xlsx",
            xlsx(&format!("<sheetData>{}</sheetData>", diagonal.collect::<String>())),
            "2 million empty cells",
        ),
        ("busy.pdf", pdf(&[&"q ".repeat(500_001)]), "500,000 drawing operators"),
    ];
    files.iter().for_each(|(name, bytes, _)| project.save(&format!("docs/{name}"), bytes));
    project.save("docs/targets.rst", ".. _target:\n".repeat(20_000) + "\nSeen");
    let (passages, notes) = indexed(&project, "docs");
    assert_eq!(passages.iter().map(text).collect::<Vec<_>>(), ["Seen"]);
    for (name, _, limit) in files {
        assert!(
            notes.lines().any(|line| line.contains(name) && line.contains(limit)),
            "{name}: {notes}"
        );
    }
}
