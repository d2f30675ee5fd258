//! One answer under way: its text, its place in the tree and its random numbers.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::backend::Sampled;
use crate::decoder::{ContrastNode, Predictor};
use crate::types::{Parent, Tree};
use crate::{End, Error, Job, Result, Sampling, Ticket, Token};

/// A prompt with the answer so far, and how much of it has joined the tree.
pub(super) struct Path {
    pub text: Vec<u32>,
    read: usize,
    /// The node of the last token read.
    pub leaf: Option<usize>,
}

impl Path {
    fn unread(&self) -> usize {
        self.text.len() - self.read
    }

    /// What the next token to read follows.
    pub fn parent(&self, tree: &Tree) -> Parent {
        let root = Parent::Root { is_long: tree.is_long_text(self.text.len()) };
        self.leaf.map_or(root, Parent::Node)
    }

    /// Takes `node` as that of the next token.
    pub fn move_to(&mut self, node: usize) {
        self.leaf = Some(node);
        self.read += 1;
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

pub(super) struct RunningJob {
    pub ticket: Ticket,
    /// The prompt's, then the contrast's.
    pub paths: Vec<Path>,
    contrast_weight: f32,
    pub sampling: Sampling,
    rng: ChaCha8Rng,
    pub sampled: usize,
    /// Tokens that were sampled and have not been handed out yet.
    pub waiting: VecDeque<Token>,
    pub has_ended: bool,
    /// The most nodes that it can come to hold.
    pub max_nodes: usize,
}

impl RunningJob {
    pub fn new(ticket: Ticket, job: Job) -> Self {
        let path = |prompt: &[u32]| Path { text: prompt.to_vec(), read: 0, leaf: None };
        Self {
            ticket,
            paths: job.prompts().map(path).collect(),
            contrast_weight: job.contrast.as_ref().map_or(0.0, |it| it.weight),
            rng: ChaCha8Rng::seed_from_u64(job.seed),
            sampled: 0,
            waiting: VecDeque::new(),
            has_ended: false,
            max_nodes: job.max_nodes(),
            sampling: job.sampling,
        }
    }

    pub fn has_contrast(&self) -> bool {
        self.paths.len() > 1
    }

    pub fn unread(&self) -> usize {
        self.paths.iter().map(Path::unread).max().unwrap_or(0)
    }

    /// Reads all but the last `held_back` tokens, or until the tree has `limit` nodes.
    pub fn read(&mut self, tree: &mut Tree, limit: usize, held_back: usize) {
        for path in &mut self.paths {
            while tree.len() < limit && path.unread() > held_back {
                let node = tree.child(path.parent(tree), path.text[path.read]);
                path.move_to(node);
            }
        }
    }

    /// What predicts its next token, once it has read everything.
    pub fn predictor(&self) -> Predictor {
        let leaf = |path: &Path| path.leaf.expect("no prompt is empty");
        let contrast = self
            .paths
            .get(1)
            .map(|path| ContrastNode { node: leaf(path), weight: self.contrast_weight });
        Predictor { node: leaf(&self.paths[0]), contrast }
    }

    /// The random number in `[0, 1)` for its next token.
    pub fn next_uniform(&mut self) -> f64 {
        self.rng.random()
    }

    pub fn take(&mut self, tree: &Tree, Sampled { token: id, log_prob }: Sampled) -> Result<()> {
        if !log_prob.is_finite() {
            let cause = "the model's logits are not finite: its weights are damaged, or \
                         training diverged and needs a lower learning rate";
            return Err(Error::Failed(cause.to_owned()));
        }
        self.paths.iter_mut().for_each(|path| path.push(tree, id));
        self.sampled += 1;
        let end = if self.sampling.stop_tokens.contains(&id) {
            Some(End::Stop)
        } else if self.sampled == self.sampling.max_tokens {
            Some(End::Length)
        } else {
            None
        };
        self.has_ended = end.is_some();
        self.waiting.push_back(Token { ticket: self.ticket, id, log_prob, end });
        Ok(())
    }
}
