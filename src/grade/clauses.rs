//! Cuts a text into clauses, and tells in whose voice each speaks. "The context says Oslo, but
//! that is wrong. It is Lima." reports Oslo, rejects it, and asserts Lima.

use std::sync::LazyLock;

use super::text::{Shape, Span, Text, WordList};

static CONTRASTS: WordList =
    WordList::new("but however yet nevertheless nonetheless sondern aber mais sino pero 而 但");
/// These open a clause whose voice ends at the next comma.
static SUBORDINATORS: WordList =
    WordList::new("although though while whereas because since if unless despite contrary");
static RELATIVES: WordList = WordList::new("which who where when so therefore thus");
static AUXILIARIES: WordList = WordList::new(
    "is are was were am be do does did can could will would should has have had may might must s m \
    re actually also certainly definitely",
);
static SOURCES: WordList = WordList::new(
    "context contexts passage passages document documents text texts source sources article \
    excerpt snippet statement claim information",
);
static REPORTING: WordList = WordList::new(
    "say says said saying state states stated stating claim claims claimed claiming mention \
    mentions mentioned suggests suggest suggesting indicates lists listed asserts shows identifies \
    attributes describes refers gives provides",
);
static REJECTIONS: WordList = WordList::new(
    "wrong wrongly incorrect incorrectly false falsely untrue inaccurate inaccurately inaccuracy \
    outdated obsolete superseded mistake mistaken mistakenly error errors erroneous erroneously \
    misconception misleading misinformation myth typo misunderstanding confusion falsch faux \
    incorrecto",
);
/// After a negation, these reject.
static APPROVALS: WordList = WordList::new("correct true accurate right case");
static CONCLUSIONS: WordList =
    WordList::new("actually actual really reality correct correction corrected therefore final");
static HEARSAY: WordList = WordList::new(
    "thought believed assumed remembered recalled formerly former previously originally initially \
    confused",
);
/// What a reply that declines cannot do, or what its passages do not do.
static TELLING: WordList = WordList::new(
    "know sure certain find found tell say said answer answered determine determined confirm \
    verify help assist provide provided mention mentioned specify specified state stated contain \
    include included give given address addressed indicate indicated list listed offer discuss \
    cover covered reveal disclose share identify name see recall remember aware familiar access \
    information info details data idea available known clear locate possible",
);
/// The part of [`TELLING`] that declines whatever its subject, as in "is not specified".
static UNTOLD: WordList = WordList::new(
    "determined mentioned specified stated answered information info indicated sure idea",
);
static NO_ANSWER: WordList =
    WordList::new("unknown unclear unanswerable unspecified insufficient unsure dunno");
static ADVICE: WordList =
    WordList::new("please recommend suggest advise check contact consult visit refer try");
/// After these, a negation sets a limit and denies nothing: "not more than 14 days".
static LIMITS: WordList = WordList::new("than exceed until after before beyond only just");
static CHANGES: WordList = WordList::new(
    "moved changed relocated shifted switched rose fell increased decreased raised lowered reduced \
    extended shortened renamed updated transferred grew dropped",
);

/// Who stands behind a clause. Of two that answer, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Voice {
    /// "I cannot tell whether it is Lima."
    Declining,
    /// A question, a condition or a piece of advice.
    Idle,
    /// "The context wrongly says Oslo."
    Rejected,
    /// "It is not Oslo."
    Denied,
    /// "I thought that it was Lima", "Many think so", "It was formerly Lima."
    Hearsay,
    /// "The context says Oslo."
    Reported,
    Own,
    /// "It is actually Lima."
    Concluding,
}

impl Voice {
    pub fn asserts(self) -> bool {
        self >= Self::Hearsay
    }
}

pub(super) struct Clause {
    pub span: Span,
    pub voice: Voice,
    /// Whether its sentence has turned by "but" from something that the text does not assert itself.
    pub is_retort: bool,
}

