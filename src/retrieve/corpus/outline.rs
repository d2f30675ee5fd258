//! A document as text under headings, and how it is cut into passages.

use unicode_normalization::UnicodeNormalization;

use crate::data::Passage;
use crate::data::sentences::{ends_in_abbreviation, sentences};
use crate::util::typography::spell_out;

/// A longer line is text, whatever marks it.
pub(super) const MAX_HEADING_BYTES: usize = 200;
/// About 130 words of English, near the 100-word passages of the usual Wikipedia corpus.
pub(super) const MAX_PASSAGE_BYTES: usize = 800;
/// A passage may grow to this to finish a sentence or a table's row. In Hindi or Thai a letter
/// takes three bytes, so that one sentence can pass the limit.
pub(super) const MAX_OVERFLOWING_BYTES: usize = 2 * MAX_PASSAGE_BYTES;
/// A break before this would leave a scrap.
pub(super) const MIN_PASSAGE_BYTES: usize = 200;
/// A line that starts so, right above a table, is repeated with the table's header.
pub(super) const CAPTION_START: &str = "Table";
/// Opens a footnote that stands in its sentence, up to a `]`.
pub(super) const NOTE_START: &str = "[note: ";
pub(super) const PARAGRAPH: &str = "\n\n";

/// The text under one heading.
struct Section {
    /// The headings above it, as in `Handbook > Refunds`.
    title: String,
    text: String,
}

/// Gathers the sections of a document that is read from the top.
pub(super) struct Outline {
    /// The open headings, with their levels.
    headings: Vec<(usize, String)>,
    has_own_heading: bool,
    stated_title: Option<String>,
    top_headings: usize,
    /// What has been read since the last heading.
    text: String,
    sections: Vec<Section>,
    /// What the user is told of this file.
    pub notes: Vec<String>,
    /// What its tables have unpacked to so far.
    pub table_cells: usize,
    pub table_bytes: usize,
}

impl Outline {
    /// `name` stands for the top heading until there is one.
    pub fn new(name: &str) -> Self {
        Self {
            headings: vec![(1, name.to_owned())],
            has_own_heading: false,
            stated_title: None,
            top_headings: 0,
            text: String::new(),
            sections: Vec::new(),
            notes: Vec::new(),
            table_cells: 0,
            table_bytes: 0,
        }
    }

    /// The title that a document states takes the place of its file's name.
    pub fn set_title(&mut self, title: &str) {
        if (1..=MAX_HEADING_BYTES).contains(&title.len()) {
            self.headings = vec![(1, title.to_owned())];
            self.stated_title = Some(title.to_owned());
        }
    }

    pub fn open_heading(&mut self, level: usize, heading: &str) {
        if !(1..=MAX_HEADING_BYTES).contains(&heading.len()) {
            return self.add(PARAGRAPH, heading);
        }
        self.close(level);
        self.headings.retain(|&(open, _)| open < level);
        self.headings.push((level, heading.to_owned()));
        self.has_own_heading = true;
        self.top_headings += usize::from(level == 1);
    }

    /// Adds text as it is, after `gap`.
    pub fn add(&mut self, gap: &str, text: &str) {
        if !text.is_empty() {
            self.text.extend([gap, text]);
        }
    }

    pub fn into_passages(mut self) -> Vec<Passage> {
        self.close(0);
        let composed = |text: String| if text.is_ascii() { text } else { text.nfc().collect() };
        let mut passages = Vec::new();
        // One top heading names the document. Several name only its parts, as "Overview" does.
        let document = self.stated_title.filter(|_| self.top_headings > 1);
        for Section { title, text } in self.sections {
            let title = match &document {
                Some(document) if !title.starts_with(document) => format!("{document} > {title}"),
                _ => title,
            };
            let title = Some(composed(title));
            let passage = |piece| Passage { title: title.clone(), ..Passage::new(piece) };
            passages.extend(pieces(&composed(text)).into_iter().map(passage));
        }
        passages
    }

