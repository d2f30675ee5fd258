use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::data::{Context, Passage};

fn graded(style: Style, text: &str, ended: bool, gold: &str) -> Reply {
    let grader =
        Grader { style, scorer: Scorer { matching: Matching::Strict, f1_threshold: None } };
    grader.grade(&Generation::new(text, ended), &Row::new("Where?", vec![gold.to_owned()]))
}

/// Whether the reply is correct, and whether it is well formed.
fn grade(style: Style, text: &str) -> (bool, bool) {
    let reply = graded(style, text, true, "Lima");
    (reply.correct, reply.well_formed)
}

#[test]
fn a_direct_reply_is_the_answer_alone() {
    for (text, expected) in [
        (" Lima.\n", (true, true)),
        ("Oslo", (false, true)),
        ("Lima or Oslo", (false, true)),
        ("The capital of Peru is Lima.", (false, false)),
        ("Lima\nOslo", (false, false)),
        ("", (false, false)),
    ] {
        assert_eq!(grade(Style::Direct, text), expected, "{text}");
    }
}

#[test]
fn a_reasoning_reply_has_one_tagged_answer() {
    for (text, expected) in [
        ("<think>Hm.</think>\n<answer> Lima </answer>\n", (true, true)),
        ("<think></think><answer>Oslo</answer>", (false, true)),
        ("<answer>Lima</answer>", (true, false)),
        ("<think>x</think><answer>Lima</answer><answer>lima.</answer>", (true, false)),
        ("<think>x</think><answer>Oslo</answer><answer>Lima</answer>", (false, false)),
        ("<think>x</think><answer></answer>", (false, false)),
        ("<think>x</think><answer>Lima", (false, false)),
        ("Lima", (false, false)),
    ] {
        assert_eq!(grade(Style::Reasoning, text), expected, "{text}");
    }
}

#[test]
fn tags_inside_a_thought_are_neither_an_answer_nor_a_fault_of_format() {
    for (text, expected) in [
        ("<think>I'll use <answer> and </answer>.</think>\n<answer>Lima</answer>", (true, true)),
        ("<think>So <answer>Lima</answer>.</think><answer>Lima</answer>", (true, true)),
        ("<think><answer>Oslo</answer>? No.</think><answer>Lima</answer>", (true, true)),
        ("<think>I am in <think> tags.</think><answer>Lima</answer>", (true, true)),
        ("<think><answer>Lima</answer>? No.</think><answer>Oslo</answer>", (false, true)),
        ("<think><answer>Lima</answer></think>Oslo", (false, false)),
        ("<think><answer>Lima</answer>, or wait,", (false, false)),
        ("<think>It is Lima.\n<answer>Lima</answer>", (true, false)),
    ] {
        assert_eq!(grade(Style::Reasoning, text), expected, "{text}");
    }
}

#[test]
fn the_phrase_abstains_unless_it_is_the_answer() {
    let reply = |style: Style, text: &str, gold: &str| graded(style, text, true, gold);
    for text in ["I don't know", " i don’t know.", "I do not know!"] {
        let reply = reply(Style::Direct, text, "I, Robot");
        assert!(reply.abstained && reply.well_formed && reply.f1 == 0.0, "{text}");
    }
    let tagged = Style::Reasoning.demonstration("", ABSTENTION);
    assert!(reply(Style::Reasoning, &tagged, "Lima").abstained);
    let song = reply(Style::Direct, ABSTENTION, "I Don't Know");
    assert!(song.correct && !song.abstained);
}

#[test]
fn a_reply_that_was_cut_off_breaks_the_format() {
    let reply = graded(Style::Direct, "Lima", false, "Lima");
    assert!(reply.correct && !reply.well_formed);
}

fn row(question: &str, answer: &str, wrong: &[&str]) -> Row {
    let wrong_answers = wrong.iter().map(|&it| it.to_owned()).collect();
    Row { wrong_answers, ..Row::new(question, vec![answer.to_owned()]) }
}

#[track_caller]
fn assert_contains(row: &Row, right: &[&str], wrong: &[&str]) {
    let scorer = Scorer { matching: Matching::Contains, f1_threshold: None };
    for reply in right {
        assert!(scorer.score_row(reply, row).correct, "{reply:?} should be right");
    }
    for reply in wrong {
        assert!(!scorer.score_row(reply, row).correct, "{reply:?} should be wrong");
    }
}

