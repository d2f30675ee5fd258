//! A model on one back end: its weights, its passes and its optimizer, cut to fit the memory.

use std::path::Path;
use std::sync::Arc;

use super::budget::{Budget, Machine, MicroBatch};
use super::gradient_tree::GradientTree;
use super::open_jobs::OpenJobs;
use super::pass::{Capacity, Pass};
use super::workspace::Workspace;
use crate::backend::Backend;
use crate::decoder::{self, Decoder, Loaded, WeightSource};
use crate::files::{TensorFiles, write_checkpoint};
use crate::parameters::{Gradient, Layout, Optimizer, Shard};
use crate::types::check_temperature;
use crate::{AdamW, Config, Error, Options, Policy, Result, Sequence, Update};

/// Given a sequence's index and its answer's log-probabilities, the loss's gradient for each.
pub type TokenGradients<'a> = dyn FnMut(usize, &[f32]) -> Vec<f32> + Send + 'a;

pub(crate) struct Runtime<B: Backend> {
    pub workspace: Workspace<B>,
    pub budget: Budget,
    pub layout: Layout,
    pub jobs: OpenJobs<B>,
    master: B::Buffer,
    optimizer: Option<Optimizer<B>>,
    pub(super) decoder: Decoder<B>,
    pub(super) reference: Option<Decoder<B>>,
    pub(super) pass: Pass<B>,
    /// For scoring, which must leave what the sampler saved in place.
    scoring_pass: Pass<B>,
}

impl<B: Backend> Runtime<B> {
    pub fn new(
        backend: Arc<B>,
        config: Config,
        source: &WeightSource,
        options: &Options,
    ) -> Result<Self> {
        options.check()?;
        let is_bf16 = match source {
            WeightSource::Files(files) => files.is_bf16(),
            WeightSource::Random => true,
        };
        // The ranks of one machine share its memory, but each has a GPU of its own.
        let sharers = if B::IS_GPU { 1 } else { options.ranks.local_place().1 };
        let machine = Machine {
            available: backend.available_bytes() / sharers as u64,
            total: backend.total_bytes() / sharers as u64,
            is_gpu: B::IS_GPU,
            sizes: backend.sizes(),
            ranks: options.ranks.count(),
        };
        let budget = Budget::plan(&config, options, machine, is_bf16)?;
        let Loaded { decoder, layout, master } =
            decoder::load(&*backend, &config, source, options)?;
        Ok(Self {
            jobs: OpenJobs::new(budget.sampling_nodes()),
            budget,
            master: backend.upload(&master)?,
            optimizer: if options.learns {
                Some(Optimizer::new(&*backend, layout.shard_len())?)
            } else {
                None
            },
            layout,
            decoder,
            reference: None,
            pass: Pass::new(&*backend, &config)?,
            scoring_pass: Pass::new(&*backend, &config)?,
            workspace: Workspace::new(backend, config, options.tuning.rank())?,
        })
    }

    pub(super) fn check_idle(&self) -> Result<()> {
        match self.jobs.len() {
            0 => Ok(()),
            open => Err(Error::Argument(format!("finish or cancel the open jobs ({open}) first"))),
        }
    }

    pub(super) fn check(
        &self,
        sequences: &[Sequence],
        growth: usize,
        learning: bool,
    ) -> Result<()> {
        let (embedded, real) = (self.workspace.config.vocabulary, self.decoder.head.real_tokens);
        for sequence in sequences {
            if sequence.prompt.is_empty() {
                return Err(Error::Argument("a prompt is empty".to_owned()));
            }
            check_tokens(sequence.prompt, embedded)?;
            check_tokens(sequence.answer, real)?;
            self.budget.check_length(self.pass.tree.max_nodes(*sequence, growth), learning)?;
        }
        Ok(())
    }

    pub fn score(
        &mut self,
        sequences: &[Sequence],
        temperature: f32,
        policy: Policy,
    ) -> Result<Vec<Vec<f32>>> {
        check_temperature(temperature)?;
        self.check(sequences, 0, false)?;
        let decoder = decoder_for(policy, &self.decoder, &self.reference)?;
        let mut log_probs = Vec::with_capacity(sequences.len());
        for MicroBatch { sequences: batch, capacity } in self.budget.batches_to_score(sequences) {
            self.scoring_pass.restart(&mut self.workspace, capacity)?;
            let batch = &sequences[batch];
            log_probs.extend(self.scoring_pass.score(
                &mut self.workspace,
                decoder,
                batch,
                temperature,
            )?);
        }
        Ok(log_probs)
    }

    pub fn logits(&mut self, prompt: &[u32]) -> Result<Vec<Vec<f32>>> {
        self.score(&[Sequence { prompt, answer: &[] }], 1.0, Policy::Current)?;
        let (backend, scratch) = (&*self.workspace.backend, &mut self.workspace.head_scratch);
        let mut rows = Vec::with_capacity(prompt.len());
        let nodes: Vec<u32> = (0..prompt.len() as u32).collect();
        for chunk in nodes.chunks(backend.sizes().logit_rows) {
            let logits =
                self.decoder.head.logits(backend, self.scoring_pass.outputs(), chunk, scratch)?;
            rows.extend(backend.download(logits)?.chunks(logits.cols).map(<[f32]>::to_vec));
        }
        Ok(rows)
    }

