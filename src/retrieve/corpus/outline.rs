//! A document as sections of text under headings.

/// A longer line is text, whatever marks it.
pub(super) const MAX_HEADING_BYTES: usize = 200;

/// The text under one heading.
#[derive(Debug, PartialEq)]
pub(super) struct Section {
    /// The headings above it, as in `Handbook > Refunds`.
    pub title: String,
    pub text: String,
}

/// Gathers the sections of a document that is read from the top.
pub(super) struct Outline {
    /// The open headings, with their levels.
    headings: Vec<(usize, String)>,
    has_own_heading: bool,
    /// What has been read since the last heading.
    pub text: String,
    sections: Vec<Section>,
}

impl Outline {
    /// `name` stands for the top heading until there is one.
    pub fn new(name: &str) -> Self {
        Self {
            headings: vec![(1, name.to_owned())],
            has_own_heading: false,
            text: String::new(),
            sections: Vec::new(),
        }
    }

    pub fn open(&mut self, level: usize, heading: &str) {
        self.close(level);
        self.headings.retain(|&(open, _)| open < level);
        self.headings.push((level, heading.to_owned()));
        self.has_own_heading = true;
    }

    pub fn finish(mut self) -> Vec<Section> {
        self.close(0);
        self.sections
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

/// Rows of cells as a Markdown table, the first row being its header.
pub(super) fn table_text(rows: &[Vec<String>]) -> String {
    let mut text = String::new();
    let filled = rows.iter().filter(|cells| cells.iter().any(|cell| !cell.trim().is_empty()));
    for (index, cells) in filled.enumerate() {
        for cell in cells {
            let words: Vec<_> = cell.split_whitespace().collect();
            text.extend(["| ", &words.join(" ").replace('|', "\\|"), " "]);
        }
        text.push_str("|\n");
        if index == 0 {
            text.extend([&"|---".repeat(cells.len()), "|\n"]);
        }
    }
    text
}
