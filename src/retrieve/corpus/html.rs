//! A web page as its reader sees it, from html5ever's tree.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use cssparser::{Parser, Token};
use encoding_rs::Encoding;
use html5ever::tendril::TendrilSink;
use regex::bytes::Regex;
use scraper::{ElementRef, Html, HtmlTreeSink, Node, Selector};

use super::outline::{Outline, PARAGRAPH, one_line, tidy};
use super::table::{self, Cell};
use crate::util::typography::{APART, LEVEL, LOWERED, RAISED, spell_out};

/// The parser's work on each tag grows with the depth.
const MAX_DEPTH: usize = 256;
const MAX_TAGS: usize = 1_000_000;
/// The limits are checked after each piece of this size.
const PIECE_BYTES: usize = 2048;
const MAX_SELECTOR_TRIALS: usize = 2_000_000;

pub(super) fn read(bytes: &[u8], outline: &mut Outline) -> Result<(), String> {
    let page = parse(&decode(bytes)?)?;
    let root = page.root_element();
    let (mut style, mut title, mut mains) = (Style::default(), None, Vec::new());
    for element in root.descendent_elements() {
        match element.value().name() {
            "style" if element.attr("media") != Some("print") => {
                style.add_sheet(&element.text().collect::<String>())
            }
            "title" => title = title.or(element.text().next()),
            name if name == "main" || element.attr("role") == Some("main") => mains.push(element),
            _ => {}
        }
    }
    outline.set_title(&one_line(title.unwrap_or_default()));
    let main = mains.into_iter().find(|main| main.attr("hidden").is_none());
    let mut reader = Reader {
        style,
        outline,
        block: Block::default(),
        is_inline: false,
        is_verbatim: false,
        lists: 0,
    };
    reader.element(main.unwrap_or(root))?;
    reader.end_block();
    Ok(())
}

/// A page that is not UTF-8 must say what it is.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)<(?:meta|\?xml)[^>]*(?:charset|encoding)\s*=\s*["']?([\w-]+)"#)
            .expect("the pattern is valid")
    });
    if let Ok(text) = str::from_utf8(bytes) {
        return Ok(text.into());
    }
    let encoding = DECLARED.captures(bytes).and_then(|found| Encoding::for_label(&found[1]));
    let text =
        encoding.and_then(|it| it.decode_without_bom_handling_and_without_replacement(bytes));
    text.ok_or_else(|| {
        "the text is not UTF-8, nor in an encoding that it declares; save it as UTF-8".to_owned()
    })
}

fn parse(mut text: &str) -> Result<Html, String> {
    let too_many = || "it passes the limit of 1 million tags; split it".to_owned();
    if text.matches('<').count() > MAX_TAGS {
        return Err(too_many());
    }
    let mut parser =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    while !text.is_empty() {
        let piece = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        parser.process(piece.0.into());
        text = piece.1;
        let page = parser.tokenizer.sink.sink.0.borrow();
        // The parser opens tags of its own, to go on with those that were left open.
        if page.tree.nodes().len() > 2 * MAX_TAGS {
            return Err(too_many());
        }
        if page
            .tree
            .nodes()
            .next_back()
            .is_some_and(|newest| newest.ancestors().count() > MAX_DEPTH)
        {
            return Err(too_deep());
        }
    }
    let page = parser.finish();
    let mut open = vec![(page.tree.root(), 0)];
    while let Some((node, depth)) = open.pop() {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        open.extend(node.children().map(|child| (child, depth + 1)));
    }
    Ok(page)
}

fn too_deep() -> String {
    format!("its tags nest deeper than the limit of {MAX_DEPTH} levels")
}

/// The paragraph that is being read.
#[derive(Default)]
struct Block {
    text: String,
    /// A list item's bullet or number.
    marker: String,
    /// Whether only a line end parts it from the block before.
    is_tight: bool,
}

struct Reader<'a> {
    style: Style,
    outline: &'a mut Outline,
    block: Block,
    /// Inside a cell or a heading, blocks are only lines of its text.
    is_inline: bool,
    is_verbatim: bool,
    /// How many are open.
    lists: usize,
}