    pub fn learn(
        &mut self,
        sequences: &[Sequence],
        temperature: f32,
        token_gradients: &mut TokenGradients,
    ) -> Result<()> {
        check_temperature(temperature)?;
        self.check(sequences, 0, true)?;
        self.check_idle()?;
        self.jobs.close_all();
        let shard = &mut self.optimizer.as_mut().ok_or_else(cannot_learn)?.gradient;
        let backend = Arc::clone(&self.workspace.backend);
        let mut gradient = Gradient::new(&*backend, &self.layout, shard)?;
        let reuses_pass = self.pass.can_save_activations(sequences);
        let batches = if reuses_pass {
            vec![MicroBatch { sequences: 0..sequences.len(), capacity: Capacity::default() }]
        } else {
            self.budget.batches_to_learn(sequences)?
        };
        for MicroBatch { sequences: batch, capacity } in batches {
            if !reuses_pass {
                self.pass.restart(&mut self.workspace, capacity)?;
            }
            let (workspace, own) = (&mut self.workspace, &sequences[batch.clone()]);
            let log_probs = self.pass.score(workspace, &self.decoder, own, temperature)?;
            let gradients: Vec<_> =
                batch.zip(&log_probs).map(|(index, it)| token_gradients(index, it)).collect();
            if !gradients.iter().map(Vec::len).eq(log_probs.iter().map(Vec::len)) {
                return Err(Error::Argument("each answer token needs one gradient".to_owned()));
            }
            let tree = GradientTree::new(&workspace.config, own, &gradients, temperature);
            self.pass.backward(workspace, &self.decoder, &tree, &mut gradient)?;
        }
        gradient.finish()
    }

    pub fn update(&mut self, settings: &AdamW) -> Result<Update> {
        self.check_idle()?;
        let optimizer = self.optimizer.as_mut().ok_or_else(cannot_learn)?;
        let update = optimizer.update(
            &self.workspace.backend,
            &self.layout.ranks,
            settings,
            &mut self.master,
        )?;
        self.use_master()?;
        Ok(update)
    }

    fn use_master(&mut self) -> Result<()> {
        self.pass.clear();
        self.jobs.close(Policy::Current);
        let (backend, layout) = (&*self.workspace.backend, &self.layout);
        self.decoder.update(&Shard { backend, layout, buffer: &self.master })
    }

    pub fn set_reference(&mut self) {
        self.jobs.close(Policy::Reference);
        self.reference = Some(self.decoder.snapshot());
    }

    fn shard<'a>(&'a self, buffer: &'a B::Buffer) -> Shard<'a, B> {
        Shard { backend: &self.workspace.backend, layout: &self.layout, buffer }
    }

    pub fn gradient(&self) -> Result<Vec<f32>> {
        self.shard(&self.optimizer.as_ref().ok_or_else(cannot_learn)?.gradient).collect(true)
    }

    pub fn parameters(&self) -> Result<Vec<f32>> {
        self.shard(&self.master).collect(true)
    }

    pub fn set_parameters(&mut self, values: &[f32]) -> Result<()> {
        if values.len() != self.layout.len() {
            let (given, needed) = (values.len(), self.layout.len());
            return Err(Error::Argument(format!("{given} values for {needed} parameters")));
        }
        self.set_shard(&self.layout.shard(|chunk| Ok(values[chunk].to_vec()))?)
    }

    fn set_shard(&mut self, values: &[f32]) -> Result<()> {
        self.check_idle()?;
        self.master = self.workspace.backend.upload(values)?;
        self.use_master()
    }

    pub fn save_parameters(&self, path: &Path) -> Result<()> {
        let leads = self.layout.ranks.leads();
        let values = self.shard(&self.master).collect(leads)?;
        if !leads {
            return Ok(());
        }
        let tensors = &self.layout.tensors;
        let entries: Vec<_> = tensors.iter().map(|it| it.entry.clone()).collect();
        let values: Vec<_> = tensors.iter().map(|it| &values[it.span.clone()]).collect();
        write_checkpoint(path, &entries, &values)
    }

    pub fn load_parameters(&mut self, path: &Path) -> Result<()> {
        self.set_shard(&self.layout.read(&TensorFiles::of_file(path)?)?)
    }

    pub fn reset_optimizer(&mut self) -> Result<()> {
        // Freed first, so that two states are never held together.
        self.optimizer.take().ok_or_else(cannot_learn)?;
        self.optimizer = Some(Optimizer::new(&*self.workspace.backend, self.layout.shard_len())?);
        Ok(())
    }

    pub fn save_optimizer(&self, path: &Path) -> Result<()> {
        self.optimizer.as_ref().ok_or_else(cannot_learn)?.save(
            &self.workspace.backend,
            &self.layout,
            path,
        )
    }

    pub fn load_optimizer(&mut self, path: &Path) -> Result<()> {
        self.optimizer.as_mut().ok_or_else(cannot_learn)?.load(
            &self.workspace.backend,
            &self.layout,
            path,
        )
    }
}

pub(super) fn decoder_for<'a, T>(
    policy: Policy,
    current: &'a T,
    reference: &'a Option<T>,
) -> Result<&'a T> {
    match policy {
        Policy::Current => Ok(current),
        Policy::Reference => (reference.as_ref())
            .ok_or_else(|| Error::Argument("no reference policy was set".to_owned())),
    }
}

fn check_tokens(tokens: &[u32], limit: usize) -> Result<()> {
    match tokens.iter().find(|&&token| token as usize >= limit) {
        Some(token) => Err(Error::Argument(format!(
            "the token id {token} is outside the model's {limit}; is the tokenizer its own?"
        ))),
        None => Ok(()),
    }
}

fn cannot_learn() -> Error {
    Error::Argument("the model was loaded without `learns`".to_owned())
}
