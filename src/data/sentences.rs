//! Where the sentences of a text end, in any script.

use unicode_segmentation::UnicodeSegmentation;

/// What Unicode's rules take for the end of a sentence, though a name or a number follows.
const ABBREVIATIONS: &str = "Mr Mrs Ms Dr Prof St Mt Gen Gov Sen Rev Capt Lt Col Sgt No Nr Fig Vol \
    Art Abs Sec Ch Hr Fr Sr Sra Mme vs cf ca approx bzw vgl p pp";

/// The sentences of a text with the space after each, which together are the whole text. A blank
/// line ends a sentence, and a single line end does not.
pub(crate) fn sentences(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for paragraph in text.split_inclusive("\n\n") {
        // Each line end would count as a stop. A space has the same length, so offsets hold.
        let unwrapped = paragraph.replace('\n', " ");
        let mut start = 0;
        for (at, piece) in unwrapped.split_sentence_bound_indices() {
            let end = at + piece.len();
            if end == paragraph.len() || !ends_in_abbreviation(piece) {
                found.push(&paragraph[start..end]);
                start = end;
            }
        }
    }
    found
}

/// As "Dr.", an initial or "e.g." does, or the number of an item or a day, as in "3. Mai".
pub(crate) fn ends_in_abbreviation(text: &str) -> bool {
    let Some(text) = text.trim_end().strip_suffix('.') else { return false };
    let word = text.rsplit(|c: char| c.is_whitespace() || c == '(').next().unwrap_or(text);
    let is_letter = |part: &str| part.chars().count() == 1 && part.starts_with(char::is_alphabetic);
    let is_ordinal = word.len() <= 2
        && word.parse::<u8>().is_ok()
        && ["", "am", "vom", "zum", "im", "dem", "den", "der"]
            .contains(&text.split_whitespace().nth_back(1).unwrap_or_default());
    word.split('.').all(is_letter) || is_ordinal || ABBREVIATIONS.split(' ').any(|it| it == word)
}

/// Counts the runs of letters that are too long for a word, as where a text has lost its spaces.
pub(crate) fn run_on_words(text: &str) -> usize {
    const LONGEST_WORD: usize = 30;
    text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() > LONGEST_WORD).count()
}

/// Whether a character is a full stop in some script.
pub(crate) fn is_stop(c: char) -> bool {
    ".。．।۔։።".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_end_at_the_stops_of_any_script_but_not_after_a_title() {
        for marked in [
            "Dr. Imre J. Halloran came\nlate. |It cost 2.5 m, e.g. Euros. |Why?",
            "A heading\n\n|1. Open it. |It is 12. |Close it",
            "Er kam am 3. Mai. |Sie blieb.",
            "गोदाम उत्तर में है। |वह खुलता है।",
            "它在北边。|八点开门！|对",
            "أين هو؟ |هنا.",
        ] {
            assert_eq!(sentences(&marked.replace('|', "")).join("|"), marked);
        }
    }
}
