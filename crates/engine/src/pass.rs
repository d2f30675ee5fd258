//! A prefix tree with what the decoder has computed for its rows so far.
//!
//! Sampling and scoring both grow a pass, so whatever the sampler computed, the trainer finds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crate::backend::{Backend, In, Table};
use crate::decoder::{Decoder, HeadScratch, Record, Scratch, Span};
use crate::shards::Gradient;
use crate::tree::{Sequence, Target, Tree};
use crate::{Config, Result};

/// Rows that go through the layers together. More would only push the activations out of the cache.
pub(crate) const FORWARD_ROWS: usize = 768;

/// A device, and the buffers that every pass on it shares.
pub(crate) struct Workspace<B: Backend> {
    pub backend: Arc<B>,
    pub config: Config,
    rank: usize,
    scratch: Scratch<B>,
    pub head_scratch: HeadScratch<B>,
}

impl<B: Backend> Workspace<B> {
    pub fn new(backend: Arc<B>, config: Config, rank: usize) -> Result<Self> {
        Ok(Self {
            scratch: Scratch::new(&*backend, &config, rank, 0)?,
            head_scratch: HeadScratch::new(&*backend, &config, rank)?,
            backend,
            config,
            rank,
        })
    }

    fn reserve(&mut self, rows: usize) -> Result<()> {
        if rows > self.scratch.rows {
            // Freed first, so that the old and the new are never held together.
            self.resize(0)?;
            self.resize(rows.next_multiple_of(FORWARD_ROWS))?;
        }
        Ok(())
    }

    fn resize(&mut self, rows: usize) -> Result<()> {
        self.scratch = Scratch::new(&*self.backend, &self.config, self.rank, rows)?;
        Ok(())
    }
}

/// How many rows a pass has room for, by what it keeps of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Room {
    /// Keys and values: enough to sample and to score.
    pub cached: usize,
    /// Each layer's input too: enough for a backward pass that recomputes the layers.
    pub checkpointed: usize,
    /// Everything that the backward pass needs.
    pub recorded: usize,
}

impl Room {
    fn holds(self, other: Self) -> bool {
        self.cached >= other.cached
            && self.checkpointed >= other.checkpointed
            && self.recorded >= other.recorded
    }
}

struct LayerRows<B: Backend> {
    keys_values: Table<B>,
    input: Table<B>,
    record: Record<B>,
}

pub(crate) struct Pass<B: Backend> {
    pub tree: Tree,
    computed: usize,
    /// What was asked for. Decisions follow this, never `allocated`, so history cannot sway them.
    room: Room,
    allocated: Room,
    layers: Vec<LayerRows<B>>,
    outputs: Table<B>,
    /// Log-probabilities already computed, by target and the bits of the temperature.
    known: HashMap<(Target, u32), f32>,
}

impl<B: Backend> Pass<B> {
    pub fn new(backend: &B, config: &Config) -> Result<Self> {
        Ok(Self {
            tree: Tree::default(),
            computed: 0,
            room: Room::default(),
            allocated: Room::default(),
            layers: Vec::new(),
            outputs: Table::new(backend, 0, config.hidden)?,
            known: HashMap::new(),
        })
    }

    /// Forgets every row, as the weights have changed. The memory stays.
    pub fn clear(&mut self) {
        self.tree = Tree::default();
        self.computed = 0;
        self.room = Room::default();
        self.known.clear();
    }

    pub fn restart(&mut self, workspace: &mut Workspace<B>, room: Room) -> Result<()> {
        self.clear();
        if !self.allocated.holds(room) {
            // The budget counts scratch only for the rows that this pass can learn from.
            if workspace.scratch.rows > room.checkpointed + FORWARD_ROWS {
                workspace.resize(0)?;
            }
            *self = Self::new(&*workspace.backend, &workspace.config)?;
            self.allocate(workspace, room, &[])?;
        }
        self.room = room;
        Ok(())
    }

    /// The rows that have memory.
    pub fn capacity(&self) -> usize {
        self.allocated.cached
    }

    /// After [`Tree::prune`], moves what was computed for the `kept` rows to a new capacity.
    pub fn follow_pruning(
        &mut self,
        workspace: &Workspace<B>,
        kept: &[u32],
        capacity: usize,
    ) -> Result<()> {
        let computed = kept.partition_point(|&row| (row as usize) < self.computed);
        self.known.clear();
        self.room = Room { cached: capacity, ..Room::default() };
        self.allocate(workspace, self.room, &kept[..computed])
    }

    /// Takes new memory, a layer at a time, and carries over what is cached of the `kept` rows.
    fn allocate(&mut self, workspace: &Workspace<B>, room: Room, kept: &[u32]) -> Result<()> {
        let (backend, config) = (&*workspace.backend, &workspace.config);
        let (from, to, rows) = (0..self.computed, 0..kept.len(), backend.indices(kept)?);
        let carry = |old: Option<&Table<B>>, cols| {
            let mut new = Table::new(backend, room.cached, cols)?;
            if let Some(old) = old.filter(|_| !kept.is_empty()) {
                backend.gather(old.rows(&from), &rows, new.rows_mut(&to));
            }
            Result::Ok(new)
        };
        self.outputs = carry(Some(&self.outputs), config.hidden)?;
        let mut old_layers = std::mem::take(&mut self.layers).into_iter();
        for _ in 0..config.layers {
            let old = old_layers.next().map(|layer| layer.keys_values);
            self.layers.push(LayerRows {
                keys_values: carry(old.as_ref(), 2 * config.heads.key_width())?,
                input: Table::new(backend, room.checkpointed, config.hidden)?,
                record: Record::new(backend, config, room.recorded)?,
            });
        }
        (self.computed, self.allocated) = (kept.len(), room);
        Ok(())
    }

