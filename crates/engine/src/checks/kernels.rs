//! Each kernel against its reference, on awkward sizes.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::outcome::{Check, worst_error};
use crate::backend::reference::Reference;
use crate::backend::{Backend, Draw, In, Label, Out, Table, View, Write};
use crate::parameters::Optimizer;
use crate::types::{Activation, Attention, Heads, HostValues, Parent, Tree};
use crate::{AdamW, Ranks, Result, Sampling};

type Outputs = Result<Vec<Vec<f32>>>;

/// Rows, inputs and outputs. In every list, the first size is the one for a quick test.
const PRODUCTS: [(usize, usize, usize); 12] = [
    (40, 128, 72),
    (9, 96, 1088),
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
/// Rows, heads and their size.
const ROWWISE: [(usize, usize, usize); 6] =
    [(70, 5, 128), (1, 1, 2), (3, 2, 6), (5, 3, 34), (200, 2, 64), (2100, 1, 4)];
/// Query heads, key-value heads and their size.
const HEADS: [(usize, usize, usize); 8] = [
    (4, 2, 128),
    (1, 1, 2),
    (2, 2, 16),
    (9, 3, 64),
    (7, 1, 10),
    (35, 1, 4),
    (4, 2, 80),
    (2, 1, 256),
];
const VOCABULARIES: [usize; 4] = [300, 2, 37, 1100];
/// Temperature, top-k and top-p.
const SAMPLINGS: [(f32, Option<usize>, f32); 5] = [
    (0.0, None, 1.0),
    (0.7, None, 1.0),
    (1.0, Some(5), 1.0),
    (0.5, None, 0.6),
    (2.0, Some(30), 0.8),
];
const UPDATES: [usize; 4] = [1300, 1, 17, 40_001];

/// Tests each group of kernels at the first `sizes` of its sizes.
pub(super) fn check<B: Backend>(backend: &B, device: &str, sizes: usize) -> Result<Vec<Check>> {
    let reference = Reference { rounds_to_bf16: B::IS_GPU };
    // Tensor cores truncate as they add.
    let limit = if B::IS_GPU { 1e-4 } else { 1e-5 };
    // A macro, since each case is run on two types of back end.
    macro_rules! group {
        ($name:literal, $case:ident, $sizes:expr) => {{
            let mut error = 0.0;
            for size in $sizes.into_iter().take(sizes) {
                let found = $case(backend, &mut rng(), size)?;
                error = worst_error(&found, &$case(&reference, &mut rng(), size)?).max(error);
            }
            Check::new(device, $name, error, limit)
        }};
    }
    Ok(vec![
        group!("matrix products", products, PRODUCTS),
        group!("norms, RoPE, SwiGLU, copies", rowwise, ROWWISE),
        group!("attention", attention, HEADS),
        group!("log-probabilities, sampling", vocabulary, VOCABULARIES),
        group!("AdamW", update, UPDATES),
    ])
}

/// Tests the products of int8 weights. The reference does not round the other operand to 16 bits.
pub(super) fn check_int8<B: Backend>(backend: &B, device: &str) -> Result<Check> {
    let (reference, mut error) = (Reference { rounds_to_bf16: false }, 0.0);
    for size in PRODUCTS {
        let found = int8_products(backend, &mut rng(), size)?;
        error = worst_error(&found, &int8_products(&reference, &mut rng(), size)?).max(error);
    }
    Ok(Check::new(device, "int8 matrix products", error, 1e-4))
}

fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(1)
}

/// Random numbers with a margin on every side, which a kernel must neither use nor touch.
struct Padded<B: Backend> {
    table: Table<B>,
    rows: usize,
    cols: usize,
}

impl<B: Backend> Padded<B> {
    fn new(backend: &B, rng: &mut ChaCha8Rng, rows: usize, cols: usize) -> Result<Self> {
        let table = Table::from_host(backend, &noise(rng, (rows + 2) * (cols + 3)), cols + 3)?;
        Ok(Self { table, rows, cols })
    }

    fn several<const N: usize>(
        backend: &B,
        rng: &mut ChaCha8Rng,
        rows: usize,
        cols: usize,
    ) -> Result<[Self; N]> {
        let all: Vec<_> =
            (0..N).map(|_| Self::new(backend, rng, rows, cols)).collect::<Result<_>>()?;
        Ok(all.try_into().ok().expect("there are N"))
    }

