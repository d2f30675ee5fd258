//! A model on one back end: its weights, its passes and its optimizer, cut to fit the memory.

mod decoding;

use std::path::Path;
use std::sync::Arc;

use crate::backend::Backend;
use crate::budget::{Budget, Machine};
use crate::decoder::{self, Decoder, LOGIT_ROWS, Source};
use crate::jobs::OpenJobs;
use crate::layout::Layout;
use crate::optimizer::Optimizer;
use crate::pass::{Pass, Workspace};
use crate::sampler::check_temperature;
use crate::shards::{Gradient, Shard};
use crate::tensor_files::{self, TensorFiles};
use crate::{AdamW, Config, Error, Options, Policy, Result, Sequence, TokenGradients, Update};

pub(crate) struct Runtime<B: Backend> {
    pub workspace: Workspace<B>,
    pub budget: Budget,
    pub layout: Layout,
    pub jobs: OpenJobs<B>,
    master: B::Buffer,
    optimizer: Option<Optimizer<B>>,
    decoder: Decoder<B>,
    reference: Option<Decoder<B>>,
    pass: Pass<B>,
    /// For scoring, which must leave what the sampler recorded in place.
    side_pass: Pass<B>,
}

impl<B: Backend> Runtime<B> {
    pub fn new(
        backend: Arc<B>,
        config: Config,
        source: &Source,
        options: &Options,
    ) -> Result<Self> {
        options.check()?;
        let is_bf16 = match source {
            Source::Files(files) => files.is_bf16(),
            Source::Random => true,
        };
        // The ranks of one machine share its memory, but each has a GPU of its own.
        let sharers = if B::IS_GPU { 1 } else { options.ranks.local_place().1 };
        let machine = Machine {
            available: backend.available_bytes() / sharers as u64,
            total: backend.total_bytes() / sharers as u64,
            is_gpu: B::IS_GPU,
            ranks: options.ranks.count(),
        };
        let budget = Budget::plan(&config, options, machine, is_bf16)?;
        let (decoder, layout, master) = decoder::load(&*backend, &config, source, options)?;
        Ok(Self {
            jobs: OpenJobs::new(budget.sampling_rows()),
            budget,
            master: backend.upload(&master)?,
            optimizer: options
                .learns
                .then(|| Optimizer::new(&*backend, layout.shard_len()))
                .transpose()?,
            layout,
            decoder,
            reference: None,
            pass: Pass::new(&*backend, &config)?,
            side_pass: Pass::new(&*backend, &config)?,
            workspace: Workspace::new(backend, config, options.tuning.rank())?,
        })
    }

    fn check(&self, sequences: &[Sequence], growth: usize, learning: bool) -> Result<()> {
        let (embedded, real) = (self.workspace.config.vocabulary, self.decoder.head.real_tokens);
        for sequence in sequences {
            if sequence.prompt.is_empty() {
                return Err(Error::Argument("a prompt is empty".to_owned()));
            }
            check_tokens(sequence.prompt, embedded)?;
            check_tokens(sequence.answer, real)?;
            self.budget.check_length(sequence.rows().saturating_add(growth), learning)?;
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
        let decoder = choose(policy, &self.decoder, &self.reference)?;
        let mut log_probs = Vec::with_capacity(sequences.len());
        for (batch, room) in self.budget.batches_to_score(sequences) {
            self.side_pass.restart(&mut self.workspace, room)?;
            let batch = &sequences[batch];
            log_probs.extend(self.side_pass.score(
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
        for chunk in (0..prompt.len() as u32).collect::<Vec<_>>().chunks(LOGIT_ROWS) {
            let logits =
                self.decoder.head.logits(backend, self.side_pass.outputs(), chunk, scratch)?;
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
        let batches = match self.pass.can_record(sequences) {
            true => vec![(0..sequences.len(), None)],
            false => (self.budget.batches_to_learn(sequences)?.into_iter())
                .map(|(batch, room)| (batch, Some(room)))
                .collect(),
        };
        for (batch, fresh_room) in batches {
            if let Some(room) = fresh_room {
                self.pass.restart(&mut self.workspace, room)?;
            }
            let (workspace, own) = (&mut self.workspace, &sequences[batch.clone()]);
            let log_probs = self.pass.score(workspace, &self.decoder, own, temperature)?;
            let gradients: Vec<_> =
                batch.zip(&log_probs).map(|(index, it)| token_gradients(index, it)).collect();
            if !gradients.iter().map(Vec::len).eq(log_probs.iter().map(Vec::len)) {
                return Err(Error::Argument("each answer token needs one gradient".to_owned()));
            }
            self.pass.backward(
                workspace,
                &self.decoder,
                (own, &gradients, temperature),
                &mut gradient,
            )?;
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
        self.set_shard(&self.layout.shard(|span| Ok(values[span].to_vec()))?)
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
        let tensors = self.layout.tensors.iter();
        let tensors =
            tensors.map(|it| (it.name.clone(), it.shape.clone(), &values[it.span.clone()]));
        tensor_files::write(path, tensors)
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

fn choose<'a, T>(policy: Policy, current: &'a T, reference: &'a Option<T>) -> Result<&'a T> {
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
