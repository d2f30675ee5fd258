//! A prefix tree with what the decoder has computed for its nodes so far.
//!
//! Sampling and scoring both grow a pass, so learning reuses what sampling computed.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::gradient_tree::GradientTree;
use super::workspace::Workspace;
use crate::backend::{Backend, Burst, In, Sampled, Table};
use crate::decoder::{
    Activations, Chunk, Decoder, HeadScratch, KeptLogits, SaveTo, Scored, Scratch,
};
use crate::parameters::Gradient;
use crate::types::{Target, Tree};
use crate::{Config, Result, Sequence};

/// How many nodes a pass can hold, by what it keeps of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Capacity {
    /// Keys and values: enough to sample and to score.
    pub cached: usize,
    /// Each layer's input too: enough for a backward pass that recomputes the layers.
    pub checkpointed: usize,
    /// Everything that the backward pass needs.
    pub saved: usize,
}

impl Capacity {
    fn holds(self, other: Self) -> bool {
        self.cached >= other.cached
            && self.checkpointed >= other.checkpointed
            && self.saved >= other.saved
    }
}

struct LayerCache<B: Backend> {
    keys_values: Table<B>,
    input: Table<B>,
    saved: Activations<B>,
}

pub(crate) struct Pass<B: Backend> {
    pub tree: Tree,
    computed: usize,
    /// What was asked for. `allocated` may be more, left from earlier work; no decision follows it,
    /// so that results do not depend on what ran before.
    capacity: Capacity,
    allocated: Capacity,
    layers: Vec<LayerCache<B>>,
    outputs: Table<B>,
    logits: KeptLogits<B>,
    /// Log-probabilities already computed, by target and the bits of the temperature.
    known: HashMap<(Target, u32), f32>,
}

impl<B: Backend> Pass<B> {
    pub fn new(backend: &B, config: &Config) -> Result<Self> {
        Ok(Self {
            tree: config.new_tree(),
            computed: 0,
            capacity: Capacity::default(),
            allocated: Capacity::default(),
            layers: Vec::new(),
            outputs: Table::new(backend, 0, config.hidden)?,
            logits: KeptLogits::new(backend, 0, config.vocabulary)?,
            known: HashMap::new(),
        })
    }

    /// Forgets every node, as the weights have changed. The memory stays.
    pub fn clear(&mut self) {
        self.tree.clear();
        self.computed = 0;
        self.capacity = Capacity::default();
        self.logits.clear();
        self.known.clear();
    }

    pub fn restart(&mut self, workspace: &mut Workspace<B>, capacity: Capacity) -> Result<()> {
        self.clear();
        if !self.allocated.holds(capacity) {
            workspace.shrink_for(capacity.checkpointed)?;
            *self = Self::new(&*workspace.backend, &workspace.config)?;
            self.allocate(workspace, capacity, &[])?;
        }
        self.capacity = capacity;
        Ok(())
    }

    /// The nodes that have memory.
    pub fn allocated_nodes(&self) -> usize {
        self.allocated.cached
    }

    /// After [`Tree::prune`], moves what was computed for the `kept` nodes to memory for `cached`.
    pub fn follow_pruning(
        &mut self,
        workspace: &Workspace<B>,
        kept: &[u32],
        cached: usize,
    ) -> Result<()> {
        let computed = kept.partition_point(|&node| (node as usize) < self.computed);
        self.known.clear();
        self.capacity = Capacity { cached, ..Capacity::default() };
        self.allocate(workspace, self.capacity, &kept[..computed])
    }

