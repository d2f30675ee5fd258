//! Times fixed workloads through the real training step, and says where the time goes.

mod workloads;

use std::fmt;
use std::time::Instant;

use kr1_engine::KernelTime;
use serde::Serialize;
use workloads::Bench;
pub(crate) use workloads::Workload;

use crate::Result;
use crate::config::Settings;
use crate::util::console::Progress;

/// The JSON of `kr1 bench`.
#[derive(Serialize)]
pub(crate) struct Timing {
    workload: Workload,
    device: String,
    /// The median of `all_step_seconds`.
    step_seconds: f64,
    all_step_seconds: Vec<f64>,
    /// Sampled in a step, over the whole step's time.
    tokens_per_second: f64,
    /// The whole process's, loading included. `null` where the system does not tell.
    peak_rss_mib: Option<f64>,
    /// The most that a GPU's buffers held. `null` on the CPU.
    peak_device_mib: Option<f64>,
    /// The CUDA graphs of a step, and the host's time to record and instantiate them. `null` on
    /// the CPU.
    graphs: Option<f64>,
    graph_seconds: Option<f64>,
    /// Measured in floating point, with nothing but multiply-adds.
    peak_gflops: f64,
    /// Of the matrix products, while they ran.
    matmul_gflops: f64,
    matmul_share_of_peak: f64,
    /// A step's mean, by kind of kernel.
    profile: Vec<KernelTime>,
    /// The mean of the steps that `profile` describes.
    profiled_step_seconds: f64,
    /// Of the trained numbers after the timed steps. Two runs that agree bit for bit share it.
    weights_checksum: u32,
}

/// `warm_steps` untimed steps come first, which touch the memory that later ones reuse.
pub(crate) fn run(
    workload: Workload,
    settings: &Settings,
    warm_steps: usize,
    steps: usize,
) -> Result<Timing> {
    let mut bench = workload.prepare(settings)?;
    let mut progress = Progress::new("Timing", warm_steps + steps);
    for step in 1..=warm_steps {
        bench.step(step)?;
        progress.advance(1, "");
    }
    bench.model.take_profile();
    let graphs_before = bench.model.graph_cost().unwrap_or_default();
    let (mut all_step_seconds, mut tokens) = (Vec::new(), 0.0);
    for step in warm_steps + 1..=warm_steps + steps {
        let start = Instant::now();
        tokens += bench.step(step)?;
        all_step_seconds.push(start.elapsed().as_secs_f64());
        progress.advance(1, "");
    }
    let total_seconds: f64 = all_step_seconds.iter().sum();
    let (peak_rss_mib, peak_device_bytes) = (peak_rss_mib(), bench.model.peak_device_bytes());
    let graph_cost = bench.model.graph_cost();
    let weights_checksum = checksum(&bench.model.parameters()?);
    let mut profile = bench.model.take_profile();
    for kernel in &mut profile {
        kernel.seconds /= steps as f64;
        kernel.flops /= steps as f64;
    }
    let mut profiled_step_seconds = total_seconds / steps as f64;
    if profile.is_empty() {
        (profile, profiled_step_seconds) = profile_step(&mut bench, warm_steps + steps + 1)?;
    }
    profile.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let products = profile.iter().filter(|kernel| kernel.flops > 0.0);
    let (flops, seconds) =
        products.fold((0.0, 0.0), |sum, it| (sum.0 + it.flops, sum.1 + it.seconds));
    let (peak_gflops, matmul_gflops) = (bench.model.peak_flops() / 1e9, flops / seconds / 1e9);
    let mut sorted = all_step_seconds.clone();
    sorted.sort_by(f64::total_cmp);
    Ok(Timing {
        workload,
        device: bench.model.device(),
        step_seconds: f64::midpoint(sorted[(steps - 1) / 2], sorted[steps / 2]),
        all_step_seconds,
        tokens_per_second: tokens / total_seconds,
        peak_rss_mib,
        peak_device_mib: peak_device_bytes.map(|bytes| bytes as f64 / f64::from(1 << 20)),
        graphs: graph_cost.map(|it| (it.graphs - graphs_before.graphs) as f64 / steps as f64),
        graph_seconds: graph_cost.map(|it| (it.seconds - graphs_before.seconds) / steps as f64),
        peak_gflops,
        matmul_gflops,
        matmul_share_of_peak: matmul_gflops / peak_gflops,
        profile,
        profiled_step_seconds,
        weights_checksum,
    })
}

/// Timing its kernels slows a GPU down, so that takes a step of its own.
fn profile_step(bench: &mut Bench, step: usize) -> Result<(Vec<KernelTime>, f64)> {
    bench.model.start_profile();
    let start = Instant::now();
    bench.step(step)?;
    let profile = bench.model.take_profile();
    Ok((profile, start.elapsed().as_secs_f64()))
}

fn checksum(values: &[f32]) -> u32 {
    values.iter().fold(0, |sum, value| crc32c::crc32c_append(sum, &value.to_le_bytes()))
}

fn peak_rss_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

impl fmt::Display for Timing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let steps = self.all_step_seconds.len();
        writeln!(
            out,
            "{:.2} s a step (the median of {steps}) on the {}",
            self.step_seconds, self.device
        )?;
        writeln!(out, "{:.0} tokens sampled a second", self.tokens_per_second)?;
        if let Some(mib) = self.peak_rss_mib {
            writeln!(out, "{mib:.0} MiB of memory at most")?;
        }
        if let Some(mib) = self.peak_device_mib {
            writeln!(out, "{mib:.0} MiB of the GPU's memory at most")?;
        }
        if let (Some(graphs), Some(seconds)) = (self.graphs, self.graph_seconds) {
            writeln!(out, "{seconds:.3} s of a step to record and instantiate {graphs:.0} graphs")?;
        }
        writeln!(
            out,
            "Matrix products ran at {:.0} GFLOP/s, {:.0}% of the floating-point peak of {:.0}\n",
            self.matmul_gflops,
            100.0 * self.matmul_share_of_peak,
            self.peak_gflops
        )?;
        let mean = self.profiled_step_seconds;
        let rest = mean - self.profile.iter().map(|kernel| kernel.seconds).sum::<f64>();
        let kernels = self.profile.iter().map(|it| (it.kernel, it.seconds, it.flops));
        writeln!(out, "{:<30}{:>9}{:>9}{:>9}", "", "seconds", "of step", "of peak")?;
        for (name, seconds, flops) in kernels.chain([("outside the kernels", rest, 0.0)]) {
            write!(out, "{name:<30}{seconds:>9.3}{:>8.1}%", 100.0 * seconds / mean)?;
            if flops > 0.0 {
                write!(out, "{:>8.0}%", 100.0 * flops / seconds / 1e9 / self.peak_gflops)?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
