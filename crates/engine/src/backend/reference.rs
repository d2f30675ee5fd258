//! Every kernel as a plain loop in f64, for the fast ones to be tested against.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::composed::{self, HeadSteps, RmsNorm};
use super::{Attended, Backend, Burst, Draw, In, Label, Moments, Out, Sampled, Sizes, View, Write};
use crate::types::{Activation, AdamWStep, Attention, Heads, HostValues, Tree};
use crate::{Result, Sampling};

/// It has a GPU's [`Sizes`], so that the decoder's ways with a GPU can be tested without one.
pub(crate) struct Reference {
    /// Whether matrices and activations are rounded as on a GPU.
    rounds_to_bf16: bool,
    /// Of the burst under way, or 0.
    step: AtomicUsize,
}

impl Reference {
    pub fn new(rounds_to_bf16: bool) -> Self {
        Self { rounds_to_bf16, step: AtomicUsize::new(0) }
    }

    /// Which of a burst's nodes belong to the present step.
    fn nodes_of_step(&self, count: usize) -> Range<usize> {
        let first = self.step.load(Relaxed) * count;
        first..first + count
    }
}

#[derive(Clone)]
pub(crate) struct Numbers {
    values: Vec<f32>,
    is_bf16: bool,
}

impl Deref for Numbers {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values
    }
}

impl DerefMut for Numbers {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }
}

fn rounded(value: f32, to_bf16: bool) -> f32 {
    if to_bf16 { half::bf16::from_f32(value).to_f32() } else { value }
}

pub(crate) struct Plan {
    heads: Heads,
    scale: f64,
    /// The nodes that each query attends to.
    keys: Vec<Vec<usize>>,
}

fn get(x: In<Reference>, row: usize, col: usize) -> f64 {
    f64::from(x.buffer[x.row_span(row)][col])
}

/// Zero in the rows that pad a vocabulary.
fn weight(w: &[f32], at: usize) -> f64 {
    w.get(at).copied().map_or(0.0, f64::from)
}

fn add(y: &mut Out<Reference>, row: usize, col: usize, value: f64) {
    let one = y.reborrow().row_range(row..row + 1).columns(col..col + 1);
    write_each(one, Write::Add, |_, _| value);
}

fn write_each(y: Out<Reference>, write: Write, value: impl Fn(usize, usize) -> f64) {
    let is_bf16 = y.buffer.is_bf16;
    for row in 0..y.rows {
        let span = y.row_span(row);
        for (col, y) in y.buffer[span].iter_mut().enumerate() {
            let kept = if write == Write::Add { *y } else { 0.0 };
            *y = rounded(value(row, col) as f32 + kept, is_bf16);
        }
    }
}

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

fn softmax(scores: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let max = scores.clone().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.clone().map(|score| (score - max).exp()).sum();
    scores.map(|score| (score - max).exp() / total).collect()
}

fn token_probs(logits: &[f32], temperature: f32) -> Vec<f64> {
    softmax(logits.iter().map(|&logit| f64::from(logit) / f64::from(temperature)))
}

/// One over the root mean square of the run of `width` columns that holds `col`.
fn inverse_rms(x: In<Reference>, row: usize, col: usize, width: usize, epsilon: f32) -> f64 {
    let squares = sum(width, |i| get(x, row, col / width * width + i).powi(2));
    (squares / width as f64 + f64::from(epsilon)).sqrt().recip()
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => {
            let inner = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
            0.5 * x * (1.0 + inner.tanh())
        }
    }
}

/// By a central difference, which shares no mistake with the kernels' formulas.
fn slope(activation: Activation, x: f64) -> f64 {
    const STEP: f64 = 1e-5;
    (activate(activation, x + STEP) - activate(activation, x - STEP)) / (2.0 * STEP)
}

impl Plan {
    /// The first columns of a query head, and of its key and its value.
    fn columns(&self, head: usize) -> (usize, usize, usize) {
        let key = head / self.heads.group() * self.heads.size;
        (head * self.heads.size, key, key + self.heads.key_width())
    }

    fn probs(
        &self,
        queries: In<Reference>,
        kv: In<Reference>,
        row: usize,
        head: usize,
        keys: &[usize],
    ) -> Vec<f64> {
        let (q, k, _) = self.columns(head);
        let score = |key| sum(self.heads.size, |i| get(queries, row, q + i) * get(kv, key, k + i));
        softmax(keys.iter().map(|&key| score(key) * self.scale))
    }
}

impl Backend for Reference {
    type Buffer = Numbers;
    type Matrix = Vec<f32>;
    type Indices = Vec<usize>;
    type AttentionPlan = Plan;

