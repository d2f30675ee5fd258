//! Markdown as its author typed it, cut at every heading.

use std::borrow::Cow;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::outline::{MAX_HEADING_BYTES, Outline};
use crate::util::typography::{APART, spell_out};

pub(super) fn read(text: &str, outline: &mut Outline) -> Result<(), String> {
    let (title, text) = front_matter(text).unwrap_or((None, text));
    outline.set_title(title.unwrap_or_default());
    let text = without_unseen(text);
    let (mut fence, mut opens_paragraph) = (None, true);
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let (was_code, start) = (fence.is_some(), line.trim_start());
        fence = match fence {
            Some(open) => Some(open).filter(|open| !start.starts_with(open)),
            None => opening_fence(start),
        };
        let is_prose = !was_code && fence.is_none() && line.len() <= MAX_HEADING_BYTES;
        let can_be_underlined =
            is_prose && opens_paragraph && line.starts_with(char::is_alphanumeric);
        opens_paragraph = true;
        if let Some((level, heading)) = hashed_heading(line).filter(|_| is_prose) {
            outline.open_heading(level, heading);
        } else if can_be_underlined
            && let Some(level) = lines.next_if_map(|it| underline(it).ok_or(it))
        {
            outline.open_heading(level, line.trim());
        } else {
            outline.add(line.trim_end(), "\n");
            opens_paragraph = start.is_empty();
        }
    }
    Ok(())
}

/// Without its comments and what is struck out. Only a parser can tell those from code.
fn without_unseen(text: &str) -> Cow<'_, str> {
    const STRUCK_TAGS: [(&str, &str); 3] = [("<!--", "-->"), ("<del>", "</del>"), ("<s>", "</s>")];
    if !text.contains("~~") && !STRUCK_TAGS.iter().any(|(open, _)| text.contains(open)) {
        return text.into();
    }
    let (mut seen, mut done, mut unclosed) = (String::new(), 0, Vec::new());
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        let rest = &text[range.start..];
        let length = match event {
            _ if range.start < done => None,
            Event::Start(Tag::Strikethrough) if rest.starts_with("~~") => Some(range.len()),
            Event::Html(tag) | Event::InlineHtml(tag) => {
                let is_opened = |(open, close): &&(&str, &str)| {
                    tag.trim_start().starts_with(open) && !unclosed.contains(close)
                };
                STRUCK_TAGS.iter().find(is_opened).and_then(|&(_, close)| {
                    let end = rest.find(close).map(|at| at + close.len());
                    unclosed.extend(end.is_none().then_some(close));
                    end
                })
            }
            _ => None,
        };
        if let Some(length) = length {
            seen.push_str(&text[done..range.start]);
            seen.push(APART);
            done = range.start + length;
        }
    }
    spell_out(&(seen + &text[done..])).into()
}

/// The title that a leading YAML block gives, and the text after the block.
fn front_matter(text: &str) -> Option<(Option<&str>, &str)> {
    let is_rule = |line: &str| line.trim_end() == "---";
    let (_, body) = text.split_once('\n').filter(|(first, _)| is_rule(first))?;
    let length = body.split_inclusive('\n').take_while(|line| !is_rule(line)).map(str::len).sum();
    let (block, (_, rest)) = (&body[..length], body[length..].split_once('\n')?);
    // Prose between two rules is no such block.
    block.lines().next()?.split_once(':').filter(|(key, _)| !key.contains(' '))?;
    let title = block.lines().find_map(|line| line.strip_prefix("title:"));
    let title = title.map(|title| title.trim().trim_matches(['"', '\'']));
    Some((title, rest))
}

fn opening_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let rest = line.trim_start_matches(mark);
    Some(&line[..line.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains('`'))
}

fn hashed_heading(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches('#');
    let (level, heading) = (line.len() - rest.len(), rest.strip_prefix([' ', '\t'])?.trim());
    // Closing hashes follow a space, unlike the one in C#.
    let heading = heading.trim_end_matches('#').strip_suffix(' ').unwrap_or(heading).trim_end();
    ((1..=6).contains(&level) && !heading.is_empty()).then_some((level, heading))
}

fn underline(line: &str) -> Option<usize> {
    let line = line.trim_end();
    let is_all = |mark| line.len() >= 3 && line.chars().all(|c| c == mark);
    ['=', '-'].into_iter().position(is_all).map(|at| at + 1)
}

#[cfg(test)]
mod tests {
    use super::super::outline::passages_of;
    use super::*;

    fn outline(text: &str) -> Vec<String> {
        passages_of(|outline| read(text, outline))
    }

    #[test]
    fn a_section_is_titled_by_the_headings_above_it() {
        let text = "Intro\n\n# Book\n## C# ##\nOne\n### Deep\nTwo\n\nOther\n---\nThree\n## Bare\n";
        let expected = [
            "file: Intro",
            "Book > C#: One",
            "Book > C# > Deep: Two",
            "Book > Other: Three",
            "Book > Bare: Bare",
        ];
        assert_eq!(outline(text), expected);
        assert_eq!(outline("---\ntitle: 'Fees'\ntags: x\n---\n## Card\n2%"), ["Fees > Card: 2%"]);
        assert_eq!(outline("--- \ntitle: Fees \n---\t\n2%"), ["Fees: 2%"]);
    }

    #[test]
    fn comments_and_struck_text_go_and_code_stays() {
        let text = "<!-- a\n\ndraft -->\nIt is ~~80~~70, or <del>9</del>~5~: `~~a~~ <!-- b -->`";
        assert_eq!(outline(text), ["file: It is 70, or ~5~: `~~a~~ <!-- b -->`"]);
    }

    #[test]
    fn code_tags_and_rules_are_not_headings() {
        for text in
            ["````sh\n```\n# comment\n````", "#hashtag", "One\n\n---\n\nTwo", "---\nA b\n---"]
        {
            assert_eq!(outline(text), [format!("file: {text}")]);
        }
        assert_eq!(outline("```x``` is code\n# Next\nText")[1], "Next: Text");
    }
}
