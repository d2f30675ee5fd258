//! Edits an office file's XML so that its plain text says what the page says. The office library
//! knows nothing of superscripts, symbols, hidden text or filters, and gives every empty cell of a
//! sheet its memory.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::xml::{Edit, Element, Tree};
use super::{MAX_UNPACKED_BYTES, Part, TOO_LARGE, past_limit};
use crate::util::typography::{APART, LEVEL, LOWERED, RAISED};

/// A smaller part cannot pass the limit on nodes, and is parsed only if it may need an edit.
const SMALL_PART_BYTES: usize = 4 << 20;
/// A sheet with more empty places than this has its empty rows and columns closed up.
const FEW_EMPTY_CELLS: usize = 10_000;
const MAX_EMPTY_CELLS: usize = 2_000_000;
/// How far a Word style may be based on others.
const MAX_STYLE_CHAIN: usize = 16;
/// What the font Symbol shows for the codes from 0x20 and from 0xa0.
const SYMBOL_FONT: [&str; 2] = [
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑",
];

/// Returns whether a workbook has cells that are left out. The error is the cause, in words.
pub(super) fn parts(parts: &mut [Part]) -> Result<bool, String> {
    let part = |name: &str| parts.iter().find(|it| it.0 == name).map_or(&[][..], |it| &it.1);
    let parse = |name| Tree::parse(part(name)).map_err(past_limit);
    let style_part = parse("word/styles.xml")?;
    let styles = style_part.named("style").filter_map(|it| Some((it.attribute("styleId")?, it)));
    let styles = WordStyles(styles.collect());
    let is_filtered_table = |(name, bytes): &Part| {
        name.starts_with("xl/tables/") && String::from_utf8_lossy(bytes).contains("filterColumn")
    };
    let is_hidden = |sheet: Element| sheet.attribute("state").is_some_and(|it| it != "visible");
    let mut workbook = Workbook {
        struck_styles: struck_styles(&parse("xl/styles.xml")?),
        string_lengths: parse("xl/sharedStrings.xml")?
            .named("si")
            .map(|it| it.content().len())
            .collect(),
        has_filtered_table: parts.iter().any(is_filtered_table),
        has_hidden_cells: parse("xl/workbook.xml")?.named("sheet").any(is_hidden),
        string_bytes: 0,
        empty_cells: 0,
    };
    let mut edited = Vec::new();
    for (index, (name, bytes)) in parts.iter().enumerate() {
        let holds_no_text =
            ["styles", "theme", ".rels", "Layout", "Master"].iter().any(|it| name.contains(it));
        if holds_no_text && bytes.len() < SMALL_PART_BYTES {
            continue;
        }
        let tree = Tree::parse(bytes).map_err(past_limit)?;
        let mut edits = Vec::new();
        if let Some(sheet) = tree.elements().next().filter(|root| root.name() == "worksheet") {
            workbook.edit_sheet(sheet, &mut edits).map_err(past_limit)?;
        }
        edit_text(&tree, &styles, &mut edits);
        if !edits.is_empty() {
            edited.push((index, tree.edited(edits)));
        }
    }
    for (index, bytes) in edited {
        parts[index].1 = bytes;
    }
    Ok(workbook.has_hidden_cells)
}

fn edit_text(tree: &Tree, word_styles: &WordStyles, edits: &mut Vec<Edit>) {
    // OpenDocument keeps the styles of a document's spans in the same part.
    let span_styles: HashMap<_, _> = tree
        .named("text-properties")
        .filter_map(|properties| Some((properties.parent()?.attribute("name")?, properties)))
        .collect();
    for element in tree.elements().filter(|it| !it.content().is_empty()) {
        match element.name() {
            "r" => edit_run(element, word_styles, edits),
            "sup" if element.prefix().is_empty() => {
                edits.extend(element.surround_content(RAISED, LEVEL))
            }
            "sub" if element.prefix().is_empty() => {
                edits.extend(element.surround_content(LOWERED, LEVEL))
            }
            "span" | "p" | "h" if !span_styles.is_empty() => {
                let style = element.attribute("style-name").and_then(|name| span_styles.get(name));
                let property = |name| style.and_then(|style| style.attribute(name));
                if property("display") == Some("none") {
                    edits.push(element.replace_content(APART));
                } else if let Some(mark) = property("text-position").and_then(script_mark) {
                    edits.extend(element.surround_content(mark, LEVEL));
                }
            }
            // OpenDocument's way to reach a far cell.
            "table-row" if !element.content().contains("<text:p") => {
                let repeats =
                    element.attribute("number-rows-repeated").and_then(|it| it.parse().ok());
                if repeats.is_some_and(|repeats: usize| repeats > FEW_EMPTY_CELLS) {
                    edits.extend(element.replace_attribute("number-rows-repeated", "1".to_owned()));
                }
            }
            _ => {}
        }
    }
}

