//! The text of a PDF, as runs with their positions. `pdf-inspector` decodes them, from a copy of
//! the file that is within our limits and whose drawing operators it cannot misread.

use std::collections::{BTreeMap, HashSet};

use lopdf::content::{Content, Operation};
use lopdf::{DecompressError, Dictionary, Document, LoadOptions, Object, Stream};
use pdf_inspector::TextItem;
use pdf_inspector::types::ItemType;

use super::outline::Outline;
use super::pdf_layout;
use crate::data::sentences::run_on_words;
use crate::util::error::catch_panic;

/// For all that a file unpacks to, pictures aside.
const MAX_UNPACKED_BYTES: usize = 64 << 20;
/// For the streams of objects, which are unpacked as the file is opened.
const MAX_OBJECT_STREAM_BYTES: usize = 8 << 20;
/// Each takes about 600 bytes while its page is read.
const MAX_PAGE_OPERATORS: usize = 500_000;
const MAX_OPERATORS: usize = 5_000_000;
/// A sound document may have a few, such as names in code.
const MOST_RUN_ON_WORDS: usize = 20;
const NAMED_PAGES: usize = 10;

pub(super) fn read(bytes: &[u8], outline: &mut Outline) -> Result<(), String> {
    let (items, page_count) = catch_panic(|| text_items(bytes)).ok_or("it is a damaged PDF")??;
    let mut pages = BTreeMap::<u32, Vec<TextItem>>::new();
    for item in items {
        let is_text = matches!(item.item_type, ItemType::Text | ItemType::FormField);
        // Mode 7 only clips, and paints nothing.
        if is_text && item.render_mode != Some(7) && !item.text.trim().is_empty() {
            pages.entry(item.page).or_default().push(item);
        }
    }
    pages.retain(|_, items| is_readable(items));
    if pages.values().flatten().map(|item| run_on_words(&item.text)).sum::<usize>()
        > MOST_RUN_ON_WORDS
    {
        outline.notes.push(
            "many of its spaces could not be read, so searches will miss words. Convert it with \
             `pdftotext`, and use the text in its place"
                .to_owned(),
        );
    }
    let with_text = pdf_layout::read(pages, outline)?;
    if with_text.is_empty() {
        return Err("it is scanned, or holds no text that can be read; run OCR on it".to_owned());
    }
    let mut without =
        (1..=page_count).filter(|page| !with_text.contains(page)).map(|it| it.to_string());
    let named: Vec<_> = without.by_ref().take(NAMED_PAGES).collect();
    if !named.is_empty() {
        let (plural, more) = (if named.len() > 1 { "s" } else { "" }, without.count());
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        outline.notes.push(format!(
            "no text can be read on page{plural} {}{more}; a scan needs OCR",
            named.join(", ")
        ));
    }
    Ok(())
}

/// A font that does not say what its glyphs mean gives control characters and private ones.
fn is_readable(items: &[TextItem]) -> bool {
    let chars = || items.iter().flat_map(|item| item.text.chars());
    let is_unknown = |c: &char| c.is_control() || matches!(c, '\u{fffd}' | '\u{e000}'..='\u{f8ff}');
    3 * chars().filter(is_unknown).count() < chars().count()
}

/// With the number of pages.
fn text_items(bytes: &[u8]) -> Result<(Vec<TextItem>, u32), String> {
    let options = LoadOptions::with_max_decompressed_size(MAX_OBJECT_STREAM_BYTES);
    let mut document = Document::load_mem_with_options(bytes, options).map_err(cause)?;
    if document.is_encrypted() {
        return Err(ENCRYPTED.to_owned());
    }
    let (page_count, mut copy) = (document.get_pages().len() as u32, Vec::new());
    let has_pictures = unpack(&mut document)?;
    narrow_false_spaces(&mut document);
    mend_contents(&mut document, has_pictures)?;
    document.save_to(&mut copy).map_err(damaged)?;
    drop(document);
    Ok((
        pdf_inspector::extractor::extract_text_with_positions_mem(&copy).map_err(damaged)?,
        page_count,
    ))
}

const ENCRYPTED: &str = "it is encrypted; save a copy without the password";

fn cause(error: lopdf::Error) -> String {
    match error {
        lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. }) => {
            past_limit("64 MiB")
        }
        lopdf::Error::InvalidPassword | lopdf::Error::Decryption(_) => ENCRYPTED.to_owned(),
        other => damaged(other),
    }
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("it is a damaged PDF ({cause})")
}

fn past_limit(limit: &str) -> String {
    format!("it unpacks past the limit of {limit}; split it, or convert it with `pdftotext`")
}