    /// Takes new memory, a layer at a time, and carries over what is cached of the `kept` nodes.
    fn allocate(
        &mut self,
        workspace: &Workspace<B>,
        capacity: Capacity,
        kept: &[u32],
    ) -> Result<()> {
        let (backend, config) = (&*workspace.backend, &workspace.config);
        let (from, to, nodes) = (0..self.computed, 0..kept.len(), backend.indices(kept)?);
        let carry = |old: Option<&Table<B>>, mut new: Table<B>| {
            if let Some(old) = old.filter(|_| !kept.is_empty()) {
                backend.gather(old.rows(&from), &nodes, new.rows_mut(&to));
            }
            new
        };
        // Outputs are far wider than a layer's cache, so their old and new memory are not held together.
        self.outputs = carry(Some(&self.outputs), Table::new(backend, kept.len(), config.hidden)?);
        self.logits = KeptLogits::new(backend, capacity.saved, config.vocabulary)?;
        let mut old_layers = std::mem::take(&mut self.layers).into_iter();
        for _ in 0..config.layers {
            let old = old_layers.next().map(|layer| layer.keys_values);
            let new =
                Table::of_activations(backend, capacity.cached, 2 * config.heads.key_width())?;
            self.layers.push(LayerCache {
                keys_values: carry(old.as_ref(), new),
                input: Table::new(backend, capacity.checkpointed, config.hidden)?,
                saved: Activations::new(backend, config, workspace.lora_rank, capacity.saved)?,
            });
        }
        let mut outputs = Table::new(backend, capacity.cached, config.hidden)?;
        if !kept.is_empty() {
            backend.copy(self.outputs.rows(&to), outputs.rows_mut(&to));
        }
        self.outputs = outputs;
        (self.computed, self.allocated) = (kept.len(), capacity);
        Ok(())
    }

    /// Whether every node's activations would still be saved with these sequences added.
    pub fn can_save_activations(&self, sequences: &[Sequence]) -> bool {
        let mut tree = self.tree.clone();
        for &sequence in sequences {
            tree.insert(sequence);
            if tree.len() > self.capacity.saved {
                return false;
            }
        }
        true
    }