/// A position is a word, or a share of the line's height with its sign.
fn script_mark(position: &str) -> Option<char> {
    if position.starts_with("sub") || position.starts_with('-') {
        Some(LOWERED)
    } else {
        let is_raised =
            position.starts_with("super") || position.starts_with(|c| ('1'..='9').contains(&c));
        is_raised.then_some(RAISED)
    }
}

/// By their ids.
struct WordStyles<'a>(HashMap<&'a str, Element<'a>>);

impl<'a> WordStyles<'a> {
    /// The `rPr` elements that format a run, the one that decides first.
    fn formats_of(&self, run: Element<'a>) -> Vec<Element<'a>> {
        let own = run.child("rPr");
        let paragraph =
            std::iter::successors(run.parent(), |it| it.parent()).find(|it| it.name() == "p");
        let paragraph_format = paragraph.and_then(|it| it.children().next());
        let style = |reference: Option<Element>| self.0.get(reference?.attribute("val")?).copied();
        let named = [
            own.and_then(|it| it.child("rStyle")),
            paragraph_format.and_then(|it| it.child("pStyle")),
        ];
        let chains = named.into_iter().flat_map(|reference| {
            std::iter::successors(style(reference), |it| style(it.child("basedOn")))
                .take(MAX_STYLE_CHAIN)
        });
        own.into_iter().chain(chains.filter_map(|style| style.child("rPr"))).collect()
    }
}

/// A run of text in one format, in Word, in a sheet's cell or on a slide.
fn edit_run<'a>(run: Element<'a>, styles: &WordStyles<'a>, edits: &mut Vec<Edit>) {
    let formats = styles.formats_of(run);
    let property = |name| formats.iter().find_map(|format| format.child(name));
    let is_unseen =
        ["vanish", "strike", "dstrike"].into_iter().any(|name| property(name).is_some_and(is_on));
    let position = property("vertAlign").and_then(|it| it.attribute("val"));
    let script = position.or_else(|| formats.first()?.attribute("baseline")).and_then(script_mark);
    let font =
        property("rFonts").and_then(|it| it.attribute("ascii")).filter(|font| is_symbolic(font));
    for child in run.children() {
        let text = match child.name() {
            "rPr" | "fldChar" | "instrText" => continue,
            _ if is_unseen => APART.to_string(),
            "noBreakHyphen" => "-".to_owned(),
            "sym" => {
                let code = child.attribute("char").and_then(|it| u32::from_str_radix(it, 16).ok());
                escaped(symbol(child.attribute("font").unwrap_or_default(), code.unwrap_or(0)))
            }
            "t" if let Some(font) = font => {
                let typed = quick_xml::escape::unescape(child.content()).unwrap_or_default();
                typed.chars().map(|c| escaped(symbol(font, c.into()))).collect()
            }
            "t" if script.is_some() => child.content().to_owned(),
            _ => continue,
        };
        let text = script.map_or(text.clone(), |mark| format!("{mark}{text}{LEVEL}"));
        edits.push(child.replace(format!("<{0}t>{text}</{0}t>", run.prefix())));
    }
}

fn is_on(switch: Element) -> bool {
    !matches!(switch.attribute("val"), Some("0" | "false" | "off"))
}

fn escaped(c: char) -> String {
    format!("&#{};", u32::from(c))
}

/// Whether a font shows something other than the letters that were typed.
fn is_symbolic(font: &str) -> bool {
    font == "Symbol" || font.starts_with("Wingdings") || font == "Webdings"
}

