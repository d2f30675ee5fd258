//! Each fast kernel against its reference, on awkward sizes and on every instruction set at hand.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cpu::{Cpu, Vectors};
use super::reference::Reference;
use super::{Backend, Draw, Heads, HostValues, In, Out, Table, View, Write};
use crate::sampler::Sampling;
use crate::tests::assert_close;
use crate::tree::{Target, Tree};

/// Random numbers with a margin on every side, which a kernel must neither use nor touch.
struct Padded<B: Backend> {
    table: Table<B>,
    rows: usize,
    cols: usize,
}

impl<B: Backend> Padded<B> {
    fn new(backend: &B, rng: &mut ChaCha8Rng, rows: usize, cols: usize) -> Self {
        let table =
            Table::from_host(backend, &noise(rng, (rows + 2) * (cols + 3)), cols + 3).unwrap();
        Self { table, rows, cols }
    }

    fn get(&self) -> In<'_, B> {
        self.table.rows(&(1..self.rows + 1)).columns(1..self.cols + 1)
    }

    fn set(&mut self) -> Out<'_, B> {
        self.table.rows_mut(&(1..self.rows + 1)).columns(1..self.cols + 1)
    }

    fn all(&self, backend: &B) -> Vec<f32> {
        backend.download(self.table.rows(&(0..self.rows + 2))).unwrap()
    }
}

fn noise(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-2.0..2.0)).collect()
}

/// Runs `$case(backend, rng, ...)`, which returns a list of outputs, on every back end.
macro_rules! compare {
    ($case:ident($($argument:expr),*)) => {
        let rng = || ChaCha8Rng::seed_from_u64(1);
        let expected = $case(&Reference, &mut rng(), $($argument),*);
        for vectors in Vectors::available() {
            let cpu = Cpu::new(vectors, Some(3)).unwrap();
            let found = cpu.enter(|| $case(&cpu, &mut rng(), $($argument),*));
            for (output, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let what = format!("{} {:?}, output {output}", vectors.name(), ($(&$argument,)*));
                assert_close(found, expected, 1e-5, &what);
            }
        }
    };
}

fn products<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    (rows, inputs, outputs): (usize, usize, usize),
    bf16: bool,
) -> Vec<Vec<f32>> {
    let values = noise(rng, outputs * inputs);
    let values = match bf16 {
        true => HostValues::Bf16(values.iter().map(|it| (it.to_bits() >> 16) as u16).collect()),
        false => HostValues::F32(values),
    };
    let w = backend.matrix(values, outputs, inputs).unwrap();
    let mut padded = |rows, cols| Padded::new(backend, rng, rows, cols);
    let (x, dy) = (padded(rows, inputs), padded(rows, outputs));
    let mut results = Vec::new();
    for write in [Write::Set, Write::Add] {
        let (mut y, mut dx) = (padded(rows, outputs), padded(rows, inputs));
        backend.linear(x.get(), &w, 0.5, write, y.set());
        backend.linear_backward(dy.get(), &w, -1.5, write, dx.set());
        results.extend([y, dx]);
    }
    let (mut dw, mut embedded) = (padded(outputs, inputs), padded(2, inputs));
    backend.linear_gradient(dy.get(), x.get(), 2.0, dw.set());
    backend.embed(&w, &backend.indices(&[outputs as u32 - 1, 0]).unwrap(), embedded.set());
    results.extend([dw, embedded]);
    results.iter().map(|result| result.all(backend)).collect()
}

#[test]
fn matrix_products_match() {
    let sizes = [
        (1, 1, 1),
        (2, 3, 17),
        (3, 16, 48),
        (4, 33, 64),
        (5, 65, 63),
        (6, 64, 129),
        (7, 1030, 70),
        (13, 20, 1100),
        (131, 70, 200),
        (300, 16, 90),
    ];
    for size in sizes {
        for bf16 in [false, true] {
            compare!(products(size, bf16));
        }
    }
}

fn rowwise<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    (rows, heads, size): (usize, usize, usize),
) -> Vec<Vec<f32>> {
    let cols = heads * size;
    let mut padded = |rows, cols| Padded::new(backend, rng, rows, cols);
    let (x, dy, gate_up) = (padded(rows, cols), padded(rows, cols), padded(rows, 2 * cols));
    let (weight, bias, rotations) = (padded(1, size), padded(1, cols), padded(rows, size));
    let mut y = [(); 8].map(|()| padded(rows, cols));
    let (mut d_weight, mut d_bias) = (padded(1, size), padded(1, cols));
    let mut d_gate_up = padded(rows, 2 * cols);
    let repeating: Vec<u32> = (0..rows as u32).rev().map(|row| row / 2).collect();
    let repeating = backend.indices(&repeating).unwrap();

    backend.rms_norm(x.get(), weight.get(), 1e-2, y[0].set());
    backend.rms_norm_backward(
        dy.get(),
        x.get(),
        weight.get(),
        1e-2,
        y[1].set(),
        Some(d_weight.set()),
    );
    backend.rope(rotations.get(), 1.0, y[2].set());
    backend.rope(rotations.get(), -1.0, y[3].set());
    backend.swiglu(gate_up.get(), y[4].set());
    backend.swiglu_backward(dy.get(), gate_up.get(), d_gate_up.set());
    backend.add_bias(bias.get(), y[5].set());
    backend.bias_gradient(dy.get(), d_bias.set());
    backend.gather(x.get(), &repeating, y[6].set());
    backend.scatter_add(x.get(), &repeating, y[7].set());
    y.iter().chain([&d_weight, &d_bias, &d_gate_up]).map(|it| it.all(backend)).collect()
}

