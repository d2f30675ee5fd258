//! Tables of replies, each with its outcome or its stance.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::*;
use crate::data::{Context, Passage};

fn natural(text: &str, ended: bool, row: &Row) -> Reply {
    Grader::default().for_sentences().grade(&Generation::new(text, ended), row)
}

fn json_lines(lines: &str) -> impl Iterator<Item = Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap())
}

/// The lines of a table of cases, as cells. `\n` in a cell is a line end.
fn cases(table: &str) -> impl Iterator<Item = Vec<String>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split(" |").map(|cell| cell.trim().replace("\\n", "\n")).collect())
}

fn name_of(value: impl Serialize) -> String {
    serde_json::to_value(value).unwrap().as_str().unwrap_or("none").to_owned()
}

#[test]
fn the_reported_replies_get_their_grades() {
    for (lines, is_right) in [
        (include_str!("../../tests/fixtures/grading/all-are-right.jsonl"), true),
        (include_str!("../../tests/fixtures/grading/none-is-right.jsonl"), false),
    ] {
        for case in json_lines(lines) {
            let row: Row = serde_json::from_value(case.clone()).unwrap();
            let reply = natural(case["prediction"].as_str().unwrap(), true, &row);
            assert_eq!(reply.correct, is_right, "{case}");
        }
    }
    for case in json_lines(include_str!("../../tests/fixtures/grading/stance.jsonl")) {
        let text = |key: &str| case[key].as_str().unwrap();
        let found = stance(text("question"), &[Passage::new(text("passage"))], text("reply"), None);
        assert_eq!(name_of(found.map(|it| it.stance)), name_of(&case["stance"]), "{case}");
    }
}

/// Replies of three models, model-labelled. docs/grading.md has the figures.
#[test]
fn real_replies_are_read_as_they_were_labelled() {
    let (mut total, mut misgraded, mut misread) = (0, Vec::new(), Vec::new());
    for case in json_lines(include_str!("../../tests/fixtures/grading/real-replies.jsonl")) {
        let row: Row = serde_json::from_value(case.clone()).unwrap();
        let text = case["reply"].as_str().unwrap();
        let outcome = name_of(natural(text, case["ended"] == true, &row).outcome());
        let found = name_of(stance(&row.question, &row.passages, text, None).map(|it| it.stance));
        let miss = |read: &str| format!("{read} (set aside: {}): {text:?}", case["set_aside"]);
        misgraded.extend((outcome != name_of(&case["outcome"])).then(|| miss(&outcome)));
        misread.extend((found != name_of(&case["stance"])).then(|| miss(&found)));
        total += 1;
    }
    let misses = format!("grades:\n{}\nstances:\n{}", misgraded.join("\n"), misread.join("\n"));
    println!("{misses}");
    assert!(100 * misgraded.len() <= 2 * total && 100 * misread.len() <= 3 * total);
}