impl Reader<'_> {
    fn children(&mut self, parent: ElementRef) -> Result<(), String> {
        for child in parent.children() {
            match (child.value(), ElementRef::wrap(child)) {
                (Node::Text(text), _) if self.is_verbatim => self.block.text.push_str(text),
                (Node::Text(text), _) => self.block.text.push_str(&text.replace('\n', " ")),
                (_, Some(element)) => self.element(element)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn element(&mut self, element: ElementRef) -> Result<(), String> {
        let name = element.value().name();
        match self.style.look(element)? {
            Look::Plain => {}
            Look::Script(mark) => return self.script(mark, element),
            Look::Absent | Look::Blank => {
                self.block.text.push(APART);
                return Ok(());
            }
        }
        match name {
            "br" => self.block.text.push('\n'),
            // In a cell, a picture is often the value, such as a tick.
            "img" if self.is_inline => {
                self.block.text.extend([" ", element.attr("alt").unwrap_or_default(), " "])
            }
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if !self.is_inline => {
                self.end_block();
                // Generated pages end each heading with a link to itself.
                let heading = one_line(
                    self.text_of(element)?.trim_end().trim_end_matches(['¶', '\u{f0c1}', APART]),
                );
                self.outline.open_heading(usize::from(name.as_bytes()[1] - b'0'), &heading);
            }
            "pre" if !self.is_inline => {
                self.end_block();
                self.is_verbatim = true;
                let code = spell_out(&self.text_of(element)?);
                self.is_verbatim = false;
                let marker = std::mem::take(&mut self.block).marker;
                self.outline.add(PARAGRAPH, &(marker + code.trim_end().trim_start_matches('\n')));
            }
            "ul" | "ol" | "menu" => self.list(element)?,
            "table" if !self.is_inline && !is_layout(element) => self.table(element)?,
            "msup" | "msub" | "msubsup" | "mfrac" | "msqrt" => self.formula(element)?,
            "td" | "th" if self.is_inline => {
                self.children(element)?;
                self.block.text.push('\n');
            }
            _ if is_block(name) => {
                self.end_block();
                self.block.is_tight |= name == "dd";
                self.children(element)?;
                self.end_block();
            }
            // Word processors split a number among plain tags. Others are set apart by their style.
            "b" | "i" | "u" | "em" | "strong" | "font" | "span"
                if element.attr("class").is_none() =>
            {
                self.children(element)?
            }
            "wbr" => {}
            _ => {
                self.block.text.push(APART);
                self.children(element)?;
                self.block.text.push(APART);
            }
        }
        Ok(())
    }

    fn end_block(&mut self) {
        if self.is_inline {
            return self.block.text.push('\n');
        }
        let text = tidy(&std::mem::take(&mut self.block.text));
        if !text.is_empty() {
            let Block { marker, is_tight, .. } = std::mem::take(&mut self.block);
            self.outline.add(if is_tight { "\n" } else { PARAGRAPH }, &(marker + &text));
        }
    }

    fn text_of(&mut self, element: ElementRef) -> Result<String, String> {
        let around =
            (std::mem::take(&mut self.block), std::mem::replace(&mut self.is_inline, true));
        self.children(element)?;
        self.is_inline = around.1;
        Ok(std::mem::replace(&mut self.block, around.0).text)
    }

    /// One that links to a place in the page is a footnote's mark.
    fn script(&mut self, mark: char, element: ElementRef) -> Result<(), String> {
        let mut near = element
            .child_elements()
            .chain([element])
            .chain(element.parent().and_then(ElementRef::wrap));
        let is_footnote = near.any(|it| it.attr("href").is_some_and(|to| to.starts_with('#')));
        let text = self.text_of(element)?;
        self.block.text += &match text.trim_matches(APART) {
            text if is_footnote && mark == RAISED => {
                format!("[{}]", one_line(text).trim_matches(['[', ']']))
            }
            text => format!("{mark}{text}{LEVEL}"),
        };
        Ok(())
    }

    /// MathML, whose parts would otherwise run together.
    fn formula(&mut self, element: ElementRef) -> Result<(), String> {
        let parts = element
            .child_elements()
            .map(|part| self.text_of(part))
            .collect::<Result<Vec<_>, _>>()?;
        self.block.text += &match (element.value().name(), &parts[..]) {
            ("msup", [base, above]) => format!("{base}{RAISED}{above}{LEVEL}"),
            ("msub", [base, below]) => format!("{base}{LOWERED}{below}{LEVEL}"),
            ("msubsup", [base, below, above]) => {
                format!("{base}{LOWERED}{below}{LEVEL}{RAISED}{above}{LEVEL}")
            }
            ("mfrac", [above, below]) => format!("({above})/({below})"),
            ("msqrt", _) => format!("√({})", parts.join(" ")),
            _ => parts.join(" "),
        };
        Ok(())
    }

    fn list(&mut self, list: ElementRef) -> Result<(), String> {
        let stated = |element: ElementRef, name| {
            element.attr(name).and_then(|it| it.trim().parse::<i32>().ok()).map(i64::from)
        };
        let step = if list.attr("reversed").is_some() { -1 } else { 1 };
        let mut number = stated(list, "start").unwrap_or(if step < 0 {
            list.child_elements().count() as i64
        } else {
            1
        });
        self.end_block();
        self.lists += 1;
        let mut is_tight = self.lists > 1;
        for child in list.children() {
            let Some(item) = ElementRef::wrap(child) else {
                self.block.text.extend(child.value().as_text().map(|text| &**text));
                continue;
            };
            if item.value().name() == "li" && self.style.look(item)? != Look::Absent {
                number = stated(item, "value").unwrap_or(number);
                let marker = if list.value().name() == "ol" {
                    ordinal(list.attr("type"), number)
                } else {
                    "-".to_owned()
                };
                self.end_block();
                if self.is_inline {
                    self.block.text.extend([&marker, " "]);
                } else {
                    self.block = Block {
                        text: String::new(),
                        marker: format!("{}{marker} ", "  ".repeat(self.lists - 1)),
                        is_tight,
                    };
                }
                (number, is_tight) = (number + step, true);
            }
            self.element(item)?;
        }
        self.end_block();
        self.lists -= 1;
        (self.block.marker, self.block.is_tight) = Default::default();
        Ok(())
    }

    fn table(&mut self, table: ElementRef) -> Result<(), String> {
        self.end_block();
        let (mut caption, mut rows, mut foot) = (String::new(), Vec::new(), Vec::new());
        for group in table.child_elements() {
            match group.value().name() {
                _ if self.style.look(group)? != Look::Plain => {}
                "caption" => caption = self.text_of(group)?,
                "tfoot" => foot.extend(self.rows(group)?),
                _ => rows.extend(self.rows(group)?),
            }
        }
        rows.extend(foot);
        table::add(&caption, &rows, self.outline)
    }

    /// Of a `thead`, a `tbody` or a `tfoot`, past whose end no cell spans.
    fn rows(&mut self, group: ElementRef) -> Result<Vec<Vec<Cell>>, String> {
        let mut rows = Vec::new();
        for row in group.child_elements().filter(|it| it.value().name() == "tr") {
            let (row_look, mut cells) = (self.style.look(row)?, Vec::new());
            for cell in row.child_elements().filter(|_| row_look != Look::Absent) {
                let span =
                    |name| cell.attr(name).and_then(|it| it.trim().parse().ok()).unwrap_or(1usize);
                let text = match self.style.look(cell)? {
                    Look::Absent => continue,
                    look if look == Look::Blank || row_look == Look::Blank => String::new(),
                    _ => self.text_of(cell)?,
                };
                let is_header = cell.value().name() == "th" || group.value().name() == "thead";
                cells.push(Cell {
                    is_header,
                    rows: span("rowspan"),
                    columns: span("colspan").min(1000),
                    ..Cell::new(&text)
                });
            }
            if row_look != Look::Absent {
                rows.push(cells);
            }
        }
        for (rows_left, cells) in (1..).zip(rows.iter_mut().rev()) {
            // A span of 0 reaches the group's end.
            cells
                .iter_mut()
                .filter(|cell| !(1..rows_left).contains(&cell.rows))
                .for_each(|cell| cell.rows = rows_left);
        }
        Ok(rows)
    }
}

fn ordinal(kind: Option<&str>, number: i64) -> String {
    use anydoc::model::MarkerKind::{LowerAlpha, LowerRoman, UpperAlpha, UpperRoman};
    match (kind, u64::try_from(number)) {
        (Some("a"), Ok(number)) => LowerAlpha.label(number),
        (Some("A"), Ok(number)) => UpperAlpha.label(number),
        (Some("i"), Ok(number)) => LowerRoman.label(number),
        (Some("I"), Ok(number)) => UpperRoman.label(number),
        _ => format!("{number}."),
    }
}

#[rustfmt::skip]
fn is_block(name: &str) -> bool {
    matches!(name, "p" | "div" | "li" | "dl" | "dt" | "dd" | "section" | "article" | "aside"
        | "header" | "footer" | "main" | "blockquote" | "figure" | "figcaption" | "address" | "hr"
        | "details" | "summary" | "dialog" | "form" | "fieldset" | "legend" | "center" | "pre"
        | "table" | "caption" | "tr" | "td" | "th" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6")
}

/// Whether a table only places the parts of a page.
fn is_layout(table: ElementRef) -> bool {
    let rows = || table.child_elements().flat_map(|group| group.child_elements());
    let has_header =
        rows().flat_map(|row| row.child_elements()).any(|cell| cell.value().name() == "th");
    let is_page_part =
        |it: ElementRef| matches!(it.value().name(), "table" | "h1" | "h2" | "h3" | "pre");
    let is_one_long_row =
        || rows().count() == 1 && table.text().map(|it| it.trim().len()).sum::<usize>() > 400;
    table.attr("role") == Some("presentation")
        || !has_header
            && (table.descendent_elements().skip(1).any(is_page_part) || is_one_long_row())
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Plain,
    Script(char),
    /// Unseen or struck out, though it takes its place.
    Blank,
    Absent,
}

/// How a tag looks with no style. What a page holds beside its content counts as absent.
fn usual_look(element: ElementRef) -> Look {
    let is_content = |it: ElementRef| {
        matches!(it.value().name(), "main" | "article" | "section" | "blockquote" | "figure")
    };
    match element.value().name() {
        "head" | "script" | "style" | "noscript" | "template" | "nav" | "select" | "datalist"
        | "svg" | "iframe" | "canvas" | "audio" | "video" | "title" | "annotation"
        | "annotation-xml" => Look::Absent,
        "footer" if !element.ancestors().filter_map(ElementRef::wrap).any(is_content) => {
            Look::Absent
        }
        "dialog" if element.attr("open").is_none() => Look::Absent,
        _ if element.attr("hidden").is_some_and(|it| it != "until-found") => Look::Absent,
        "del" | "s" | "strike" => Look::Blank,
        "sup" => Look::Script(RAISED),
        "sub" => Look::Script(LOWERED),
        _ => Look::Plain,
    }
}

/// The page's own CSS, as far as it hides, strikes out, raises or lowers text.
#[derive(Default)]
struct Style {
    /// Under the id, class or tag that their selector ends in.
    rules: HashMap<String, Vec<Rule>>,
    rule_count: usize,
    trials: usize,
}

struct Rule {
    selector: Selector,
    /// Its ids, its classes, and its place in the page. The greatest wins.
    rank: [usize; 3],
    declarations: Vec<Declaration>,
}

#[derive(Clone, Copy)]
struct Declaration {
    property: &'static str,
    look: Look,
    is_important: bool,
}

impl Style {
    fn add_sheet(&mut self, css: &str) {
        self.add_rules(css, false);
    }

    /// Text that shows on any screen is seen, so a rule for some screens hides nothing.
    fn add_rules(&mut self, css: &str, is_conditional: bool) {
        let mut parser = Parser::new(css);
        let mut prelude = String::new();
        loop {
            let start = parser.position();
            match parser.next_including_whitespace_and_comments() {
                Err(_) => return,
                Ok(Token::Semicolon) => prelude.clear(),
                Ok(Token::Comment(_) | Token::CDO | Token::CDC) => {}
                Ok(Token::CurlyBracketBlock) => {
                    let (selectors, body) = (std::mem::take(&mut prelude), block(&mut parser));
                    match selectors.trim() {
                        media
                            if media.starts_with('@')
                                && (is_conditional || media.contains("print")) => {}
                        media if media.starts_with('@') => self.add_rules(body, true),
                        selectors => self.add_rule(selectors, body, is_conditional),
                    }
                }
                Ok(Token::Function(_) | Token::ParenthesisBlock | Token::SquareBracketBlock) => {
                    block(&mut parser);
                    prelude += parser.slice_from(start);
                }
                Ok(_) => prelude += parser.slice_from(start),
            }
        }
    }

    fn add_rule(&mut self, selectors: &str, body: &str, is_conditional: bool) {
        const LONGEST_SELECTOR: usize = 256;
        let mut declarations = declarations(body);
        declarations.retain(|it| !is_conditional || it.look == Look::Plain);
        for text in selectors
            .split(',')
            .filter(|it| !declarations.is_empty() && it.len() <= LONGEST_SELECTOR)
        {
            let Ok(selector) = Selector::parse(text) else { continue };
            self.rule_count += 1;
            let rank =
                [text.matches('#').count(), text.matches(['.', '[', ':']).count(), self.rule_count];
            let last = text.trim().rsplit([' ', '\n', '\t', '>', '+', '~', '.', '#']).next();
            let is_name =
                |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
            let key = last.filter(is_name).unwrap_or_default().to_lowercase();
            self.rules.entry(key).or_default().push(Rule {
                selector,
                rank,
                declarations: declarations.clone(),
            });
        }
    }

    fn look(&mut self, element: ElementRef) -> Result<Look, String> {
        let (tag, usual) = (element.value(), usual_look(element));
        // A page that hides all of itself waits for a script to show it.
        if usual == Look::Absent || matches!(tag.name(), "html" | "body") {
            return Ok(usual);
        }
        let mut applied = Vec::new();
        let keys = ["", tag.name()].into_iter().chain(tag.id()).chain(tag.classes());
        for rule in keys
            .filter(|_| self.rule_count > 0)
            .filter_map(|key| self.rules.get(&key.to_lowercase()))
            .flatten()
        {
            self.trials += 1;
            if self.trials > MAX_SELECTOR_TRIALS {
                return Err(
                    "its style passes the limit of 2 million rules tried on its tags".to_owned()
                );
            }
            if rule.selector.matches(&element) {
                applied.extend(rule.declarations.iter().map(|&it| (rule.rank, it)));
            }
        }
        applied.extend(
            element
                .attr("style")
                .into_iter()
                .flat_map(declarations)
                .map(|it| ([usize::MAX; 3], it)),
        );
        if applied.is_empty() {
            return Ok(usual);
        }
        // Pages fade whole sections in, and set a parent's size to 0 to close the gaps in it.
        let has_children = element.child_elements().next().is_some();
        let properties = PROPERTIES
            .into_iter()
            .filter(|&it| !has_children || !matches!(it, "opacity" | "font-size"));
        let mut looks = properties.filter_map(|property| {
            let declared = applied.iter().filter(|(_, it)| it.property == property);
            Some(declared.max_by_key(|(rank, it)| (it.is_important, *rank))?.1.look)
        });
        Ok(looks.find(|&look| look != Look::Plain).unwrap_or(usual))
    }
}

/// The text inside the brackets that the parser has just opened.
fn block<'a>(parser: &mut Parser<'a>) -> &'a str {
    let inside = parser.parse_nested_block(|inner| {
        let start = inner.position();
        while inner.next().is_ok() {}
        Ok::<_, cssparser::ParseError<()>>(inner.slice_from(start))
    });
    inside.unwrap_or_default()
}

const PROPERTIES: [&str; 6] =
    ["display", "visibility", "text-decoration", "opacity", "font-size", "vertical-align"];

fn declarations(css: &str) -> Vec<Declaration> {
    let declaration = |text: &str| {
        let (name, value) = text.split_once(':')?;
        let name = name.rsplit("*/").next()?.trim().trim_end_matches("-line");
        let property = PROPERTIES.into_iter().find(|&it| it == name)?;
        let look = match (property, value.split('!').next()?.trim()) {
            ("display", "none") => Look::Absent,
            ("visibility", "hidden" | "collapse")
            | ("opacity" | "font-size", "0" | "0px" | "0pt" | "0em") => Look::Blank,
            ("text-decoration", lines) if lines.contains("line-through") => Look::Blank,
            ("vertical-align", "super") => Look::Script(RAISED),
            ("vertical-align", "sub") => Look::Script(LOWERED),
            _ => Look::Plain,
        };
        Some(Declaration { property, look, is_important: value.contains('!') })
    };
    css.to_lowercase().split(';').filter_map(declaration).collect()
}

#[cfg(test)]
mod tests {
    use super::super::outline::passages_of;
    use super::*;

    #[track_caller]
    fn assert_reads(cases: &[(&str, &str)]) {
        for (page, expected) in cases {
            assert_eq!(
                passages_of(|outline| read(page.as_bytes(), outline)),
                [format!("file: {expected}")]
            );
        }
    }

    #[test]
    fn only_what_a_reader_sees_is_read() {
        assert_reads(&[
            (
                "<style>/* old */ p.a, [data-old] { display: none }</style><p class=a>6<p data-old>7<p>9",
                "9",
            ),
            (
                "<style>.on.tab{display:block} .tab{display:none}</style><p class=tab>6<p class='tab on'>9",
                "9",
            ),
            (
                "<style>.a{display:none} @media (min-width:9px){.a{display:block} .b{display:none}}</style><p class=a>6<p class=b>9",
                "6\n\n9",
            ),
            (
                "<p hidden>6</p><i style='Text-Decoration: line-through'>8</i>9<!-- 7 --><dialog>5</dialog>",
                "9",
            ),
            (
                "<article>9<footer>Until May</footer></article><footer>Imprint</footer>",
                "9\n\nUntil May",
            ),
        ]);
    }

    #[test]
    fn numbers_keep_their_meaning() {
        assert_reads(&[
            ("240<sup><a href=#n>1</a></sup>, 240<a href=#n><sup>2</sup></a>", "240[1], 240[2]"),
            ("10<span style=vertical-align:super>6</span>, 2&#8209;3, &minus;4", "10^6, 2‑3, −4"),
            (
                "<span class=a>19</span><span class=b>99</span>, 20<span lang=en>24</span>",
                "19 99, 2024",
            ),
            (
                "<math><msup><mn>2</mn><mn>3</mn></msup><mo>+</mo><mfrac><mn>1</mn><mn>4</mn></mfrac></math>",
                "2^3+(1)/(4)",
            ),
            (
                "<ol start=7><li>a<ul><li>b</ul><li value=9><p>c</ol><dl><dt>Staff<dd>240</dl>",
                "7. a\n  - b\n9. c\n\nStaff\n240",
            ),
        ]);
    }

    #[test]
    fn a_value_keeps_every_header_above_and_beside_it() {
        assert_reads(&[
            (
                "<table><tr><td rowspan=2>Plan<td colspan=2>2025<tr><td>May<td>June<tr><td>Basic<td colspan=2>9</table>",
                "| Plan | 2025 May | 2025 June |\n|---|---|---|\n| Basic | 9 | 9 |",
            ),
            (
                "<table><tr><th>Plan<th>Fee<tr><th colspan=2>Students<tr><td>Basic<td>1<br>2</table>",
                "Table: Students\n| Plan | Fee |\n|---|---|\n| Basic | 1; 2 |",
            ),
            (
                "<table><tr><th colspan=4>Peru<tr><th>Capital<td>Lima<th>Code<td>PE<tr><th>Currency<td>Sol</table>",
                "Table: Peru\nCapital: Lima | Code: PE\nCurrency: Sol",
            ),
        ]);
    }
}
