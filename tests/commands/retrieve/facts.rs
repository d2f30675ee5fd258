//! Random documents with known facts, in each format. Every fact must be in one passage with its
//! labels, and the index must hold no number that a reader would not see.

use std::collections::HashSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::writers::{docx, pdf, pdf_text, xlsx};
use super::*;

const DOCUMENTS: u64 = 6;

/// Each name and each value stands in its document only once.
struct Fact {
    name: String,
    value: String,
}

/// What stands beside a value in a sentence.
enum Beside {
    Nothing,
    Power(String),
    Struck(String),
    Hidden(String),
    Footnote(Fact),
}

struct Table {
    caption: String,
    /// The first two columns hold a group, which spans its rows, and each row's name.
    columns: Vec<String>,
    groups: Vec<(String, Vec<Vec<String>>)>,
}

enum Part {
    Sentence(Fact, Beside),
    List(Vec<Fact>),
    Table(Table),
}

struct Maker {
    random: ChaCha8Rng,
    count: usize,
}

impl Maker {
    fn name(&mut self) -> String {
        self.count += 1;
        let letters = format!("{:04}", self.count).into_bytes().into_iter();
        format!("K{}", letters.map(|digit| char::from(digit - b'0' + b'a')).collect::<String>())
    }

    fn value(&mut self) -> String {
        self.count += 1;
        let ending = ["", "", ".5", ".25"][self.random.random_range(0..4)];
        format!("{}{ending}", 1000 + self.count)
    }

    fn fact(&mut self) -> Fact {
        Fact { name: self.name(), value: self.value() }
    }

    fn several<T>(
        &mut self,
        least: usize,
        most: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.random.random_range(least..=most)).map(|_| make(self)).collect()
    }

    fn part(&mut self) -> Part {
        let beside = match self.random.random_range(0..7) {
            0 => Beside::Nothing,
            1 => Beside::Power(self.random.random_range(2..10).to_string()),
            2 => Beside::Struck(self.value()),
            3 => Beside::Hidden(self.value()),
            4 => Beside::Footnote(self.fact()),
            5 => return Part::List(self.several(2, 40, Self::fact)),
            _ => {
                let columns = self.several(3, 6, Self::name);
                let row = |it: &mut Self| {
                    [vec![it.name()], (2..columns.len()).map(|_| it.value()).collect()].concat()
                };
                let groups = self.several(2, 12, |it| (it.name(), it.several(1, 5, row)));
                return Part::Table(Table {
                    caption: format!("Table of {}", self.name()),
                    columns,
                    groups,
                });
            }
        };
        Part::Sentence(self.fact(), beside)
    }
}

impl Table {
    /// Each row's group, the rows that the group spans from here or else 0, and the other cells.
    fn rows(&self) -> impl Iterator<Item = (&String, usize, &Vec<String>)> {
        self.groups.iter().flat_map(|(group, rows)| {
            rows.iter()
                .enumerate()
                .map(move |(at, row)| (group, if at == 0 { rows.len() } else { 0 }, row))
        })
    }

    /// With the header, and each group in every row.
    fn spread(&self) -> Vec<Vec<String>> {
        let rows = self.rows().map(|(group, _, row)| [std::slice::from_ref(group), row].concat());
        [self.columns.clone()].into_iter().chain(rows).collect()
    }
}

fn joined<T>(items: impl IntoIterator<Item = T>, write: impl FnMut(T) -> String) -> String {
    items.into_iter().map(write).collect()
}