/// A symbol that is not known still takes a place, so that it joins nothing.
fn symbol(font: &str, code: u32) -> char {
    // Word moves the codes of such fonts into Unicode's private area.
    let code = if code >> 8 == 0xf0 { code & 0xff } else { code };
    let known = match (font, code as usize) {
        ("Symbol", code @ 0x20..0x7f) => SYMBOL_FONT[0].chars().nth(code - 0x20),
        ("Symbol", code @ 0xa0..0x100) => SYMBOL_FONT[1].chars().nth(code - 0xa0),
        ("Wingdings", 0xfc) => Some('✓'),
        ("Wingdings", 0xfb) => Some('✗'),
        ("Wingdings", 0xfe) => Some('☑'),
        ("Wingdings", 0xfd) => Some('☒'),
        ("Wingdings", 0x6f | 0xa8) => Some('☐'),
        ("Wingdings", 0xe0 | 0xe8) => Some('→'),
        (_, 0x21..0x100) if is_symbolic(font) => None,
        _ => char::from_u32(code).filter(|c| !c.is_control()),
    };
    known.unwrap_or(char::REPLACEMENT_CHARACTER)
}

/// For each cell style of a workbook, whether its font is struck out.
fn struck_styles(styles: &Tree) -> Vec<bool> {
    let list = |name| styles.named(name).take(1).flat_map(Element::children);
    let fonts: Vec<_> = list("fonts").map(|font| font.child("strike").is_some_and(is_on)).collect();
    let font = |style: Element| fonts.get(number(style, "fontId")?).copied();
    list("cellXfs").map(|style| font(style) == Some(true)).collect()
}

fn number(element: Element, attribute: &str) -> Option<usize> {
    element.attribute(attribute)?.parse::<u32>().ok().map(|number| number as usize)
}

struct Workbook {
    struck_styles: Vec<bool>,
    /// Of the strings that cells share.
    string_lengths: Vec<usize>,
    has_filtered_table: bool,
    has_hidden_cells: bool,
    /// What the sheets so far unpack to.
    string_bytes: usize,
    empty_cells: usize,
}

/// The rows and the columns of a sheet that hold anything, counted from 1.
#[derive(Default)]
struct Used {
    rows: BTreeSet<usize>,
    columns: BTreeSet<usize>,
}

impl Workbook {
    /// The error names a limit.
    fn edit_sheet(&mut self, sheet: Element, edits: &mut Vec<Edit>) -> Result<(), &'static str> {
        let list =
            |name| sheet.children().filter(move |it| it.name() == name).flat_map(Element::children);
        let is_hidden =
            |element: Element| matches!(element.attribute("hidden"), Some("1" | "true"));
        // A filter is a way to look at the rows, and leaves them part of the table.
        let is_filtered = list("autoFilter").any(|it| it.name() == "filterColumn")
            || self.has_filtered_table && sheet.child("tableParts").is_some();
        self.has_hidden_cells |= list("cols").any(is_hidden);
        let (mut used, mut filled, mut rows) = (Used::default(), 0, Vec::new());
        for row in list("sheetData") {
            let at = number(row, "r").unwrap_or(rows.last().map_or(1, |&(above, _)| above + 1));
            rows.push((at, row));
            if is_hidden(row) && is_filtered {
                edits.extend(row.replace_attribute("hidden", "0".to_owned()));
            } else if is_hidden(row) {
                self.has_hidden_cells |= row.children().any(|cell| !cell.content().is_empty());
            }
            let mut column = 0;
            for cell in row.children() {
                let stated = cell.attribute("r").and_then(address);
                let at = stated.map_or(at, |(row, _)| row);
                column = stated.map_or(column + 1, |(_, column)| column);
                if !cell.content().is_empty() {
                    self.edit_cell(cell, edits);
                    used.rows.insert(at);
                    used.columns.insert(column);
                    filled += 1;
                }
            }
        }
        if self.string_bytes > MAX_UNPACKED_BYTES {
            return Err(TOO_LARGE);
        }
        let merges: Vec<_> =
            list("mergeCells").filter_map(|it| Some((it, area(it.attribute("ref")?)?))).collect();
        let last_row = merges.iter().map(|(_, (rows, _))| rows.end()).chain(used.rows.last()).max();
        let last_column =
            merges.iter().map(|(_, (_, columns))| columns.end()).chain(used.columns.last()).max();
        let mut places = last_row.unwrap_or(&0).saturating_mul(*last_column.unwrap_or(&0));
        if places > 2 * filled + FEW_EMPTY_CELLS {
            places = close_up_rows(&used.rows, &rows, &merges, edits) * used.columns.len();
            edits.extend(
                sheet.child("sheetData").map(|data| hide_empty_columns(data, &used.columns)),
            );
        }
        self.empty_cells += places.saturating_sub(filled);
        if self.empty_cells > MAX_EMPTY_CELLS {
            Err("2 million empty cells among its filled ones")
        } else {
            Ok(())
        }
    }

    fn edit_cell(&mut self, cell: Element, edits: &mut Vec<Edit>) {
        if number(cell, "s").and_then(|style| self.struck_styles.get(style)) == Some(&true) {
            edits.push(cell.replace_content(""));
            self.has_hidden_cells = true;
        } else if cell.attribute("t") == Some("s") {
            let string = cell.child("v").and_then(|it| it.content().trim().parse::<usize>().ok());
            self.string_bytes += string.and_then(|it| self.string_lengths.get(it)).unwrap_or(&0);
        }
    }
}

