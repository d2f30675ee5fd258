//! Tells an answer from one item of a list of guesses.

use super::text::{Cover, Shape, Span, Text, is_one_of};

const OR_WORDS: &str = "or oder ou o или या 或 أو maybe perhaps possibly";
const AND_WORDS: &str = "and und et y и और 和";
/// An item with more terms than this is prose.
const LONGEST_ITEM: usize = 4;

/// A stretch of a reply between two separators.
struct Item {
    span: Span,
    /// How it is joined to the item before.
    link: Link,
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Or,
    And,
    Punctuation,
}

/// Whether `mention` is offered beside other answers: "Lima or Oslo", "Lima, Oslo and Rome". The
/// address "Lima, Peru" is no such list, and nor is a list of true answers.
pub(super) fn is_listed(reply: &Text, question: &Text, mention: &Span, true_ones: &Cover) -> bool {
    let shape = reply.shape(mention.start);
    let items = items(reply, mention, true_ones);
    let Some(own) = items.iter().position(|item| item.span.contains(&mention.start)) else {
        return false;
    };
    let is_alike = |at: usize| reply.shape(at) == shape && !reply.is_filler(at);
    let is_bare = |item: &Item| {
        item.span.len() <= LONGEST_ITEM.max(mention.len())
            && item.span.clone().filter(|&at| !is_article(reply, at)).all(is_alike)
    };
    let is_other = |at: usize| {
        is_alike(at) && !question.has(reply.term(at)) && !true_ones.holds(&(at..at + 1))
    };
    let first_word = |item: &Item| item.span.clone().find(|&at| !is_article(reply, at));

    // The list runs on through bare items. Its first and its last may stand inside a sentence.
    let mut links = Vec::new();
    let mut is_whole_reply = is_bare(&items[own]);
    if items[own].span.end == mention.end {
        for item in &items[own + 1..] {
            let ends_in_prose = !is_bare(item);
            let is_guess = first_word(item).is_some_and(is_other);
            if is_guess
                && (!ends_in_prose || (item.link != Link::Punctuation && shape != Shape::Plain))
            {
                links.push(item.link);
            }
            if ends_in_prose {
                is_whole_reply = false;
                break;
            }
        }
    }
    if first_word(&items[own]) >= Some(mention.start) {
        for at in (0..own).rev() {
            let link = items[at + 1].link;
            let starts_in_prose = !is_bare(&items[at]);
            let is_new_sentence =
                link == Link::Punctuation && reply.starts_sentence(items[at + 1].span.start);
            if is_other(items[at].span.end - 1) && !(starts_in_prose && is_new_sentence) {
                links.push(link);
            }
            if starts_in_prose {
                is_whole_reply = false;
                break;
            }
        }
    }
    let unseparated = items[own].span.clone().filter(|&at| is_other(at)).count();
    let is_run_of_names =
        shape != Shape::Plain && unseparated >= 3 && items[own].span.clone().all(is_alike);
    links.contains(&Link::Or)
        || links.len() >= 3
        || (links.len() == 2 && (links.contains(&Link::And) || is_whole_reply))
        || is_run_of_names
}

fn is_article(reply: &Text, at: usize) -> bool {
    is_one_of("the a an", reply.term(at)) && reply.is_filler(at)
}

/// Separators inside a true answer, as in "Trinidad and Tobago", part nothing.
fn items(reply: &Text, mention: &Span, true_ones: &Cover) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    let mut link = Some(Link::Punctuation);
    for at in 0..reply.len() {
        let (gap, term) = (reply.gap_before(at), reply.term(at));
        let is_in_answer = true_ones.holds(&(at..at + 1));
        let is_mid_answer = at > 0 && true_ones.holds(&(at - 1..at + 1));
        if !is_mid_answer && gap.contains('/') {
            link = Some(Link::Or);
        } else if !is_mid_answer
            && (gap.contains([',', ';', ':', '，', '、']) || reply.starts_sentence(at))
        {
            link = link.or(Some(Link::Punctuation));
        }
        let numbers_a_line = reply.shape(mention.start) != Shape::Number
            && term.parse::<u8>().is_ok()
            && reply.gap_before(at + 1).starts_with(['.', ')']);
        if !is_in_answer && is_one_of(OR_WORDS, term) {
            link = Some(Link::Or);
        } else if !is_in_answer && is_one_of(AND_WORDS, term) {
            link = Some(Link::And);
        } else if numbers_a_line {
            link = link.or(Some(Link::Punctuation));
        } else if let Some(link) = link.take() {
            items.push(Item { span: at..at + 1, link });
        } else if let Some(item) = items.last_mut() {
            item.span.end = at + 1;
        }
    }
    items
}
