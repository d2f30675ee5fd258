//! The least that makes a file of each binary format.

use std::io::{Cursor, Write};

use lopdf::{Document, Object, Stream, dictionary};
use zip::write::SimpleFileOptions;

const SCHEMAS: &str = "http://schemas.openxmlformats.org";

pub fn zip(parts: &[(&str, String)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        let stored =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(*name, stored).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn relationships(targets: &[(&str, &str)]) -> String {
    let one = |(kind, target): &(&str, &str)| {
        format!(
            r#"<Relationship Id="{kind}" Type="{SCHEMAS}/officeDocument/2006/relationships/{kind}" Target="{target}"/>"#
        )
    };
    let all: String = targets.iter().map(one).collect();
    format!(r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{all}</Relationships>"#)
}

/// It has the character styles `Hidden` and `Draft`, which is based on that.
pub fn docx(body: &str, footnotes: &str) -> Vec<u8> {
    let part = |root: &str, inside: &str| {
        format!(r#"<w:{root} xmlns:w="{SCHEMAS}/wordprocessingml/2006/main">{inside}</w:{root}>"#)
    };
    let styles = r#"<w:style w:styleId="Hidden"><w:rPr><w:vanish/></w:rPr></w:style>
        <w:style w:styleId="Draft"><w:basedOn w:val="Hidden"/></w:style>"#;
    zip(&[
        ("_rels/.rels", relationships(&[("officeDocument", "word/document.xml")])),
        (
            "word/_rels/document.xml.rels",
            relationships(&[("footnotes", "footnotes.xml"), ("styles", "styles.xml")]),
        ),
        ("word/document.xml", part("document", &format!("<w:body>{body}</w:body>"))),
        ("word/footnotes.xml", part("footnotes", footnotes)),
        ("word/styles.xml", part("styles", styles)),
    ])
}

/// Of one sheet. Its cell style 1 is struck out.
pub fn xlsx(sheet: &str) -> Vec<u8> {
    let part = |root: &str, inside: &str| {
        format!(
            r#"<{root} xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{SCHEMAS}/officeDocument/2006/relationships">{inside}</{root}>"#
        )
    };
    let styles = r#"<fonts><font/><font><strike/></font></fonts><cellXfs><xf fontId="0"/><xf fontId="1"/></cellXfs>"#;
    zip(&[
        ("_rels/.rels", relationships(&[("officeDocument", "xl/workbook.xml")])),
        ("xl/_rels/workbook.xml.rels", relationships(&[("worksheet", "sheet.xml")])),
        (
            "xl/workbook.xml",
            part("workbook", r#"<sheets><sheet name="Sheet" r:id="worksheet"/></sheets>"#),
        ),
        ("xl/styles.xml", part("styleSheet", styles)),
        ("xl/sheet.xml", part("worksheet", sheet)),
    ])
}

/// From each page's content, in which `/F` is Helvetica, and `/Wide` a font of two-byte codes.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    let mut document = Document::with_version("1.4");
    let tree = document.new_object_id();
    let font = document.add_object(
        dictionary! { "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica" },
    );
    let glyphs = dictionary! { "Type" => "Font", "Subtype" => "CIDFontType2", "W" => [32, 126, 700].map(Object::from).to_vec() };
    let meanings = "1 begincodespacerange <0000> <ffff> endcodespacerange\n1 beginbfrange <0021> <007e> <0021> endbfrange";
    let (glyphs, meanings) = (
        document.add_object(glyphs),
        document.add_object(Stream::new(dictionary! {}, meanings.into())),
    );
    let wide = document.add_object(dictionary! {
        "Type" => "Font", "Subtype" => "Type0", "BaseFont" => "Wide", "Encoding" => "Identity-H",
        "DescendantFonts" => vec![glyphs.into()], "ToUnicode" => meanings,
    });
    let mut kids = Vec::<Object>::new();
    for &content in pages {
        let content = document.add_object(Stream::new(dictionary! {}, content.into()));
        let page = dictionary! {
            "Type" => "Page", "Parent" => tree, "Contents" => content,
            "MediaBox" => [0, 0, 612, 792].map(Object::from).to_vec(),
            "Resources" => dictionary! { "Font" => dictionary! { "F" => font, "Wide" => wide } },
        };
        kids.push(document.add_object(page).into());
    }
    document.objects.insert(
        tree,
        dictionary! { "Type" => "Pages", "Count" => kids.len() as i64, "Kids" => kids }.into(),
    );
    let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    document.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

pub fn pdf_text(x: usize, y: usize, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")
}