#[test]
fn rowwise_kernels_match() {
    for size in [(1, 1, 2), (3, 2, 6), (5, 3, 34), (200, 2, 64)] {
        compare!(rowwise(size));
    }
}

fn attention<B: Backend>(backend: &B, rng: &mut ChaCha8Rng, heads: Heads) -> Vec<Vec<f32>> {
    let mut tree = Tree::default();
    for root in 0..2 {
        tree.path(root..40);
    }
    for token in 100..160 {
        tree.child(Some(rng.random_range(0..tree.len())), token);
    }
    let (rows, later) = (tree.len(), 71..tree.len());
    let mut padded = |rows, cols| Padded::new(backend, rng, rows, cols);
    let [queries, dy, mut y, mut d_queries] = [(); 4].map(|()| padded(rows, heads.query_width()));
    let [kv, mut d_kv] = [(); 2].map(|()| padded(rows, 2 * heads.key_width()));
    let [later_queries, mut later_y] = [(); 2].map(|()| padded(later.len(), heads.query_width()));

    let plan = backend.plan(&tree, 0..rows, heads).unwrap();
    backend.attention(&plan, queries.get(), kv.get(), y.set());
    backend.attention_backward(
        &plan,
        dy.get(),
        queries.get(),
        kv.get(),
        d_queries.set(),
        d_kv.set(),
    );
    let plan = backend.plan(&tree, later, heads).unwrap();
    backend.attention(&plan, later_queries.get(), kv.get(), later_y.set());
    [y, d_queries, d_kv, later_y].iter().map(|it| it.all(backend)).collect()
}

#[test]
fn attention_matches() {
    for (query, key_value, size) in
        [(1, 1, 2), (2, 2, 16), (9, 3, 64), (7, 1, 10), (35, 1, 4), (4, 2, 80)]
    {
        compare!(attention(Heads { query, key_value, size }));
    }
}

fn vocabulary<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    tokens: usize,
    sampling: &Sampling,
) -> Vec<Vec<f32>> {
    let rows = [0, 0, 0, 2, 2, 3];
    let mut logits = Padded::new(backend, rng, 4, tokens);
    let draws = rows.map(|row| Draw { row, uniform: rng.random() });
    let (sampled, sampled_log_probs): (Vec<u32>, _) =
        backend.sample(logits.get(), sampling, &draws).unwrap().into_iter().unzip();
    let targets = rows.map(|row| Target { row, token: rng.random_range(0..tokens as u32) });
    let log_probs = backend.log_probs(logits.get(), 0.7, &targets).unwrap();
    backend.log_probs_backward(&targets, &noise(rng, rows.len()), 0.7, logits.set());
    let sampled = sampled.into_iter().map(|token| token as f32).collect();
    vec![sampled, sampled_log_probs, log_probs, logits.all(backend)]
}

#[test]
fn log_probabilities_and_sampling_match() {
    let settings = [
        (0.0, None, 1.0),
        (0.7, None, 1.0),
        (1.0, Some(5), 1.0),
        (0.5, None, 0.6),
        (2.0, Some(30), 0.8),
    ];
    for (temperature, top_k, top_p) in settings {
        let sampling = Sampling { top_k, top_p, ..Sampling::new(temperature, 1) };
        for tokens in [2, 16, 37, 1100] {
            compare!(vocabulary(tokens, &sampling));
        }
    }
}

fn update<B: Backend>(backend: &B, rng: &mut ChaCha8Rng, len: usize) -> Vec<Vec<f32>> {
    let mut optimizer = crate::optimizer::Optimizer::new(backend, len).unwrap();
    let mut master = backend.upload(&noise(rng, len)).unwrap();
    let settings =
        crate::AdamW { weight_decay: 0.1, max_gradient_norm: 1.0, ..crate::AdamW::new(0.1) };
    let mut norms = Vec::new();
    for _ in 0..2 {
        optimizer.gradient = backend.upload(&noise(rng, len)).unwrap();
        norms.push(optimizer.update(backend, &settings, &mut master).unwrap().gradient_norm as f32);
    }
    vec![norms, backend.download(View::dense(&master, 0, 1, len)).unwrap()]
}

#[test]
fn updates_match() {
    for len in [1, 17, 40_001] {
        compare!(update(len));
    }
}
