//! The jobs that are open between calls: which may join, and the memory for their nodes.

use super::batch::Batch;
use super::pass::Pass;
use super::workspace::Workspace;
use crate::backend::Backend;
use crate::decoder::Decoder;
use crate::{Job, Policy, Result, Ticket, Token};

/// The least capacity left to grow into. Until it is used up, the nodes of ended jobs stay, and
/// later prompts can share them.
const SPARE_NODES: usize = 1024;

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
    /// The nodes that both may hold together.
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

    /// The nodes that have memory.
    pub fn allocated_nodes(&self) -> usize {
        self.queues.iter().flat_map(|queue| &queue.pass).map(Pass::allocated_nodes).sum()
    }

    fn reserved_nodes(&self) -> usize {
        self.queues.iter().map(|queue| queue.batch.max_nodes()).sum()
    }

    /// Jobs share half of the memory. The other half holds the nodes of ended jobs, so that
    /// pruning is rare.
    pub fn has_capacity_for(&self, job: &Job) -> bool {
        self.len() == 0 || self.reserved_nodes() + job.max_nodes() <= self.limit / 2
    }

    pub fn begin(&mut self, job: Job) -> Ticket {
        let ticket = Ticket(self.issued);
        self.issued += 1;
        self.queues[job.policy as usize].batch.add(ticket, job);
        ticket
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.queues.iter_mut().for_each(|queue| queue.batch.remove(ticket));
        self.release_idle_memory();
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
        self.release_idle_memory();
        Ok(tokens)
    }

    fn step(
        &mut self,
        workspace: &mut Workspace<B>,
        decoders: [Option<&Decoder<B>>; 2],
    ) -> Result<Vec<Token>> {
        let (sizes, mut overflows) = (workspace.backend.sizes(), false);
        for Queue { batch, pass } in self.queues.iter_mut().filter(|it| it.batch.len() > 0) {
            let pass = match pass {
                Some(pass) => pass,
                None => pass.insert(Pass::new(&*workspace.backend, &workspace.config)?),
            };
            batch.read(&mut pass.tree, sizes.prefill_nodes, sizes);
            let needed = pass.tree.len() + batch.burst_nodes(&pass.tree, sizes);
            overflows |= needed > pass.allocated_nodes();
        }
        if overflows {
            self.prune_and_resize(workspace)?;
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

    /// Drops the nodes of ended jobs, and leaves the others space to double, as the limit allows.
    fn prune_and_resize(&mut self, workspace: &Workspace<B>) -> Result<()> {
        let mut pruned = Vec::new();
        for Queue { batch, pass } in &mut self.queues {
            if let Some(pass) = pass {
                let kept = batch.prune(&mut pass.tree);
                let needed = kept.len() + batch.burst_nodes(&pass.tree, workspace.backend.sizes());
                pruned.push((kept, needed, pass));
            }
        }
        let used: usize = pruned.iter().map(|(_, needed, _)| needed).sum();
        let share = (self.limit - used) / pruned.len();
        let capacity = |nodes: usize| nodes + nodes.max(SPARE_NODES).min(share);
        // One that shrinks goes first, so that the two stay within the limit throughout.
        pruned.sort_by_key(|(_, needed, pass)| capacity(*needed) > pass.allocated_nodes());
        for (kept, needed, pass) in pruned {
            pass.follow_pruning(workspace, &kept, capacity(needed))?;
        }
        Ok(())
    }

    /// Gives back what a burst of work took, once it is over.
    fn release_idle_memory(&mut self) {
        for Queue { batch, pass } in &mut self.queues {
            pass.take_if(|pass| batch.len() == 0 && pass.allocated_nodes() > 2 * SPARE_NODES);
        }
    }
}