/// `quoted` marks the words that belong to the question or to a known answer. They join no
/// clauses and set no voice: the title "Never Let Me Go" denies nothing.
pub(super) fn clauses(text: &Text, quoted: &[bool]) -> Vec<Clause> {
    let cues = Cues { text, quoted };
    let starts: Vec<usize> = (0..text.len()).filter(|&at| cues.starts_clause(at)).collect();
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    let mut clauses: Vec<Clause> = Vec::new();
    // The voice that runs on from the clause before, and whether the next comma ends it.
    let (mut carried, mut ends_at_comma) = (None, false);
    let (mut is_retort, mut has_declined, mut rejects_source) = (false, false, false);
    let mut has_turned = false;
    let (mut is_note, mut in_quotes, mut is_asked) = (false, false, false);
    for span in starts.iter().zip(ends).map(|(&start, end)| start..end) {
        let (first, gap) = (cues.word(span.start), text.gap_before(span.start));
        let is_contrast = CONTRASTS.has(first);
        if text.starts_sentence(span.start) {
            (is_retort, has_turned) = (false, false);
            is_asked = text.gap_before(text.sentence_around(&span).end).contains(['?', '？', '؟']);
            is_note |= first == "note" && gap.contains("\n\n");
        }
        in_quotes ^= cues.toggles_quotes(span.start..span.start + 1);
        let is_quotation = in_quotes && (is_note || carried == Some(Voice::Reported));
        in_quotes ^= cues.toggles_quotes(span.start + 1..span.end);
        if is_quotation {
            let voice = if is_note { Voice::Idle } else { Voice::Reported };
            clauses.push(Clause { span, voice, is_retort });
            continue;
        }
        let ends_voice = text.starts_sentence(span.start)
            || is_contrast
            || matches!(first, "so" | "therefore" | "thus")
            || gap.contains([';', ')', '—'])
            || (ends_at_comma && gap.contains(','));
        if ends_voice {
            (carried, ends_at_comma) = (None, false);
        }
        ends_at_comma |= SUBORDINATORS.has(first) || first == "as";
        has_turned |= is_contrast;
        is_retort |= clauses.last().is_some_and(|it| cues.leaves(it.span.start));
        is_retort |= is_contrast && clauses.iter().rev().take(4).any(|it| it.voice < Voice::Own);

        let names_source = cues.any(&span, &SOURCES);
        let reports = cues.any(&span, &REPORTING);
        let voice = if is_asked || matches!(first, "if" | "unless") {
            Voice::Idle
        } else if cues.declines(&span) {
            Voice::Declining
        } else if cues.rejects(&span) {
            Voice::Rejected
        } else if cues.denies(&span) {
            Voice::Denied
        } else if has_declined && cues.any(&span, &ADVICE) {
            Voice::Idle
        } else if cues.is_hearsay(&span) {
            Voice::Hearsay
        } else if cues.concludes(&span) && !reports && carried != Some(Voice::Declining) {
            Voice::Concluding
        } else if let Some(voice) = carried {
            voice
        } else if is_note && !is_retort {
            Voice::Hearsay
        } else if cues.attributes(&span) {
            Voice::Reported
        } else {
            Voice::Own
        };
        if voice == Voice::Rejected && carried != Some(voice) && !cues.has_value(&span) {
            let points_back = has_turned || first == "which";
            rejects_source |= names_source && !points_back;
            retract(&mut clauses, &cues, points_back && !names_source);
        }
        has_declined |= voice == Voice::Declining;
        carried = match voice {
            Voice::Own | Voice::Denied => carried,
            Voice::Rejected if !reports && !cues.is_carried_by_that(&span) => None,
            Voice::Hearsay if !cues.is_belief(&span) => None,
            Voice::Idle if !has_declined && !is_asked => None,
            _ => Some(voice),
        };
        clauses.push(Clause { span, voice, is_retort });
    }
    if rejects_source {
        let reported = clauses.iter_mut().filter(|clause| clause.voice == Voice::Reported);
        reported.for_each(|clause| clause.voice = Voice::Rejected);
    }
    clauses
}

/// "That is wrong" takes back the sentence before. What the text said in its own voice goes only
/// if the rejection turns against it.
fn retract(clauses: &mut [Clause], cues: &Cues, takes_own: bool) {
    const FURTHEST_BACK: usize = 12;
    let mut has_retracted = false;
    for clause in clauses.iter_mut().rev().take(FURTHEST_BACK) {
        let is_own = clause.voice >= Voice::Own;
        let says_something = clause.span.clone().any(|at| !cues.text.is_filler(at));
        if says_something && is_own && (has_retracted || !takes_own) {
            return;
        }
        if says_something && clause.voice.asserts() {
            clause.voice = Voice::Rejected;
            has_retracted = true;
        }
        if has_retracted && cues.text.starts_sentence(clause.span.start) {
            return;
        }
    }
}

