//! Each kernel against its reference, on awkward sizes.

use rand::RngExt;

use super::fixture::{Fixture, Layout};
use super::outcome::{Check, worst_error};
use crate::backend::reference::Reference;
use crate::backend::{
    AdapterWeights, Attended, Backend, Draw, HeadSteps, Label, Projection, RmsNorm, Table,
    UpWeight, View, Write,
};
use crate::parameters::Optimizer;
use crate::types::{Activation, Attention, Heads, HostValues, Parent, Tree};
use crate::{AdamW, Ranks, Result, Sampling};

type Outputs = Result<Vec<Vec<f32>>>;

/// bf16 keeps 8 bits, so a number that is rounded the other way is off by up to 0.8%.
const BF16_LIMIT: f32 = 1.2e-2;

/// Rows, inputs and outputs. A quick test takes the first size of each list, unless it says more.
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
/// Rows, heads and their size. A GPU norms the first two sizes in different ways, and a quick test
/// takes both.
const ROWWISE: [(usize, usize, usize); 8] = [
    (9, 5, 128),
    (2, 1, 1100),
    (70, 5, 128),
    (1, 1, 2),
    (3, 2, 6),
    (5, 3, 34),
    (200, 2, 64),
    (2100, 1, 4),
];
/// Query heads, key-value heads and their size. A GPU has a kernel for each of the first three sizes,
/// and a quick test takes them all.
const HEADS: [(usize, usize, usize); 10] = [
    (2, 1, 128),
    (2, 2, 64),
    (1, 1, 256),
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// Each kernel once, with aligned rows as real models have.
    Quick,
    Thorough,
}

impl Extent {
    /// The sizes to test, each with whether its rows are aligned. The first `quick` are enough for a
    /// quick test.
    fn cases<S: Copy>(self, sizes: &[S], quick: usize) -> Vec<(S, bool)> {
        let mut cases: Vec<_> = sizes[..quick].iter().map(|&size| (size, true)).collect();
        if self == Self::Thorough {
            cases.extend(sizes.iter().map(|&size| (size, false)));
        }
        cases
    }
}

pub(super) fn check<B: Backend>(backend: &B, device: &str, extent: Extent) -> Result<Vec<Check>> {
    let reference = Reference::new(B::IS_GPU);
    // Tensor cores truncate as they add.
    let f32_limit = if B::IS_GPU { 1e-4 } else { 1e-5 };
    let activation_limit = if B::IS_GPU { BF16_LIMIT } else { f32_limit };
    // A macro, since each case is run on two types of back end.
    macro_rules! group {
        ($name:literal, $test:ident, $cases:expr, $prefers_activations:literal) => {{
            let mut error = 0.0;
            for &(size, is_aligned) in &$cases {
                let layout = Layout { is_aligned, prefers_activations: $prefers_activations };
                let found = $test(&mut Fixture::new(backend, layout), size)?;
                let expected = $test(&mut Fixture::new(&reference, layout), size)?;
                error = worst_error(&found, &expected).max(error);
            }
            let limit = if $prefers_activations { activation_limit } else { f32_limit };
            Check::new(device, $name, error, limit)
        }};
    }
    let (shapes, rows) = (extent.cases(&PRODUCTS, 1), extent.cases(&ROWWISE, 2));
    let (heads, tokens) = (extent.cases(&HEADS, 3), extent.cases(&VOCABULARIES, 1));
    let mut checks = vec![
        group!("matrix products", products, shapes, false),
        group!("norms, RoPE, SwiGLU, copies", rowwise, rows, false),
        group!("attention", attention, heads, true),
        group!("log-probabilities, sampling", vocabulary, tokens, false),
        group!("AdamW", update, extent.cases(&UPDATES, 1), false),
    ];
    if B::IS_GPU {
        checks.extend([
            group!("matrix products into bf16", products, shapes, true),
            group!("row kernels in bf16", rowwise, rows, true),
            group!("projections with adapters", projections, shapes, true),
            group!("heads into the cache", split_heads, heads, false),
        ]);
    }
    Ok(checks)
}

