//! A LoRA adapter's matrices, and what they add to a model's weights.

use std::collections::HashSet;
use std::path::Path;

use kr1_engine::{Config, Dtype, Entry, Result, TensorFiles, write_tensors};
use rand::RngExt;

use crate::Error;
use crate::config::TuningSettings;
use crate::util::random;

/// Adds `alpha / rank · B A` to some of the weights.
pub(crate) struct Lora {
    pub tensors: TensorFiles,
    rank: usize,
    alpha: f64,
    /// Every weight of the base model that could have an adapter.
    projections: Vec<Entry>,
}

/// PEFT's names for a weight's `A` and `B`.
fn matrix_names(weight: &str) -> [String; 2] {
    let module = weight.trim_end_matches(".weight");
    ["A", "B"].map(|side| format!("base_model.model.{module}.lora_{side}.weight"))
}

fn is_projection(weight: &Entry, modules: &[&str]) -> bool {
    let module = weight.name.strip_suffix(".weight").and_then(|it| it.rsplit('.').next());
    weight.shape.len() == 2 && module.is_some_and(|it| modules.contains(&it))
}

impl Lora {
    /// Refuses a file with any tensor that would go unused.
    pub fn open(
        file: &Path,
        tuning: TuningSettings,
        base: &TensorFiles,
        config: &Config,
    ) -> crate::Result<Self> {
        let (TuningSettings { rank, alpha, .. }, modules) = (tuning, config.lora_modules());
        let tensors = TensorFiles::of_file(file)?;
        let projections: Vec<_> =
            base.entries().into_iter().filter(|it| is_projection(it, &modules)).collect();
        let known: HashSet<_> = projections.iter().flat_map(|it| matrix_names(&it.name)).collect();
        let entries = tensors.entries();
        if entries.is_empty() {
            return Err(Error::reading(file)("it holds no tensors"));
        }
        if let Some(unused) = entries.iter().find(|it| !known.contains(&it.name)) {
            let modules = modules.join(", ");
            let rule = format!(
                "is not the lora_A or lora_B of one of the base model's {modules}; if that is the \
                 right base model, merge the adapter into it with PEFT's merge_and_unload"
            );
            return Err(tensors.fault(&unused.name, &rule).into());
        }
        Ok(Self { tensors, rank, alpha, projections })
    }

    /// The modules that it changes, such as `model.layers.0.mlp.up_proj`.
    pub(super) fn modules(&self) -> impl Iterator<Item = &str> {
        let weights = self.projections.iter().map(|it| it.name.as_str());
        weights.filter(|it| self.adapts(it)).map(|it| it.trim_end_matches(".weight"))
    }

    fn adapts(&self, weight: &str) -> bool {
        matrix_names(weight).iter().any(|name| self.tensors.holds(name))
    }

    /// `A` as `[rank, inputs]` and `B` as `[outputs, rank]`, unless the weight has no adapter.
    fn matrices(&self, weight: &str, shape: &[usize]) -> Result<Option<[Vec<f32>; 2]>> {
        let (&[outputs, inputs], true) = (shape, self.adapts(weight)) else { return Ok(None) };
        let [a, b] = matrix_names(weight);
        let a = self.tensors.values(&a, &[self.rank, inputs])?;
        Ok(Some([a, self.tensors.values(&b, &[outputs, self.rank])?]))
    }

    /// One of the base model's tensors, with the adapter added in f32.
    pub fn merged(&self, base: &TensorFiles, Entry { name, shape }: &Entry) -> Result<Vec<f32>> {
        let mut weight = base.values(name, shape)?;
        let Some([a, b]) = self.matrices(name, shape)? else { return Ok(weight) };
        let (scale, inputs) = ((self.alpha / self.rank as f64) as f32, shape[1].max(1));
        for (row, b_row) in weight.chunks_mut(inputs).zip(b.chunks(self.rank)) {
            for (a_row, b) in a.chunks(inputs).zip(b_row) {
                let factor = scale * b;
                row.iter_mut().zip(a_row).for_each(|(value, a)| *value += factor * a);
            }
        }
        Ok(weight)
    }

    /// Writes the same function as an adapter on every projection, of a rank that is no lower.
    /// What is new starts as a fresh adapter does, `A` random and `B` zero, and so can learn.
    pub(super) fn write_widened(
        &self,
        path: &Path,
        rank: usize,
        alpha: f32,
        seed: u64,
    ) -> Result<()> {
        let rescale = (self.alpha as f32 / self.rank as f32) / (alpha / rank as f32);
        let mut rng = random::keyed("widened adapter", &[seed]);
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for Entry { name: weight, shape } in &self.projections {
            let (outputs, inputs) = (shape[0], shape[1]);
            let bound = (inputs as f32).sqrt().recip();
            let (mut a, mut b) = (Vec::new(), vec![0.0; outputs * rank]);
            if let Some([old_a, old_b]) = self.matrices(weight, shape)? {
                a = old_a;
                for (row, old_row) in b.chunks_mut(rank).zip(old_b.chunks(self.rank)) {
                    row.iter_mut().zip(old_row).for_each(|(new, old)| *new = rescale * old);
                }
            }
            a.resize_with(rank * inputs, || rng.random_range(-bound..bound));
            let shapes = [vec![rank, inputs], vec![outputs, rank]];
            entries.extend(
                matrix_names(weight)
                    .into_iter()
                    .zip(shapes)
                    .map(|(name, shape)| Entry { name, shape }),
            );
            values.extend([a, b]);
        }
        let mut values = values.into_iter();
        write_tensors(path, &entries, Dtype::F32, |_| {
            Ok(values.next().expect("each entry has its values"))
        })
    }
}