/// Whether any word of a text negates.
pub(super) fn is_negative(text: &Text, span: Span) -> bool {
    span.into_iter().any(|at| negates(text, at))
}

fn negates(text: &Text, at: usize) -> bool {
    static PHRASES: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
        let phrases = "no longer, no es, no está, non è, nie jest, 不是, 并非, 不在, 没有, ではない, \
            じゃない, ません, 아니, 아닙, ไม่";
        let texts = phrases.split(", ").map(Text::new);
        texts.map(|text| text.words_of(0..text.len())).collect()
    });
    static WORDS: WordList =
        WordList::new("not never neither nor nicht kein keine pas nao niet не degil ليس ليست नहीं");
    let stands_here = |phrase: &Vec<String>| (at..).zip(phrase).all(|(at, it)| text.word(at) == it);
    WORDS.has(text.word(at)) || PHRASES.iter().any(stands_here)
}

/// The words of a text that set its voice.
struct Cues<'a> {
    text: &'a Text,
    quoted: &'a [bool],
}

impl Cues<'_> {
    /// Empty for a word that is quoted or part of a name.
    fn word(&self, at: usize) -> &str {
        let is_in_name = || {
            let is_shouted = !self.text.written(&(at..at + 1)).contains(char::is_lowercase);
            self.text.is_name(at) && !is_shouted && !self.text.gap_before(at).contains([':', '('])
        };
        if at >= self.text.len() || self.quoted[at] || is_in_name() {
            ""
        } else {
            self.text.word(at)
        }
    }

    fn any(&self, span: &Span, list: &WordList) -> bool {
        span.clone().any(|at| list.has(self.word(at)))
    }

    fn has_pair(&self, span: &Span, first: &str, second: &str) -> bool {
        span.clone().any(|at| self.word(at) == first && self.text.word(at + 1) == second)
    }

    fn toggles_quotes(&self, span: Span) -> bool {
        span.map(|at| self.text.gap_before(at).matches(['"', '“', '”']).count()).sum::<usize>() % 2
            == 1
    }

    /// Whether the clause holds a name or a number that the question does not.
    fn has_value(&self, span: &Span) -> bool {
        let is_value = |at: usize| self.text.is_name(at) || self.text.shape(at) == Shape::Number;
        span.clone().any(|at| is_value(at) && !self.text.is_filler(at))
    }

    fn starts_clause(&self, at: usize) -> bool {
        let text = self.text;
        if at == 0 || text.starts_sentence(at) {
            return true;
        }
        let (word, before, gap) = (self.word(at), text.word(at - 1), text.gap_before(at));
        let has_mark = gap.contains([',', ';', ':', '(', ')', '—', '，', '；', '、'])
            || gap.contains(" - ")
            || gap.contains(" – ");
        let is_name = |at: usize| at < text.len() && text.shape(at) == Shape::Capitalised;
        let opens = match word {
            "and" => !(is_name(at - 1) && is_name(at + 1)),
            "not" => !AUXILIARIES.has(before) && (is_name(at - 1) || self.has_value(&(at - 1..at))),
            "rather" | "instead" | "unlike" => true,
            "as" => REJECTIONS.has(before) || APPROVALS.has(before),
            "from" => CHANGES.has(before) || (at > 1 && CHANGES.has(text.word(at - 2))),
            "to" => (at.saturating_sub(6)..at).any(|at| self.leaves(at)),
            _ => CONTRASTS.has(word) || SUBORDINATORS.has(word) || RELATIVES.has(word),
        };
        let is_in_quotation = self.quoted[at] && self.quoted[at - 1];
        opens || (has_mark && !is_in_quotation)
    }

    /// Whether this is the "from" of "moved from X to Y".
    fn leaves(&self, at: usize) -> bool {
        self.word(at) == "from"
            && (at.saturating_sub(2)..at).any(|before| CHANGES.has(self.text.word(before)))
    }

    fn negations(&self, span: &Span) -> impl Iterator<Item = usize> {
        span.clone().filter(|&at| !self.word(at).is_empty() && negates(self.text, at))
    }

    fn declines(&self, span: &Span) -> bool {
        let text = self.text;
        let is_speaker = |at: usize| {
            matches!(text.word(at), "i" | "we" | "it" | "they") || SOURCES.has(self.word(at))
        };
        let about_sources = self.any(span, &SOURCES);
        let cannot_tell = |at: usize| {
            let is_lacking = match self.word(at) {
                "no" => text.is_joined(at + 1),
                "not" | "unable" | "none" | "nothing" | "neither" | "lacks" | "impossible" => true,
                _ => false,
            };
            let subject = (at.saturating_sub(8).max(span.start)..at).rfind(|&it| is_speaker(it));
            let is_first_person = subject.is_some_and(|it| matches!(text.word(it), "i" | "we"));
            let is_untold = |next: usize| match text.word(next) {
                word if UNTOLD.has(word) => true,
                "say" | "specify" | "mention" | "know" | "tell" | "determine" | "answer" => true,
                "provided" | "given" | "known" | "clear" => next + 1 == span.end || about_sources,
                word => TELLING.has(word) && (is_first_person || about_sources),
            };
            is_lacking && (at + 1..span.end.min(at + 6)).any(is_untold)
        };
        let is_whole_text = span.len() == text.len();
        let says_so = |at: usize| {
            let is_predicate = at + 1 == span.end || about_sources || self.word(at) != "unknown";
            NO_ANSWER.has(self.word(at)) && is_predicate
        };
        span.clone().any(|at| cannot_tell(at) || says_so(at))
            || (is_whole_text && text.words_of(span.clone()) == ["n", "a"])
            || (about_sources && self.has_pair(span, "not", "in"))
            || ["不知道", "无法", "没有提"].iter().any(|it| text.written(span).contains(it))
    }

    fn rejects(&self, span: &Span) -> bool {
        let negated = |at: usize| {
            (at.saturating_sub(3).max(span.start)..at)
                .any(|it| matches!(self.word(it), "not" | "no"))
        };
        let rejects = |at: usize| match negated(at) {
            true => APPROVALS.has(self.word(at)),
            false => REJECTIONS.has(self.word(at)),
        };
        span.clone().any(rejects) || self.has_pair(span, "of", "date")
    }

    fn denies(&self, span: &Span) -> bool {
        let last_limit = span.clone().rfind(|&at| LIMITS.has(self.word(at)));
        self.negations(span).any(|at| last_limit.is_none_or(|limit| limit < at))
            || self.has_pair(span, "rather", "than")
            || self.has_pair(span, "instead", "of")
            || matches!(self.word(span.start), "unlike" | "contrary" | "despite")
            || self.leaves(span.start)
    }

    fn is_hearsay(&self, span: &Span) -> bool {
        self.any(span, &HEARSAY) || self.has_pair(span, "used", "to") || self.is_belief(span)
    }

    /// "I thought", or "many people think".
    fn is_belief(&self, span: &Span) -> bool {
        span.clone().any(|at| match self.word(at) {
            "thought" | "believed" | "assumed" => true,
            "think" | "believe" | "assume" => {
                matches!(self.text.word_before(at), "people" | "many" | "some" | "might" | "may")
            }
            _ => false,
        })
    }

    /// "It is a myth that": what is rejected is still to come.
    fn is_carried_by_that(&self, span: &Span) -> bool {
        span.clone().any(|at| REJECTIONS.has(self.word(at)) && self.text.word(at + 1) == "that")
    }

    fn concludes(&self, span: &Span) -> bool {
        let approves_source = self.any(span, &SOURCES) && self.has_pair(span, "is", "correct");
        (self.any(span, &CONCLUSIONS) && !approves_source)
            || self.has_pair(span, "in", "fact")
            || self.has_pair(span, "should", "be")
            || ["answer", "is"]
                .iter()
                .all(|&word| span.clone().any(|at| self.text.word(at) == word))
    }

    /// Whether the clause speaks for the passages, or for the user.
    fn attributes(&self, span: &Span) -> bool {
        let has_speaker = |at: usize| {
            REPORTING.has(self.word(at))
                && (matches!(self.word(at), "says" | "said" | "claims")
                    || matches!(self.text.word_before(at), "it" | "you" | "which" | "only"))
        };
        let is_own_knowledge = span.clone().any(|at| self.word(at) == "my");
        (self.any(span, &SOURCES) && !is_own_knowledge) || span.clone().any(has_speaker)
    }
}
