//! Sampling: requests that run to their end in one call, and jobs that stay open between calls.

use super::batch::Batch;
use super::budget::MicroBatch;
use super::pass::Pass;
use super::runtime::{Runtime, decoder_for};
use crate::backend::Backend;
use crate::{Completion, Job, Request, Result, Sampling, Sequence, Ticket, Token};

impl<B: Backend> Runtime<B> {
    pub fn sample(&mut self, requests: &[Request], sampling: &Sampling) -> Result<Vec<Completion>> {
        sampling.check()?;
        let prompts: Vec<_> =
            requests.iter().map(|it| Sequence { prompt: it.prompt, answer: &[] }).collect();
        // In bursts, each answer has a node of its own for its prompt's last token.
        let sizes = self.workspace.backend.sizes();
        let growth = sampling.max_tokens - usize::from(!sizes.decodes_in_bursts);
        self.check(&prompts, growth, false)?;
        if self.jobs.len() == 0 {
            // Frees the memory that ended jobs still hold.
            self.jobs.close_all();
        }
        let limit = self.budget.sampling_nodes() - self.jobs.allocated_nodes();
        let batches = self.budget.cut(&prompts, limit, growth);
        // No `learn` can follow while jobs are open, and a burst keeps no activations.
        let can_keep = batches.len() == 1 && self.jobs.len() == 0 && !sizes.decodes_in_bursts;
        let keeps_activations = sampling.will_learn && can_keep;
        let mut completions = vec![Completion::default(); requests.len()];
        for MicroBatch { sequences, mut capacity } in batches {
            if keeps_activations {
                // Each answer may be scored under a second prompt as well.
                let spare = sequences.len() * growth;
                capacity = self.budget.capacity_to_sample_and_learn(capacity.cached, spare);
            }
            self.pass.restart(&mut self.workspace, capacity)?;
            let mut batch = Batch::default();
            for index in sequences {
                let Request { prompt, seed } = requests[index];
                let job = Job { seed, ..Job::new(prompt.to_vec(), sampling.clone()) };
                batch.add(Ticket(index as u64), job);
            }
            while batch.len() > 0 {
                batch.read(&mut self.pass.tree, usize::MAX, sizes);
                for token in batch.step(&mut self.workspace, &self.decoder, &mut self.pass)? {
                    completions[token.ticket.0 as usize].push(token);
                }
            }
        }
        Ok(completions)
    }

    fn check_job(&self, job: &Job) -> Result<()> {
        job.check()?;
        let prompts: Vec<_> =
            job.prompts().map(|it| Sequence { prompt: it, answer: &[] }).collect();
        self.check(&prompts, 0, false)?;
        decoder_for(job.policy, &self.decoder, &self.reference)?;
        self.budget.check_length(job.max_nodes(), false)
    }

    pub fn begin(&mut self, job: Job) -> Result<Option<Ticket>> {
        self.check_job(&job)?;
        self.free_pass()?;
        Ok(self.jobs.has_capacity_for(&job).then(|| self.jobs.begin(job)))
    }

    /// Frees the pass of sampling and learning, since jobs draw on the same budget.
    fn free_pass(&mut self) -> Result<()> {
        if self.pass.allocated_nodes() > 0 {
            self.pass = Pass::new(&*self.workspace.backend, &self.workspace.config)?;
            self.workspace.shrink_for(0)?;
        }
        Ok(())
    }

    pub fn advance(&mut self) -> Result<Vec<Token>> {
        self.free_pass()?;
        self.jobs.advance(&mut self.workspace, [Some(&self.decoder), self.reference.as_ref()])
    }

    pub fn complete(&mut self, jobs: Vec<Job>) -> Result<Vec<Completion>> {
        self.check_idle()?;
        jobs.iter().try_for_each(|job| self.check_job(job))?;
        let mut completions = vec![Completion::default(); jobs.len()];
        let (mut waiting, mut tickets) = (jobs.into_iter().peekable(), Vec::new());
        while waiting.peek().is_some() || self.jobs.len() > 0 {
            while let Some(job) = waiting.next_if(|job| self.jobs.has_capacity_for(job)) {
                tickets.push(self.jobs.begin(job));
            }
            for token in self.advance()? {
                completions[tickets.partition_point(|&it| it < token.ticket)].push(token);
            }
        }
        Ok(completions)
    }
}
