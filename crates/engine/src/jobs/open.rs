//! The jobs that are open between calls: which may join, and the memory for their rows.

use super::{Batch, Job, Ticket, Token};
use crate::backend::Backend;
use crate::decoder::Decoder;
use crate::pass::{Pass, Workspace};
use crate::{Policy, Result};

/// Rows of prompts read in a step: enough for products at full speed, and no longer a wait for the
/// answers under way than that needs.
const READING_ROWS: usize = 256;
/// The least room left to grow into. Until it is used up, ended jobs' rows serve later prompts.
const SPARE_ROWS: usize = 1024;

/// The jobs of one policy.
struct Queue<B: Backend> {
    batch: Batch,
    /// `None` while it holds no memory.
    pass: Option<Pass<B>>,
}

impl<B: Backend> Default for Queue<B> {
    fn default() -> Self {
        Self { batch: Batch::default(), pass: None }
    }
}

pub(crate) struct OpenJobs<B: Backend> {
    /// By [`Policy`].
    queues: [Queue<B>; 2],
    /// The rows that both may hold together.
    limit: usize,
    issued: u64,
}

impl<B: Backend> OpenJobs<B> {
    pub fn new(limit: usize) -> Self {
        Self { queues: Default::default(), limit, issued: 0 }
    }

    pub fn len(&self) -> usize {
        self.queues.iter().map(|queue| queue.batch.len()).sum()
    }

    /// The rows that have memory.
    pub fn capacity(&self) -> usize {
        self.queues.iter().flat_map(|queue| &queue.pass).map(Pass::capacity).sum()
    }

    fn promised(&self) -> usize {
        self.queues.iter().map(|queue| queue.batch.rows()).sum()
    }

    /// Jobs share half of the memory. The rest makes pruning rare.
    pub fn has_room_for(&self, job: &Job) -> bool {
        self.len() == 0 || self.promised() + job.rows() <= self.limit / 2
    }

    pub fn begin(&mut self, job: Job) -> Ticket {
        let ticket = Ticket(self.issued);
        self.issued += 1;
        self.queues[job.policy as usize].batch.add(ticket, job);
        ticket
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.queues.iter_mut().for_each(|queue| queue.batch.remove(ticket));
        self.rest();
    }

    /// Drops a policy's jobs, and all that was computed with its weights.
    pub fn close(&mut self, policy: Policy) {
        self.queues[policy as usize] = Queue::default();
    }

    pub fn close_all(&mut self) {
        self.queues = Default::default();
    }

    /// One step for all jobs, given the decoders by [`Policy`]. A failure closes every job.
    pub fn advance(
        &mut self,
        workspace: &mut Workspace<B>,
        decoders: [Option<&Decoder<B>>; 2],
    ) -> Result<Vec<Token>> {
        let tokens = self.step(workspace, decoders).inspect_err(|_| self.close_all())?;
        self.rest();
        Ok(tokens)
    }

    fn step(
        &mut self,
        workspace: &mut Workspace<B>,
        decoders: [Option<&Decoder<B>>; 2],
    ) -> Result<Vec<Token>> {
        let mut overflows = false;
        for Queue { batch, pass } in self.queues.iter_mut().filter(|it| it.batch.len() > 0) {
            let pass = match pass {
                Some(pass) => pass,
                None => pass.insert(Pass::new(&*workspace.backend, &workspace.config)?),
            };
            batch.read(&mut pass.tree, READING_ROWS);
            overflows |= pass.tree.len() > pass.capacity();
        }
        if overflows {
            self.make_room(workspace)?;
        }
        let mut tokens = Vec::new();
        for (Queue { batch, pass }, decoder) in self.queues.iter_mut().zip(decoders) {
            if let (Some(pass), Some(decoder)) = (pass, decoder) {
                tokens.extend(batch.step(workspace, decoder, pass)?);
            }
        }
        tokens.sort_unstable_by_key(|token| token.ticket);
        Ok(tokens)
    }

    /// Drops the rows of ended jobs, and leaves the others room to double, as the limit allows.
    fn make_room(&mut self, workspace: &Workspace<B>) -> Result<()> {
        let mut pruned = Vec::new();
        for Queue { batch, pass } in &mut self.queues {
            pruned.extend(pass.as_mut().map(|pass| (batch.prune(&mut pass.tree), pass)));
        }
        let used: usize = pruned.iter().map(|(kept, _)| kept.len()).sum();
        let share = (self.limit - used) / pruned.len();
        let capacity = |rows: usize| rows + rows.max(SPARE_ROWS).min(share);
        // One that shrinks goes first, so that the two stay within the limit throughout.
        pruned.sort_by_key(|(kept, pass)| capacity(kept.len()) > pass.capacity());
        (pruned.into_iter()).try_for_each(|(kept, pass)| {
            pass.follow_pruning(workspace, &kept, capacity(kept.len()))
        })
    }

    /// Gives back what a burst of work took, once it is over.
    fn rest(&mut self) {
        for Queue { batch, pass } in &mut self.queues {
            pass.take_if(|pass| batch.len() == 0 && pass.capacity() > 2 * SPARE_ROWS);
        }
    }
}
