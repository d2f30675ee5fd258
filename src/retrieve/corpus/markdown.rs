//! Markdown as its author typed it, cut at every heading.

use super::outline::{MAX_HEADING_BYTES, Outline, Section};

/// The sections of a Markdown text. `name` stands for the top heading until there is one.
pub(super) fn sections(name: &str, text: &str) -> Vec<Section> {
    let (stated_name, text) = front_matter(text).unwrap_or((None, text));
    let mut outline = Outline::new(stated_name.unwrap_or(name));
    let mut fence = None;
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let (was_code, start) = (fence.is_some(), line.trim_start());
        fence = match fence {
            Some(open) => Some(open).filter(|open| !start.starts_with(open)),
            None => opening_fence(start),
        };
        let is_prose = !was_code && fence.is_none() && line.len() <= MAX_HEADING_BYTES;
        let opens_paragraph = outline.text.is_empty() || outline.text.ends_with("\n\n");
        let can_be_underlined =
            is_prose && opens_paragraph && line.starts_with(char::is_alphanumeric);
        if let Some((level, heading)) = hashed_heading(line).filter(|_| is_prose) {
            outline.open(level, heading);
        } else if can_be_underlined
            && let Some(level) = lines.next_if_map(|it| underline(it).ok_or(it))
        {
            outline.open(level, line.trim());
        } else {
            outline.text.extend([line.trim_end(), "\n"]);
        }
    }
    outline.finish()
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
    Some((title.filter(|title| (1..=MAX_HEADING_BYTES).contains(&title.len())), rest))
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
    use super::*;

    fn outline(text: &str) -> Vec<String> {
        sections("file", text).iter().map(|it| format!("{} | {}", it.title, it.text)).collect()
    }

    #[test]
    fn a_section_is_titled_by_the_headings_above_it() {
        let text = "Intro\n\n# Book\n## C# ##\nOne\n### Deep\nTwo\n\nOther\n---\nThree\n## Bare\n";
        let expected = [
            "file | Intro",
            "Book > C# | One",
            "Book > C# > Deep | Two",
            "Book > Other | Three",
            "Book > Bare | Bare",
        ];
        assert_eq!(outline(text), expected);
        assert_eq!(outline("---\ntitle: 'Fees'\ntags: x\n---\n## Card\n2%"), ["Fees > Card | 2%"]);
        assert_eq!(outline("--- \ntitle: Fees \n---\t\n2%"), ["Fees | 2%"]);
    }

    #[test]
    fn code_tags_and_rules_are_not_headings() {
        for text in
            ["````sh\n```\n# comment\n````", "#hashtag", "One\n\n---\n\nTwo", "---\nA b\n---"]
        {
            assert_eq!(outline(text), [format!("file | {text}")]);
        }
        assert_eq!(outline("```x``` is code\n# Next\nText")[1], "Next | Text");
    }
}
