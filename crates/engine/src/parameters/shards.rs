//! Between whole weights and the ranks' shards of them (see [`Layout`]).
//!
//! No rank ever holds more than one weight or one layer's gradient in f32 beyond its shard. Both
//! directions use one operation, a sum over the ranks.

use super::layout::{Layout, Slot};
use crate::Result;
use crate::backend::{Backend, In, Out, View};

/// A shard to read. Every rank must ask for the same weights in the same order.
pub(crate) struct Shard<'a, B: Backend> {
    pub backend: &'a B,
    pub layout: &'a Layout,
    pub buffer: &'a B::Buffer,
}

impl<B: Backend> Shard<'_, B> {
    /// Lends `work` the whole of a weight.
    pub fn with<R>(&self, slot: Slot, work: impl FnOnce(In<B>) -> Result<R>) -> Result<R> {
        let Self { backend, layout: Layout { ranks, .. }, buffer } = *self;
        if ranks.count() == 1 {
            return work(View::dense(buffer, slot.shard_offset, slot.rows, slot.cols));
        }
        let (mut whole, share) = (backend.zeros(slot.len())?, ranks.share(slot.len()));
        let own = View::dense(buffer, slot.shard_offset, 1, share.len());
        backend.copy(own, View::dense(&mut whole, share.start, 1, share.len()));
        backend.sum_over(ranks, View::dense(&mut whole, 0, 1, slot.len()))?;
        work(View::dense(&whole, 0, slot.rows, slot.cols))
    }

    /// The whole list, on the ranks that want it, and nothing on the others.
    pub fn collect(&self, is_wanted: bool) -> Result<Vec<f32>> {
        let mut values = Vec::with_capacity(if is_wanted { self.layout.len() } else { 0 });
        for &slot in &self.layout.slots {
            self.with(slot, |whole| {
                if is_wanted {
                    let flat = View::dense(whole.buffer, whole.offset, 1, slot.len());
                    values.extend(self.backend.download(flat)?);
                }
                Ok(())
            })?;
        }
        Ok(values)
    }
}

/// Where backward passes add their gradients. With several ranks, a stage's gradient first goes
/// to `unsummed`, which is summed over the ranks and shared out as soon as the stage ends.
pub(crate) struct Gradient<'a, B: Backend> {
    backend: &'a B,
    layout: &'a Layout,
    shard: &'a mut B::Buffer,
    unsummed: Option<B::Buffer>,
    stage: usize,
}

fn total_len<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> usize {
    slots.into_iter().map(|slot| slot.len()).sum()
}

impl<'a, B: Backend> Gradient<'a, B> {
    pub fn new(backend: &'a B, layout: &'a Layout, shard: &'a mut B::Buffer) -> Result<Self> {
        let largest = layout.stages.iter().map(total_len).max().unwrap_or(0);
        let unsummed = if layout.ranks.count() > 1 { Some(backend.zeros(largest)?) } else { None };
        Ok(Self { backend, layout, shard, unsummed, stage: 0 })
    }

    /// The numbers to add to, for a weight of the present stage.
    pub fn of(&mut self, slot: Slot) -> Out<'_, B> {
        let stage = &self.layout.stages[self.stage];
        let at = stage.iter().position(|it| *it == slot).expect("a weight learns in its stage");
        match &mut self.unsummed {
            Some(unsummed) => View::dense(unsummed, total_len(&stage[..at]), slot.rows, slot.cols),
            None => View::dense(self.shard, slot.shard_offset, slot.rows, slot.cols),
        }
    }

    /// Waits for the other ranks, and goes back to the first stage.
    fn any_rank_has_a_pass(&mut self, has_pass: bool) -> Result<bool> {
        self.stage = 0;
        Ok(self.layout.ranks.gather(has_pass)?.contains(&true))
    }

    pub fn begin_pass(&mut self) -> Result<()> {
        self.any_rank_has_a_pass(true)?;
        Ok(())
    }

    pub fn end_stage(&mut self) -> Result<()> {
        let (ranks, slots) = (&self.layout.ranks, &self.layout.stages[self.stage]);
        self.stage += 1;
        let Some(unsummed) = self.unsummed.as_mut().filter(|_| !slots.is_empty()) else {
            return Ok(());
        };
        self.backend.sum_over(ranks, View::dense(unsummed, 0, 1, total_len(slots)))?;
        for (at, slot) in slots.iter().enumerate() {
            let share = ranks.share(slot.len());
            let sum =
                View::dense(&*unsummed, total_len(&slots[..at]) + share.start, 1, share.len());
            self.backend.add(sum, View::dense(self.shard, slot.shard_offset, 1, share.len()));
        }
        self.backend.fill_zero(View::dense(unsummed, 0, 1, total_len(slots)));
        Ok(())
    }

    /// Adds zeros to the sums of the ranks that have more backward passes to make than this one.
    pub fn finish(mut self) -> Result<()> {
        while self.any_rank_has_a_pass(false)? {
            for _ in 0..self.layout.stages.len() {
                self.end_stage()?;
            }
        }
        Ok(())
    }
}
