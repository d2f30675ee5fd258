//! The queue of requests, and the loop that decodes all running ones a token at a time.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use kr1_engine::{End, Job, Model, Ticket, Token};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::response::Refusal;
use crate::data::Passage;
use crate::grade::{Generation, TokenLogProb, calibration};
use crate::model::{Chat, ChatModel, Spelling};
use crate::search::rollouts::Searching;
use crate::{Error, Result};

/// What a request hears of its work. `Finished` or `Failed` is the last.
pub(super) enum Event {
    Started,
    Text { reply: usize, text: String },
    Finished(Vec<Draft>),
    Failed(Error),
}

/// A reply as the model wrote it.
pub(super) struct Draft {
    pub reply: Generation,
    pub ending: Ending,
    /// What its searches found.
    pub found: Vec<Passage>,
}

/// One reply to write.
pub(super) struct Choice {
    job: Job,
    is_streamed: bool,
    ticket: Option<Ticket>,
    transcript: Transcript,
    log_probs: Vec<f32>,
}

impl Choice {
    pub fn new(job: Job, stops: Arc<[String]>, is_streamed: bool) -> Self {
        let transcript = Transcript::new(stops);
        Self { job, is_streamed, ticket: None, transcript, log_probs: Vec::new() }
    }

    fn is_open(&self) -> bool {
        self.transcript.ending.is_none()
    }

    fn draft(self) -> Option<Draft> {
        let Self { transcript: Transcript { text, pieces, ending, .. }, log_probs, .. } = self;
        let token =
            |(token, &log_prob): (_, &f32)| TokenLogProb { token, logprob: log_prob.into() };
        let reply = Generation {
            log_prob: Some(calibration::total(&log_probs)),
            tokens: pieces.into_iter().zip(&log_probs).map(token).collect(),
            ..Generation::new(text, ending? == Ending::EndToken)
        };
        Some(Draft { reply, ending: ending?, found: Vec::new() })
    }
}

/// A request's right to be waiting or running.
pub(super) type Permit = OwnedSemaphorePermit;

struct QueuedRequest {
    replies: Vec<Choice>,
    /// Unbounded, so that a slow client never holds up the batch; the replies' length bounds it.
    events: UnboundedSender<Event>,
    failure: Option<Error>,
    place: Permit,
}

/// Bounds and counts the requests that are running or waiting.
pub(super) struct Places {
    free: Arc<Semaphore>,
    size: usize,
}

impl Places {
    pub fn new(size: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(size)), size }
    }

    pub fn reserve(&self) -> std::result::Result<Permit, Refusal> {
        Arc::clone(&self.free).try_acquire_owned().map_err(|_| Refusal::queue_is_full())
    }

    pub fn taken(&self) -> usize {
        self.size - self.free.available_permits()
    }
}

pub(super) struct Queue {
    orders: mpsc::Sender<QueuedRequest>,
    running: Arc<AtomicUsize>,
}

impl Queue {
    /// `batch` requests are decoded together.
    pub fn open(model: ChatModel, searching: Option<Searching>, batch: usize) -> (Self, Decoder) {
        let (orders, arrivals) = mpsc::channel();
        let queue = Self { orders, running: Arc::default() };
        let decoder = Decoder {
            engine: model.engine,
            chat: model.chat,
            positions: model.max_positions,
            searching,
            batch,
            arrivals,
            waiting: VecDeque::new(),
            running: Vec::new(),
            running_count: Arc::clone(&queue.running),
        };
        (queue, decoder)
    }

    /// Dropping the result cancels the work.
    pub fn submit(&self, replies: Vec<Choice>, place: Permit) -> UnboundedReceiver<Event> {
        let (events, heard) = unbounded_channel();
        // If the decoder is gone, the request finds its events at an end.
        let _ = self.orders.send(QueuedRequest { replies, events, failure: None, place });
        heard
    }

    pub fn running(&self) -> usize {
        self.running.load(Ordering::Relaxed)
    }
}

pub(super) struct Decoder {
    engine: Model,
    chat: Chat,
    positions: usize,
    searching: Option<Searching>,
    batch: usize,
    arrivals: mpsc::Receiver<QueuedRequest>,
    waiting: VecDeque<QueuedRequest>,
    running: Vec<QueuedRequest>,
    running_count: Arc<AtomicUsize>,
}