fn is_named(stream: &Stream, key: &str, name: &str) -> bool {
    stream.dict.get(key.as_bytes()).and_then(Object::as_name).is_ok_and(|it| it == name.as_bytes())
}

/// Leaves no packed stream, so that nothing can swell later. Returns whether there are pictures.
fn unpack(document: &mut Document) -> Result<bool, String> {
    let (mut room, mut has_pictures) = (MAX_UNPACKED_BYTES, false);
    for stream in document.objects.values_mut().filter_map(|object| object.as_stream_mut().ok()) {
        let is_picture = is_named(stream, "Subtype", "Image");
        let is_unused = is_picture
            || ["EmbeddedFile", "ObjStm", "XRef"].iter().any(|it| is_named(stream, "Type", it));
        let content = match (!is_unused).then(|| stream.decompressed_content_with_limit(room)) {
            Some(Ok(content)) => content,
            Some(Err(
                error @ lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. }),
            )) => return Err(cause(error)),
            // If that leaves a page with no text, the page is named.
            Some(Err(_)) | None => Vec::new(),
        };
        room = room.saturating_sub(content.len());
        has_pictures |= is_picture;
        stream.set_plain_content(content);
    }
    Ok(has_pictures)
}

/// Goes through what the pages and their forms draw.
fn mend_contents(document: &mut Document, has_pictures: bool) -> Result<(), String> {
    // Pages may share a stream, which then counts each time.
    let (mut bytes, mut operators) = (MAX_UNPACKED_BYTES, 0);
    let mut check = |content: &[u8]| {
        let count = operator_count(content);
        operators += count;
        if count > MAX_PAGE_OPERATORS || operators > MAX_OPERATORS {
            return Err(past_limit("500,000 drawing operators on a page, or 5 million in all"));
        }
        Ok(())
    };
    let is_form =
        |object: &Object| object.as_stream().is_ok_and(|it| is_named(it, "Subtype", "Form"));
    let forms: HashSet<_> =
        document.objects.iter().filter(|(_, it)| is_form(it)).map(|(&id, _)| id).collect();
    let mut contents = Vec::new();
    for page in document.get_pages().into_values() {
        let content = document.get_page_content_with_limit(page, bytes).map_err(cause)?;
        bytes = bytes.saturating_sub(content.len());
        check(&content)?;
        contents.push((page, content));
    }
    for &form in &forms {
        let content =
            document.get_object(form).and_then(Object::as_stream).map_err(cause)?.content.clone();
        check(&content)?;
        contents.push((form, content));
    }
    for (id, content) in contents {
        // OCR puts its text beside the page's picture, or into a form of its own.
        let Some(content) = mended(&content, has_pictures && forms.contains(&id)) else {
            continue;
        };
        if forms.contains(&id) {
            document
                .get_object_mut(id)
                .and_then(Object::as_stream_mut)
                .map_err(cause)?
                .set_plain_content(content);
        } else {
            let stream = document.add_object(Stream::new(Dictionary::new(), content));
            document.get_dictionary_mut(id).map_err(cause)?.set("Contents", stream);
        }
    }
    Ok(())
}

/// No fewer than there are, counted without the memory that parsing them takes.
fn operator_count(content: &[u8]) -> usize {
    let (mut count, mut is_in_word) = (0, false);
    for &byte in content {
        let is_letter = matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'\'' | b'"');
        // Names and strings start with these.
        count += usize::from(is_letter && !is_in_word);
        is_in_word = is_letter || matches!(byte, b'/' | b'(' | b'<');
    }
    count
}

/// What the operators so far have set for text.
#[derive(Clone)]
struct TextState {
    /// The page's matrix.
    transform: Matrix,
    font: Object,
    font_size: f32,
    letter_spacing: f32,
    stretch: f32,
    leading: f32,
    rise: f32,
    is_invisible: bool,
}

type Matrix = [f32; 6];
const IDENTITY: Matrix = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0];

fn product([a, b, c, d, e, f]: Matrix, m: Matrix) -> Matrix {
    let x = |x: f32, y: f32| x * m[0] + y * m[2];
    let y = |x: f32, y: f32| x * m[1] + y * m[3];
    [x(a, b), y(a, b), x(c, d), y(c, d), x(e, f) + m[4], y(e, f) + m[5]]
}

/// An operator that shows text.
struct Show {
    at: usize,
    state: TextState,
    /// On the page.
    baseline: f32,
    size: f32,
    /// Of one unit of the text.
    height: f32,
}

