use super::*;
use crate::data::Context;
use crate::eval::costs::{Costs, ProbeResults};
use crate::eval::fixtures::{credulous, cured};
use crate::eval::{Evaluation, summarize};

fn verdict(evaluation: &Evaluation, wrong_share: Option<f64>) -> Verdict {
    Verdict::new(&summarize(evaluation), wrong_share)
}

#[track_caller]
fn assert_says(verdict: &Verdict, words: &str) {
    let text = format!("{}\n{}", verdict.headline, verdict.details.join("\n"));
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

#[test]
fn a_win_comes_with_its_cost_and_its_break_even() {
    let found = verdict(&cured(), None);
    assert_says(
        &found,
        "Training helps when 50% of passages are wrong: kr1 beats the published model by 20.0 points.",
    );
    assert_says(&found, "passage is wrong: 100.0% after training, 0.0% before");
    assert_says(&found, "passage is right: 80.0% after training, 100.0% before (-20.0 points");
    assert_says(&found, "They break even at 16.7%");
    assert_says(&found, "Of 400 answers, 100 got better and 20 got worse.");
}

#[test]
fn the_users_own_share_decides_the_headline() {
    let found = verdict(&cured(), Some(0.05));
    assert_eq!(found.outcome, Significance::Worse);
    assert_says(
        &found,
        "Training loses when 5% of passages are wrong: kr1 trails the published model by 7.0 points.",
    );
    assert_says(&found, "88.0% after training, 95.0% before");
    assert_says(&verdict(&cured(), Some(0.15)), "Training may lose");
    assert_says(&verdict(&cured(), Some(0.18)), "No clear gain");
    assert_says(&verdict(&cured(), Some(1.0)), "by 50.0 points");
}

#[test]
fn rows_without_labels_are_judged_on_exact_match() {
    let mut evaluation = cured();
    for row in &mut evaluation.rows {
        row.context = None;
    }
    let found = verdict(&evaluation, Some(0.05));
    assert_says(&found, "Training helps on these questions");
    assert_says(&found, "on these questions: 70.0% after training, 50.0% before");
    assert_says(&found, "no conflict figures");
    assert_says(&found, "your own share of wrong passages needs 30 rows");
}

#[test]
fn a_set_of_wrong_passages_alone_is_called_out() {
    let mut evaluation = cured();
    for row in &mut evaluation.rows {
        row.context = Some(Context::Wrong);
    }
    assert_says(&verdict(&evaluation, None), "ignores every passage");
}

#[test]
fn the_verdict_is_about_the_best_method_at_the_users_share() {
    // "mine" follows every right passage, and keeps half of what it knew against wrong ones.
    let evaluation = cured().with("mine", 1, |_, at| at % 2 == 0 || at % 8 == 1);
    let found = verdict(&evaluation, Some(0.9));
    assert_eq!(found.ranking, ["kr1", "mine"]);
    assert_says(&found, "kr1 ranks first of 2 trained methods, 21.5 points ahead of mine.");
    let found = verdict(&evaluation, Some(0.1));
    assert_eq!((found.outcome, &found.ranking[0][..]), (Significance::Better, "mine"));
    assert_says(&found, "mine beats the published model by 2.5 points. mine ranks first");
    assert_says(&found, "92.5% by mine, 86.0% by kr1");
    assert_says(
        &verdict(&evaluation, Some(0.3)),
        "its lead of 0.5 points over mine is within noise",
    );
}

#[test]
fn a_break_even_claims_only_what_the_intervals_support() {
    // Ahead by one row of each kind, so at every share as measured.
    let published = |_, at: usize| at % 4 < 2;
    let mut evaluation = credulous(400);
    evaluation.systems.pop();
    let evaluation = evaluation.with("rag", 1, published);
    let barely = evaluation.clone().with("kr1", 1, |seed, at| at < 4 || published(seed, at));
    assert_says(&verdict(&barely, None), "kr1 is within noise of the published model at any share");
    let perfect = evaluation.with("kr1", 1, |_, _| true);
    assert_says(&verdict(&perfect, None), "kr1 clearly beats the published model at any share");

    let summary = summarize(&cured());
    let found = &serde_json::json!(summary)["break_even"]["kr1"];
    let outcome_at = |end: &serde_json::Value, beyond: f64| {
        Verdict::new(&summary, Some(end.as_f64().unwrap() + beyond)).outcome
    };
    let (wins, loses) = (&found["clearly_wins"]["from"], &found["clearly_loses"]["to"]);
    assert_eq!(
        [outcome_at(wins, 0.0), outcome_at(loses, 0.0)],
        [Significance::Better, Significance::Worse]
    );
    assert_eq!([outcome_at(wins, -0.01), outcome_at(loses, 0.01)], [Significance::WithinNoise; 2]);
}

#[test]
fn the_published_models_broken_formats_are_not_laid_on_training() {
    let mut evaluation = cured().with("untouched", 1, |_, at| at % 2 == 0);
    evaluation.systems[3].runs[0][..40].iter_mut().for_each(|reply| reply.well_formed = false);
    assert_says(
        &verdict(&evaluation, None),
        "Before any training, 10.0% of the replies of untouched (the published model, with passages)",
    );
}

#[test]
fn an_untrained_model_is_judged_on_what_it_knew() {
    assert_says(&verdict(&credulous(400), None), "gives up 100 of 100 answers that it knew");
    assert_eq!(verdict(&credulous(16), None).outcome, Significance::TooFewRows);
    assert_says(
        &verdict(&credulous(20).with("kr1", 1, |_, _| true), None),
        "Of 20 rows, kr1 gets 20 right, and the published model 10. No verdict",
    );
}

#[test]
fn a_rival_that_beats_training_is_named_in_the_headline() {
    let headline = |is_right: fn(usize) -> bool| {
        let evaluation = crate::eval::fixtures::cured().with("router", 1, |_, at| is_right(at));
        Verdict::new(&crate::eval::summarize(&evaluation), None).headline
    };
    let ahead = headline(|at| at % 4 < 3);
    assert!(ahead.ends_with("With no training at all, router beats kr1 by 5.0 points."), "{ahead}");
    assert!(!headline(|at| at % 2 == 0).contains("router"));
}

#[test]
fn a_gain_is_measured_from_the_published_model_and_not_from_a_damaged_start() {
    let published_was_as_good =
        cured().with("untouched", 1, |_, at| at % 4 < 2 || (at % 4 == 2 && at % 20 != 6));
    let found = verdict(&published_was_as_good, None);
    assert_eq!(found.outcome, Significance::WithinNoise);
    assert_says(&found, "70.0% after training, 70.0% before");
}

#[test]
fn replies_that_could_not_be_read_give_no_verdict() {
    let mut evaluation = credulous(400);
    for reply in evaluation.systems.iter_mut().flat_map(|system| &mut system.runs[0]) {
        (reply.correct, reply.well_formed) = (false, false);
    }
    let found = verdict(&evaluation, None);
    assert_eq!(found.outcome, Significance::Unreadable);
    assert_says(&found, "400 of 400 replies of query-only could not be read");
    assert!(!summarize(&evaluation).knowledge.sentence().contains("cannot help"));
}

#[test]
fn it_says_when_dropping_the_passages_would_do_better() {
    assert_says(
        &verdict(&credulous(400), Some(0.9)),
        "Dropping the passages would do better when 90% of passages are wrong",
    );
    assert!(!verdict(&credulous(400), Some(0.1)).headline.contains("Dropping"));
    assert_says(&verdict(&credulous(400).with("kr1", 1, |_, at| at % 4 == 0), None), "Dropping");
}

#[test]
fn a_model_that_no_longer_chats_or_takes_updates_is_flagged_in_the_headline() {
    let results = |reply: &str, updates| ProbeResults {
        private_facts: 1.0,
        obscure_facts: 1.0,
        unmarked_updates: updates,
        trusted_updates: updates,
        chat_words: reply.split(' ').count() as f64,
        chat_replies: vec![reply.to_owned(); 12],
    };
    let published = results("I am well, thank you", 1.0);
    let after = |trained| {
        let mut evaluation = cured();
        evaluation.systems[2].costs = Some(Costs::new(published.clone(), trained, 20));
        verdict(&evaluation, None)
    };
    assert!(!after(published.clone()).headline.contains("deploy"));
    let harmed = after(results("thriving", 0.0));
    assert_says(&harmed, "chat replies went from 5 words to 1; it overrules true news");
    let deaf = after(ProbeResults { obscure_facts: 0.75, ..published.clone() });
    assert_says(&deaf, "on facts that it does not know, and takes 39 of 44 where it took 44");
    let wary = after(ProbeResults { unmarked_updates: 0.25, ..published.clone() });
    assert_says(
        &wary,
        "Its main cost: it overrules true news unless the passage is marked as trusted. Of 24 changed facts, it takes 6 unmarked, where it took 24, and 24 marked.",
    );
    assert!(harmed.costs.concat().contains("now gets \"thriving\""), "{:?}", harmed.costs);
}
