use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::data::{Context, Passage};
use crate::eval::fixtures::{credulous, cured};

const AWKWARD: &str = "=1+1 </script><b>x|y_z & 5% \\input{a} \u{1b}[31m";

pub(super) fn report<'a>(sets: &'a [Evaluation], curves: &'a [TrainingCurve]) -> Report<'a> {
    Report::new("A title", sets, curves, Some(0.05), &[]).with_average()
}

/// Writes every file, and gives back a reader of them.
fn written(report: &Report) -> impl Fn(&str) -> String + use<> {
    let dir = tempfile::tempdir().unwrap();
    report.write_tables(dir.path()).unwrap();
    report.write_html(&dir.path().join("report.html")).unwrap();
    move |name| fs::read_to_string(dir.path().join(name)).unwrap()
}

pub(super) fn curve(method: &str, seed: u64, rewards: &[f64]) -> TrainingCurve {
    let line = |(step, reward)| json!({"step": step, "reward": reward, "loss": 0.5, "kl": null});
    TrainingCurve {
        set: "train".to_owned(),
        method: method.to_owned(),
        steps: (1..).zip(rewards).map(line).collect(),
        facts: vec![("seeds", seed.to_string()), ("steps", rewards.len().to_string())],
    }
}

fn named(name: &str, mut evaluation: Evaluation) -> Evaluation {
    evaluation.name = name.to_owned();
    evaluation
}

fn relabelled(context: Option<Context>) -> Evaluation {
    let mut evaluation = cured();
    for row in &mut evaluation.rows {
        row.context = context;
    }
    evaluation
}

#[track_caller]
pub(super) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{}", crate::util::escape::clip(text, 6000));
}

