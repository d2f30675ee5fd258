//! Random inputs for a kernel, with a margin on every side that it must neither use nor touch.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Result;
use crate::backend::{Backend, In, Out, Table, View};

/// Rows that start at a multiple of so many numbers take a GPU kernel's fast path.
const ALIGNMENT: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub is_aligned: bool,
    /// Whether numbers that may have either type are activations.
    pub prefers_activations: bool,
}

/// Gives the same numbers on every back end.
pub(super) struct Fixture<'a, B> {
    pub backend: &'a B,
    pub rng: ChaCha8Rng,
    layout: Layout,
}

impl<'a, B: Backend> Fixture<'a, B> {
    pub fn new(backend: &'a B, layout: Layout) -> Self {
        Self { backend, rng: ChaCha8Rng::seed_from_u64(1), layout }
    }

    pub fn noise(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.rng.random_range(-2.0..2.0)).collect()
    }

    pub fn floats(&mut self, rows: usize, cols: usize) -> Result<Padded<B>> {
        self.padded(rows, cols, false)
    }

    pub fn activations(&mut self, rows: usize, cols: usize) -> Result<Padded<B>> {
        self.padded(rows, cols, true)
    }

    /// Of the type that the layout prefers.
    pub fn numbers(&mut self, rows: usize, cols: usize) -> Result<Padded<B>> {
        self.padded(rows, cols, self.layout.prefers_activations)
    }

    pub fn several<const N: usize>(&mut self, rows: usize, cols: usize) -> Result<[Padded<B>; N]> {
        let all: Vec<_> = (0..N).map(|_| self.numbers(rows, cols)).collect::<Result<_>>()?;
        Ok(all.try_into().ok().expect("there are N"))
    }

    fn padded(&mut self, rows: usize, cols: usize, is_activation: bool) -> Result<Padded<B>> {
        let (margin, stride) = if self.layout.is_aligned {
            (ALIGNMENT, (cols + 2 * ALIGNMENT).next_multiple_of(ALIGNMENT))
        } else {
            (1, cols + 3)
        };
        let make = if is_activation { Table::of_activations } else { Table::new };
        let mut table = make(self.backend, rows + 2, stride)?;
        let noise = self.backend.upload(&self.noise((rows + 2) * stride))?;
        self.backend.copy(View::dense(&noise, 0, rows + 2, stride), table.rows_mut(&(0..rows + 2)));
        Ok(Padded { table, rows, cols, margin })
    }

    /// Each table's numbers, with its margin.
    pub fn read<'t>(&self, tables: impl IntoIterator<Item = &'t Padded<B>>) -> Result<Vec<Vec<f32>>>
    where
        B: 't,
    {
        let read = |it: &Padded<B>| self.backend.download(it.table.rows(&(0..it.rows + 2)));
        tables.into_iter().map(read).collect()
    }
}

pub(super) struct Padded<B: Backend> {
    table: Table<B>,
    rows: usize,
    cols: usize,
    margin: usize,
}

impl<B: Backend> Padded<B> {
    pub fn get(&self) -> In<'_, B> {
        self.table.rows(&(1..self.rows + 1)).columns(self.margin..self.margin + self.cols)
    }

    pub fn set(&mut self) -> Out<'_, B> {
        self.table.rows_mut(&(1..self.rows + 1)).columns(self.margin..self.margin + self.cols)
    }
}
