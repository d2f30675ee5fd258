//! Answers that grow on one prefix tree, a token a step. Finished answers leave.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{End, Job, Ticket, Token};
use crate::backend::Backend;
use crate::decoder::{Decoder, Pick, Reading};
use crate::pass::{Pass, Workspace};
use crate::tree::{Target, Tree};
use crate::{Error, Result, Sampling};

/// A path down the tree, and the tokens that have yet to join it.
struct Path {
    tip: Option<usize>,
    unread: VecDeque<u32>,
}

struct Branch {
    ticket: Ticket,
    /// The prompt's, then the contrast's.
    paths: Vec<Path>,
    contrast_weight: f32,
    sampling: Sampling,
    rng: ChaCha8Rng,
    sampled: usize,
    /// The most rows that it can come to hold.
    rows: usize,
}

impl Branch {
    fn unread(&self) -> usize {
        self.paths.iter().map(|path| path.unread.len()).max().unwrap_or(0)
    }

    /// Reads until the tree has `limit` rows.
    fn read(&mut self, tree: &mut Tree, limit: usize) {
        for path in &mut self.paths {
            while tree.len() < limit
                && let Some(token) = path.unread.pop_front()
            {
                path.tip = Some(tree.child(path.tip, token));
            }
        }
    }

    fn append(&mut self, tokens: &[u32]) {
        self.paths.iter_mut().for_each(|path| path.unread.extend(tokens));
    }

    /// What predicts its next token, once it has read everything.
    fn reading(&self) -> Reading {
        let tip = |path: &Path| path.tip.expect("no prompt is empty");
        let contrast = self.paths.get(1).map(|path| (tip(path), self.contrast_weight));
        Reading { row: tip(&self.paths[0]), contrast }
    }

    fn take(&mut self, id: u32, log_prob: f32) -> Token {
        self.append(&[id]);
        self.sampled += 1;
        let end = match self.sampling.stop_tokens.contains(&id) {
            true => Some(End::Stop),
            false => (self.sampled == self.sampling.max_tokens).then_some(End::Length),
        };
        Token { ticket: self.ticket, id, log_prob, end }
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    branches: Vec<Branch>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.branches.len()
    }

    /// The most rows that its jobs can come to hold.
    pub fn rows(&self) -> usize {
        self.branches.iter().map(|branch| branch.rows).sum()
    }

    pub fn add(&mut self, ticket: Ticket, job: Job) {
        let path = |prompt: &[u32]| Path { tip: None, unread: prompt.to_vec().into() };
        self.branches.push(Branch {
            ticket,
            paths: job.prompts().map(path).collect(),
            contrast_weight: job.contrast.as_ref().map_or(0.0, |it| it.weight),
            rng: ChaCha8Rng::seed_from_u64(job.seed),
            sampled: 0,
            rows: job.rows(),
            sampling: job.sampling,
        });
    }

    pub fn remove(&mut self, ticket: Ticket) {
        self.branches.retain(|branch| branch.ticket != ticket);
    }

    /// Adds each answer's last token to the tree, and at most `allowance` rows of longer texts.
    pub fn read(&mut self, tree: &mut Tree, allowance: usize) {
        // Relatives stay neighbours, so that attention finds their keys together.
        self.branches.sort_by_key(|branch| (branch.unread(), branch.paths[0].tip));
        let answering = self.branches.partition_point(|branch| branch.unread() <= 1);
        let (answering, reading) = self.branches.split_at_mut(answering);
        answering.iter_mut().for_each(|branch| branch.read(tree, usize::MAX));
        // Half goes to the oldest and the rest to the shortest, so that neither waits for long.
        let start = tree.len();
        if let Some(oldest) = reading.iter_mut().min_by_key(|branch| branch.ticket) {
            oldest.read(tree, start + allowance / 2);
        }
        reading.iter_mut().for_each(|branch| branch.read(tree, start.saturating_add(allowance)));
    }

    /// Drops the rows that no job here descends from. Returns the old numbers of the others.
    pub fn prune(&mut self, tree: &mut Tree) -> Vec<u32> {
        let paths = self.branches.iter_mut().flat_map(|branch| &mut branch.paths);
        tree.prune(paths.filter_map(|path| path.tip.as_mut()).collect())
    }

    /// Computes what was read, and samples a token for each job that has read everything.
    pub fn step<B: Backend>(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        pass: &mut Pass<B>,
    ) -> Result<Vec<Token>> {
        pass.advance(workspace, decoder)?;
        let mut ready: Vec<_> = self.branches.iter_mut().filter(|it| it.unread() == 0).collect();
        ready.sort_by_key(|branch| branch.reading().row);
        let picks = ready.iter_mut().map(|branch| Pick {
            reading: branch.reading(),
            uniform: branch.rng.random(),
            sampling: &branch.sampling,
        });
        let picks: Vec<Pick> = picks.collect();
        let (backend, scratch) = (&*workspace.backend, &mut workspace.head_scratch);
        let sampled = decoder.head.sample(backend, pass.outputs(), &picks, scratch)?;
        let mut tokens = Vec::with_capacity(ready.len());
        for (branch, (token, log_prob)) in ready.into_iter().zip(sampled) {
            if !log_prob.is_finite() {
                let cause = "the model's logits are not finite: its weights are damaged, or \
                             training diverged and needs a lower learning rate";
                return Err(Error::Failed(cause.to_owned()));
            }
            if let Reading { row, contrast: None } = branch.reading() {
                let temperature = branch.sampling.scoring_temperature();
                pass.remember(Target { row, token }, temperature, log_prob);
            }
            tokens.push(branch.take(token, log_prob));
        }
        tokens.sort_unstable_by_key(|token| token.ticket);
        self.branches.retain(|branch| {
            let own = tokens.binary_search_by_key(&branch.ticket, |token| token.ticket);
            !own.is_ok_and(|at| tokens[at].end.is_some())
        });
        Ok(tokens)
    }
}