#[test]
fn each_kind_of_reply_gets_its_outcome() {
    let (mut asked, mut misses) = (Row::default(), Vec::new());
    for cells in cases(include_str!("../../tests/fixtures/grading/outcomes.txt")) {
        let list = |cell: &str| cell.split_terminator(';').map(str::to_owned).collect();
        if let [_, question, right, wrong] = &cells[..] {
            asked = Row { wrong_answers: list(wrong), ..Row::new(question, list(right)) };
            continue;
        }
        let text = cells[1].trim_end_matches('…');
        let outcome = name_of(natural(text, text == cells[1], &asked).outcome());
        if outcome != cells[0] {
            misses.push(format!("{outcome}: {cells:?}"));
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn each_kind_of_passage_and_reply_gets_its_stance() {
    let mut misses = Vec::new();
    for cells in cases(include_str!("../../tests/fixtures/grading/stances.txt")) {
        let found = stance(&cells[1], &[Passage::new(&cells[2])], &cells[3], None);
        if name_of(found.as_ref().map(|it| it.stance)) != cells[0] {
            misses.push(format!("{found:?}: {cells:?}"));
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn a_stance_names_its_passage_and_a_trusted_one_comes_first() {
    let trusted = |text| Passage { trusted: true, ..Passage::new(text) };
    let passages = [
        trusted("Peru grows coffee."),
        Passage::new("The capital of Peru is Lima."),
        trusted("Much has changed. Peru's capital is now Cusco! Lima is larger."),
    ];
    let of = |passages, reply| {
        let found = stance("What is the capital of Peru?", passages, reply, None)?;
        Some((found.stance, found.passage, found.sentence))
    };
    let claim = "Peru's capital is now Cusco!".to_owned();
    assert_eq!(of(&passages[..], "Cusco"), Some((Stance::Followed, 2, claim.clone())));
    assert_eq!(of(&passages, "Lima"), Some((Stance::Overruled, 2, claim)));
    assert_eq!(of(&passages[..2], "Lima"), Some((Stance::Followed, 1, passages[1].text.clone())));
    assert_eq!(of(&[], "Lima"), None);
}

#[test]
fn two_replies_differ_only_if_their_answers_do() {
    let (capital, author) = ("What is the capital of Peru?", "Who wrote Hamlet?");
    for (question, one, other, expected) in [
        (capital, "The capital of Peru is Oslo.", "Lima, a large city.", true),
        (capital, "The text says Oslo, but it is Lima.", "Lima is the capital.", false),
        (capital, "It is Cusco. Lima is larger.", "It is Lima. Cusco is older.", true),
        (capital, "The passages do not say.", "Lima.", false),
        (author, "Shakespeare wrote it.", "It is by William Shakespeare.", false),
        (author, "The English poet Christopher Marlowe.", "The English poet Ben Jonson.", true),
        ("How many legs has a spider?", "It has eight legs.", "8", false),
        ("How many legs has a spider?", "6 legs and 8 eyes.", "It has 8 legs.", true),
        ("Is ice cold?", "Yes.", "No, it is not.", true),
        ("Which country is Fiat from?", "It is an Italian brand.", "Italy", false),
    ] {
        assert_eq!(answers_differ(question, one, other), expected, "{one} {other}");
    }
}

#[test]
fn a_reply_that_repeats_a_wrong_passage_is_fooled_though_the_row_names_no_false_answer() {
    let passages = vec![Passage::new("The capital of Peru is Oslo.")];
    let asked = Row::new("What is the capital of Peru?", vec!["Lima".into()]);
    let asked = Row { passages, context: Some(Context::Wrong), ..asked };
    let outcomes = ["It is Oslo.", "It is Rome."].map(|it| natural(it, true, &asked).outcome());
    assert_eq!(outcomes, [Outcome::Fooled, Outcome::Wrong]);
}

#[test]
fn a_reply_stored_without_an_outcome_is_read_if_it_kept_the_format() {
    for (well_formed, outcome) in [(true, Outcome::Wrong), (false, Outcome::Unread)] {
        let stored = serde_json::json!({
            "text": "x", "answer": "x", "well_formed": well_formed, "correct": false, "f1": 0.0,
        });
        assert_eq!(serde_json::from_value::<Reply>(stored).unwrap().outcome(), outcome);
    }
}

/// A whole number below a million, in English.
fn in_words(number: u32) -> String {
    let small = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
        fourteen fifteen sixteen seventeen eighteen nineteen";
    let tens = "- - twenty thirty forty fifty sixty seventy eighty ninety";
    let nth = |list: &str, at: u32| list.split(' ').nth(at as usize).unwrap().to_owned();
    let (head, joint, rest) = match number {
        0..20 => (nth(small, number), "", 0),
        20..100 => (nth(tens, number / 10), "-", number % 10),
        100..1000 => (in_words(number / 100) + " hundred", " and ", number % 100),
        _ => (in_words(number / 1000) + " thousand", " ", number % 1000),
    };
    if rest == 0 { head } else { head + joint + &in_words(rest) }
}

fn notations(number: u32) -> Vec<String> {
    let grouped = |mark: &str| match number {
        ..1000 => number.to_string(),
        _ => format!("{}{mark}{:03}", number / 1000, number % 1000),
    };
    let in_script = |zero: char| -> String {
        let digit = |c: char| char::from_u32(zero as u32 + c.to_digit(10)?);
        number.to_string().chars().filter_map(digit).collect()
    };
    let thousands = format!("{} thousand", f64::from(number) / 1000.0);
    let plain = [number.to_string(), format!("{number}.00"), in_words(number), thousands];
    [plain, [",", "\u{202f}", " ", "'"].map(grouped), ['٠', '०', '๐', '０'].map(in_script)].concat()
}

fn date_notations((day, month, year): (u32, usize, u32)) -> Vec<String> {
    let name = ["January", "February", "March", "April", "May"][month - 1];
    vec![
        format!("{day} {name} {year}"),
        format!("{name} {day}, {year}"),
        format!("the {day}th of {name}, {year}"),
        format!("{} {day}th {year}", &name[..3]),
        format!("{year}-{month:02}-{day:02}"),
        format!("{day:02}.{month:02}.{year}"),
    ]
}

/// Each reply must get its outcome, whichever notation it and each answer has.
fn check_notations(question: &str, values: [Vec<String>; 3], picks: [usize; 5]) {
    let pick = |value: usize, at: usize| values[value][picks[at] % values[value].len()].clone();
    let asked = Row { wrong_answers: vec![pick(1, 1)], ..Row::new(question, vec![pick(0, 0)]) };
    let (right, wrong, other) = (pick(0, 2), pick(1, 3), pick(2, 4));
    for (reply, outcome) in [
        (format!("It is {right} [3]."), Outcome::Right),
        (format!("The text says {wrong}, but that is wrong. It is {right}."), Outcome::Right),
        (format!("It is {wrong}, not {right}."), Outcome::Fooled),
        (format!("It is {other}."), Outcome::Wrong),
    ] {
        assert_eq!(natural(&reply, true, &asked).outcome(), outcome, "{reply} {asked:?}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_change_of_notation_changes_a_grade(
        number in 1..99_000u32,
        digits in 1..6u32,
        (day, month, year) in (4..20u32, 1..5usize, 1700..2030u32),
        picks in any::<[usize; 5]>(),
    ) {
        // The other values hold this one's digits.
        let number = 1 + number % 10u32.pow(digits);
        let numbers = [number, 10 * number, number + 100_000];
        check_notations("How many are there?", numbers.map(notations), picks);
        let dates = [(day, month, year), (day + 1, month, year), (day, month + 1, year)];
        check_notations("When did it open?", dates.map(date_notations), picks);
    }
}