fn html(parts: &[Part]) -> Vec<u8> {
    let mut notes = String::new();
    let body = joined(parts, |part| match part {
        Part::Sentence(Fact { name, value }, beside) => {
            let beside = match beside {
                Beside::Nothing => String::new(),
                Beside::Power(power) => format!("<sup>{power}</sup>"),
                Beside::Struck(old) => format!("<del>{old}</del>"),
                Beside::Hidden(draft) => format!("<span class=draft>{draft}</span>"),
                Beside::Footnote(note) => {
                    notes += &format!("<p>{} holds {}.", note.name, note.value);
                    "<sup><a href=#note>1</a></sup>".to_owned()
                }
            };
            format!("<p>{name} holds <b>{value}</b>{beside} litres.")
        }
        Part::List(facts) => format!(
            "<ul>{}</ul>",
            joined(facts, |it| format!("<li>{} holds {}", it.name, it.value))
        ),
        Part::Table(table) => {
            let rows = joined(table.rows(), |(group, span, row)| {
                let group =
                    if span > 0 { format!("<th rowspan={span}>{group}") } else { String::new() };
                format!("<tr>{group}<th>{}", row.join("<td>"))
            });
            format!(
                "<table><caption>{}</caption><tr><th>{}{rows}</table>",
                table.caption,
                table.columns.join("<th>")
            )
        }
    });
    format!("<style>.draft {{ display: none }}</style>{body}{notes}").into()
}