fn shows(operations: &[Operation]) -> Vec<Show> {
    let mut state = TextState {
        transform: IDENTITY,
        font: Object::Null,
        font_size: 0.0,
        letter_spacing: 0.0,
        stretch: 100.0,
        leading: 0.0,
        rise: 0.0,
        is_invisible: false,
    };
    let (mut shows, mut saved, mut line) = (Vec::new(), Vec::new(), IDENTITY);
    for (at, Operation { operator, operands }) in operations.iter().enumerate() {
        let number = |at: usize| operands.get(at).and_then(|it| it.as_float().ok()).unwrap_or(0.0);
        let moved = |x, y| product([1.0, 0.0, 0.0, 1.0, x, y], line);
        match operator.as_str() {
            "q" => saved.push(state.clone()),
            "Q" => state = saved.pop().unwrap_or(state),
            "cm" => state.transform = product(std::array::from_fn(number), state.transform),
            "BT" => line = IDENTITY,
            "Tm" => line = std::array::from_fn(number),
            "Td" => line = moved(number(0), number(1)),
            "TD" => (line, state.leading) = (moved(number(0), number(1)), -number(1)),
            "T*" | "'" | "\"" => line = moved(0.0, -state.leading),
            "Tf" if let Some(font) = operands.first() => {
                (state.font, state.font_size) = (font.clone(), number(1))
            }
            "Tc" => state.letter_spacing = number(0),
            "Tz" => state.stretch = number(0),
            "TL" => state.leading = number(0),
            "Ts" => state.rise = number(0),
            "Tr" => state.is_invisible = number(0) == 3.0,
            _ => {}
        }
        if matches!(operator.as_str(), "Tj" | "TJ" | "'" | "\"") {
            let [.., height, _, y] = product(line, state.transform);
            let (baseline, size) = (y + state.rise * height, (state.font_size * height).abs());
            shows.push(Show { at, state: state.clone(), baseline, size, height });
        }
    }
    shows
}

/// An operator that sets something for one piece of text, and the one that sets it back.
type Setting = [Operation; 2];

/// The content with its text spelt so that the library reads it rightly, if it would not have.
fn mended(content: &[u8], is_over_picture: bool) -> Option<Vec<u8>> {
    // Most pages need nothing, which shows without their words, and those are slow to parse.
    let wordless = Content::decode(&without_arrays(content)).ok()?.operations;
    let found = shows(&wordless);
    if settings(&wordless, &found, is_over_picture).is_empty()
        && found.iter().all(|it| it.state.letter_spacing >= 0.0)
    {
        return None;
    }
    let mut operations = Content::decode(content).ok()?.operations;
    let shows = shows(&operations);
    let mut settings = settings(&operations, &shows, is_over_picture);
    for Show { at, state, .. } in &shows {
        if fold_letter_spacing(&mut operations[*at], state) {
            settings.entry(*at).or_default().push(setting("Tc", &[], 0.0, state.letter_spacing));
        }
    }
    let mut mended = Vec::new();
    // A picture inside the content cannot be written again, and holds no text.
    for (at, operation) in operations.into_iter().enumerate().filter(|(_, it)| it.operator != "BI")
    {
        let (before, after): (Vec<_>, Vec<_>) =
            settings.remove(&at).into_iter().flatten().map(Into::into).unzip();
        mended.extend(before.into_iter().chain([operation]).chain(after));
    }
    Content { operations: mended }.encode().ok()
}

/// The arrays hold the words and their spacing. If a picture's bytes upset the count of brackets,
/// the content stays whole.
fn without_arrays(content: &[u8]) -> Vec<u8> {
    let (mut kept, mut is_in_array, mut parentheses, mut is_escaped) =
        (Vec::new(), false, 0, false);
    for &byte in content {
        let was_in_array = is_in_array;
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'(' => parentheses += 1,
            b')' => parentheses -= 1,
            b'[' | b']' if parentheses == 0 => is_in_array = byte == b'[',
            _ => {}
        }
        if !was_in_array || !is_in_array {
            kept.push(byte);
        }
    }
    if is_in_array || parentheses != 0 { content.to_vec() } else { kept }
}

fn setting(operator: &str, first: &[Object], now: f32, after: f32) -> Setting {
    [now, after].map(|value| Operation::new(operator, [first, &[value.into()]].concat()))
}

