//! Plans and launches attention. `kernels/attention.cu` explains places and slots.

use std::ops::Range;

use super::compiler::MAX_HEADS;
use super::device::Cuda;
use super::driver::Memory;
use super::launch::{Argument, DeviceView, Grid};
use crate::types::{Attention, Heads, Tree};
use crate::{Error, Result};

/// About four for each multiprocessor of a large GPU. With fewer, the keys are split among blocks.
const ENOUGH_BLOCKS: usize = 512;
const MAX_PARTS: usize = 16;

pub(crate) fn check_heads(heads: Heads) -> Result<()> {
    Tiling::of(heads)?;
    Ok(())
}

/// One build of `kernels/tiles.cu`.
#[derive(Clone, Copy)]
struct Tiling {
    max_head: usize,
    /// The rows of a tile.
    tile: usize,
}

impl Tiling {
    fn of(Heads { size, .. }: Heads) -> Result<Self> {
        match MAX_HEADS.into_iter().find(|&max_head| size <= max_head) {
            Some(max_head) => Ok(Self { max_head, tile: 4096 / max_head }),
            None => Err(Error::Model(format!(
                "the GPU kernels take a head_dim of up to {}, not {size}",
                MAX_HEADS[1]
            ))),
        }
    }

    /// The size of the kernels' `Tiles<count>`.
    fn bytes(self, count: usize) -> usize {
        size_of::<f32>() * self.tile * (count * (self.max_head + 4) + self.tile + 1)
    }

    fn kernel(self, name: &str) -> String {
        format!("{name}_{}", self.max_head)
    }
}

/// The kernels' `Plan`.
#[repr(C)]
struct KernelPlan {
    /// `nodes`, `ends`, `positions`, `tile_ends` and `queries`.
    lists: [u64; 5],
    key_count: usize,
    query_count: usize,
    first_node: usize,
    group: usize,
    size: usize,
    window: usize,
    scale: f32,
}

impl Argument for KernelPlan {}

/// About four numbers for each node of the tree.
pub(crate) struct Plan {
    layout: KernelPlan,
    heads: Heads,
    tiling: Tiling,
    _lists: Memory<u32>,
}

/// The lists of [`KernelPlan`], for the tree's nodes up to the last that attends.
fn walk(tree: &Tree, attending: &Range<usize>, tile: usize) -> [Vec<u32>; 5] {
    let count = attending.end;
    let parent = |node| tree.path_to_root(node).nth(1);
    // A parent comes before its children, so one pass up and one down do for a depth-first walk.
    let mut sizes = vec![1; count];
    for node in (0..count).rev() {
        if let Some(parent) = parent(node) {
            sizes[parent] += sizes[node];
        }
    }
    let (mut nodes, mut ends, mut queries) = (vec![0; count], vec![0; count], Vec::new());
    // The place for each node's next child, and last for the next root.
    let mut vacant = vec![0u32; count + 1];
    for (node, size) in sizes.into_iter().enumerate() {
        let under = parent(node).unwrap_or(count);
        let place = vacant[under];
        vacant[under] += size;
        vacant[node] = place + 1;
        (nodes[place as usize], ends[place as usize]) = (node as u32, place + size);
        if attending.contains(&node) {
            queries.push(place);
        }
    }
    queries.sort_unstable();
    let tile_ends = ends.chunks(tile).map(|tile| tile.iter().copied().fold(0, u32::max)).collect();
    let positions = nodes.iter().map(|&node| tree.position(node as usize) as u32).collect();
    [nodes, ends, positions, tile_ends, queries]
}

impl Plan {
    pub(super) fn new(
        cuda: &Cuda,
        tree: &Tree,
        nodes: Range<usize>,
        attention: Attention,
    ) -> Result<Self> {
        let Attention { heads, scale, window } = attention;
        let tiling = Tiling::of(heads)?;
        let lists = walk(tree, &nodes, tiling.tile);
        let memory = Memory::from_host(&cuda.gpu, &lists.concat())?;
        let mut next = memory.address();
        let lists = lists.map(|list| {
            let end = next + size_of_val(&list[..]) as u64;
            std::mem::replace(&mut next, end)
        });
        let layout = KernelPlan {
            lists,
            key_count: nodes.end,
            query_count: nodes.len(),
            first_node: nodes.start,
            group: heads.group(),
            size: heads.size,
            // The kernels read it as signed.
            window: window.min(nodes.end),
            scale,
        };
        Ok(Self { layout, heads, tiling, _lists: memory })
    }

    fn slot_tiles(&self) -> usize {
        (self.layout.query_count * self.layout.group).div_ceil(self.tiling.tile)
    }

    fn key_tiles(&self) -> usize {
        self.layout.key_count.div_ceil(self.tiling.tile)
    }

    fn grid(&self, tiles: usize, parts: usize, shared_tiles: usize) -> Grid {
        Grid {
            blocks: [tiles, self.heads.key_value, parts],
            shared_bytes: self.tiling.bytes(shared_tiles),
        }
    }

    /// Fills `y` for each part of the keys, and returns the logarithms of the softmax's totals.
    fn attend(
        &self,
        cuda: &Cuda,
        queries: DeviceView,
        keys_values: DeviceView,
        parts: usize,
        y: DeviceView,
    ) -> Result<(Memory<f32>, DeviceView)> {
        let (memory, log_totals) =
            cuda.temporary(parts * self.layout.query_count, self.heads.query)?;
        let grid = self.grid(self.slot_tiles(), parts, 3);
        cuda.kernels.launch(
            &self.tiling.kernel("attention"),
            grid,
            &[&self.layout, &queries, &keys_values, &y, &log_totals],
        )?;
        Ok((memory, log_totals))
    }

    pub(super) fn forward(
        &self,
        cuda: &Cuda,
        queries: DeviceView,
        keys_values: DeviceView,
        y: DeviceView,
    ) -> Result<()> {
        let blocks = (self.slot_tiles() * self.heads.key_value).max(1);
        let parts = (ENOUGH_BLOCKS / blocks).min(MAX_PARTS).min(self.key_tiles());
        if parts <= 1 {
            return self.attend(cuda, queries, keys_values, 1, y).map(drop);
        }
        let (_partial, partial) = cuda.temporary(parts * y.rows as usize, y.cols as usize)?;
        let (_log_totals, log_totals) = self.attend(cuda, queries, keys_values, parts, partial)?;
        cuda.kernels.launch(
            &self.tiling.kernel("attention_merge"),
            y.grid(),
            &[&partial, &log_totals, &y],
        )
    }

    /// Runs the forward pass again, rather than keep its totals for every layer.
    pub(super) fn backward(
        &self,
        cuda: &Cuda,
        dy: DeviceView,
        queries: DeviceView,
        keys_values: DeviceView,
        d_queries: DeviceView,
        d_keys_values: DeviceView,
    ) -> Result<()> {
        assert_eq!(self.layout.first_node, 0);
        let (_log_totals, log_totals) = self.attend(cuda, queries, keys_values, 1, d_queries)?;
        let (_means, means) = cuda.temporary(self.layout.query_count, self.heads.query)?;
        for (kernel, tiles, output) in [
            ("attention_query_gradient", self.slot_tiles(), d_queries),
            ("attention_key_gradient", self.key_tiles(), d_keys_values),
        ] {
            let arguments: [&dyn Argument; 7] =
                [&self.layout, &dy, &queries, &keys_values, &log_totals, &means, &output];
            cuda.kernels.launch(&self.tiling.kernel(kernel), self.grid(tiles, 1, 4), &arguments)?;
        }
        Ok(())
    }
}