    fn close(&mut self, next_level: usize) {
        let mut text = std::mem::take(&mut self.text).trim().to_owned();
        // A heading with nothing under it would otherwise be in no passage.
        if let Some((level, heading)) = self.headings.last()
            && text.is_empty()
            && self.has_own_heading
            && next_level <= *level
        {
            heading.clone_into(&mut text);
        }
        if !text.is_empty() {
            let headings: Vec<_> = self.headings.iter().map(|(_, heading)| &**heading).collect();
            self.sections.push(Section { title: headings.join(" > "), text });
        }
    }
}

/// Spells out the marks of [`crate::util::typography`], and leaves single spaces and no blank line.
pub(super) fn tidy(marked: &str) -> String {
    let text = spell_out(marked);
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The same on one line. Two numbers that stood on their own lines stay two.
pub(super) fn one_line(marked: &str) -> String {
    let mut joined = String::new();
    for line in tidy(marked).lines() {
        let are_numbers = joined.ends_with(char::is_numeric) && line.starts_with(char::is_numeric);
        joined.extend([
            if are_numbers {
                "; "
            } else if joined.is_empty() {
                ""
            } else {
                " "
            },
            line,
        ]);
    }
    joined
}

/// Each passage that a reader makes of a text, as `title: text`.
#[cfg(test)]
pub(super) fn passages_of(read: impl FnOnce(&mut Outline) -> Result<(), String>) -> Vec<String> {
    let mut outline = Outline::new("file");
    read(&mut outline).unwrap();
    outline
        .into_passages()
        .into_iter()
        .map(|it| format!("{}: {}", it.title.unwrap(), it.text))
        .collect()
}

/// The passages of one section, which between them hold all of its text. One that starts inside
/// a table starts with that table's caption and header.
fn pieces(text: &str) -> Vec<String> {
    let text = text.trim();
    let (tables, has_notes) = (tables(text), text.contains(NOTE_START));
    let table_around = |at: usize| {
        let next = tables.partition_point(|table| table.end <= at);
        tables.get(next).filter(|table| table.start < at)
    };
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let header = table_around(start).map_or("", |table| &text[table.start..table.body]);
        let header = if header.len() <= MAX_PASSAGE_BYTES { header } else { "" };
        let room = MAX_PASSAGE_BYTES.saturating_sub(header.len()).max(MAX_PASSAGE_BYTES / 2);
        let is_allowed = |length: usize| {
            let end = start + length;
            table_around(end).is_none_or(|table| end > table.body && text[..end].ends_with('\n'))
                && !(has_notes && parts_a_note(&text[start..end], &text[end..]))
        };
        let end = start + best_break(&text[start..], room, is_allowed);
        pieces.push(format!("{header}{}", text[start..end].trim_end()));
        start = text.len() - text[end..].trim_start().len();
    }
    pieces
}

/// Whether a break falls inside a footnote, or between it and its sentence.
fn parts_a_note(before: &str, after: &str) -> bool {
    after.starts_with(NOTE_START)
        || before.rsplit_once(NOTE_START).is_some_and(|(_, note)| !note.contains(']'))
}

/// The length of the first piece: up to a paragraph, or failing that a sentence, a line or a word.
fn best_break(text: &str, room: usize, is_allowed: impl Fn(usize) -> bool) -> usize {
    if text.len() <= room {
        return text.len();
    }
    let reach = &text[..text.floor_char_boundary(MAX_OVERFLOWING_BYTES)];
    let after = |mark: &str| -> Vec<usize> {
        reach.match_indices(mark).map(|(at, _)| at + mark.len()).collect()
    };
    let is_break = |end: &usize| *end >= MIN_PASSAGE_BYTES && is_allowed(*end);
    let last_in_room =
        |ends: &[usize]| ends.iter().copied().filter(|&end| end <= room).rfind(is_break);
    let first_past_room =
        |ends: &[usize]| ends.iter().copied().filter(|&end| end > room).find(is_break);
    if let Some(end) = last_in_room(&after("\n\n")) {
        return end;
    }

    let mut sentence_ends = Vec::new();
    for sentence in sentences(reach) {
        sentence_ends.push(sentence_ends.last().unwrap_or(&0) + sentence.len());
    }
    // The last one only marks where the reach ends.
    sentence_ends.pop();
    let line_ends = after("\n");
    let row_ends: Vec<_> =
        line_ends.iter().copied().filter(|&end| reach[..end].trim_end().ends_with('|')).collect();
    let mut word_ends = after(" ");
    word_ends.retain(|&end| end <= room && !ends_in_abbreviation(&reach[..end]));
    last_in_room(&row_ends)
        .max(last_in_room(&sentence_ends))
        .or_else(|| {
            first_past_room(&row_ends).into_iter().chain(first_past_room(&sentence_ends)).min()
        })
        .or_else(|| last_in_room(&line_ends))
        .or_else(|| word_ends.pop().filter(|&end| end >= MIN_PASSAGE_BYTES))
        .unwrap_or_else(|| text.floor_char_boundary(room))
}