/// Those that show a scan's text layer, and that make scripts look like scripts, by operator.
fn settings(
    operations: &[Operation],
    shows: &[Show],
    is_over_picture: bool,
) -> BTreeMap<usize, Vec<Setting>> {
    let has_picture =
        is_over_picture || operations.iter().any(|it| matches!(&*it.operator, "Do" | "BI"));
    // Invisible text is a scan's text layer if it is most of the text, and is otherwise hidden.
    let is_scan =
        has_picture && 2 * shows.iter().filter(|it| it.state.is_invisible).count() > shows.len();
    let runs: Vec<_> =
        shows.chunk_by(|a, b| (a.baseline, a.size) == (b.baseline, b.size)).collect();
    let mut all = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        let mut neighbours =
            [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| runs.get(at));
        let base = neighbours.find(|base| is_script(&run[0], &base[0]));
        for show in *run {
            let mut settings = base.map_or(Vec::new(), |base| script_settings(show, &base[0]));
            settings
                .extend((is_scan && show.state.is_invisible).then(|| setting("Tr", &[], 0.0, 3.0)));
            all.extend((!settings.is_empty()).then_some((show.at, settings)));
        }
    }
    all
}

fn is_script(script: &Show, base: &Show) -> bool {
    let largest = if script.state.rise != 0.0 && base.state.rise == 0.0 { 1.01 } else { 0.9 };
    let shift = (script.baseline - base.baseline) / base.size;
    (0.4..largest).contains(&(script.size / base.size)) && (0.1..0.65).contains(&shift.abs())
}

/// The library joins a large superscript to its text, so that 10⁶ becomes 106, and gives a high one
/// a line of its own.
fn script_settings(Show { state, baseline, size, height, .. }: &Show, base: &Show) -> Vec<Setting> {
    const LARGEST: f32 = 0.72;
    const HIGHEST_POINTS: f32 = 4.2;
    let mut settings = Vec::new();
    let factor = LARGEST * base.size / size;
    if factor < 0.98 {
        let font = std::slice::from_ref(&state.font);
        settings.push(setting("Tf", font, state.font_size * factor, state.font_size));
        settings.push(setting("Tz", &[], state.stretch / factor, state.stretch));
    }
    let excess =
        baseline - base.baseline - HIGHEST_POINTS.min(0.42 * base.size).max(0.12 * base.size);
    if excess > 0.0 {
        settings.push(setting("Ts", &[], state.rise - excess / height, state.rise));
    }
    settings
}

/// The library takes glyph 32 of a font for its space. TeX's fonts have no space, and where that
/// glyph is a wide letter, the gaps between words would look too narrow to be any.
fn narrow_false_spaces(document: &mut Document) {
    const WIDEST_SPACE: i64 = 380;
    let mut narrowed = Vec::new();
    for (&id, object) in &document.objects {
        let widths = object.as_dict().and_then(|font| font.get_deref(b"W", document)?.as_array());
        let Ok(widths) = widths else { continue };
        let is_wide =
            |glyph| glyph_width(document, widths, glyph).map(|it| it > WIDEST_SPACE as f32);
        // Most fonts that do have a space have it as glyph 3.
        if is_wide(32) == Some(true) && is_wide(3) != Some(false) {
            narrowed
                .push((id, [&widths[..], &[32.into(), vec![WIDEST_SPACE.into()].into()]].concat()));
        }
    }
    for (id, widths) in narrowed {
        if let Ok(font) = document.get_dictionary_mut(id) {
            font.set("W", widths);
        }
    }
}

/// `widths` holds entries of two forms: `first [each ...]`, and `first last width`.
fn glyph_width(document: &Document, widths: &[Object], glyph: i64) -> Option<f32> {
    let mut widths = widths.iter();
    while let Some(first) = widths.next() {
        let offset = usize::try_from(glyph.checked_sub(first.as_i64().ok()?)?).ok()?;
        let width = match document.dereference(widths.next()?).ok()?.1 {
            Object::Array(each) => each.get(offset),
            last => widths.next().filter(|_| last.as_i64().is_ok_and(|last| last >= glyph)),
        };
        if let Some(width) = width {
            return width.as_float().ok();
        }
    }
    None
}

/// Some writers narrow every letter's spacing and widen it again between the letters, which the
/// library takes for spaces. This moves the one into the other, and returns whether it did.
fn fold_letter_spacing(operation: &mut Operation, state: &TextState) -> bool {
    let is_one_letter = |part: &Object| part.as_str().map_or(true, |bytes| bytes.len() <= 2);
    let Some(Object::Array(parts)) = operation.operands.first_mut() else { return false };
    if state.letter_spacing >= 0.0 || state.font_size == 0.0 || !parts.iter().all(is_one_letter) {
        return false;
    }
    let spacing = -1000.0 * state.letter_spacing / state.font_size;
    for part in std::mem::take(parts) {
        match (part.as_float(), parts.last_mut()) {
            (Ok(offset), Some(Object::Real(before))) => *before += offset,
            (Ok(_), _) => parts.push(part),
            (Err(_), _) => parts.extend([part, spacing.into()]),
        }
    }
    true
}