impl Decoder {
    /// Returns when the queue is dropped and no work is left.
    pub fn run(mut self) {
        loop {
            if self.running.is_empty() && self.waiting.is_empty() {
                let Ok(order) = self.arrivals.recv() else { return };
                self.waiting.push_back(order);
            }
            self.waiting.extend(self.arrivals.try_iter());
            self.waiting.retain(|order| !order.events.is_closed());
            if self.searching.is_some() {
                self.search_for_next();
                continue;
            }
            self.admit();
            self.running_count.store(self.running.len(), Ordering::Relaxed);
            self.step();
            self.retire();
            debug_assert!(!self.running.is_empty() || self.engine.open_jobs() == 0);
        }
    }

    /// A run that searches takes turns with its index, so its requests are answered one at a time.
    fn search_for_next(&mut self) {
        let (Some(order), Some(searching)) = (self.waiting.pop_front(), &self.searching) else {
            return;
        };
        self.running_count.store(1, Ordering::Relaxed);
        let _ = order.events.send(Event::Started);
        let draft = |choice: &Choice| {
            let (mut reply, found) =
                searching.answer(&mut self.engine, &self.chat, self.positions, &choice.job)?;
            let mut ending = if reply.ended { Ending::EndToken } else { Ending::Length };
            if let Some(at) =
                choice.transcript.stops.iter().filter_map(|it| reply.text.find(it)).min()
            {
                reply.text.truncate(at);
                ending = Ending::StopString;
            }
            Ok(Draft { reply, ending, found })
        };
        let drafts = order.replies.iter().map(draft).collect::<Result<_>>();
        self.running_count.store(0, Ordering::Relaxed);
        drop(order.place);
        let _ = order.events.send(drafts.map_or_else(Event::Failed, Event::Finished));
    }

    /// Begins replies in the order of their arrival, until the batch or the engine's memory is full.
    fn admit(&mut self) {
        for at in 0..self.batch {
            if at == self.running.len() {
                let Some(order) = self.waiting.pop_front() else { return };
                self.running.push(order);
            }
            let order = &mut self.running[at];
            let unbegun = order.replies.iter_mut().enumerate();
            for (index, reply) in unbegun.filter(|(_, reply)| reply.ticket.is_none()) {
                match self.engine.begin(reply.job.clone()) {
                    Ok(None) => return,
                    Ok(ticket) => reply.ticket = ticket,
                    Err(cause) => {
                        order.failure = Some(cause.into());
                        break;
                    }
                }
                if index == 0 {
                    let _ = order.events.send(Event::Started);
                }
            }
        }
    }

    fn step(&mut self) {
        match self.engine.advance() {
            Ok(tokens) => {
                for token in tokens {
                    self.deliver(&token);
                }
            }
            Err(cause) => {
                for order in &mut self.running {
                    order.failure = Some(Error::Failed(cause.to_string()));
                }
            }
        }
    }

    fn deliver(&mut self, token: &Token) {
        for order in &mut self.running {
            let is_its = |reply: &Choice| reply.is_open() && reply.ticket == Some(token.ticket);
            let Some(index) = order.replies.iter().position(is_its) else { continue };
            let reply = &mut order.replies[index];
            reply.log_probs.push(token.log_prob);
            match reply.transcript.push(&self.chat, token.id, token.end) {
                Ok(text) if reply.is_streamed && !text.is_empty() => {
                    let _ = order.events.send(Event::Text { reply: index, text: text.to_owned() });
                }
                Ok(_) => {}
                Err(failure) => order.failure = Some(failure),
            }
            if !reply.is_open() && token.end.is_none() {
                self.engine.cancel(token.ticket);
            }
            return;
        }
    }

