use std::fmt;

use super::Timing;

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
        writeln!(
            out,
            "Matrix products ran at {:.0} GFLOP/s, {:.0}% of the measured peak of {:.0}\n",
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
