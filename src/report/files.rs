//! The files of results: tables as Markdown, LaTeX and CSV, and the folder of `eval --out`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::run::grouped;
use super::table::{Cell, Column, Interval, ResultTable};
use super::tables::KEY;
use super::{COSTS_HEADING, NOT_EVALUATED, Report, Section};
use crate::data::Row;
use crate::eval::{BreakEven, Estimate, Evaluation, Metric, Role};
use crate::util::escape::{latex, markdown, spreadsheet};
use crate::util::files::{write_bytes, write_json};
use crate::{Error, Result};

const PAGE_FILE: &str = "report.html";
const RESULTS_FILE: &str = "results.json";
/// Every reply. It also marks a folder's page and results as those of `eval --out`.
const GRADED_FILE: &str = "graded.jsonl";

/// A line for each row, with each system's reply and its outcome.
fn graded_lines(set: &Evaluation) -> String {
    let line = |(at, row): (usize, &Row)| {
        let replies = set.systems.iter().filter_map(|system| {
            let reply = system.runs.first()?.get(at)?;
            Some((&system.name, json!({"text": reply.text, "outcome": reply.outcome()})))
        });
        let mut line = json!(row);
        line["replies"] = replies.collect::<Value>();
        format!("{line}\n")
    };
    set.rows.iter().enumerate().map(line).collect()
}

impl Report<'_> {
    /// Refuses a folder whose page belongs to a run, an audit or a comparison.
    pub(crate) fn check_folder(dir: &Path) -> Result<()> {
        let taken = [PAGE_FILE, RESULTS_FILE].into_iter().find(|name| dir.join(name).exists());
        match taken.filter(|_| !dir.join(GRADED_FILE).exists()) {
            Some(name) => Err(Error::Input(format!(
                "{} has a {name} that `kr1 eval --out` did not write; choose another --out",
                dir.display()
            ))),
            None => std::fs::create_dir_all(dir).map_err(Error::writing(dir)),
        }
    }

    /// Writes the first set's replies, its JSON and the page, and returns the page's path.
    pub(crate) fn write_folder(&self, dir: &Path) -> Result<PathBuf> {
        write_bytes(&dir.join(GRADED_FILE), graded_lines(&self.sets[0]).as_bytes())?;
        write_json(&dir.join(RESULTS_FILE), &self.json_of_set())?;
        let page = dir.join(PAGE_FILE);
        self.write_html(&page).map(|()| page)
    }

    /// Writes `tables.md`, `tables.tex`, `metrics.csv`, `differences.csv` and `break_even.csv`.
    pub(crate) fn write_tables(&self, dir: &Path) -> Result<()> {
        let mut tables = ResultTable::like_the_paper(&self.sections);
        for section in &self.sections {
            let named = |table: ResultTable| ResultTable {
                caption: format!("{}: {}", section.name, table.caption),
                ..table
            };
            tables.extend(section.tables().map(named));
        }
        tables.extend(
            grouped(self.curves, |run| &run.set).iter().map(|runs| ResultTable::training(runs)),
        );
        write_bytes(&dir.join("tables.md"), self.markdown(&tables).as_bytes())?;
        let tex: String = tables.iter().map(latex_table).collect();
        let tex = format!("% Needs \\usepackage{{booktabs,graphicx}}.\n{tex}");
        write_bytes(&dir.join("tables.tex"), tex.as_bytes())?;
        self.write_csv(dir)
    }

    fn markdown(&self, tables: &[ResultTable]) -> String {
        let mut blocks = vec![format!("# {}", markdown(self.title))];
        let list = |items: &[String]| {
            items.iter().map(|text| format!("- {}", markdown(text))).collect::<Vec<_>>().join("\n")
        };
        for section in &self.sections {
            let verdict = &section.verdict;
            blocks.push(format!("## Verdict: {}", markdown(&section.name)));
            blocks.push(markdown(&verdict.headline));
            blocks.push(list(
                &[&[section.knowledge()], &verdict.counts[..], &verdict.details].concat(),
            ));
            if !verdict.costs.is_empty() {
                blocks.extend([COSTS_HEADING.to_owned(), list(&verdict.costs)]);
            }
        }
        let key = if self.sections.is_empty() { NOT_EVALUATED } else { KEY };
        blocks.extend(["## Tables".to_owned(), key.to_owned()]);
        blocks.extend(tables.iter().map(markdown_table));
        blocks.join("\n\n") + "\n"
    }

    /// One figure a line, as fractions, for a spreadsheet or a data frame.
    fn write_csv(&self, dir: &Path) -> Result<()> {
        let (mut metrics, mut differences, mut break_evens) = (Vec::new(), Vec::new(), Vec::new());
        let numbers = |estimate: &Estimate| {
            let (low, high) = estimate.interval();
            (estimate.value, low, high, estimate.n)
        };
        for Section { name, summary, .. } in &self.sections {
            let set = spreadsheet(name);
            for system in &summary.systems {
                let names = (set.clone(), spreadsheet(&system.name));
                let filled = Metric::every().filter(|&m| !system[m].is_empty());
                metrics
                    .extend(filled.clone().map(|m| (names.clone(), m.key(), numbers(&system[m]))));
                if system.role != Role::Trained {
                    continue;
                }
                for reference in summary.references(system) {
                    differences.extend(filled.clone().map(|metric| {
                        let gain = system[metric].minus(&reference[metric]);
                        let against = spreadsheet(&reference.name);
                        (
                            names.clone(),
                            against,
                            metric.key(),
                            numbers(&gain),
                            metric.outcome(&gain),
                        )
                    }));
                }
                let found = summary.before().and_then(|rag| BreakEven::between(system, rag));
                break_evens.extend(found.map(|it| (names, it.wins, it.share, it.low, it.high)));
            }
        }
        csv_file(&dir.join("metrics.csv"), "set,method,metric,value,low,high,n", &metrics)?;
        let header = "set,method,against,metric,value,low,high,n,verdict";
        csv_file(&dir.join("differences.csv"), header, &differences)?;
        csv_file(&dir.join("break_even.csv"), "set,method,wins,share,low,high", &break_evens)
    }
}

