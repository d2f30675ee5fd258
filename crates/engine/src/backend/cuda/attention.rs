//! Plans and launches attention. `kernels/attention_plan.cu` explains places and slots.

use std::ops::Range;

use super::compiler::HEAD_SIZES;
use super::device::Cuda;
use super::launch::{Argument, Grid};
use super::memory::{Buffer, DeviceView, Memory, Number};
use super::tree_walk::{BLOCK_ROWS, ByTile, TreeWalk};
use crate::backend::Attended;
use crate::types::{Attention, Heads, Tree};
use crate::{Error, Result};

/// About four for each multiprocessor of a large GPU. With fewer, the keys are split among blocks.
const ENOUGH_BLOCKS: usize = 512;
const MAX_PARTS: usize = 16;
/// The most columns of a head whose gradient one block sums.
const SUMMED_COLUMNS: usize = 128;

pub(crate) fn check_heads(heads: Heads) -> Result<()> {
    Tiling::of(heads)?;
    Ok(())
}

/// One build of `kernels/tiles.cu`, with its `HEAD` and `STEP`.
#[derive(Clone, Copy)]
struct Tiling {
    head: usize,
    step: usize,
}

impl Tiling {
    fn of(Heads { size, .. }: Heads) -> Result<Self> {
        match HEAD_SIZES.into_iter().find(|&head| size <= head) {
            Some(head) => Ok(Self { head, step: if head > 128 { 32 } else { 64 } }),
            None => Err(Error::Model(format!(
                "the GPU kernels take a head_dim of up to {}, not {size}",
                HEAD_SIZES[HEAD_SIZES.len() - 1]
            ))),
        }
    }

    /// The shared memory for so many tiles of a block's own rows, and two of the other side's.
    fn bytes(self, own_tiles: usize) -> usize {
        (own_tiles * BLOCK_ROWS + 2 * self.step) * (self.head + 8) * size_of::<u16>()
    }
}

/// The kernels' `Plan`.
#[repr(C)]
struct KernelPlan {
    lists: [u64; 9],
    step: u64,
    query_count: i32,
    first_node: i32,
    group: i32,
    size: i32,
    window: i32,
    scale: f32,
}

impl Argument for KernelPlan {}

/// What each part of the keys gives, before the parts are merged. The plan holds it, since a step
/// of decoding must not allocate.
struct Parts {
    count: usize,
    results: Attended<Buffer>,
}

pub(crate) struct Plan {
    layout: KernelPlan,
    heads: Heads,
    tiling: Tiling,
    slot_tiles: usize,
    parts: Option<Parts>,
    /// How many parts the keys' gradient is summed from, if the plan is for a whole tree.
    key_parts: usize,
    _lists: Memory<u32>,
}

impl Plan {
    pub(super) fn new(
        cuda: &Cuda,
        tree: &Tree,
        nodes: Range<usize>,
        attention: Attention,
    ) -> Result<Self> {
        let (heads, tiling) = (attention.heads, Tiling::of(attention.heads)?);
        let walk = TreeWalk::new(tree, &nodes, attention);
        let (queries, key_tiles) = (walk.places.len(), walk.seen_key_tiles(tiling.step));
        let key_parts = if queries == nodes.end { walk.key_parts() } else { ByTile::default() };
        let lists: [&[u32]; 9] = [
            &walk.nodes,
            &walk.ends,
            &walk.positions,
            &walk.places,
            &walk.rows,
            &key_tiles.starts,
            key_tiles.items.as_flattened(),
            &key_parts.starts,
            key_parts.items.as_flattened(),
        ];
        let memory = Memory::from_host(&cuda.gpu, &lists.concat())?;
        let mut next = memory.address();
        let lists = lists.map(|list| {
            let start = next;
            next += size_of_val(list) as u64;
            start
        });
        let layout = KernelPlan {
            lists,
            step: cuda.step.address(),
            query_count: queries as i32,
            first_node: nodes.start as i32,
            group: heads.group() as i32,
            size: heads.size as i32,
            window: walk.window() as i32,
            scale: attention.scale,
        };
        let slot_tiles = walk.slots().div_ceil(BLOCK_ROWS);
        let blocks = (slot_tiles * heads.key_value).max(1);
        let count = (ENOUGH_BLOCKS / blocks).min(MAX_PARTS).min(key_tiles.longest());
        let mut parts = None;
        if count > 1 {
            let unset = |cols| Buffer::unset(&cuda.gpu, Number::F32, count * queries * cols);
            let (values, log_totals) = (unset(heads.query_width())?, unset(heads.query)?);
            parts = Some(Parts { count, results: Attended { values, log_totals } });
        }
        let key_parts = key_parts.items.len();
        Ok(Self { layout, heads, tiling, slot_tiles, parts, key_parts, _lists: memory })
    }