    fn describe(&self) -> String {
        "reference".to_owned()
    }

    fn sizes(&self) -> Sizes {
        Sizes::gpu(0)
    }

    fn available_bytes(&self) -> u64 {
        1 << 32
    }

    fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        work()
    }

    fn zeros(&self, len: usize) -> Result<Numbers> {
        self.upload(&vec![0.0; len])
    }

    fn activations(&self, len: usize) -> Result<Numbers> {
        Ok(Numbers { is_bf16: self.rounds_to_bf16, ..self.zeros(len)? })
    }

    fn upload(&self, values: &[f32]) -> Result<Numbers> {
        Ok(Numbers { values: values.to_vec(), is_bf16: false })
    }

    fn download(&self, x: In<Self>) -> Result<Vec<f32>> {
        Ok((0..x.rows).flat_map(|row| x.buffer[x.row_span(row)].to_vec()).collect())
    }

    fn indices(&self, values: &[u32]) -> Result<Vec<usize>> {
        Ok(values.iter().map(|&value| value as usize).collect())
    }

    fn matrix(&self, values: HostValues, _outputs: usize, _inputs: usize) -> Result<Vec<f32>> {
        Ok(values.into_f32().into_iter().map(|value| rounded(value, self.rounds_to_bf16)).collect())
    }

    fn matrix_from(&self, master: In<Self>) -> Result<Vec<f32>> {
        self.matrix(HostValues::F32(self.download(master)?), master.rows, master.cols)
    }

    fn plan(&self, tree: &Tree, nodes: Range<usize>, attention: Attention) -> Result<Plan> {
        let Attention { heads, scale, window, .. } = attention;
        let keys = nodes.map(|node| tree.path_to_root(node).take(window).collect()).collect();
        Ok(Plan { heads, scale: f64::from(scale), keys })
    }

    fn fill_zero(&self, y: Out<Self>) {
        write_each(y, Write::Set, |_, _| 0.0);
    }

    fn copy(&self, x: In<Self>, y: Out<Self>) {
        write_each(y, Write::Set, |row, col| get(x, row, col));
    }

    fn gather(&self, x: In<Self>, rows: &Vec<usize>, y: Out<Self>) {
        write_each(y, Write::Set, |row, col| get(x, rows[row], col));
    }

    fn scatter_add(&self, x: In<Self>, rows: &Vec<usize>, mut y: Out<Self>) {
        for (from, &to) in rows.iter().enumerate() {
            (0..x.cols).for_each(|col| add(&mut y, to, col, get(x, from, col)));
        }
    }

    fn embed(&self, table: &Vec<f32>, tokens: &Vec<usize>, y: Out<Self>) {
        let width = y.cols;
        write_each(y, Write::Set, |row, col| f64::from(table[tokens[row] * width + col]));
    }

    fn linear(&self, x: In<Self>, w: &Vec<f32>, scale: f32, write: Write, y: Out<Self>) {
        write_each(y, write, |row, col| {
            f64::from(scale) * sum(x.cols, |k| get(x, row, k) * weight(w, col * x.cols + k))
        });
    }

    fn linear_backward(&self, dy: In<Self>, w: &Vec<f32>, scale: f32, write: Write, dx: Out<Self>) {
        let inputs = dx.cols;
        write_each(dx, write, |row, col| {
            f64::from(scale) * sum(dy.cols, |k| get(dy, row, k) * weight(w, k * inputs + col))
        });
    }

    fn linear_gradient(&self, dy: In<Self>, x: In<Self>, scale: f32, dw: Out<Self>) {
        write_each(dw, Write::Add, |row, col| {
            f64::from(scale) * sum(x.rows, |k| get(dy, k, row) * get(x, k, col))
        });
    }

    fn add(&self, x: In<Self>, y: Out<Self>) {
        write_each(y, Write::Add, |row, col| get(x, row, col));
    }

    fn scale(&self, factor: f32, y: Out<Self>) {
        for row in 0..y.rows {
            let (span, is_bf16) = (y.row_span(row), y.buffer.is_bf16);
            y.buffer[span].iter_mut().for_each(|it| *it = rounded(*it * factor, is_bf16));
        }
    }

    fn bias_gradient(&self, dy: In<Self>, d_bias: Out<Self>) {
        write_each(d_bias, Write::Add, |_, col| sum(dy.rows, |row| get(dy, row, col)));
    }

    fn rms_norm(&self, x: In<Self>, weight: In<Self>, epsilon: f32, y: Out<Self>) {
        write_each(y, Write::Set, |row, col| {
            let scale = inverse_rms(x, row, col, weight.cols, epsilon);
            get(x, row, col) * scale * get(weight, 0, col % weight.cols)
        });
    }

    fn rms_norm_backward(
        &self,
        dy: In<Self>,
        x: In<Self>,
        weight: In<Self>,
        epsilon: f32,
        dx: Out<Self>,
        d_weight: Option<Out<Self>>,
    ) {
        let width = weight.cols;
        let scale = |row, col| inverse_rms(x, row, col, width, epsilon);
        let weighted = |row, col| get(dy, row, col) * get(weight, 0, col % width);
        write_each(dx, Write::Add, |row, col| {
            let first = col / width * width;
            let along_x = sum(width, |i| weighted(row, first + i) * get(x, row, first + i));
            let scale = scale(row, col);
            scale * weighted(row, col) - get(x, row, col) * scale.powi(3) * along_x / width as f64
        });
        if let Some(d_weight) = d_weight {
            let term = |row, col| get(dy, row, col) * get(x, row, col) * scale(row, col);
            write_each(d_weight, Write::Add, |_, i| {
                sum(x.rows, |row| sum(x.cols / width, |run| term(row, run * width + i)))
            });
        }
    }

    fn rope(&self, rotations: In<Self>, head_size: usize, direction: f32, x: Out<Self>) {
        let (before, half) = (x.buffer.clone(), rotations.cols / 2);
        let before = View {
            buffer: &before,
            offset: x.offset,
            rows: x.rows,
            cols: x.cols,
            stride: x.stride,
        };
        write_each(x, Write::Set, |row, col| {
            let at = col % head_size;
            let partner = match at / half {
                0 => -get(before, row, col + half),
                1 => get(before, row, col - half),
                _ => return get(before, row, col),
            };
            let (cos, sin) =
                (get(rotations, row, at % half), get(rotations, row, half + at % half));
            get(before, row, col) * cos + partner * sin * f64::from(direction)
        });
    }

    fn attention(&self, plan: &Plan, queries: In<Self>, kv: In<Self>, y: Attended<Out<Self>>) {
        let mut y = y.values;
        for (row, keys) in plan.keys[self.nodes_of_step(queries.rows)].iter().enumerate() {
            for head in 0..plan.heads.query {
                let (q, _, v) = plan.columns(head);
                let probs = plan.probs(queries, kv, row, head, keys);
                let own = y.reborrow().row_range(row..row + 1).columns(q..q + plan.heads.size);
                write_each(own, Write::Set, |_, i| {
                    sum(keys.len(), |k| probs[k] * get(kv, keys[k], v + i))
                });
            }
        }
    }

    fn attention_backward(
        &self,
        plan: &Plan,
        dy: In<Self>,
        _y: Attended<In<Self>>,
        [queries, kv]: [In<Self>; 2],
        [d_queries, d_kv]: [Out<Self>; 2],
    ) {
        let mut query_sums = vec![vec![0.0; queries.cols]; queries.rows];
        let mut kv_sums = vec![vec![0.0; kv.cols]; kv.rows];
        for (row, keys) in plan.keys.iter().enumerate() {
            for head in 0..plan.heads.query {
                let (q, k, v) = plan.columns(head);
                let probs = plan.probs(queries, kv, row, head, keys);
                let d_prob =
                    |key| sum(plan.heads.size, |i| get(dy, row, q + i) * get(kv, key, v + i));
                let mean = sum(keys.len(), |at| probs[at] * d_prob(keys[at]));
                for (&key, prob) in keys.iter().zip(&probs) {
                    let d_score = prob * (d_prob(key) - mean) * plan.scale;
                    for i in 0..plan.heads.size {
                        query_sums[row][q + i] += d_score * get(kv, key, k + i);
                        kv_sums[key][k + i] += d_score * get(queries, row, q + i);
                        kv_sums[key][v + i] += prob * get(dy, row, q + i);
                    }
                }
            }
        }
        write_each(d_queries, Write::Set, |row, col| query_sums[row][col]);
        write_each(d_kv, Write::Set, |row, col| kv_sums[row][col]);
    }

    fn gate(&self, activation: Activation, gate_up: In<Self>, y: Out<Self>) {
        write_each(y, Write::Set, |row, col| {
            let gate = get(gate_up, row, col);
            activate(activation, gate) * get(gate_up, row, gate_up.cols / 2 + col)
        });
    }

    fn gate_backward(
        &self,
        activation: Activation,
        dy: In<Self>,
        gate_up: In<Self>,
        d_gate_up: Out<Self>,
    ) {
        write_each(d_gate_up, Write::Set, |row, col| {
            let i = col % dy.cols;
            let (gate, up) = (get(gate_up, row, i), get(gate_up, row, dy.cols + i));
            let by_gate = up * slope(activation, gate);
            get(dy, row, i) * if col < dy.cols { by_gate } else { activate(activation, gate) }
        });
    }

    fn log_probs(&self, logits: In<Self>, temperature: f32, labels: &[Label]) -> Result<Vec<f32>> {
        let probs = |row| token_probs(&logits.buffer[logits.row_span(row)], temperature);
        Ok(labels.iter().map(|it| probs(it.row)[it.token as usize].ln() as f32).collect())
    }

    fn log_probs_backward(
        &self,
        labels: &[Label],
        gradients: &[f32],
        temperature: f32,
        mut logits: Out<Self>,
    ) {
        let probs = |row| token_probs(&logits.buffer[logits.row_span(row)], temperature);
        let probs: Vec<_> = (0..logits.rows).map(probs).collect();
        self.fill_zero(logits.reborrow());
        for (label, gradient) in labels.iter().zip(gradients) {
            for (token, prob) in probs[label.row].iter().enumerate() {
                let slope = f64::from(token == label.token as usize) - prob;
                add(&mut logits, label.row, token, slope * f64::from(gradient / temperature));
            }
        }
    }

    fn sample(
        &self,
        logits: In<Self>,
        sampling: &Sampling,
        draws: &[Draw],
    ) -> Result<Vec<Sampled>> {
        let sample = |draw: &Draw| {
            let logits = &logits.buffer[logits.row_span(draw.row)];
            let probs = token_probs(logits, sampling.scoring_temperature());
            let mass = |tokens: &[usize]| sum(tokens.len(), |at| probs[tokens[at]]);
            // How many tokens it takes to reach a share of their total.
            let reaching = |tokens: &[usize], share: f64| {
                let goal = share * mass(tokens);
                let mut so_far = 0.0;
                let last = tokens.iter().position(|&token| {
                    so_far += probs[token];
                    so_far >= goal
                });
                last.map_or(tokens.len(), |last| last + 1)
            };
            let mut tokens: Vec<usize> = (0..probs.len()).collect();
            tokens.sort_by(|&a, &b| probs[b].total_cmp(&probs[a]));
            tokens.truncate(if sampling.is_greedy() {
                1
            } else {
                sampling.top_k.unwrap_or(usize::MAX)
            });
            tokens.truncate(reaching(&tokens, f64::from(sampling.top_p)));
            tokens.sort_unstable();
            let token = tokens[reaching(&tokens, draw.uniform) - 1];
            Sampled { token: token as u32, log_prob: probs[token].ln() as f32 }
        };
        Ok(draws.iter().map(sample).collect())
    }

    fn split_heads(
        &self,
        qkv: In<Self>,
        steps: &HeadSteps<Self>,
        queries: Out<Self>,
        keys_values: Out<Self>,
    ) {
        let nodes = self.nodes_of_step(qkv.rows);
        let norms = steps.norms.as_ref().map(|norms| norms.each_ref().map(|it| RmsNorm { ..*it }));
        let rotations = steps.rotations.map(|it| it.row_range(nodes.clone()));
        let steps = HeadSteps { heads: steps.heads, norms, rotations };
        composed::split_heads(self, qkv, &steps, queries, keys_values.row_range(nodes));
    }

    fn decode_burst(
        &self,
        burst: &Burst,
        mut logits: Out<Self>,
        mut forward: impl FnMut(&Vec<usize>, Out<Self>),
    ) -> Result<Vec<Sampled>> {
        let (mut tokens, mut sampled) = (self.indices(&burst.tokens)?, Vec::new());
        for (step, uniforms) in burst.uniforms.chunks(tokens.len()).enumerate() {
            self.step.store(step, Relaxed);
            forward(&tokens, logits.reborrow());
            let real = logits.as_input().columns(0..burst.real_tokens);
            for (row, &uniform) in uniforms.iter().enumerate() {
                let next = self.sample(real, burst.samplings[row], &[Draw { row, uniform }])?[0];
                tokens[row] = next.token as usize;
                sampled.push(next);
            }
        }
        self.step.store(0, Relaxed);
        Ok(sampled)
    }

    fn sum_of_squares(&self, x: &Numbers) -> Result<f64> {
        Ok(sum(x.len(), |at| f64::from(x[at]).powi(2)))
    }

    fn adamw(
        &self,
        step: &AdamWStep,
        gradient: &Numbers,
        Moments { means, squares }: &mut Moments<Numbers>,
        master: &mut Numbers,
    ) {
        for (at, weight) in master.iter_mut().enumerate() {
            step.apply(gradient[at], &mut means[at], &mut squares[at], weight);
        }
    }
}