/// A Markdown table, by its offsets in a text.
struct Table {
    /// Of its caption, if it has one.
    start: usize,
    /// After the header and the rule under it.
    body: usize,
    end: usize,
}

fn tables(text: &str) -> Vec<Table> {
    let is_rule = |line: &str| line.contains('-') && line.chars().all(|c| "|-: \t\n".contains(c));
    let mut tables: Vec<Table> = Vec::new();
    let (mut at, mut row_above, mut caption_above) = (0, None, None);
    for line in text.split_inclusive('\n') {
        let (end, is_row) = (at + line.len(), line.contains('|'));
        match (tables.last_mut().filter(|table| table.end == at), row_above) {
            (Some(table), _) if is_row => table.end = end,
            (None, Some(start)) if is_row && is_rule(line) => {
                tables.push(Table { start, body: end, end });
            }
            _ => {}
        }
        row_above = is_row.then_some(caption_above.unwrap_or(at));
        (at, caption_above) = (end, line.starts_with(CAPTION_START).then_some(at));
    }
    tables
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_stated_title_stands_above_several_top_headings_and_gives_way_to_one() {
        let under = |headings: &[&str]| {
            passages_of(|outline| {
                outline.set_title("Quill");
                for heading in headings {
                    outline.open_heading(1, heading);
                    outline.add(PARAGRAPH, "Text.");
                }
                Ok(())
            })
        };
        assert_eq!(under(&["The manual"]), ["The manual: Text."]);
        assert_eq!(under(&["Quill", "Limits"]), ["Quill: Text.", "Quill > Limits: Text."]);
    }

    #[test]
    fn long_text_breaks_at_a_paragraph_before_a_sentence() {
        let paragraph = "Ten bytes. ".repeat(40);
        let (paragraph, long) = (paragraph.trim(), paragraph.repeat(2));
        assert_eq!(pieces(&format!("{paragraph}\n\n{paragraph}")), [paragraph; 2]);
        let lengths: Vec<_> = pieces(&long).iter().map(String::len).collect();
        assert_eq!(lengths, [72 * 11 - 1, 8 * 11 - 1]);
    }

    #[test]
    fn a_sentence_that_passes_the_limit_stays_whole() {
        let sentence = "गोदाम उत्तर में ".repeat(25) + "है।";
        assert_eq!(pieces(&[sentence.as_str(); 3].join(" "))[..2], [sentence.as_str(); 2]);
    }

    #[test]
    fn a_table_is_cut_between_its_rows_and_each_piece_has_its_header() {
        let (header, row) =
            ("| plan | terms |\n|---|---|\n", "| Basic | One seat. No refunds. |\n");
        let text = format!("{}\n\n{header}{}\nAfter.", "Before. ".repeat(20), row.repeat(70));
        let pieces = pieces(&text);
        assert!(pieces.len() > 2 && pieces[1..].iter().all(|piece| piece.starts_with(header)));
        assert_eq!(pieces.concat().matches(row.trim()).count(), 70);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default()
        })]
        #[test]
        fn pieces_are_bounded_and_lose_nothing(text in "([aé語.。|]{0,400}[ \n]{0,2}){0,12}") {
            let pieces = pieces(&text);
            prop_assert!(pieces.iter().all(|it| (1..=MAX_OVERFLOWING_BYTES).contains(&it.len())));
            let kept: String = pieces.iter().flat_map(|piece| piece.split_whitespace()).collect();
            prop_assert_eq!(kept, text.split_whitespace().collect::<String>());
        }
    }
}