/// Tests the products of int8 weights. The reference does not round the other operand.
pub(super) fn check_int8<B: Backend>(backend: &B, device: &str) -> Result<Check> {
    let (reference, mut error) = (Reference::new(false), 0.0);
    let layout = Layout { is_aligned: false, prefers_activations: false };
    for size in PRODUCTS {
        let found = int8_products(&mut Fixture::new(backend, layout), size)?;
        let expected = int8_products(&mut Fixture::new(&reference, layout), size)?;
        error = worst_error(&found, &expected).max(error);
    }
    Ok(Check::new(device, "int8 matrix products", error, 2e-2))
}

fn products<B: Backend>(fixture: &mut Fixture<B>, size: (usize, usize, usize)) -> Outputs {
    let (rows, inputs, outputs) = size;
    let values = fixture.noise(outputs * inputs);
    let bits = values.iter().map(|it| (it.to_bits() >> 16) as u16).collect();
    let mut results = Vec::new();
    for values in [HostValues::F32(values), HostValues::Bf16(bits)] {
        results.extend(products_with(fixture, size, values)?);
    }
    let (x, dy) = (fixture.activations(rows, inputs)?, fixture.activations(rows, outputs)?);
    let mut dw = fixture.floats(outputs, inputs)?;
    fixture.backend.linear_gradient(dy.get(), x.get(), 2.0, dw.set());
    results.extend(fixture.read([&dw])?);
    Ok(results)
}

fn int8_products<B: Backend>(fixture: &mut Fixture<B>, size: (usize, usize, usize)) -> Outputs {
    let (_, inputs, outputs) = size;
    let values = HostValues::F32(fixture.noise(outputs * inputs)).into_int8(inputs);
    products_with(fixture, size, values)
}

/// Everything that reads a weight.
fn products_with<B: Backend>(
    fixture: &mut Fixture<B>,
    (rows, inputs, outputs): (usize, usize, usize),
    weight: HostValues,
) -> Outputs {
    let backend = fixture.backend;
    let w = backend.matrix(weight, outputs, inputs)?;
    let (x, dy) = (fixture.activations(rows, inputs)?, fixture.activations(rows, outputs)?);
    let mut results = Vec::new();
    for write in [Write::Set, Write::Add] {
        let (mut y, mut dx) = (fixture.numbers(rows, outputs)?, fixture.numbers(rows, inputs)?);
        backend.linear(x.get(), &w, 0.5, write, y.set());
        backend.linear_backward(dy.get(), &w, -1.5, write, dx.set());
        results.extend([y, dx]);
    }
    let mut embedded = fixture.numbers(2, inputs)?;
    backend.embed(&w, &backend.indices(&[outputs as u32 - 1, 0])?, embedded.set());
    fixture.read(results.iter().chain([&embedded]))
}

/// Two projections merged into one weight, under two adapters that take turns, and under none.
fn projections<B: Backend>(
    fixture: &mut Fixture<B>,
    (rows, inputs, half): (usize, usize, usize),
) -> Outputs {
    const RANK: usize = 4;
    let (backend, outputs) = (fixture.backend, 2 * half);
    let values = HostValues::F32(fixture.noise(outputs * inputs));
    let weight = backend.adapted_matrix(values, outputs, inputs, RANK)?;
    let mut adapters = Vec::new();
    for _ in 0..2 {
        let mut matrix = |rows, cols| backend.matrix_from(fixture.floats(rows, cols)?.get());
        adapters.push((matrix(2 * RANK, inputs)?, [matrix(half, RANK)?, matrix(half, RANK)?]));
    }
    let mut x = fixture.activations(rows, inputs + backend.sizes().spare_columns(RANK))?;
    let (bias, mut low_rank) = (fixture.floats(1, outputs)?, fixture.activations(rows, 2 * RANK)?);
    let mut results = Vec::new();
    for (adapter, write) in [(0, Write::Set), (1, Write::Add), (2, Write::Add), (0, Write::Set)] {
        let adapter = adapters.get(adapter).map(|(down, ups)| {
            let ups = ups.iter().enumerate().map(|(at, weight)| UpWeight {
                weight,
                ranks: at * RANK..(at + 1) * RANK,
                outputs: at * half..(at + 1) * half,
            });
            AdapterWeights { down, ups: ups.collect(), scale: 0.5 }
        });
        let projection = Projection { weight: &weight, bias: Some(bias.get()), adapter };
        let mut y = fixture.floats(rows, outputs)?;
        backend.project(x.set().columns(0..inputs), &projection, write, y.set(), low_rank.set());
        results.push(y);
    }
    fixture.read(&results)
}