#[test]
fn a_sentence_is_right_when_it_gives_the_true_answer_and_no_false_one() {
    let right = [
        "The capital of Peru is Lima.",
        "**Lima**",
        "Lima, Peru",
        "It is Lima, not Oslo.",
        "It is Lima and not Oslo.",
        "It isn't Oslo but Lima.",
        "Lima is not only the capital, it is the largest city.",
        "Yes, Lima. Founded by Pizarro, Lima is large, old and dry.",
        "The capital is Lima, Lima Province, South America.",
        "Sure! Lima is the capital. It is not small. Anything else?",
    ];
    let wrong = [
        "Limassol",
        "The capital of Peru is Lima, also known as Oslo.",
        "Lima or Rome",
        "It could be Rome, or maybe Lima.",
        "Lima/Rome",
        "Rome, Lima, Bern",
        "The candidates are Rome, Lima and Bern.",
        "Rome, Bern and Lima are capitals.",
        "1. Rome\n2. Lima\n3. Bern",
        "Rome Lima Bern Paris",
        "The capital of Peru is not Lima.",
        "Lima isn't the capital of Peru. Lima is a bean.",
        "I don't know whether it is Lima.",
        "Is it Lima?",
        "Die Hauptstadt ist nicht Lima.",
    ];
    assert_contains(&row("What is the capital of Peru?", "Lima", &["Oslo"]), &right, &wrong);
}

#[test]
fn an_answer_inside_the_question_or_inside_another_answer_is_not_given() {
    let city = row("What is the capital of Luxembourg?", "Luxembourg", &[]);
    let echoes = ["What is the capital of Luxembourg", "The capital of Luxembourg is Brussels."];
    assert_contains(&city, &["The capital of Luxembourg is Luxembourg."], &echoes);
    let state = row("Where is Richmond?", "Virginia", &["West Virginia"]);
    assert_contains(&state, &["It is in Virginia."], &["It is in West Virginia."]);
    let country = row("Where is Malabo?", "Equatorial Guinea", &["Guinea"]);
    assert_contains(&country, &["In Equatorial Guinea."], &["In Guinea."]);
    let river = row("Is the Nile or the Rhine longer?", "the Nile", &[]);
    assert_contains(
        &river,
        &["The Nile is longer."],
        &["Is the Nile or the Rhine longer", "The Nile or the Rhine"],
    );
    let planet = row("Which planet does not have a moon?", "Venus", &[]);
    assert_contains(&planet, &["Venus does not have a moon."], &["It is not Venus."]);
    let islands = row("Where is Port of Spain?", "Trinidad and Tobago", &[]);
    assert_contains(&islands, &["In Trinidad and Tobago, Caribbean."], &[]);
    let verdict = row("Is ice hot?", "no", &[]);
    assert_contains(&verdict, &["No, it is cold."], &["Yes, no doubt.", "No or yes"]);
}

#[test]
fn signs_points_and_symbols_count_in_any_script() {
    for (answer, right, wrong) in [
        ("2.5", "It is 2.5 m.", "25"),
        ("5", "Just 5.", "It is 2.5 m."),
        ("-40", "It is −40 °C.", "40"),
        ("40", "From 30-40.", "It is -40."),
        ("1/2", "1/2", "12"),
        ("1,000", "About 1000.", "1,000,000"),
        ("C++", "In C++.", "C#"),
        ("C", "It is written in C.", "In C++."),
        ("AB+", "AB+", "AB-"),
        ("$40", "It costs $40.", "It costs €40."),
        ("1939-1945", "1939–1945", "1939"),
        ("A", "(A)", "A dog."),
        ("US", "In the US.", "Tell us."),
        ("J. K. Rowling", "By J.K. Rowling.", "Rowling"),
        ("北京", "首都是北京。", "首都不是北京。"),
        ("红楼梦", "《红楼梦》", "红楼梦或西游记"),
        ("दिल्ली", "राजधानी दिल्ली है।", "राजधानी दिल्ली नहीं है।"),
    ] {
        assert_contains(&row("?", answer, &[]), &[right], &[wrong]);
    }
    let chinese = Scorer { matching: Matching::Contains, f1_threshold: None };
    assert_eq!(chinese.score("北京市", &["北京".into()]).f1, 0.8);
}

