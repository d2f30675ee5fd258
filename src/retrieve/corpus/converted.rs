//! PDF, HTML and office documents. A library turns each into Markdown, whose marks, escapes and
//! link targets are then dropped: they were never the author's text.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::{Element, HtmlToMarkdown};
use pdf_inspector::PdfError;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::outline::{MAX_HEADING_BYTES, Outline, Section, table_text};
use crate::util::error::catch_panic;

/// What a page holds beside its content.
const SKIPPED_TAGS: [&str; 12] = [
    "head", "script", "style", "noscript", "template", "nav", "footer", "select", "svg", "img",
    "iframe", "canvas",
];
/// The converter calls itself once for each level.
const MAX_HTML_DEPTH: usize = 256;

pub(super) struct Pdf {
    pub markdown: String,
    pub has_scanned_pages: bool,
}

/// The error is the cause, in words.
pub(super) fn pdf(bytes: &[u8]) -> Result<Pdf, String> {
    let outcome = catch_panic(|| pdf_inspector::process_pdf_mem(bytes));
    let read = outcome.ok_or("it is a damaged PDF")?.map_err(|error| match error {
        PdfError::Encrypted => "it is encrypted; save a copy without the password".to_owned(),
        other => format!("it is a damaged PDF ({other})"),
    })?;
    let is_scan = |reason: &String| reason == pdf_inspector::OCR_REASON_SCANNED;
    let has_scanned_pages =
        read.ocr_reasons_by_page.iter().any(|it| it.reasons.iter().any(is_scan));
    match read.markdown.filter(|markdown| !markdown.trim().is_empty()) {
        Some(markdown) => Ok(Pdf { markdown, has_scanned_pages }),
        None if has_scanned_pages => Err("it is scanned, and holds no text; run OCR on it".into()),
        None => Err("it holds no text that can be read; run OCR on it".to_owned()),
    }
}

/// The page's main part, if it marks one. Its title stands for the top heading until there is one.
pub(super) fn html(name: &str, text: &str) -> Result<Vec<Section>, String> {
    let converter = HtmlToMarkdown::builder().skip_tags(SKIPPED_TAGS.into());
    let converter = converter.add_handler(vec!["table"], table).build();
    let tree = converter.html_to_tree(text).map_err(|cause| cause.to_string())?;
    let root = tree.root();
    if depth(root.clone()) > MAX_HTML_DEPTH {
        return Err(format!("its tags nest deeper than the limit of {MAX_HTML_DEPTH} levels"));
    }
    let main = root.find(|node| {
        node.tag_name() == Some("main") || node.attr("role").is_some_and(|role| &*role == "main")
    });
    let markdown =
        converter.convert(main.as_ref().unwrap_or(&root)).map_err(|cause| cause.to_string())?;
    let title = root.find(|node| node.tag_name() == Some("title"));
    let title = title.and_then(|title| Some(one_line(&title.first_child()?.text()?)));
    let title = title.filter(|title| (1..=MAX_HEADING_BYTES).contains(&title.len()));
    Ok(sections(title.as_deref().unwrap_or(name), &markdown))
}

/// The converter would give each cell a paragraph of its own in a table with no `th`, as word
/// processors write them. That is right only for a table that lays out a page.
fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let is_other =
        |node: &Node| matches!(node.tag_name(), Some("th" | "table" | "h1" | "h2" | "h3" | "pre"));
    if children(element.node.clone()).any(|child| child.find(is_other).is_some()) {
        return handlers.fallback(element);
    }
    let cells = |row: Node| -> Vec<String> {
        let cells = children(row).filter(|cell| cell.tag_name() == Some("td"));
        cells.map(|cell| handlers.walk_children_content(&cell, element.context)).collect()
    };
    let rows: Vec<_> = children(element.node.clone())
        .flat_map(children)
        .map(cells)
        .filter(|it| !it.is_empty())
        .collect();
    if rows.len() < 2 || rows.iter().any(|cells| cells.len() != rows[0].len()) || rows[0].len() < 2
    {
        return handlers.fallback(element);
    }
    Some(format!("\n\n{}\n", table_text(&rows)).into())
}

fn children(node: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(node.first_child(), Node::next_sibling)
}

fn depth(root: Node) -> usize {
    let (mut deepest, mut open) = (0, vec![(root, 0)]);
    while let Some((node, depth)) = open.pop() {
        deepest = deepest.max(depth);
        open.extend(node.next_sibling().map(|sibling| (sibling, depth)));
        open.extend(node.first_child().map(|child| (child, depth + 1)));
    }
    deepest
}

pub(super) fn sections(name: &str, markdown: &str) -> Vec<Section> {
    let mut outline = Outline::new(name);
    // The text of the block that is being read, and the table that it may be a cell of.
    let (mut block, mut table) = (String::new(), Vec::<Vec<String>>::new());
    // For each open list, the number of its next item.
    let mut lists: Vec<Option<u64>> = Vec::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Text(text) | Event::Code(text) => block.push_str(&text),
            Event::InlineHtml(tag) | Event::Html(tag) => block.push_str(&without_styling(&tag)),
            Event::SoftBreak => block.push(' '),
            Event::HardBreak => block.push('\n'),
            Event::Start(Tag::List(first_number)) => {
                end_block(&mut outline, &mut block, "\n");
                lists.push(first_number);
            }
            Event::End(TagEnd::List(_)) => {
                lists.pop();
                outline.text.push_str(if outline.text.ends_with("\n\n") { "" } else { "\n" });
            }
            Event::Start(Tag::Item) => match lists.last_mut() {
                Some(Some(number)) => {
                    block = format!("{number}. ");
                    *number += 1;
                }
                _ => block = "- ".to_owned(),
            },
            Event::End(TagEnd::Item) => end_block(&mut outline, &mut block, "\n"),
            Event::Start(Tag::Heading { .. }) => block.clear(),
            Event::End(TagEnd::Heading(level)) if block.len() <= MAX_HEADING_BYTES => {
                // Generated pages end each heading with a link to itself.
                let heading =
                    one_line(std::mem::take(&mut block).trim_end_matches(['¶', '\u{f0c1}']));
                if !heading.is_empty() {
                    outline.open(level as usize, &heading);
                }
            }
            Event::Start(Tag::TableHead | Tag::TableRow) => table.push(Vec::new()),
            Event::End(TagEnd::TableCell) => {
                table.last_mut().expect("a cell is in a row").push(std::mem::take(&mut block));
            }
            Event::End(TagEnd::Table) => {
                outline.text.extend([&table_text(&std::mem::take(&mut table)), "\n"]);
            }
            Event::End(
                TagEnd::Paragraph | TagEnd::CodeBlock | TagEnd::HtmlBlock | TagEnd::Heading(_),
            ) => end_block(&mut outline, &mut block, "\n\n"),
            _ => {}
        }
    }
    outline.finish()
}

fn end_block(outline: &mut Outline, block: &mut String, gap: &str) {
    if !["", "-"].contains(&block.trim()) {
        outline.text.extend([block.trim_end(), gap]);
    }
    block.clear();
}

/// The converters write a few tags of their own. Any other, such as `<name>`, is the author's text.
fn without_styling(html: &str) -> String {
    if html.starts_with("<a id=") || html.starts_with("<!--") {
        return String::new();
    }
    let tags = ["<u>", "</u>", "<sub>", "</sub>", "<sup>", "</sup>", "<s>", "</s>", "</a>"];
    tags.iter().fold(html.replace("<br>", "\n"), |text, tag| text.replace(tag, ""))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