    /// Lets go of the requests that finished, failed or lost their client.
    fn retire(&mut self) {
        let is_over = |order: &mut QueuedRequest| {
            order.failure.is_some()
                || order.events.is_closed()
                || !order.replies.iter().any(Choice::is_open)
        };
        let over: Vec<QueuedRequest> = self.running.extract_if(.., is_over).collect();
        self.running_count.store(self.running.len(), Ordering::Relaxed);
        for QueuedRequest { replies, events, failure, place } in over {
            for ticket in replies.iter().filter(|it| it.is_open()).filter_map(|it| it.ticket) {
                self.engine.cancel(ticket);
            }
            // First, so that a client that asks again at once finds its place free.
            drop(place);
            if let Some(failure) = failure {
                let _ = events.send(Event::Failed(failure));
            } else if let Some(drafts) = replies.into_iter().map(Choice::draft).collect() {
                let _ = events.send(Event::Finished(drafts));
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    EndToken,
    Length,
    StopString,
}

/// A reply's text as it grows, given out only once no stop string can claim it.
#[derive(Default)]
struct Transcript {
    stops: Arc<[String]>,
    spelling: Spelling,
    text: String,
    /// What each token added to it.
    pieces: Vec<String>,
    /// How much of `text` was given out.
    given: usize,
    ending: Option<Ending>,
}

impl Transcript {
    /// No stop string may be empty.
    fn new(stops: Arc<[String]>) -> Self {
        Self { stops, ..Self::default() }
    }

    /// Takes the next token, and returns the text that can now be sent.
    fn push(&mut self, chat: &Chat, token: u32, end: Option<End>) -> Result<&str> {
        self.ending =
            end.map(|end| if end == End::Stop { Ending::EndToken } else { Ending::Length });
        let before = self.text.len();
        if self.ending != Some(Ending::EndToken) {
            self.text += &chat.spell(&mut self.spelling, Some(token))?;
        }
        if self.ending.is_some() {
            self.text += &chat.spell(&mut self.spelling, None)?;
        }
        self.pieces.push(self.text[before..].to_owned());
        // A model's first word usually comes with the space before it.
        if self.given == 0 {
            self.text = self.text.trim_start().to_owned();
        }
        let start = self.given;
        if let Some(at) = self.stops.iter().filter_map(|it| self.text[start..].find(it)).min() {
            self.text.truncate(start + at);
            self.ending = Some(Ending::StopString);
        }
        let new = &self.text[start..];
        let may_begin_a_stop =
            |&at: &usize| self.stops.iter().any(|stop| stop.starts_with(&new[at..]));
        let held = new.char_indices().map(|(at, _)| at).find(may_begin_a_stop);
        let ready = &new[..held.filter(|_| self.ending.is_none()).unwrap_or(new.len())];
        self.given += ready.len();
        Ok(ready)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The pieces given out for a text. The fixture's tokenizer spells most characters byte by byte.
    fn pieces(chat: &Chat, text: &str, stops: &[&str]) -> (Vec<String>, Ending) {
        let mut transcript = Transcript::new(stops.iter().map(|it| it.to_string()).collect());
        let mut pieces = Vec::new();
        for token in chat.encode_reply(text).unwrap() {
            let end = chat.stop_tokens.contains(&token).then_some(End::Stop);
            pieces.push(transcript.push(chat, token, end).unwrap().to_owned());
            if transcript.ending.is_some() {
                break;
            }
        }
        assert_eq!(pieces.concat(), transcript.text);
        pieces.retain(|piece| !piece.is_empty());
        (pieces, transcript.ending.unwrap())
    }

    #[test]
    fn characters_come_whole_and_text_waits_only_while_it_may_be_a_stop() {
        let chat = Chat::fixture("chatml");
        assert_eq!(pieces(&chat, "é日🙂", &[]).0, ["é", "日", "🙂"]);
        assert_eq!(pieces(&chat, "xyxq", &["yz", "q!"]).0, ["x", "yx", "q"]);
        assert_eq!(pieces(&chat, "xyzq", &["yz"]), (vec!["x".to_owned()], Ending::StopString));
    }

    #[test]
    fn a_reply_never_begins_with_white_space() {
        let chat = Chat::fixture("chatml");
        assert_eq!(pieces(&chat, " \n x y", &[]).0.concat(), "x y");
        assert_eq!(pieces(&chat, "\nx\ny", &["\n"]).0.concat(), "x");
    }

    #[test]
    fn a_reply_that_is_cut_inside_a_character_ends_as_its_whole_decoding_does() {
        let chat = Chat::fixture("chatml");
        let ids = chat.encode_reply("日").unwrap();
        let mut transcript = Transcript::default();
        assert_eq!(transcript.push(&chat, ids[0], None).unwrap(), "");
        let last = transcript.push(&chat, ids[1], Some(End::Length)).unwrap();
        assert_eq!(last, chat.decode(&ids[..2]).unwrap());
    }

    #[test]
    fn the_text_is_all_that_comes_before_the_stop_string() {
        let chat = Chat::fixture("chatml");
        let text = |most| prop::collection::vec(prop::sample::select(vec!["x", "é", "日"]), most);
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        proptest!(config, |(text in text(0..12), stop in text(1..4))| {
            let (text, stop) = (text.concat(), stop.concat());
            let given = pieces(&chat, &text, &[&stop]).0.concat();
            prop_assert_eq!(Some(given.as_str()), text.split(&stop).next());
        });
    }
}