fn rowwise<B: Backend>(
    fixture: &mut Fixture<B>,
    (rows, heads, size): (usize, usize, usize),
) -> Outputs {
    let (backend, cols) = (fixture.backend, heads * size);
    let [x, dy, mut scaled, mut scratch, mut y @ ..] = fixture.several::<18>(rows, cols)?;
    let [gate_up, mut d_silu, mut d_gelu] = fixture.several(rows, 2 * cols)?;
    let (weight, mut d_weight) = (fixture.floats(1, size)?, fixture.floats(1, size)?);
    let (bias, mut d_bias) = (fixture.floats(1, cols)?, fixture.floats(1, cols)?);
    let rotations = fixture.floats(rows, size)?;
    let repeating: Vec<u32> = (0..rows as u32).rev().map(|row| row / 2).collect();
    let repeating = backend.indices(&repeating)?;

    let (epsilon, d_weight_view) = (1e-2, Some(d_weight.set()));
    backend.rms_norm(x.get(), weight.get(), epsilon, y[0].set());
    backend.rms_norm_backward(dy.get(), x.get(), weight.get(), epsilon, y[1].set(), d_weight_view);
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
    backend.add_scaled(0.7, scaled.set(), y[12].set());
    backend.add_normed(
        x.get(),
        RmsNorm { weight: weight.get(), epsilon },
        scratch.set(),
        y[13].set(),
    );
    backend.bias_gradient(dy.get(), d_bias.set());
    backend.gather(x.get(), &repeating, y[6].set());
    backend.scatter_add(x.get(), &repeating, y[7].set());
    backend.copy(x.get().columns(0..1), y[8].set().columns(1..2));
    backend.fill_zero(y[8].set().columns(0..1));
    fixture.read(y.iter().chain([&d_weight, &d_bias, &d_silu, &d_gelu]))
}

/// With norms and whole RoPE, with partial RoPE alone, with norms over all heads, and with nothing.
fn split_heads<B: Backend>(
    fixture: &mut Fixture<B>,
    (query, key_value, size): (usize, usize, usize),
) -> Outputs {
    let (heads, rows) = (Heads { query, key_value, size }, 5);
    let qkv = fixture.activations(rows, heads.query_width() + 2 * heads.key_width())?;
    let (weights, rotations) = (fixture.several::<2>(1, size)?, fixture.floats(rows, size)?);
    let norms = weights.each_ref().map(|it| RmsNorm { weight: it.get(), epsilon: 1e-2 });
    let partial = rotations.get().columns(0..(size / 2).next_multiple_of(2));
    let wide = [fixture.floats(1, heads.query_width())?, fixture.floats(1, heads.key_width())?];
    let joint = wide.each_ref().map(|it| RmsNorm { weight: it.get(), epsilon: 1e-2 });
    let cases = [
        (Some(norms), Some(rotations.get())),
        (None, Some(partial)),
        (Some(joint), None),
        (None, None),
    ];
    let mut results = Vec::new();
    for (norms, rotations) in cases {
        let mut queries = fixture.numbers(rows, heads.query_width())?;
        let mut keys_values = fixture.numbers(rows, 2 * heads.key_width())?;
        let steps = HeadSteps { heads, norms, rotations };
        fixture.backend.split_heads(qkv.get(), &steps, queries.set(), keys_values.set());
        results.extend([queries, keys_values]);
    }
    fixture.read(&results)
}