fn word(parts: &[Part]) -> Vec<u8> {
    let run =
        |format: &str, text: &str| format!("<w:r><w:rPr>{format}</w:rPr><w:t>{text}</w:t></w:r>");
    let paragraph = |text: &str| format!("<w:p>{}</w:p>", run("", text));
    let cell = |format: &str, text: &str| {
        format!("<w:tc><w:tcPr>{format}</w:tcPr>{}</w:tc>", paragraph(text))
    };
    let mut notes = String::new();
    let body = joined(parts.iter().enumerate(), |(id, part)| match part {
        Part::Sentence(Fact { name, value }, beside) => {
            let beside = match beside {
                Beside::Nothing => String::new(),
                Beside::Power(power) => run(r#"<w:vertAlign w:val="superscript"/>"#, power),
                Beside::Struck(old) => run("<w:dstrike/>", old),
                Beside::Hidden(draft) => run(r#"<w:rStyle w:val="Draft"/>"#, draft),
                Beside::Footnote(note) => {
                    let text = paragraph(&format!("{} holds {}", note.name, note.value));
                    notes += &format!(r#"<w:footnote w:id="{id}">{text}</w:footnote>"#);
                    format!(r#"<w:r><w:footnoteReference w:id="{id}"/></w:r>"#)
                }
            };
            format!(
                "<w:p>{}{beside}{}</w:p>",
                run("", &format!("{name} holds {value}")),
                run("", " litres.")
            )
        }
        Part::List(facts) => {
            joined(facts, |it| paragraph(&format!("{} holds {}", it.name, it.value)))
        }
        Part::Table(table) => {
            let cells = |row: &[String]| joined(row, |text| cell("", text));
            let rows = joined(table.rows(), |(group, span, row)| {
                let group = if span > 0 {
                    cell(r#"<w:vMerge w:val="restart"/>"#, group)
                } else {
                    cell("<w:vMerge/>", "")
                };
                format!("<w:tr>{group}{}</w:tr>", cells(row))
            });
            format!(
                "{}<w:tbl><w:tr>{}</w:tr>{rows}</w:tbl>",
                paragraph(&table.caption),
                cells(&table.columns)
            )
        }
    });
    docx(&body, &notes)
}

fn rst(parts: &[Part]) -> Vec<u8> {
    let text = joined(parts, |part| match part {
        Part::Sentence(Fact { name, value }, beside) => {
            let (beside, below) = match beside {
                Beside::Nothing => Default::default(),
                Beside::Power(power) => (format!("\\ :sup:`{power}`"), String::new()),
                Beside::Struck(old) => (format!("\\ :del:`{old}`"), String::new()),
                Beside::Hidden(draft) => (String::new(), format!(".. It was {draft}\n\n")),
                Beside::Footnote(note) => {
                    ("\\ [1]_".to_owned(), format!(".. [1] {} holds {}\n\n", note.name, note.value))
                }
            };
            format!("{name} holds *{value}*{beside} litres.\n\n{below}")
        }
        Part::List(facts) => {
            joined(facts, |it| format!("* {} holds {}\n", it.name, it.value)) + "\n"
        }
        Part::Table(table) => {
            let rule = |first: &str, mark: &str| {
                format!(
                    "   {}{}+\n",
                    first,
                    format!("+{}", mark.repeat(9)).repeat(table.columns.len() - 1)
                )
            };
            let line =
                |cells: &[String]| format!("   {}|\n", joined(cells, |it| format!("| {it:8}")));
            let rows = joined(table.rows().enumerate(), |(at, (group, span, row))| {
                let above = match span {
                    _ if at == 0 => rule("+=========", "="),
                    0 => rule("|         ", "-"),
                    _ => rule("+---------", "-"),
                };
                above
                    + &line(
                        &[&[if span > 0 { group.clone() } else { String::new() }], &row[..]]
                            .concat(),
                    )
            });
            format!(
                ".. table:: {}\n\n{1}{2}{rows}{1}\n",
                table.caption,
                rule("+---------", "-"),
                line(&table.columns)
            )
        }
    });
    text.into()
}

/// Tables run on over the pages' ends, without their headers.
fn printed(parts: &[Part]) -> Vec<u8> {
    let (mut pages, mut y) = (vec![String::new()], 760);
    let mut line = |gap: usize, draw: &dyn Fn(usize) -> String| {
        y -= gap;
        // A caption keeps its first rows with it.
        if y < if gap > 20 { 140 } else { 80 } {
            pages.push(String::new());
            y = 740;
        }
        *pages.last_mut().unwrap() += &draw(y);
    };
    for part in parts {
        match part {
            Part::Sentence(Fact { name, value }, beside) => {
                let script = |text: &str| format!("/F 8.3 Tf 0 3.5 Td ({text}) Tj");
                let (text, value_at) = (format!("{name} holds"), 130);
                let width = value.chars().map(|c| if c == '.' { 2.78 } else { 5.56 }).sum::<f32>();
                let after = match beside {
                    Beside::Power(power) => script(power),
                    Beside::Footnote(_) => script("1"),
                    Beside::Hidden(draft) => format!("3 Tr ({draft}) Tj 0 Tr"),
                    Beside::Nothing | Beside::Struck(_) => String::new(),
                };
                line(36, &|y| {
                    pdf_text(72, y, &text)
                        + &format!(
                            "BT /F 10 Tf {value_at} {y} Td ({value}) Tj {width} 0 Td {after} ET\n"
                        )
                });
                if let Beside::Footnote(note) = beside {
                    line(36, &|y| pdf_text(72, y, &format!("{} holds {}", note.name, note.value)));
                }
            }
            Part::List(facts) => {
                for (at, Fact { name, value }) in facts.iter().enumerate() {
                    line(if at == 0 { 36 } else { 13 }, &|y| {
                        pdf_text(72, y, &format!("- {name} holds {value}"))
                    });
                }
            }
            Part::Table(table) => {
                line(36, &|y| pdf_text(72, y, &table.caption));
                for row in table.spread() {
                    line(16, &|y| {
                        joined(row.iter().enumerate(), |(at, text)| pdf_text(72 + 70 * at, y, text))
                    });
                }
            }
        }
    }
    let numbered: Vec<_> = pages
        .iter()
        .zip(1..)
        .map(|(page, number)| page.clone() + &pdf_text(300, 30, &format!("Page {number}")))
        .collect();
    pdf(&numbered.iter().map(String::as_str).collect::<Vec<_>>())
}

fn tables(parts: &[Part]) -> impl Iterator<Item = &Table> {
    parts.iter().filter_map(|part| if let Part::Table(table) = part { Some(table) } else { None })
}

/// The tables, one below the other and thousands of rows apart.
fn sheet(parts: &[Part]) -> Vec<u8> {
    let (mut rows, mut merges, mut at) = (String::new(), String::new(), 0);
    let mut row = |at: usize, cells: &[String]| {
        let cell = |(text, column)| {
            format!(r#"<c r="{column}{at}" t="inlineStr"><is><t>{text}</t></is></c>"#)
        };
        rows += &format!(
            r#"<row r="{at}">{}<c r="Z{at}" s="1"><v>77</v></c></row>"#,
            joined(cells.iter().zip('B'..), cell)
        );
    };
    for table in tables(parts) {
        at += 5000;
        row(at - 1, std::slice::from_ref(&table.caption));
        row(at, &table.columns);
        for (group, span, cells) in table.rows() {
            at += 1;
            row(
                at,
                &[&[if span > 0 { group.clone() } else { String::new() }], &cells[..]].concat(),
            );
            merges.extend(
                (span > 1).then(|| format!(r#"<mergeCell ref="B{at}:B{}"/>"#, at + span - 1)),
            );
        }
    }
    xlsx(&format!("<sheetData>{rows}</sheetData><mergeCells>{merges}</mergeCells>"))
}

fn csv(parts: &[Part]) -> Vec<u8> {
    let table = |table: &Table| {
        format!("{}\n{};;\n", table.caption, joined(table.spread(), |row| row.join(";") + "\n"))
    };
    joined(tables(parts), table).into()
}

#[track_caller]
fn assert_holds_facts(parts: &[Part], passages: &[&str], file: &str) {
    let has = |text: &str| passages.iter().any(|it| it.contains(text));
    let mut seen = HashSet::from(["1".to_owned()]);
    let check = |Fact { name, value }: &Fact, after: &str| {
        assert!(
            has(&format!("{name} holds {value}{after}")),
            "{file}: {name} {value}{after} in {passages:#?}"
        );
        value.clone()
    };
    for part in parts {
        match part {
            Part::Table(table) => {
                let line = |cells: &[String]| format!("| {} |", cells.join(" | "));
                for row in &table.spread()[1..] {
                    let holds = |it: &&str| {
                        [&table.caption, &line(&table.columns), &line(row)]
                            .iter()
                            .all(|part| it.contains(*part))
                    };
                    assert!(passages.iter().any(holds), "{file}: {row:?} in {passages:#?}");
                    seen.extend(row.iter().cloned());
                }
            }
            _ if file.ends_with(".csv") || file.ends_with(".xlsx") => {}
            Part::List(facts) => seen.extend(facts.iter().map(|fact| check(fact, ""))),
            Part::Sentence(fact, Beside::Power(power)) => {
                seen.extend([check(fact, &format!("^{power}")), power.clone()])
            }
            Part::Sentence(fact, Beside::Footnote(note)) => {
                seen.extend([check(fact, ""), check(note, "")])
            }
            Part::Sentence(fact, _) => seen.extend([check(fact, "")]),
        }
    }
    let numbers =
        passages.iter().flat_map(|it| it.split(|c: char| !c.is_ascii_digit() && c != '.'));
    for number in numbers.map(|it| it.trim_matches('.')).filter(|it| !it.is_empty()) {
        assert!(seen.contains(number), "{file}: {number} in {passages:#?}");
    }
}

#[test]
fn every_fact_keeps_its_labels_and_no_number_is_made_up() {
    type Writer = fn(&[Part]) -> Vec<u8>;
    let writers: [(&str, Writer); 6] = [
        ("html", html),
        ("docx", word),
        ("rst", rst),
        ("pdf", printed),
        ("xlsx", sheet),
        ("csv", csv),
    ];
    let project = Project::new();
    let mut files = Vec::new();
    let make = |seed| {
        Maker { random: ChaCha8Rng::seed_from_u64(seed), count: 0 }.several(14, 20, Maker::part)
    };
    let documents: Vec<_> = (0..DOCUMENTS).map(make).collect();
    for (at, parts) in documents.iter().enumerate() {
        for (ending, write) in writers {
            project.save(&format!("docs/{at}.{ending}"), write(parts));
            files.push((format!("{at}.{ending}"), parts));
        }
    }
    let (passages, _) = indexed(&project, "docs");
    for (file, parts) in files {
        let own: Vec<_> = passages.iter().filter(|it| it["source"] == *file).map(text).collect();
        assert_holds_facts(parts, &own, &file);
    }
}