    /// Whether every row would still be recorded with these sequences added.
    pub fn can_record(&self, sequences: &[Sequence]) -> bool {
        let mut tree = self.tree.clone();
        sequences.iter().all(|&sequence| {
            tree.insert(sequence);
            tree.len() <= self.room.recorded
        })
    }

    /// What the head starts from, for every row computed.
    pub fn outputs(&self) -> In<'_, B> {
        self.outputs.rows(&(0..self.computed))
    }

    pub fn remember(&mut self, target: Target, temperature: f32, log_prob: f32) {
        self.known.insert((target, temperature.to_bits()), log_prob);
    }

    /// Runs the rows that were added to the tree since the last call.
    pub fn advance(&mut self, workspace: &mut Workspace<B>, decoder: &Decoder<B>) -> Result<()> {
        assert!(self.tree.len() <= self.room.cached);
        while self.computed < self.tree.len() {
            let waiting = self.tree.len() - self.computed;
            let count = waiting.div_ceil(waiting.div_ceil(FORWARD_ROWS));
            self.forward(workspace, decoder, self.computed..self.computed + count)?;
            self.computed += count;
        }
        Ok(())
    }

    fn forward(
        &mut self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        rows: Range<usize>,
    ) -> Result<()> {
        workspace.reserve(rows.len())?;
        let (backend, scratch) = (&*workspace.backend, &mut workspace.scratch);
        let span = Span::new(backend, &workspace.config, &self.tree, rows)?;
        let (rows, n, hidden) = (&span.rows, &span.local, &mut scratch.hidden);
        decoder.embed(backend, &span, hidden.rows_mut(n));
        for (layer, kept) in decoder.layers.iter().zip(&mut self.layers) {
            if self.tree.len() <= self.room.checkpointed {
                backend.copy(hidden.rows(n), kept.input.rows_mut(rows));
            }
            let record = match self.tree.len() <= self.room.recorded {
                true => (&mut kept.record, rows),
                false => (&mut scratch.record, n),
            };
            let temporaries = &mut scratch.temporaries;
            layer.forward(backend, &span, hidden, &mut kept.keys_values, record, temporaries);
        }
        backend.copy(hidden.rows(n), self.outputs.rows_mut(rows));
        Ok(())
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
        let found =
            decoder.head.log_probs(backend, self.outputs(), (&unknown, temperature), scratch)?;
        self.known.extend(unknown.iter().map(key).zip(found));
        let look_up =
            |targets: &Vec<Target>| targets.iter().map(|it| self.known[&key(it)]).collect();
        Ok(targets.iter().map(look_up).collect())
    }

    /// Adds to `gradient`, given one for each answer token of sequences that were scored.
    pub fn backward(
        &self,
        workspace: &mut Workspace<B>,
        decoder: &Decoder<B>,
        (sequences, token_gradients, temperature): (&[Sequence], &[Vec<f32>], f32),
        gradient: &mut Gradient<B>,
    ) -> Result<()> {
        let (live, targets, target_gradients) = live_tree(sequences, token_gradients);
        if targets.is_empty() {
            return Ok(());
        }
        assert!(self.tree.len() <= self.room.checkpointed);
        workspace.reserve(live.len())?;
        let (backend, scratch) = (&*workspace.backend, &mut workspace.scratch);
        let span = Span::new(backend, &workspace.config, &live, 0..live.len())?;
        let (n, all) = (&span.local, &(0..self.computed));
        let rows = live.rows_in(&self.tree);

        gradient.begin_pass()?;
        backend.fill_zero(scratch.deltas.hidden.rows_mut(n));
        decoder.head.backward(
            backend,
            (self.outputs(), &rows),
            (&targets, &target_gradients, temperature),
            &mut workspace.head_scratch,
            &mut scratch.deltas.hidden,
            gradient,
        )?;
        gradient.end_stage()?;
        let rows = backend.indices(&rows)?;
        let Scratch { hidden, input, keys_values, record, temporaries, deltas, .. } = scratch;
        for (layer, kept) in decoder.layers.iter().zip(&self.layers).rev() {
            backend.gather(kept.input.rows(all), &rows, input.rows_mut(n));
            if self.tree.len() <= self.room.recorded {
                for (from, to) in kept.record.tables().into_iter().zip(record.tables_mut()) {
                    backend.gather(from.rows(all), &rows, to.rows_mut(n));
                }
            } else {
                backend.copy(input.rows(n), hidden.rows_mut(n));
                layer.forward(backend, &span, hidden, keys_values, (record, n), temporaries);
            }
            layer.backward(
                backend,
                &span,
                (input, record),
                (temporaries, keys_values),
                deltas,
                gradient,
            );
            gradient.end_stage()?;
        }
        decoder.embed_backward(backend, &span, deltas.hidden.rows(n), gradient);
        gradient.end_stage()
    }
}

/// The tree of only the tokens that some gradient reaches, with the gradients summed by target.
fn live_tree(sequences: &[Sequence], gradients: &[Vec<f32>]) -> (Tree, Vec<Target>, Vec<f32>) {
    let mut tree = Tree::default();
    let mut sums = BTreeMap::<Target, f32>::new();
    for (sequence, gradients) in sequences.iter().zip(gradients) {
        let Some(last) = gradients.iter().rposition(|&gradient| gradient != 0.0) else {
            continue;
        };
        let answer = &sequence.answer[..=last];
        let targets = tree.insert(Sequence { answer, ..*sequence });
        for (target, gradient) in targets.into_iter().zip(gradients).filter(|pair| *pair.1 != 0.0) {
            *sums.entry(target).or_default() += gradient;
        }
    }
    let (targets, gradients) = sums.into_iter().unzip();
    (tree, targets, gradients)
}