fn attention<B: Backend>(
    fixture: &mut Fixture<B>,
    (query, key_value, size): (usize, usize, usize),
) -> Outputs {
    let (backend, heads) = (fixture.backend, Heads { query, key_value, size });
    // The second prompt holds a whole tile of keys, which the answers after it see unmasked.
    let mut tree = Tree::new(None);
    tree.insert_path(false, 0..20);
    tree.insert_path(false, 1..121);
    for token in 200..260 {
        tree.child(Parent::Node(fixture.rng.random_range(0..tree.len())), token);
    }
    let (rows, later) = (tree.len(), 131..tree.len() - 3);
    let [queries, dy, mut y, mut d_queries] = fixture.several(rows, query * size)?;
    let [kv, mut d_kv] = fixture.several(rows, 2 * heads.key_width())?;
    let [later_queries, mut later_y] = fixture.several(later.len(), query * size)?;
    let mut totals = fixture.floats(rows, query)?;

    let window = if query % 2 == 1 { 7 } else { usize::MAX };
    let attention = Attention { heads, scale: 0.8 / (size as f32).sqrt(), window, steps: 1 };
    let plan = backend.plan(&tree, 0..rows, attention)?;
    let inputs = [queries.get(), kv.get()];
    backend.attention(
        &plan,
        inputs[0],
        inputs[1],
        Attended { values: y.set(), log_totals: totals.set() },
    );
    let attended = Attended { values: y.get(), log_totals: totals.get() };
    backend.attention_backward(&plan, dy.get(), attended, inputs, [d_queries.set(), d_kv.set()]);
    let log_totals = totals.set().row_range(0..later.len());
    let plan = backend.plan(&tree, later, Attention { window: 13, ..attention })?;
    let attended = Attended { values: later_y.set(), log_totals };
    backend.attention(&plan, later_queries.get(), kv.get(), attended);
    fixture.read([&y, &d_queries, &d_kv, &later_y])
}

fn vocabulary<B: Backend>(fixture: &mut Fixture<B>, tokens: usize) -> Outputs {
    let (backend, rows) = (fixture.backend, [0, 0, 0, 2, 2, 3]);
    let mut logits = fixture.floats(4, tokens)?;
    // Few distinct values, so that top-k and top-p must cut among equals.
    let tied: Vec<f32> =
        fixture.noise(4 * tokens).into_iter().map(|it| (it * 3.3).round() * 0.37 + 0.1).collect();
    let tied = Table::from_host(backend, &tied, tokens)?;
    let mut results = Vec::new();
    for (temperature, top_k, top_p) in SAMPLINGS {
        let sampling = Sampling { top_k, top_p, ..Sampling::new(temperature, 1) };
        for logits in [logits.get(), tied.rows(&(0..4))] {
            let draws = rows.map(|row| Draw { row, uniform: fixture.rng.random() });
            let drawn = backend.sample(logits, &sampling, &draws)?;
            results.push(drawn.iter().map(|it| it.token as f32).collect());
            results.push(drawn.iter().map(|it| it.log_prob).collect());
        }
    }
    let labels = rows.map(|row| Label { row, token: fixture.rng.random_range(0..tokens as u32) });
    results.push(backend.log_probs(logits.get(), 0.7, &labels)?);
    backend.log_probs_backward(&labels, &fixture.noise(rows.len()), 0.7, logits.set());
    results.extend(fixture.read([&logits])?);
    Ok(results)
}

fn update<B: Backend>(fixture: &mut Fixture<B>, len: usize) -> Outputs {
    let backend = fixture.backend;
    let mut optimizer = Optimizer::new(backend, len)?;
    let mut master = backend.upload(&fixture.noise(len))?;
    let settings = AdamW { weight_decay: 0.1, max_gradient_norm: 1.0, ..AdamW::new(0.1) };
    let mut norms = Vec::new();
    for _ in 0..2 {
        optimizer.gradient = backend.upload(&fixture.noise(len))?;
        let update = optimizer.update(backend, &Ranks::default(), &settings, &mut master)?;
        norms.push(update.gradient_norm as f32);
    }
    Ok(vec![norms, backend.download(View::dense(&master, 0, 1, len))?])
}
