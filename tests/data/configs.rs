//! Config files as people save and type them.

use kr1::Settings;

use crate::support::{Scratch, assert_says, savings};

fn read(content: impl AsRef<[u8]>) -> kr1::Result<Settings> {
    Settings::read(&Scratch::new("a.toml", content).path)
}

#[test]
fn any_way_of_saving_a_config() {
    let mut expected = Settings::default();
    (expected.model, expected.train.steps) = ("Zoë".to_owned(), 7);
    for content in savings("model = 'Zoë' # ours\n[train]\n# A short run.\nsteps = 7\n") {
        assert_eq!(read(content).unwrap(), expected);
    }
}

#[test]
fn a_mistyped_line_is_named_with_its_cause() {
    for (line, cause) in [
        ("model = “small”", "straight quotes"),
        ("model\u{a0}= 'small'", "no-break space"),
        (r#"train_file = "C:\Users\a.csv""#, "single quotes"),
        ("model = small", "in `model = small`"),
    ] {
        let message = read(format!("seed = 1\r\n{line}\r\n")).unwrap_err().to_string();
        assert_says(&message, "a.toml, line 2: ");
        assert_says(&message, cause);
    }
    assert_says(&read(b"model = 'Zo\xeb'").unwrap_err().to_string(), "save the file as UTF-8");
}

#[test]
fn a_huge_or_deep_config_gets_a_short_refusal() {
    assert!(read("#".repeat(1 << 20)).is_ok());
    for (content, cause) in [
        ("#".repeat((1 << 20) + 1), "limit of 1 MiB"),
        (format!("a = {}", "[".repeat(10_000)), "not valid TOML"),
        (format!("{}a = 1", "a.".repeat(10_000)), "not valid TOML"),
        (format!("{} = 1", "a".repeat(10_000)), "is not a known key"),
    ] {
        let message = read(content).unwrap_err().to_string();
        assert_says(&message, cause);
        assert!(message.len() < 500, "{message}");
    }
}