    fn launch(
        &self,
        cuda: &Cuda,
        kernel: &str,
        [x, z]: [usize; 2],
        own_tiles: usize,
        arguments: &[&dyn Argument],
    ) {
        let (blocks, shared_bytes) = ([x, self.heads.key_value, z], self.tiling.bytes(own_tiles));
        let grid = Grid { blocks, shared_bytes, ..Grid::line(x) };
        cuda.launch(&format!("{kernel}_{}", self.tiling.head), grid, arguments);
    }

    pub(super) fn forward(&self, cuda: &Cuda, inputs: [DeviceView; 2], y: Attended<DeviceView>) {
        let [queries, keys_values] = inputs.map(|it| it.of(Number::Bf16));
        let attend = |parts, values: DeviceView, log_totals: DeviceView| {
            let arguments: [&dyn Argument; 5] =
                [&self.layout, &queries, &keys_values, &values, &log_totals];
            self.launch(cuda, "attention", [self.slot_tiles, parts], 1, &arguments);
        };
        let Some(Parts { count, results }) = &self.parts else {
            return attend(1, y.values, y.log_totals);
        };
        let values = results.values.in_rows_of(self.heads.query_width());
        let log_totals = results.log_totals.in_rows_of(self.heads.query);
        attend(*count, values, log_totals);
        let grid = Grid::over_columns(y.values, 2);
        cuda.launch("attention_merge", grid, &[&values, &log_totals, &y.values, &y.log_totals]);
    }

    pub(super) fn backward(
        &self,
        cuda: &Cuda,
        dy: DeviceView,
        y: Attended<DeviceView>,
        inputs: [DeviceView; 2],
        [d_queries, d_keys_values]: [DeviceView; 2],
    ) -> Result<()> {
        assert_eq!(self.layout.first_node, 0);
        let ([queries, keys_values], dy) =
            (inputs.map(|it| it.of(Number::Bf16)), dy.of(Number::Bf16));
        let slots = self.heads.key_value * self.slot_tiles * BLOCK_ROWS;
        let slot_notes = Memory::<[u32; 4]>::unset(&cuda.gpu, slots)?;
        let (plan, notes) = (&self.layout, &slot_notes.address());
        let arguments: [&dyn Argument; 8] =
            [plan, &dy, &y.values, &y.log_totals, &queries, &keys_values, notes, &d_queries];
        self.launch(cuda, "attention_query_gradient", [self.slot_tiles, 1], 2, &arguments);

        let rows = self.key_parts * BLOCK_ROWS;
        let sums = Buffer::unset(&cuda.gpu, Number::F32, rows * keys_values.cols)?;
        let parts = sums.in_rows_of(keys_values.cols);
        let blocks = [self.key_parts, self.heads.size.div_ceil(SUMMED_COLUMNS)];
        let arguments: [&dyn Argument; 6] = [plan, &dy, &queries, &keys_values, notes, &parts];
        self.launch(cuda, "attention_key_gradient", blocks, 2, &arguments);
        cuda.each("attention_key_sum", d_keys_values, &[plan, &parts, &d_keys_values]);
        Ok(())
    }
}