fn csv_file(path: &Path, header: &str, records: &[impl serde::Serialize]) -> Result<()> {
    let mut bytes = format!("{header}\n").into_bytes();
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(&mut bytes);
    let written = records.iter().try_for_each(|record| writer.serialize(record));
    written.map_err(|cause| Error::writing(path)(cause.into()))?;
    drop(writer);
    write_bytes(path, &bytes)
}

impl ResultTable {
    /// For a spreadsheet: figures are bare numbers, and each end of an interval has a column.
    pub fn separated_by(&self, delimiter: u8) -> String {
        let field = |text: &str| {
            if text.parse::<f64>().is_ok() { text.to_owned() } else { spreadsheet(text) }
        };
        let mut header = vec!["name".to_owned()];
        let mut lines: Vec<_> =
            self.rows.iter().map(|line| vec![spreadsheet(&line.name)]).collect();
        for (at, column) in self.columns.iter().enumerate() {
            let title = spreadsheet(&column.full_title());
            let has_intervals = self.rows.iter().any(|line| line.cells[at].interval.is_some());
            let ends = if has_intervals { &[" low", " high"][..] } else { &[] };
            header.push(title.clone());
            header.extend(ends.iter().map(|end| format!("{title}{end}")));
            for (fields, line) in lines.iter_mut().zip(&self.rows) {
                let Cell { text, interval, .. } = &line.cells[at];
                fields.push(field(text));
                match interval {
                    Some(Interval { low, high }) => fields.extend([low.clone(), high.clone()]),
                    None => fields.extend(ends.iter().map(|_| String::new())),
                }
            }
        }
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        for fields in [header].iter().chain(&lines) {
            writer.write_record(fields).expect("every line has as many fields");
        }
        let bytes = writer.into_inner().expect("it writes to memory");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

fn markdown_table(table: &ResultTable) -> String {
    let line = |first: &str, rest: Vec<String>| format!("| {first} | {} |", rest.join(" | "));
    let header = |column: &Column| {
        let size = column.size.map_or(String::new(), |rows| format!(" (n = {rows})"));
        markdown(&format!("{}{size}", column.full_title()))
    };
    let cell = |cell: &Cell| match &cell.interval {
        Some(interval) => format!("{} {interval}", markdown(&cell.marked())),
        None => markdown(&cell.marked()),
    };
    let mut lines = vec![
        format!("### {}\n", markdown(&table.heading())),
        line("method", table.columns.iter().map(header).collect()),
        line(":--", vec!["--:".to_owned(); table.columns.len()]),
    ];
    for row in &table.rows {
        lines.push(line(&markdown(&row.name), row.cells.iter().map(cell).collect()));
    }
    lines.push(format!("\n{}", markdown(&table.glossary())));
    lines.join("\n").trim_end().to_owned()
}

fn latex_table(table: &ResultTable) -> String {
    let line = |first: &str, rest: Vec<String>| format!("{first} & {} \\\\\n", rest.join(" & "));
    let span =
        |(set, width): (&str, usize)| format!("\\multicolumn{{{width}}}{{c}}{{{}}}", latex(set));
    let number = |text: &str| text.replace('-', "$-$");
    let value = |cell: &Cell| number(&latex(&cell.marked()));
    let interval = |cell: &Cell| {
        let small = |ends: &Interval| format!("{{\\scriptsize {}}}", number(&ends.to_string()));
        cell.interval.as_ref().map(small).unwrap_or_default()
    };
    let mut body =
        format!("\\begin{{tabular}}{{l{}}}\n\\toprule\n", "r".repeat(table.columns.len()));
    if !table.spans().is_empty() {
        body += &line("", table.spans().into_iter().map(span).collect());
    }
    body += &line("method", table.columns.iter().map(|c| latex(&c.title)).collect());
    body += "\\midrule\n";
    for row in &table.rows {
        body += &line(&latex(&row.name), row.cells.iter().map(value).collect());
        if row.cells.iter().any(|cell| cell.interval.is_some()) {
            body += &line("", row.cells.iter().map(interval).collect());
            body += "\\addlinespace[3pt]\n";
        }
    }
    body += "\\bottomrule\n\\end{tabular}";
    // Scaled down to the page, never up.
    let fitted = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}";
    let caption = latex(format!("{}. {}", table.heading(), table.glossary()).trim_end());
    format!(
        "\n\\begin{{table}}[htbp]\n\\centering\\small\\tabcolsep=3pt\n\\caption{{{caption}}}\n{fitted}{{%\n{body}}}\n\\end{{table}}\n"
    )
}
