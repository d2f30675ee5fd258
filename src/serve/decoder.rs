//! The queue of requests, and the loop that decodes all running ones a token at a time.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use kr1_engine::{Job, Model, Policy, Ticket, Token};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;
use super::transcript::Transcript;
use crate::Error;
use crate::answer::Draft;
use crate::model::Chat;

/// What a request hears of its work. `Finished` or `Failed` is the last.
pub(super) enum Event {
    Started,
    Text { reply: usize, text: String },
    Finished(Vec<Draft>),
    Failed(Error),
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
        let Self { job, transcript, log_probs, .. } = self;
        let is_trained_greedy = job.policy == Policy::Current && job.sampling.temperature == 0.0;
        let ending = transcript.ending?;
        Some(Draft { text: transcript.text, log_probs, ending, is_trained_greedy })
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

pub(super) struct Queue {
    orders: mpsc::Sender<QueuedRequest>,
    places: Arc<Semaphore>,
    size: usize,
    running: Arc<AtomicUsize>,
}

impl Queue {
    pub fn open(engine: Model, chat: Chat, limits: Limits) -> (Self, Decoder) {
        let (orders, arrivals) = mpsc::channel();
        let size = limits.batch + limits.queue;
        let places = Arc::new(Semaphore::new(size));
        let queue = Self { orders, places, size, running: Arc::default() };
        let decoder = Decoder {
            engine,
            chat,
            batch: limits.batch,
            arrivals,
            waiting: VecDeque::new(),
            running: Vec::new(),
            running_count: Arc::clone(&queue.running),
        };
        (queue, decoder)
    }

    /// `None` when the queue is full.
    pub fn reserve(&self) -> Option<Permit> {
        Arc::clone(&self.places).try_acquire_owned().ok()
    }

    /// Dropping the result cancels the work.
    pub fn submit(&self, replies: Vec<Choice>, place: Permit) -> UnboundedReceiver<Event> {
        let (events, heard) = unbounded_channel();
        // If the decoder is gone, the request finds its events at an end.
        let _ = self.orders.send(QueuedRequest { replies, events, failure: None, place });
        heard
    }

    /// How many requests are running, and how many waiting.
    pub fn load(&self) -> (usize, usize) {
        let running = self.running.load(Ordering::Relaxed);
        (running, (self.size - self.places.available_permits()).saturating_sub(running))
    }
}

pub(super) struct Decoder {
    engine: Model,
    chat: Chat,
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
            self.admit();
            self.running_count.store(self.running.len(), Ordering::Relaxed);
            self.step();
            self.retire();
            debug_assert!(!self.running.is_empty() || self.engine.open_jobs() == 0);
        }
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
