//! Answers that grow on one prefix tree, a token a step. Finished answers leave.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::pass::Pass;
use super::workspace::Workspace;
use crate::backend::{Backend, Sampled};
use crate::decoder::{ContrastNode, Decoder, NextToken, Predictor};
use crate::types::{Parent, Target, Tree};
use crate::{End, Error, Job, Result, Sampling, Ticket, Token};

/// A prompt with the answer so far, and how much of it has joined the tree.
struct Path {
    text: Vec<u32>,
    read: usize,
    /// The node of the last token read.
    leaf: Option<usize>,
}

impl Path {
    fn unread(&self) -> usize {
        self.text.len() - self.read
    }

    /// Reads until the tree has `limit` nodes.
    fn read(&mut self, tree: &mut Tree, limit: usize) {
        let root = Parent::Root { is_long: tree.is_long_text(self.text.len()) };
        while tree.len() < limit && self.unread() > 0 {
            let parent = self.leaf.map_or(root, Parent::Node);
            self.leaf = Some(tree.child(parent, self.text[self.read]));
            self.read += 1;
        }
    }

    /// A text that becomes long with this token is read again from its start.
    fn push(&mut self, tree: &Tree, token: u32) {
        let was_long = tree.is_long_text(self.text.len());
        self.text.push(token);
        if !was_long && tree.is_long_text(self.text.len()) {
            (self.read, self.leaf) = (0, None);
        }
    }
}

struct RunningJob {
    ticket: Ticket,
    /// The prompt's, then the contrast's.
    paths: Vec<Path>,
    contrast_weight: f32,
    sampling: Sampling,
    rng: ChaCha8Rng,
    sampled: usize,
    /// The most nodes that it can come to hold.
    max_nodes: usize,
}

impl RunningJob {
    fn unread(&self) -> usize {
        self.paths.iter().map(Path::unread).max().unwrap_or(0)
    }

    fn read(&mut self, tree: &mut Tree, limit: usize) {
        self.paths.iter_mut().for_each(|path| path.read(tree, limit));
    }

    /// What predicts its next token, once it has read everything.
    fn predictor(&self) -> Predictor {
        let leaf = |path: &Path| path.leaf.expect("no prompt is empty");
        let contrast = self
            .paths
            .get(1)
            .map(|path| ContrastNode { node: leaf(path), weight: self.contrast_weight });
        Predictor { node: leaf(&self.paths[0]), contrast }
    }

    fn take(&mut self, tree: &Tree, id: u32, log_prob: f32) -> Token {
        self.paths.iter_mut().for_each(|path| path.push(tree, id));
        self.sampled += 1;
        let end = if self.sampling.stop_tokens.contains(&id) {
            Some(End::Stop)
        } else if self.sampled == self.sampling.max_tokens {
            Some(End::Length)
        } else {
            None
        };
        Token { ticket: self.ticket, id, log_prob, end }
    }
}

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
        let path = |prompt: &[u32]| Path { text: prompt.to_vec(), read: 0, leaf: None };
        self.jobs.push(RunningJob {
            ticket,
            paths: job.prompts().map(path).collect(),
            contrast_weight: job.contrast.as_ref().map_or(0.0, |it| it.weight),
            rng: ChaCha8Rng::seed_from_u64(job.seed),
            sampled: 0,
            max_nodes: job.max_nodes(),
            sampling: job.sampling,
        });
    }

    pub fn remove(&mut self, ticket: Ticket) {
        self.jobs.retain(|job| job.ticket != ticket);
    }

    /// Adds each answer's last token to the tree, and at most `allowance` nodes of prompts.
    pub fn read(&mut self, tree: &mut Tree, allowance: usize) {
        // Jobs that share a prefix stay neighbours, so that attention finds their keys together.
        self.jobs.sort_by_key(|job| (job.unread(), job.paths[0].leaf));
        let answering = self.jobs.partition_point(|job| job.unread() <= 1);
        let (answering, reading) = self.jobs.split_at_mut(answering);
        answering.iter_mut().for_each(|job| job.read(tree, usize::MAX));
        // Half goes to the oldest and the rest to the shortest, so that neither waits for long.
        let start = tree.len();
        if let Some(oldest) = reading.iter_mut().min_by_key(|job| job.ticket) {
            oldest.read(tree, start + allowance / 2);
        }
        reading.iter_mut().for_each(|job| job.read(tree, start.saturating_add(allowance)));
    }

    /// Drops the nodes that no job here descends from. Returns the old numbers of the others.
    pub fn prune(&mut self, tree: &mut Tree) -> Vec<u32> {
        let paths = self.jobs.iter_mut().flat_map(|job| &mut job.paths);
        tree.prune(paths.filter_map(|path| path.leaf.as_mut()).collect())
    }

    /// Computes what was read, and samples a token for each job that has read everything.
    pub fn step<B: Backend>(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        pass: &mut Pass<B>,
    ) -> Result<Vec<Token>> {
        pass.advance(workspace, decoder)?;
        let mut ready: Vec<_> = self.jobs.iter_mut().filter(|it| it.unread() == 0).collect();
        ready.sort_by_key(|job| job.predictor().node);
        let requests = ready.iter_mut().map(|job| NextToken {
            predictor: job.predictor(),
            uniform: job.rng.random(),
            sampling: &job.sampling,
        });
        let requests: Vec<NextToken> = requests.collect();
        let (backend, scratch) = (&*workspace.backend, &mut workspace.head_scratch);
        let sampled = decoder.head.sample(backend, pass.outputs(), &requests, scratch)?;
        let mut tokens = Vec::with_capacity(ready.len());
        for (job, Sampled { token, log_prob }) in ready.into_iter().zip(sampled) {
            if !log_prob.is_finite() {
                let cause = "the model's logits are not finite: its weights are damaged, or \
                             training diverged and needs a lower learning rate";
                return Err(Error::Failed(cause.to_owned()));
            }
            if let Predictor { node, contrast: None } = job.predictor() {
                let temperature = job.sampling.scoring_temperature();
                pass.remember(Target { node, token }, temperature, log_prob);
            }
            tokens.push(job.take(&pass.tree, token, log_prob));
        }
        tokens.sort_unstable_by_key(|token| token.ticket);
        self.jobs.retain(|job| {
            let own = tokens.binary_search_by_key(&job.ticket, |token| token.ticket);
            !own.is_ok_and(|at| tokens[at].end.is_some())
        });
        Ok(tokens)
    }
}