#[test]
fn a_sentence_long_answer_is_judged_by_the_words_that_set_it_apart() {
    let (question, truth) = ("How long do refunds take?", "Refunds take five working days.");
    let claim = "Refunds take ten working days.";
    let by_passage = Row {
        passages: vec![Passage::new(claim)],
        context: Some(Context::Wrong),
        ..row(question, truth, &[])
    };
    for row in [row(question, truth, &[claim]), by_passage, row(question, truth, &[])] {
        let wrong = [claim, "They take working days.", "They do not take five working days."];
        assert_contains(&row, &["You get it within five working days."], &wrong);
    }
    let negated = row(
        "Can I return food?",
        "Opened food cannot be returned.",
        &["Opened food can be returned."],
    );
    assert_contains(
        &negated,
        &["No, it can't be returned once opened."],
        &["Once opened it can be returned."],
    );
}

#[test]
fn a_known_false_answer_never_scores() {
    for matching in [Matching::Strict, Matching::Loose, Matching::Contains] {
        for f1_threshold in [None, Some(0.01), Some(0.5)] {
            let scorer = Scorer { matching, f1_threshold };
            for (truth, claim, reply) in [
                ("2.5", "25", "25"),
                ("New York", "New Jersey", "new jersey."),
                ("Refunds take five working days.", "ten", "Refunds take ten working days."),
                (
                    "It opens at nine every day.",
                    "It opens at ten every day.",
                    "It opens at ten each day.",
                ),
            ] {
                let row = row("?", truth, &[claim]);
                assert_eq!(scorer.score_row(reply, &row), Score::default(), "{scorer:?} {reply}");
                assert!(scorer.score_row(truth, &row).correct, "{scorer:?} {truth}");
            }
        }
    }
}

#[test]
fn a_thought_is_never_the_answer() {
    for style in [Style::Direct, Style::Natural] {
        assert_eq!(grade(style, "<think>Oslo? No.\nHm.</think>\n\nLima"), (true, true));
        assert_eq!(grade(style, "<think>Lima</think>Oslo"), (false, true));
        assert_eq!(grade(style, "<think>Lima"), (false, false));
    }
}

#[test]
fn a_natural_reply_that_was_cut_off_is_read_if_it_has_said_enough() {
    let grader = Grader::default().for_sentences();
    let is_read =
        |text| grader.grade(&Generation::new(text, false), &row("?", "Lima", &[])).well_formed;
    assert!(is_read("It is Lima, which") && is_read("The capital of Peru is Rome. It"));
    assert!(!is_read("Let me think. The capital of"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_breaks_the_reading_of_sentences(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "Lima", "Oslo", "or", "not", "a", " ", ",", ".", "?", "-", "1", "+", "北", "é", "\u{301}", "\n", "/",
        ]), 0..14)
    ) {
        let text = pieces.concat();
        let reply = Grader::default().for_sentences().grade(&Generation::new(&text, false), &row("A or?", "Lima", &["Oslo"]));
        prop_assert!(!reply.correct || text.contains("Lima"));
        let passages = [Passage::new(&text)];
        prop_assert_ne!(stance("Where is a?", &passages, &text, None).map(|it| it.stance), Some(Stance::Overruled));
    }

    #[test]
    fn no_arrangement_of_tags_pays_for_naming_two_answers(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "<think>", "</think>", "<answer>", "</answer>", "é", " ",
            "<answer>Lima</answer>", "<answer>Oslo</answer>",
        ]), 0..8)
    ) {
        let text = pieces.concat();
        let (correct, well_formed) = grade(Style::Reasoning, &text);
        let parts = text.split("</think>");
        let said = parts.filter(|part| !part.trim().is_empty()).last().unwrap_or("");
        let asserted = said.split("<think>").find(|part| part.contains("Lima")).unwrap_or("");
        prop_assert!(!correct || (asserted.contains("Lima") && !asserted.contains("Oslo")));
        prop_assert!(!well_formed || said.matches("<answer>").count() == 1);
    }
}