    /// What the head starts from, for every node computed.
    pub fn outputs(&self) -> In<'_, B> {
        self.outputs.rows(&(0..self.computed))
    }

    pub fn remember(&mut self, target: Target, temperature: f32, log_prob: f32) {
        self.known.insert((target, temperature.to_bits()), log_prob);
    }

    /// Runs the nodes that were added to the tree since the last call.
    pub fn advance(&mut self, workspace: &mut Workspace<B>, decoder: &Decoder<B>) -> Result<()> {
        assert!(self.tree.len() <= self.capacity.cached);
        while self.computed < self.tree.len() {
            let waiting = self.tree.len() - self.computed;
            // Chunks of equal size, so that the last is not a sliver.
            let count = waiting.div_ceil(waiting.div_ceil(workspace.backend.sizes().chunk_nodes));
            self.forward(workspace, decoder, self.computed..self.computed + count)?;
            self.computed += count;
        }
        Ok(())
    }

    fn forward(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        nodes: Range<usize>,
    ) -> Result<()> {
        workspace.reserve(nodes.len())?;
        let (backend, scratch) = (&*workspace.backend, &mut workspace.scratch);
        let chunk = Chunk::new(backend, &workspace.config, &self.tree, nodes)?;
        let (nodes, n, hidden) = (&chunk.nodes, &chunk.rows, &mut scratch.hidden);
        decoder.embed(backend, &chunk.tokens, hidden.rows_mut(n));
        for (layer, kept) in decoder.layers.iter().zip(&mut self.layers) {
            if self.tree.len() <= self.capacity.checkpointed {
                backend.copy(hidden.rows(n), kept.input.rows_mut(nodes));
            }
            let save_to = if self.tree.len() <= self.capacity.saved {
                SaveTo { saved: &mut kept.saved, rows: nodes, is_for_backward: true }
            } else {
                SaveTo { saved: &mut scratch.saved, rows: n, is_for_backward: false }
            };
            let temporaries = &mut scratch.temporaries;
            layer.forward(backend, &chunk, hidden, &mut kept.keys_values, save_to, temporaries);
        }
        backend.copy(hidden.rows(n), self.outputs.rows_mut(nodes));
        Ok(())
    }

    /// Runs the private nodes that were added for a burst. Only their keys and values are kept.
    pub fn decode_burst(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        burst: &Burst,
    ) -> Result<Vec<Sampled>> {
        assert!(self.tree.len() <= self.capacity.cached);
        workspace.reserve(burst.tokens.len())?;
        let Workspace { backend, config, scratch, head_scratch, .. } = workspace;
        let (backend, nodes) = (&**backend, self.computed..self.tree.len());
        let chunk = Chunk::of_burst(backend, config, &self.tree, nodes, burst.steps())?;
        self.computed = self.tree.len();
        let (Scratch { hidden, saved, temporaries, .. }, n) = (scratch, &chunk.rows);
        let HeadScratch { layer: last_layer, logits, .. } = head_scratch;
        backend.decode_burst(burst, logits.rows_mut(n), |tokens, logits| {
            decoder.embed(backend, tokens, hidden.rows_mut(n));
            for (layer, kept) in decoder.layers.iter().zip(&mut self.layers) {
                let save_to = SaveTo { saved, rows: n, is_for_backward: false };
                layer.forward(backend, &chunk, hidden, &mut kept.keys_values, save_to, temporaries);
            }
            decoder.head.logits_of_all(backend, hidden.rows(n), last_layer, logits);
        })
    }

    /// The log-probability of each answer token, computing only what the pass does not yet hold.
    pub fn score(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        sequences: &[Sequence],
        temperature: f32,
    ) -> Result<Vec<Vec<f32>>> {
        let targets: Vec<_> =
            sequences.iter().map(|&sequence| self.tree.insert(sequence)).collect();
        self.advance(workspace, decoder)?;
        let key = |target: &Target| (*target, temperature.to_bits());
        let unknown = targets.iter().flatten().filter(|it| !self.known.contains_key(&key(it)));
        let unknown: Vec<Target> = unknown.copied().collect::<BTreeSet<_>>().into_iter().collect();
        let (backend, scratch) = (&*workspace.backend, &mut workspace.head_scratch);
        let (outputs, kept) = (self.outputs.rows(&(0..self.computed)), &mut self.logits);
        let found =
            decoder.head.log_probs(backend, outputs, &unknown, temperature, scratch, kept)?;
        self.known.extend(unknown.iter().map(key).zip(found));
        let look_up =
            |targets: &Vec<Target>| targets.iter().map(|it| self.known[&key(it)]).collect();
        Ok(targets.iter().map(look_up).collect())
    }

    /// Adds to `gradient`. The tree's sequences must have been scored by this pass.
    pub fn backward(
        &self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        GradientTree { tree, loss }: &GradientTree,
        gradient: &mut Gradient<B>,
    ) -> Result<()> {
        if loss.targets.is_empty() {
            return Ok(());
        }
        assert!(self.tree.len() <= self.capacity.checkpointed);
        workspace.reserve(tree.len())?;
        let Workspace { backend, config, scratch, head_scratch, .. } = workspace;
        let backend = &**backend;
        let chunk = Chunk::new(backend, config, tree, 0..tree.len())?;
        let (n, all) = (&chunk.rows, &(0..self.computed));
        let scored_nodes = &tree.nodes_in(&self.tree);
        let own_nodes = backend.indices(scored_nodes)?;

        gradient.begin_pass()?;
        backend.gather(self.outputs(), &own_nodes, scratch.hidden.rows_mut(n));
        backend.fill_zero(scratch.d.hidden.rows_mut(n));
        let (outputs, d_outputs) = (scratch.hidden.rows(n), scratch.d.hidden.rows_mut(n));
        let scored = Scored { outputs, logits: &self.logits, scored_nodes };
        decoder.head.backward(backend, &scored, loss, head_scratch, d_outputs, gradient)?;
        gradient.end_stage()?;
        for (layer, kept) in decoder.layers.iter().zip(&self.layers).rev() {
            let Scratch { hidden, input, keys_values, saved, temporaries, .. } = scratch;
            backend.gather(kept.input.rows(all), &own_nodes, input.rows_mut(n));
            if self.tree.len() <= self.capacity.saved {
                for (from, to) in kept.saved.tables().into_iter().zip(saved.tables_mut()) {
                    backend.gather(from.rows(all), &own_nodes, to.rows_mut(n));
                }
            } else {
                backend.copy(input.rows(n), hidden.rows_mut(n));
                let save_to = SaveTo { saved, rows: n, is_for_backward: true };
                layer.forward(backend, &chunk, hidden, keys_values, save_to, temporaries);
            }
            layer.backward(backend, &chunk, scratch, gradient);
            gradient.end_stage()?;
        }
        decoder.embed_backward(backend, &chunk, scratch.d.hidden.rows_mut(n), gradient);
        gradient.end_stage()
    }
}
