//! The passages' embeddings, row after row of little-endian f32, and exact search over them.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use memmap2::Mmap;

use super::encoder::Encoder;
use super::store::{Output, Store, map};
use super::{Ranked, keep_best};
use crate::Result;
use crate::util::console::Progress;
use crate::util::parallel;

const VECTORS_FILE: &str = "vectors.f32";
/// Passages held at once: enough for many of each length, which makes full batches.
const WINDOW: usize = 8192;
/// Queries that share one pass over the file.
const QUERIES_PER_PASS: usize = 16;
/// Separate sums, which the compiler turns into SIMD.
const LANES: usize = 16;

pub(super) struct Vectors {
    bytes: Mmap,
    dimensions: usize,
}

impl Vectors {
    pub fn open(files: &Path, count: usize, dimensions: usize) -> Result<Self> {
        let length = count.saturating_mul(dimensions * size_of::<f32>());
        Ok(Self { bytes: map(&files.join(VECTORS_FILE), length)?, dimensions })
    }

    pub fn search(&self, queries: &[Vec<f32>], top: usize) -> Result<Vec<Ranked>> {
        let passes: Vec<_> = queries.chunks(QUERIES_PER_PASS).collect();
        Ok(parallel::map(&passes, parallel::cores(), |pass| Ok(self.scan(pass, top)))?.concat())
    }

    fn scan(&self, queries: &[Vec<f32>], top: usize) -> Vec<Ranked> {
        // Each query's candidates, and the score that a passage must beat to join them.
        let mut best = vec![(Ranked::new(), f32::NEG_INFINITY); queries.len()];
        for (number, vector) in self.bytes.as_chunks().0.chunks(self.dimensions).enumerate() {
            for (query, (ranked, bar)) in queries.iter().zip(&mut best) {
                let score = dot(query, vector);
                if score > *bar {
                    ranked.push((number, score));
                }
                if ranked.len() == 2 * top {
                    keep_best(ranked, top);
                    *bar = ranked[top - 1].1;
                }
            }
        }
        best.iter_mut().for_each(|(ranked, _)| keep_best(ranked, top));
        best.into_iter().map(|(ranked, _)| ranked).collect()
    }
}

fn dot(query: &[f32], vector: &[[u8; 4]]) -> f32 {
    let mut sums = [0.0; LANES];
    let mut add = |query: &[f32], vector: &[[u8; 4]]| {
        for ((sum, a), &b) in sums.iter_mut().zip(query).zip(vector) {
            *sum += a * f32::from_le_bytes(b);
        }
    };
    let (query, vector) = (query.as_chunks::<LANES>(), vector.as_chunks::<LANES>());
    query.0.iter().zip(vector.0).for_each(|(query, vector)| add(query, vector));
    add(query.1, vector.1);
    sums.iter().sum()
}

pub(super) fn write(files: &Path, store: &Store, encoder: &Encoder, threads: usize) -> Result<()> {
    let mut output = Output::create(files.join(VECTORS_FILE))?;
    let progress = Mutex::new(Progress::new("Embedding passages", store.count()));
    let advance = |done| progress.lock().unwrap_or_else(PoisonError::into_inner).advance(done, "");
    for start in (0..store.count()).step_by(WINDOW) {
        let window = start..store.count().min(start + WINDOW);
        let passages = window.map(|number| store.get(number)).collect::<Result<Vec<_>>>()?;
        for value in encoder.embed_passages(&passages, threads, &advance)?.iter().flatten() {
            output.write(&value.to_le_bytes())?;
        }
    }
    output.finish()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn the_scan_finds_what_sorting_every_score_finds() {
        let (count, dimensions, top) = (200, 37, 7);
        let random = &mut crate::util::random::keyed("vectors", &[0]);
        // Small whole numbers, so that sums are exact and many are equal.
        let mut vector = |_| (0..dimensions).map(|_| random.random_range(-1..=1) as f32).collect();
        let vectors: Vec<Vec<f32>> = (0..count).map(&mut vector).collect();
        let queries: Vec<Vec<f32>> = (0..20).map(&mut vector).collect();
        let folder = tempfile::tempdir().unwrap();
        let bytes: Vec<_> = vectors.iter().flatten().flat_map(|it| it.to_le_bytes()).collect();
        std::fs::write(folder.path().join(VECTORS_FILE), bytes).unwrap();
        let stored = Vectors::open(folder.path(), count, dimensions).unwrap();
        let sorted = |query: &Vec<f32>| {
            let score = |it: &Vec<f32>| it.iter().zip(query).map(|(a, b)| a * b).sum();
            let mut all = vectors.iter().map(score).enumerate().collect();
            keep_best(&mut all, top);
            all
        };
        let expected: Vec<Ranked> = queries.iter().map(sorted).collect();
        assert_eq!(stored.search(&queries, top).unwrap(), expected);
    }
}
