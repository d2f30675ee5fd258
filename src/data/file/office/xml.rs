//! An XML file as a tree that knows where each element stands, so that it can be edited in place.

use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::Event;
use quick_xml::events::attributes::Attributes;

/// The office library's own limits, which it finds out only once it has spent the memory.
const MAX_NODES: usize = 2_000_000;
pub(super) const TOO_MANY_NODES: &str = "2 million XML nodes";
const MAX_DEPTH: usize = 256;

pub(super) struct Tree<'a> {
    text: &'a str,
    /// In the order of their opening tags.
    elements: Vec<Place<'a>>,
}

struct Place<'a> {
    /// Without its prefix.
    name: &'a str,
    outer: Range<usize>,
    /// For `<a/>`, empty and at the end of `outer`.
    inner: Range<usize>,
    parent: Option<usize>,
    /// The index after its last descendant.
    end: usize,
}

impl<'a> Tree<'a> {
    /// What is not well-formed has no elements, and is left to the office library to judge. The
    /// error names a limit.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, &'static str> {
        let text = str::from_utf8(bytes).unwrap_or_default().trim_start_matches('\u{feff}');
        let mut reader = Reader::from_str(text);
        let (mut elements, mut open) = (Vec::<Place>::new(), Vec::<usize>::new());
        let mut nodes = 0;
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event();
            let end = reader.buffer_position() as usize;
            match &event {
                Ok(Event::Start(tag) | Event::Empty(tag)) => {
                    let name_end = start + 1 + tag.name().as_ref().len();
                    let name = &text[name_end - tag.local_name().as_ref().len()..name_end];
                    let (at, parent) = (elements.len(), open.last().copied());
                    elements.push(Place {
                        name,
                        outer: start..end,
                        inner: end..end,
                        parent,
                        end: at + 1,
                    });
                    open.extend(matches!(event, Ok(Event::Start(_))).then_some(at));
                    nodes += 1;
                }
                Ok(Event::End(_)) => {
                    let count = elements.len();
                    if let Some(place) = open.pop().map(|at| &mut elements[at]) {
                        (place.inner.end, place.outer.end, place.end) = (start, end, count);
                    }
                }
                Ok(Event::Text(_)) => nodes += 1,
                Ok(Event::Eof) if open.is_empty() => return Ok(Self { text, elements }),
                Ok(Event::Eof) | Err(_) => return Ok(Self { text, elements: Vec::new() }),
                Ok(_) => {}
            }
            if nodes > MAX_NODES {
                return Err(TOO_MANY_NODES);
            }
            if open.len() > MAX_DEPTH {
                return Err("256 levels of XML");
            }
        }
    }

    pub fn elements(&self) -> impl Iterator<Item = Element<'_>> {
        (0..self.elements.len()).map(|at| Element { tree: self, at })
    }

    pub fn named(&self, name: &'static str) -> impl Iterator<Item = Element<'_>> {
        self.elements().filter(move |element| element.name() == name)
    }

    /// The file with each range replaced. An edit inside a replaced range is dropped.
    pub fn edited(&self, mut edits: Vec<Edit>) -> Vec<u8> {
        edits.sort_by_key(|(range, _)| range.start);
        let (mut edited, mut done) = (String::with_capacity(self.text.len()), 0);
        for (range, replacement) in edits {
            if range.start >= done {
                edited.extend([&self.text[done..range.start], &replacement]);
                done = range.end;
            }
        }
        (edited + &self.text[done..]).into_bytes()
    }
}

/// A range of the file, and the XML that takes its place.
pub(super) type Edit = (Range<usize>, String);

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    tree: &'a Tree<'a>,
    at: usize,
}

impl<'a> Element<'a> {
    fn place(self) -> &'a Place<'a> {
        &self.tree.elements[self.at]
    }

    pub fn name(self) -> &'a str {
        self.place().name
    }

    /// The XML between its tags.
    pub fn content(self) -> &'a str {
        &self.tree.text[self.place().inner.clone()]
    }

    pub fn parent(self) -> Option<Self> {
        self.place().parent.map(|at| Self { at, ..self })
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let within = move |at| (at < self.place().end).then_some(Self { at, ..self });
        std::iter::successors(within(self.at + 1), move |child| within(child.place().end))
    }

    pub fn child(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.name() == name)
    }

    /// As it is written, whatever its prefix.
    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.attribute_range(name).map(|range| &self.tree.text[range])
    }

    fn attribute_range(self, name: &str) -> Option<Range<usize>> {
        let tag = &self.tree.text[self.place().outer.start..self.place().inner.start];
        let mut attributes = Attributes::new(tag, tag.find(char::is_whitespace)?);
        let mut attributes = attributes.with_checks(false).map_while(Result::ok);
        let value = attributes.find(|it| it.key.local_name().as_ref() == name.as_bytes())?.value;
        // The value is borrowed from the file.
        let start = value.as_ptr().addr().checked_sub(self.tree.text.as_ptr().addr())?;
        Some(start..start + value.len())
    }

    /// The start of its name, as in `w:`, for a new element beside it.
    pub fn prefix(self) -> &'a str {
        let tag = &self.tree.text[self.place().outer.start + 1..];
        &tag[..self.name().as_ptr().addr() - tag.as_ptr().addr()]
    }

    pub fn replace(self, xml: impl Into<String>) -> Edit {
        (self.place().outer.clone(), xml.into())
    }

    pub fn replace_content(self, xml: impl Into<String>) -> Edit {
        (self.place().inner.clone(), xml.into())
    }

    pub fn replace_attribute(self, name: &str, value: String) -> Option<Edit> {
        Some((self.attribute_range(name)?, value))
    }

    pub fn insert_before(self, xml: String) -> Edit {
        (self.place().outer.start..self.place().outer.start, xml)
    }

    pub fn surround_content(self, before: char, after: char) -> [Edit; 2] {
        let Range { start, end } = self.place().inner;
        [(start..start, before.into()), (end..end, after.into())]
    }
}
