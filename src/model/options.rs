//! Settings, in the engine's terms.

use kr1_engine::{AdamW, Options, Sampling, Tuning};

use crate::config::{Device, Precision, Settings, TuningSettings};

impl TuningSettings {
    pub(crate) fn engine_tuning(self) -> Tuning {
        if self.full {
            Tuning::Full
        } else {
            Tuning::Lora { rank: self.rank, alpha: self.alpha as f32 }
        }
    }
}

impl Settings {
    pub(crate) fn engine_options(&self, tuning: Tuning) -> Options {
        let mut options = Options::new(tuning);
        options.seed = self.seed;
        options.device = match self.machine.device {
            Device::Auto => kr1_engine::Device::Auto,
            Device::Cpu => kr1_engine::Device::Cpu,
            Device::Cuda => kr1_engine::Device::Cuda,
        };
        options.precision = match self.machine.precision {
            Precision::Exact => kr1_engine::Precision::Exact,
            Precision::Int8 => kr1_engine::Precision::Int8,
        };
        options.threads = self.machine.threads;
        options.activation_bytes =
            self.machine.activation_gib.map(|gib| (gib * f64::from(1 << 30)) as usize);
        options
    }

    /// How training samples, until it is given its stop tokens.
    pub(crate) fn engine_sampling(&self) -> Sampling {
        let mut sampling = Sampling::new(self.sampling.temperature as f32, self.answer_tokens());
        sampling.top_k = self.sampling.top_k;
        sampling.top_p = self.sampling.top_p as f32;
        sampling.will_learn = true;
        sampling
    }

    pub(crate) fn adamw(&self, learning_rate: f64) -> AdamW {
        let mut adamw = AdamW::new(learning_rate);
        adamw.betas = self.train.betas;
        adamw.weight_decay = self.train.weight_decay;
        adamw.max_gradient_norm = self.train.max_grad_norm;
        adamw
    }
}