    fn get(&self) -> In<'_, B> {
        self.table.rows(&(1..self.rows + 1)).columns(1..self.cols + 1)
    }

    fn set(&mut self) -> Out<'_, B> {
        self.table.rows_mut(&(1..self.rows + 1)).columns(1..self.cols + 1)
    }

    fn all(&self, backend: &B) -> Result<Vec<f32>> {
        backend.download(self.table.rows(&(0..self.rows + 2)))
    }
}

fn noise(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-2.0..2.0)).collect()
}

fn products<B: Backend>(backend: &B, rng: &mut ChaCha8Rng, size: (usize, usize, usize)) -> Outputs {
    let (rows, inputs, outputs) = size;
    let values = noise(rng, outputs * inputs);
    let bits = values.iter().map(|it| (it.to_bits() >> 16) as u16).collect();
    let mut results = Vec::new();
    for values in [HostValues::F32(values), HostValues::Bf16(bits)] {
        results.extend(products_with(backend, rng, size, values)?);
    }
    let mut padded = |rows, cols| Padded::new(backend, rng, rows, cols);
    let (x, dy, mut dw) = (padded(rows, inputs)?, padded(rows, outputs)?, padded(outputs, inputs)?);
    backend.linear_gradient(dy.get(), x.get(), 2.0, dw.set());
    results.push(dw.all(backend)?);
    Ok(results)
}

fn int8_products<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    size: (usize, usize, usize),
) -> Outputs {
    let (_, inputs, outputs) = size;
    let values = HostValues::F32(noise(rng, outputs * inputs)).into_int8(inputs);
    let mut results = products_with(backend, rng, size, values)?;
    // Every integer at its largest, which must not overflow a sum.
    let w = backend.matrix(HostValues::F32(vec![1.0; inputs]).into_int8(inputs), 1, inputs)?;
    let x = Table::from_host(backend, &vec![1.0; inputs], inputs)?;
    let mut y = Padded::new(backend, rng, 1, 1)?;
    backend.linear(x.rows(&(0..1)), &w, 1.0, Write::Set, y.set());
    results.push(y.all(backend)?);
    Ok(results)
}

/// Everything that reads a weight.
fn products_with<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    size: (usize, usize, usize),
    weight: HostValues,
) -> Outputs {
    let (rows, inputs, outputs) = size;
    let w = backend.matrix(weight, outputs, inputs)?;
    let mut padded = |rows, cols| Padded::new(backend, rng, rows, cols);
    let (x, dy) = (padded(rows, inputs)?, padded(rows, outputs)?);
    let mut results = Vec::new();
    for write in [Write::Set, Write::Add] {
        let (mut y, mut dx) = (padded(rows, outputs)?, padded(rows, inputs)?);
        backend.linear(x.get(), &w, 0.5, write, y.set());
        backend.linear_backward(dy.get(), &w, -1.5, write, dx.set());
        results.extend([y, dx]);
    }
    let mut embedded = padded(2, inputs)?;
    backend.embed(&w, &backend.indices(&[outputs as u32 - 1, 0])?, embedded.set());
    results.iter().chain([&embedded]).map(|result| result.all(backend)).collect()
}

fn rowwise<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    (rows, heads, size): (usize, usize, usize),
) -> Outputs {
    let cols = heads * size;
    let [x, dy, mut y @ ..] = Padded::several::<14>(backend, rng, rows, cols)?;
    let [gate_up, mut d_silu, mut d_gelu] = Padded::several(backend, rng, rows, 2 * cols)?;
    let [weight, mut d_weight] = Padded::several(backend, rng, 1, size)?;
    let [bias, mut d_bias] = Padded::several(backend, rng, 1, cols)?;
    let rotations = Padded::new(backend, rng, rows, size)?;
    let repeating: Vec<u32> = (0..rows as u32).rev().map(|row| row / 2).collect();
    let repeating = backend.indices(&repeating)?;

    backend.rms_norm(x.get(), weight.get(), 1e-2, y[0].set());
    backend.rms_norm_backward(
        dy.get(),
        x.get(),
        weight.get(),
        1e-2,
        y[1].set(),
        Some(d_weight.set()),
    );
    backend.rope(rotations.get(), size, 1.0, y[2].set());
    backend.rope(rotations.get(), size, -1.0, y[3].set());
    let partial = rotations.get().columns(0..(size / 2).next_multiple_of(2));
    backend.rope(partial, size, 1.0, y[9].set());
    backend.gate(Activation::Silu, gate_up.get(), y[4].set());
    backend.gate_backward(Activation::Silu, dy.get(), gate_up.get(), d_silu.set());
    backend.gate(Activation::Gelu, gate_up.get(), y[10].set());
    backend.gate_backward(Activation::Gelu, dy.get(), gate_up.get(), d_gelu.set());
    backend.add(bias.get().repeated(rows), y[5].set());
    backend.add(x.get(), y[11].set());
    backend.scale(-0.3, y[11].set());
    backend.bias_gradient(dy.get(), d_bias.set());
    backend.gather(x.get(), &repeating, y[6].set());
    backend.scatter_add(x.get(), &repeating, y[7].set());
    backend.copy(x.get().columns(0..1), y[8].set().columns(1..2));
    backend.fill_zero(y[8].set().columns(0..1));
    y.iter().chain([&d_weight, &d_bias, &d_silu, &d_gelu]).map(|it| it.all(backend)).collect()
}