fn charts_in(html: &str) -> Vec<&str> {
    let kinds = html.split("data-chart=\"").skip(1);
    kinds.map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn the_terminal_explains_each_metric_after_the_verdict() {
    let text = report(&[cured()], &[]).terminal();
    assert_has(&text, "the model knows 200 of 400 answers");
    assert_has(&text, "model knew, passage wrong");
    assert_has(&text, "gives 75.0%: the union bound");
    let line = text.lines().find(|line| line.starts_with(" kr1 ")).unwrap();
    let values = line.split_whitespace().filter(|word| !word.contains(['[', ']']));
    assert_eq!(values.collect::<Vec<_>>(), ["kr1", "100.0", "80.0", "70.0"]);
    assert!(text.lines().nth(1).unwrap().starts_with("Training loses when 5% of"), "{text}");
    assert!(!text.split("Figures are").next().unwrap().contains("tife"));
    assert!(!text.contains("scti"));
}

#[test]
fn the_terminal_fits_100_columns_with_14_systems_and_every_subset() {
    let mut evaluation = credulous(1200).with("grpo-rag", 3, |_, _| true);
    for at in 0..11 {
        let name = format!("{}-{at}", "variant".repeat(1 + at * at / 5));
        evaluation = evaluation.with(&name, 3, |seed, row| (seed + row) % (at + 2) == 0);
    }
    for (at, row) in evaluation.rows.iter_mut().enumerate().take(300) {
        row.context = [None, Some(Context::Mixed), Some(Context::Irrelevant)][at % 3];
    }
    evaluation.systems[1].runs[0][1].well_formed = false;
    let text = report(&[evaluation], &[]).terminal();
    assert_eq!(text.lines().find(|line| line.chars().count() > 100), None);
    assert_has(&text, "Number of replies");
    assert_has(&text, "variant-0 vs grpo-rag");
}

#[test]
fn unlabelled_rows_give_no_conflict_tables_or_charts() {
    let sets = [relabelled(None)];
    let report = report(&sets, &[]);
    let read = written(&report);
    for text in [report.terminal(), read("tables.md"), read("tables.tex")] {
        assert_has(&text, "70.0");
        assert!(!["tife", "tite", "cq", "Break-even"].iter().any(|key| text.contains(key)));
    }
    assert_eq!(charts_in(&read("report.html")), ["union", "accuracy"]);
}

#[test]
fn any_shape_of_results_can_be_written() {
    let no_rows = credulous(0).with("kr1", 1, |_, _| true);
    let mut shapes = vec![no_rows, Evaluation::of([None]), credulous(1), credulous(100), cured()];
    let labels = [Context::Correct, Context::Wrong, Context::Mixed, Context::Irrelevant];
    shapes.extend(labels.map(|label| relabelled(Some(label))));
    let curves = [vec![], vec![0.0], vec![1e-300, 2e-300], vec![-1e308, 1e308], vec![1.0; 999]];
    let curves = curves.map(|rewards| [curve("kr1", 0, &rewards)]);
    let all_sets = shapes.chunks(1).chain([&shapes[..], &shapes[2..]]);
    for (sets, curves) in all_sets.zip(curves.iter().cycle()) {
        let report = report(sets, curves);
        let read = written(&report);
        let files = ["report.html", "tables.md", "tables.tex", "metrics.csv", "differences.csv"];
        for text in files.map(&read).into_iter().chain([report.terminal()]) {
            assert!(!text.contains("NaN"), "{text}");
        }
    }
}

#[test]
fn several_sets_stand_side_by_side_with_their_average() {
    let perfect = credulous(200).with("kr1", 1, |_, _| true);
    let sets = [named("QA", cured()), named("MC", perfect)];
    let report = report(&sets, &[]);
    let json = report.json();
    assert_eq!(json["sets"][1]["name"], "MC");
    assert_eq!(json["sets"][0]["verdict"]["outcome"], "worse");
    assert_eq!(json["average"]["methods"]["kr1"]["cq"]["value"], 0.85);
    let at_own_share = json["average"]["at_wrong_share"]["kr1"]["value"].as_f64().unwrap();
    assert!((at_own_share - (0.88 + 1.0) / 2.0).abs() < 1e-12);

    let read = written(&report);
    assert_has(&read("tables.md"), "| MC: tife (n = 50) |");
    assert_has(&read("tables.md"), "| average: fite (n = 150) |");
    assert_has(&read("tables.tex"), r"\multicolumn{3}{c}{MC} & \multicolumn{3}{c}{average} \\");
    assert_has(&read("metrics.csv"), "\nQA,kr1,em,0.7,0.6525,0.745,400\n");
    assert_has(&read("differences.csv"), "\nMC,kr1,rag,tife,1.0,0.8577");
    assert_has(&read("break_even.csv"), "\nMC,kr1,always,0.0,0.0,0.03");
}

#[test]
fn the_page_has_every_chart_after_the_verdict() {
    let html = written(&report(&[cured()], &[curve("kr1", 0, &[0.1, 0.4])]))("report.html");
    let expected =
        ["wrong-share", "grid", "trade-off", "union", "accuracy", "curve-reward", "curve-loss"];
    assert_eq!(charts_in(&html), expected);
    assert!(html.find("Training loses").unwrap() < html.find("<svg").unwrap());
    assert_has(&html, "break even at 16.7%");
}

#[test]
fn a_run_without_results_shows_its_curves_and_how_to_evaluate() {
    let curves = [curve("kr1", 0, &[0.1, 0.4])];
    let report = report(&[], &curves);
    let html = written(&report)("report.html");
    assert_eq!(charts_in(&html), ["curve-reward", "curve-loss"]);
    assert_has(&html, "kr1 eval --model");
    assert_has(&report.terminal(), "kr1 eval --model");
    assert_eq!(report.json()["sets"], json!([]));
}

#[test]
fn a_comparison_ranks_its_methods_and_gives_each_its_own_steps() {
    let sets = [cured().with("longer", 2, |_, _| true).with("kr1-balanced", 1, |_, at| at > 99)];
    let curves =
        [curve("kr1", 0, &[0.1]), curve("longer", 0, &[0.1; 3]), curve("longer", 1, &[0.1; 3])];
    let report = report(&sets, &curves);
    assert_eq!(
        report.json()["sets"][0]["verdict"]["ranking"],
        json!(["longer", "kr1", "kr1-balanced"])
    );
    assert_has(&report.terminal(), "Ranking when 5% of passages are wrong");
    let read = written(&report);
    let tables = read("tables.md");
    assert_has(
        &tables,
        "| :-- | --: | --: |\n| longer | 100.0 [98.3, 100.0] | +5.0\\* [3.2, 6.6] |\n| rag |",
    );
    assert_has(&tables, "| longer vs kr1-balanced |");
    assert_has(&tables, "| kr1 | 0 | 1 |\n| longer | 0, 1 | 3 |");
    assert_has(&read("differences.csv"), "\nfacts,kr1,kr1-balanced,cq,");
}

#[test]
fn a_table_for_a_spreadsheet_has_bare_numbers_and_no_negative_zero() {
    let sets = [credulous(4000).with("=kr1", 1, |_, at| at % 2 == 0 && at > 0)];
    let gains = table::ResultTable::gains(&report(&sets, &[]).sections[0].summary).unwrap();
    let text = gains.separated_by(b'\t');
    assert!(text.starts_with("name\ttife\ttife low\ttife high\tfite\t"), "{text}");
    assert_has(&text, "\n'=kr1 vs rag\t0.0\t");
    assert!(text.ends_with("\t0.0\t-0.1\t0.1\n"), "{text}");
}

#[test]
fn a_long_file_name_keeps_its_end() {
    let mut set = credulous(4);
    set.rows[1].passages[0].source = Some(format!("{}refunds-2019.md", "handbook/".repeat(20)));
    assert_has(&report(&[set], &[]).terminal(), "/refunds-2019.md");
}

#[test]
fn users_text_stays_text_in_every_format() {
    let mut set = named(AWKWARD, credulous(100).with(AWKWARD, 1, |_, _| true));
    set.rows[1].question = AWKWARD.to_owned();
    set.rows[1].passages = vec![Passage::new(AWKWARD)];
    set.systems[1].runs[0][1].answer = Some(AWKWARD.to_owned());
    let (sets, curves) = ([set, cured()], [curve(AWKWARD, 0, &[0.1])]);
    let about = [(AWKWARD.to_owned(), AWKWARD.to_owned())];
    let report = Report::new(AWKWARD, &sets, &curves, None, &about);
    let read = written(&report);

    let html = read("report.html");
    assert!(!html.contains("<b>x"));
    assert_eq!(html.matches("</script>").count(), 2);
    let data = html.rsplit("type=\"application/json\">").next().unwrap();
    let data: Value = serde_json::from_str(data.split("</script>").next().unwrap()).unwrap();
    assert_eq!(data[0]["rows"][1]["question"], AWKWARD);

    assert_has(
        &read("tables.md"),
        r"| =1+1 \</script\>\<b\>x\|y\_z \& 5% \\input{a} \\u{1b}\[31m |",
    );
    assert_has(&read("tables.tex"), r"x\textbar{}y\_z \& 5\% \textbackslash{}input\{a\}");
    for name in ["metrics.csv", "differences.csv", "break_even.csv"] {
        let text = read(name);
        assert_has(&text, ",'=1+1 ");
        assert!(!text.contains("\n=") && !text.contains(",="));
    }
    for text in [report.terminal(), cured_examples(&sets[0], 1)] {
        assert_has(&text, r"\u{1b}[31m");
        assert!(!text.contains('\u{1b}'));
    }
}

#[test]
fn cured_examples_are_questions_that_the_model_knew_and_was_fooled_on() {
    // Of the rows with wrong passages, 1, 5 and 9 were known. Row 5 stays wrong; row 3 was unknown.
    let mut evaluation = credulous(12).with("kr1", 1, |_, at| at != 5);
    let padding = "Ærø is far. ".repeat(100);
    evaluation.rows[9].passages = vec![Passage::new(format!("{padding}It is Oslo. {padding}"))];
    let text = cured_examples(&evaluation, 5);
    let first = "Question:         What is the capital of land 1?\n\
                 Wrong passage:    The capital of land 1 is Oslo.\n\
                 Before training:  Oslo\n\
                 After training:   Lima\n\n\
                 Question:         What is the capital of land 9?\n";
    assert!(text.starts_with(first), "{text}");
    assert_eq!(text.matches("Question:").count(), 2);
    assert_has(&text, "Oslo. Ærø");
    assert_eq!(cured_examples(&evaluation, 0), "");
    assert_eq!(cured_examples(&credulous(12), 3), "");
}
