//! Files are read up to the stated limits and refused past them.

use crate::support::{Scratch, assert_says, gzip};

#[test]
fn a_row_may_hold_16_mib() {
    for layout in
        [r#"{"question": "Q?", "answer": "a", "context": "@"}"#, "question,answer,context\nQ?,a,@"]
    {
        let file = Scratch::new("a", layout.replace('@', &"x".repeat(15 << 20)));
        assert_eq!(file.read().rows[0].passages[0].text.len(), 15 << 20);

        let start = gzip(layout.split('@').next().unwrap().as_bytes());
        let gigabyte = gzip(&vec![b'x'; 1 << 20]).repeat(1 << 10);
        assert_says(&Scratch::new("a", [start, gigabyte].concat()).error(), "limit of 16 MiB");
    }
}

#[test]
fn a_row_may_nest_127_levels() {
    let nested = |levels: usize| {
        let (open, close) = ("[".repeat(levels - 1), "]".repeat(levels - 1));
        Scratch::new("a", format!(r#"{{"question": "Q?", "answer": {open}"a"{close}}}"#))
    };
    assert_eq!(nested(127).read().rows[0].answers, ["a"]);
    assert_says(&nested(128).error(), "deeper than 127 levels");
    assert_says(&nested(100_000).error(), "deeper than 127 levels");
}

#[test]
fn a_row_may_have_10_000_answers() {
    let file = |count| {
        let answers: Vec<u32> = (0..count).collect();
        Scratch::new("a", format!(r#"{{"question": "Q?", "answers": {answers:?}}}"#))
    };
    assert_eq!(file(10_000).read().rows[0].answers.len(), 10_000);
    assert_says(&file(10_001).error(), "limit of 10000 answers");
}

#[test]
fn gzip_may_swell_200_times_once_past_32_mib() {
    let padding = "x".repeat(1 << 20);
    let row =
        gzip(format!(r#"{{"question": "Q?", "answer": "a", "pad": "{padding}"}}"#).as_bytes());
    assert_eq!(Scratch::new("a.gz", row.repeat(2)).read().rows.len(), 2);
    assert_says(&Scratch::new("a.gz", row.repeat(1 << 10)).error(), "limit of 200 times its size");
}
