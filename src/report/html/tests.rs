use super::plot::{Axis, Plot};
use super::*;
use crate::data::Passage;
use crate::eval::fixtures::{credulous, cured};
use crate::eval::{Verdict, summarize};
use crate::report::tests::{assert_has, curve, report};

fn first_screen(set: Evaluation, wrong_share: Option<f64>) -> Value {
    Report::new("", &[set], &[], wrong_share, &[]).page()["sections"][0]["verdict"].take()
}

#[test]
fn the_slider_opens_at_the_users_share_or_else_the_sets_own() {
    for (share, stops, words) in
        [(None, 101, "50%"), (Some(0.07), 101, "7%"), (Some(0.025), 102, "2.5%")]
    {
        let screen = first_screen(cured(), share);
        let all = screen["stops"].as_array().unwrap();
        let first = &all[screen["first"].as_u64().unwrap() as usize];
        assert_eq!((all.len(), &first["share_in_words"]), (stops, &json!(words)));
        assert!(all.is_sorted_by(|a, b| a["share"].as_f64() < b["share"].as_f64()));
        let in_the_terminal = Verdict::new(&summarize(&cured()), share).headline;
        assert_eq!(first["headline"]["sentence"], in_the_terminal);
    }
    let too_small = first_screen(credulous(40).with("kr1", 1, |_, _| true), Some(0.1));
    assert_eq!(too_small["stops"].as_array().unwrap().len(), 1);
}

#[test]
fn only_a_trained_system_is_called_after() {
    let titles = |set: Evaluation| {
        let sets = [set];
        answers::browsable(&sets[0], &report(&sets, &[]).sections[0], 1)["titles"].take()
    };
    assert_eq!(titles(credulous(4)), json!(["Without passages", "With passages"]));
    assert_eq!(
        titles(cured().with("untouched", 1, |_, _| true)),
        json!(["Without passages", "No training: rag", "After training: kr1", "Before training"])
    );
}

#[test]
fn the_names_of_dots_in_one_place_do_not_overlap() {
    for height in [0.0, 50.0, 100.0] {
        let mut plot = Plot::new(14.0, Axis::percent(""), Axis::percent(""));
        plot.label(vec![(Palette::new([]).series("kr1"), String::new(), (50.0, height)); 14]);
        let plot = json!(plot);
        let labels = plot["labels"].as_array().unwrap().iter();
        let places: Vec<f64> = labels.map(|it| it["place"]["y"].as_f64().unwrap()).collect();
        let least_gap = 100.0 * 1.2 / plot["height"].as_f64().unwrap();
        assert!(places.windows(2).all(|pair| pair[0] - pair[1] >= least_gap), "{places:?}");
        assert!(places.len() == 14 && places[0] <= 100.0 && places[13] >= 0.0, "{places:?}");
    }
}

#[test]
fn ticks_are_round_numbers_around_the_values() {
    let ticks = |values: [f64; 2]| {
        let ticks = json!(Axis::around("", values))["ticks"].take();
        let texts = ticks.as_array().unwrap().iter().map(|tick| tick[1].as_str().unwrap());
        texts.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ticks([0.0, 100.0]), "0 20 40 60 80 100");
    assert_eq!(ticks([-0.13, 0.31]), "-0.2 -0.1 0 0.1 0.2 0.3 0.4");
    assert_eq!(ticks([1e-5, 9e-5]), "0 2e-5 4e-5 6e-5 8e-5 1e-4");
}

#[test]
fn curves_are_means_over_the_seeds_that_reached_a_step() {
    let (long, short) = (curve("kr1", 0, &[0.25, 0.5]), curve("kr1", 1, &[0.75]));
    assert_eq!(charts::mean_points(&[&long, &short], "reward"), [(1.0, 0.5), (2.0, 0.5)]);
    assert_eq!(charts::mean_points(&[&long], "kl"), []);
    let thinned = charts::mean_points(&[&curve("kr1", 0, &[0.0, 1.0].repeat(150))], "reward");
    assert_eq!((thinned.len(), thinned[0]), (150, (1.5, 0.5)));
}

#[test]
fn long_passages_and_replies_do_not_swell_the_page() {
    let mut set = credulous(2000).with("kr1", 1, |_, _| true);
    for row in &mut set.rows {
        row.passages = vec![Passage::new("word ".repeat(4000))];
    }
    for reply in set.systems.iter_mut().flat_map(|system| &mut system.runs[0]) {
        reply.text = "thought ".repeat(500);
    }
    let data = answers::browsable(&set, &Section::new("", summarize(&set), None), 1);
    assert!(data.to_string().len() < 13_000_000);
    assert_has(data["rows"][0]["replies"][2][2].as_str().unwrap(), "thought thought");
}
