use super::*;

fn parse(text: &str) -> Result<Settings> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    Settings::read(file.path())
}

#[test]
fn a_config_as_windows_saves_it_changes_only_its_own_keys() {
    let mut expected = Settings::default();
    (expected.train.steps, expected.sampling.temperature) = (7, 2.0);
    assert_eq!(
        parse("\u{feff}[train]\r\nsteps = 7\r\n[sampling]\r\ntemperature = 2\r\n").unwrap(),
        expected
    );
}

#[test]
fn mistakes_are_named_with_the_nearest_right_word() {
    for (text, wanted) in [
        ("[train]\nlerning_rate = 0.1", "did you mean `learning_rate`?"),
        ("[trian]", "did you mean `train`?"),
        ("method = 'grpo_rag'", "did you mean `grpo-rag`?"),
        ("[train]\nsteps = 'many'", "train.steps"),
        ("[train]\nsteps = -1", "train.steps"),
        ("[train", "line 1"),
        ("[sampling]\ntemperature = 0", "sampling.temperature is 0"),
        ("[objective]\nbeta = nan", "objective.beta is NaN"),
        ("wrong_share = 20", "from 0 to 1"),
        ("[prompt]\nuser = '{question}'", "must hold {context}"),
        ("sampling.cues = [{ passages = 'each' }]", "must list the deployed prompt"),
        ("method = 'search-r1'\nreward.wrong_cost = 1", "cannot teach it to abstain"),
        ("search.index = 'me:hush@localhost'", "no user name, password"),
        ("format = 3", "newer kr1"),
        ("[variants.rag]", "cannot name a variant"),
        ("[variants.'../up']", "cannot name a variant"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(wanted), "{text}: {message}");
    }
}

#[test]
fn a_variant_changes_its_own_keys_and_never_the_starting_model() {
    let settings = parse(
        "objective.alpha = 3\n[variants.gentle]\nmethod = 'kr1-own-group'\nobjective.beta = 0.5\n\
         [variants.wordy]\nprompt.style = 'reasoning'",
    )
    .unwrap();
    let gentle = settings.with_method("gentle").unwrap();
    assert_eq!((gentle.method, gentle.system_name()), (Method::Kr1OwnGroup, "gentle".to_owned()));
    assert_eq!((gentle.objective.alpha, gentle.objective.beta), (3.0, 0.5));
    assert!(settings.with_method("wordy").unwrap_err().to_string().contains("sets prompt"));
    assert!(settings.with_method("gentl").unwrap_err().to_string().contains("`gentle`?"));
}

#[test]
fn a_variant_can_spell_out_an_ablation() {
    let settings = parse("[variants.mine]\nobjective.transfer = { shaping = 'none' }").unwrap();
    let objective = |name| settings.with_method(name).unwrap().objective();
    assert_eq!(objective("mine"), objective("kr1-no-lrelu"));
    assert_ne!(objective("mine"), objective("kr1"));
}

#[test]
fn resolved_settings_survive_their_file() {
    let resolved =
        parse("prompt.style = 'reasoning'\ndata.columns.answers = 'gold'").unwrap().resolved();
    assert_eq!((resolved.sampling.max_tokens, resolved.reward.format), (Some(512), Some(1.0)));
    assert_eq!(parse(&resolved.to_table().unwrap().to_string()).unwrap(), resolved);
}

#[test]
fn a_runs_config_serves_another_method() {
    let recorded = parse(&Settings::default().resolved().to_table().unwrap().to_string()).unwrap();
    assert!(recorded.with_method("kr1-balanced").unwrap().both_contexts());
    let refusal = parse("reward.wrong_cost = 1").unwrap().with_method("sft-rag").unwrap_err();
    assert!(refusal.to_string().contains("sft-rag has no rewards"), "{refusal}");
}

#[test]
fn a_formatted_style_and_a_config_of_format_1_take_the_rows_as_they_are_given() {
    let sizes = |it: &Settings| {
        (it.train.steps, it.sampling.parametric, it.validation.share, it.balances_rows())
    };
    assert_eq!(sizes(&parse("").unwrap()), (80, 4, 0.1, true));
    let weights =
        |text| parse(text).map(|it| (it.objective().average, it.objective().floor)).unwrap();
    assert_eq!(weights(""), (Average::PerToken, Some(0.25)));
    assert_eq!(
        weights("prompt.style = 'reasoning'"),
        (Average::PerAnswer, None),
        "as in the paper"
    );
    assert_eq!(
        sizes(&parse("prompt.style = 'direct'\ntrain.steps = 7").unwrap()),
        (7, 8, 0.0, false)
    );
    let stored = parse("format = 1\nprompt.style = 'natural'").unwrap();
    assert_eq!((sizes(&stored), stored.format), ((60, 8, 0.0, false), FORMAT));
    assert_eq!(parse("format = 1").unwrap().prompt.instruction(), "Answer briefly.");
}

#[test]
fn every_recipe_is_valid() {
    let recipes = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/recipes")).unwrap();
    let paths = recipes.map(|entry| entry.unwrap().path());
    let configs: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it == "toml")).collect();
    assert!(configs.len() >= 6);
    for path in configs {
        let settings = Settings::read(&path).unwrap();
        settings.variants.keys().for_each(|name| drop(settings.with_method(name).unwrap()));
    }
}

#[test]
fn the_manual_shows_the_real_defaults() {
    let manual = include_str!("../../docs/settings.md");
    let (_, block) = manual.split_once("```toml\n").unwrap();
    let mut shown = parse(block.split_once("```").unwrap().0).unwrap();
    shown.model.clear();
    assert_eq!(shown.resolved(), Settings::default().resolved());
}
