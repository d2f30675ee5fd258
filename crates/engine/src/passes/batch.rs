//! Answers that grow on one prefix tree, a token a step. Finished answers leave.

use super::burst;
use super::pass::Pass;
use super::running_job::RunningJob;
use super::workspace::Workspace;
use crate::backend::{Backend, Sizes};
use crate::decoder::{Decoder, NextToken};
use crate::types::{Target, Tree};
use crate::{Job, Result, Ticket, Token};

#[derive(Default)]
pub(crate) struct Batch {
    jobs: Vec<RunningJob>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// The most nodes that its jobs can come to hold.
    pub fn max_nodes(&self) -> usize {
        self.jobs.iter().map(|job| job.max_nodes).sum()
    }

    pub fn add(&mut self, ticket: Ticket, job: Job) {
        self.jobs.push(RunningJob::new(ticket, job));
    }

    pub fn remove(&mut self, ticket: Ticket) {
        self.jobs.retain(|job| job.ticket != ticket);
    }

    /// A contrast is mixed on the host, so it needs every token there.
    fn uses_bursts(&self, sizes: Sizes) -> bool {
        sizes.decodes_in_bursts && !self.jobs.iter().any(RunningJob::has_contrast)
    }

    /// Until all tokens of a burst are handed out, nothing is read or computed.
    fn has_waiting_tokens(&self) -> bool {
        self.jobs.iter().any(|job| !job.waiting.is_empty())
    }

    /// Adds each answer's last token to the tree, and at most `allowance` nodes of prompts.
    /// A burst adds each text's last token itself.
    pub fn read(&mut self, tree: &mut Tree, allowance: usize, sizes: Sizes) {
        if self.has_waiting_tokens() {
            return;
        }
        let held_back = usize::from(self.uses_bursts(sizes));
        // Jobs that share a prefix stay neighbours, so that attention finds their keys together.
        self.jobs.sort_by_key(|job| (job.unread(), job.paths[0].leaf));
        let answering = self.jobs.partition_point(|job| job.unread() <= 1);
        let (answering, reading) = self.jobs.split_at_mut(answering);
        answering.iter_mut().for_each(|job| job.read(tree, usize::MAX, held_back));
        // Half goes to the oldest and the rest to the shortest, so that neither waits for long.
        let start = tree.len();
        if let Some(oldest) = reading.iter_mut().min_by_key(|job| job.ticket) {
            oldest.read(tree, start + allowance / 2, held_back);
        }
        let limit = start.saturating_add(allowance);
        reading.iter_mut().for_each(|job| job.read(tree, limit, held_back));
    }

    /// The nodes that the next [`Batch::step`] will add to the tree.
    pub fn burst_nodes(&mut self, tree: &Tree, sizes: Sizes) -> usize {
        if self.has_waiting_tokens() || !self.uses_bursts(sizes) {
            return 0;
        }
        let jobs = burst::ready_jobs(&mut self.jobs, sizes);
        jobs.len() * burst::steps(&jobs, tree)
    }

    /// Drops the nodes that no job here descends from. Returns the old numbers of the others.
    pub fn prune(&mut self, tree: &mut Tree) -> Vec<u32> {
        let paths = self.jobs.iter_mut().flat_map(|job| &mut job.paths);
        tree.prune(paths.filter_map(|path| path.leaf.as_mut()).collect())
    }

    /// Computes what was read, and gives a token for each job that has read everything.
    pub fn step<B: Backend>(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        pass: &mut Pass<B>,
    ) -> Result<Vec<Token>> {
        if !self.has_waiting_tokens() {
            pass.advance(workspace, decoder)?;
            let sizes = workspace.backend.sizes();
            if self.uses_bursts(sizes) {
                burst::run(burst::ready_jobs(&mut self.jobs, sizes), workspace, decoder, pass)?;
            } else {
                self.sample_one(workspace, decoder, pass)?;
            }
        }
        let mut tokens: Vec<_> =
            self.jobs.iter_mut().filter_map(|job| job.waiting.pop_front()).collect();
        tokens.sort_unstable_by_key(|token| token.ticket);
        self.jobs.retain(|job| !job.has_ended || !job.waiting.is_empty());
        Ok(tokens)
    }

    fn sample_one<B: Backend>(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        pass: &mut Pass<B>,
    ) -> Result<()> {
        let mut ready: Vec<_> = self.jobs.iter_mut().filter(|it| it.unread() == 0).collect();
        ready.sort_by_key(|job| job.predictor().node);
        let requests = ready.iter_mut().map(|job| NextToken {
            predictor: job.predictor(),
            uniform: job.next_uniform(),
            sampling: &job.sampling,
        });
        let requests: Vec<NextToken> = requests.collect();
        let (backend, scratch) = (&*workspace.backend, &mut workspace.head_scratch);
        let sampled = decoder.head.sample(backend, pass.outputs(), &requests, scratch)?;
        for (job, sampled) in ready.into_iter().zip(sampled) {
            let node = job.predictor().node;
            job.take(&pass.tree, sampled)?;
            if !job.has_contrast() {
                let temperature = job.sampling.scoring_temperature();
                pass.remember(Target { node, token: sampled.token }, temperature, sampled.log_prob);
            }
        }
        Ok(())
    }
}