/// Rows, and columns.
type Area = (RangeInclusive<usize>, RangeInclusive<usize>);

/// Numbers the rows anew, with at most one empty row between two, and returns how many they are.
fn close_up_rows(
    used: &BTreeSet<usize>,
    rows: &[(usize, Element)],
    merges: &[(Element, Area)],
    edits: &mut Vec<Edit>,
) -> usize {
    let (mut new_numbers, mut last_old, mut last_new) = (HashMap::new(), 0, 0);
    for &old in used {
        (last_old, last_new) = (old, last_new + (old - last_old).min(2));
        new_numbers.insert(old, last_new);
    }
    let moved =
        |address: &str, row: usize| format!("{}{row}", address.trim_end_matches(char::is_numeric));
    for (old, row) in rows {
        let Some(&new) = new_numbers.get(old) else {
            edits.push(row.replace(""));
            continue;
        };
        edits.extend(row.replace_attribute("r", new.to_string()));
        for cell in row.children() {
            edits.extend(
                cell.attribute("r").and_then(|it| cell.replace_attribute("r", moved(it, new))),
            );
        }
    }
    for (merge, (rows, _)) in merges {
        let corners = merge.attribute("ref").and_then(|it| it.split_once(':'));
        let mut covered = used.range(rows.clone()).map(|old| new_numbers[old]);
        let area = corners.zip(covered.next()).map(|((first, last), top)| {
            format!("{}:{}", moved(first, top), moved(last, covered.next_back().unwrap_or(top)))
        });
        edits.extend(merge.replace_attribute("ref", area.unwrap_or_default()));
    }
    last_new
}

fn hide_empty_columns(data: Element, used: &BTreeSet<usize>) -> Edit {
    const PAST_LAST_COLUMN: usize = 16_385;
    let (prefix, mut first, mut hidden) = (data.prefix(), 1, String::new());
    for &column in used.iter().chain([&PAST_LAST_COLUMN]) {
        if column > first {
            hidden += &format!(r#"<{prefix}col min="{first}" max="{}" hidden="1"/>"#, column - 1);
        }
        first = column + 1;
    }
    data.insert_before(format!("<{prefix}cols>{hidden}</{prefix}cols>"))
}

/// The row and the column of a cell such as `C7`.
fn address(text: &str) -> Option<(usize, usize)> {
    let (letters, digits) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
    let letters =
        letters.bytes().take(4).map(|letter| usize::from(letter.to_ascii_uppercase() - b'@'));
    Some((
        digits.parse::<u32>().ok()? as usize,
        letters.fold(0, |column, letter| column * 26 + letter),
    ))
}

fn area(text: &str) -> Option<Area> {
    let (first, last) = text.split_once(':')?;
    let ((top, left), (bottom, right)) = (address(first)?, address(last)?);
    Some((top.min(bottom)..=top.max(bottom), left.min(right)..=left.max(right)))
}
