//! A burst: several steps of decoding that stay on the device, with one wait for all their tokens.
//!
//! The tree gets the nodes of every step beforehand, so each step does the same work on the next
//! rows. An answer that stops early goes on to the burst's end, and its surplus tokens are dropped.

use super::pass::Pass;
use super::running_job::RunningJob;
use super::workspace::Workspace;
use crate::Result;
use crate::backend::{Backend, Burst, Sizes};
use crate::decoder::Decoder;
use crate::types::{Parent, Tree};

/// Bursts start short, so that few steps are wasted on short answers, and grow with the answers.
const MIN_STEPS: usize = 8;
/// A stream stalls, and a new job waits, for at most this many steps.
const MAX_STEPS: usize = 32;

/// The oldest jobs that have read all but their last token.
pub(super) fn ready_jobs(jobs: &mut [RunningJob], sizes: Sizes) -> Vec<&mut RunningJob> {
    let mut ready: Vec<_> = jobs.iter_mut().filter(|job| job.unread() == 1).collect();
    ready.sort_by_key(|job| job.ticket);
    ready.truncate(sizes.logit_rows);
    ready
}

/// No job may pass its `max_tokens`, or the length at which its text must be read again.
pub(super) fn steps(jobs: &[&mut RunningJob], tree: &Tree) -> usize {
    let allowed = jobs.iter().map(|job| {
        let until_long = tree.tokens_until_long(job.paths[0].text.len());
        let left = job.sampling.max_tokens - job.sampled;
        job.sampled.clamp(MIN_STEPS, MAX_STEPS).min(left).min(until_long)
    });
    allowed.min().unwrap_or(0)
}

pub(super) fn run<B: Backend>(
    mut jobs: Vec<&mut RunningJob>,
    workspace: &mut Workspace<B>,
    decoder: &Decoder<B>,
    pass: &mut Pass<B>,
) -> Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    let (steps, first_node) = (steps(&jobs, &pass.tree), pass.tree.len());
    let mut parents: Vec<_> = jobs.iter().map(|job| job.paths[0].parent(&pass.tree)).collect();
    let mut uniforms = Vec::with_capacity(steps * jobs.len());
    for _ in 0..steps {
        for (job, parent) in jobs.iter_mut().zip(&mut parents) {
            *parent = Parent::Node(pass.tree.private_child(*parent));
            uniforms.push(job.next_uniform());
        }
    }
    let last_token = |job: &&mut RunningJob| *job.paths[0].text.last().expect("no text is empty");
    let burst = Burst {
        tokens: jobs.iter().map(last_token).collect(),
        samplings: jobs.iter().map(|job| &job.sampling).collect(),
        uniforms,
        real_tokens: decoder.head.real_tokens,
    };
    let sampled = pass.decode_burst(workspace, decoder, &burst)?;
    for (index, sampled) in sampled.into_iter().enumerate() {
        let count = jobs.len();
        let job = &mut jobs[index % count];
        if !job.has_ended {
            job.paths[0].move_to(first_node + index);
            job.take(&pass.tree, sampled)?;
        }
    }
    Ok(())
}