fn attention<B: Backend>(
    backend: &B,
    rng: &mut ChaCha8Rng,
    (query, key_value, size): (usize, usize, usize),
) -> Outputs {
    let heads = Heads { query, key_value, size };
    let mut tree = Tree::new(None);
    for root in 0..2 {
        tree.insert_path(false, root..40);
    }
    for token in 100..160 {
        tree.child(Parent::Node(rng.random_range(0..tree.len())), token);
    }
    let (rows, later) = (tree.len(), 71..tree.len() - 3);
    let [queries, dy, mut y, mut d_queries] = Padded::several(backend, rng, rows, query * size)?;
    let [kv, mut d_kv] = Padded::several(backend, rng, rows, 2 * heads.key_width())?;
    let [later_queries, mut later_y] = Padded::several(backend, rng, later.len(), query * size)?;

    let window = if key_value == 1 { 7 } else { usize::MAX };
    let attention = Attention { heads, scale: 0.8 / (size as f32).sqrt(), window };
    let plan = backend.plan(&tree, 0..rows, attention)?;
    backend.attention(&plan, queries.get(), kv.get(), y.set());
    backend.attention_backward(
        &plan,
        dy.get(),
        queries.get(),
        kv.get(),
        d_queries.set(),
        d_kv.set(),
    );
    let plan = backend.plan(&tree, later, Attention { window: 13, ..attention })?;
    backend.attention(&plan, later_queries.get(), kv.get(), later_y.set());
    [y, d_queries, d_kv, later_y].iter().map(|it| it.all(backend)).collect()
}

fn vocabulary<B: Backend>(backend: &B, rng: &mut ChaCha8Rng, tokens: usize) -> Outputs {
    let rows = [0, 0, 0, 2, 2, 3];
    let mut logits = Padded::new(backend, rng, 4, tokens)?;
    // Few distinct values, so that top-k and top-p must cut among equals.
    let tied: Vec<f32> =
        noise(rng, 4 * tokens).into_iter().map(|it| (it * 3.3).round() * 0.37 + 0.1).collect();
    let tied = Table::from_host(backend, &tied, tokens)?;
    let mut results = Vec::new();
    for (temperature, top_k, top_p) in SAMPLINGS {
        let sampling = Sampling { top_k, top_p, ..Sampling::new(temperature, 1) };
        for logits in [logits.get(), tied.rows(&(0..4))] {
            let draws = rows.map(|row| Draw { row, uniform: rng.random() });
            let drawn = backend.sample(logits, &sampling, &draws)?;
            results.push(drawn.iter().map(|it| it.token as f32).collect());
            results.push(drawn.iter().map(|it| it.log_prob).collect());
        }
    }
    let labels = rows.map(|row| Label { row, token: rng.random_range(0..tokens as u32) });
    results.push(backend.log_probs(logits.get(), 0.7, &labels)?);
    backend.log_probs_backward(&labels, &noise(rng, rows.len()), 0.7, logits.set());
    results.push(logits.all(backend)?);
    Ok(results)
}

fn update<B: Backend>(backend: &B, rng: &mut ChaCha8Rng, len: usize) -> Outputs {
    let mut optimizer = Optimizer::new(backend, len)?;
    let mut master = backend.upload(&noise(rng, len))?;
    let settings = AdamW { weight_decay: 0.1, max_gradient_norm: 1.0, ..AdamW::new(0.1) };
    let mut norms = Vec::new();
    for _ in 0..2 {
        optimizer.gradient = backend.upload(&noise(rng, len))?;
        norms.push(
            optimizer.update(backend, &Ranks::default(), &settings, &mut master)?.gradient_norm
                as f32,
        );
    }
    Ok(vec![norms, backend.download(View::dense(&master, 0, 1, len))?])
}
