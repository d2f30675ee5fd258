use std::borrow::Cow;

use half::{bf16, f16};

/// How a tensor's numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    Bf16,
    F16,
    F32,
}

impl Dtype {
    /// As `config.json` spells it.
    pub fn torch_name(self) -> &'static str {
        match self {
            Self::Bf16 => "bfloat16",
            Self::F16 => "float16",
            Self::F32 => "float32",
        }
    }

    /// The size of a tensor of this shape.
    pub fn bytes(self, shape: &[usize]) -> usize {
        shape.iter().product::<usize>() * self.in_files().bitsize() / 8
    }

    pub(super) fn in_files(self) -> safetensors::Dtype {
        match self {
            Self::Bf16 => safetensors::Dtype::BF16,
            Self::F16 => safetensors::Dtype::F16,
            Self::F32 => safetensors::Dtype::F32,
        }
    }

    /// Whether the number stays finite when it is rounded.
    pub(super) fn holds(self, value: f32) -> bool {
        value.abs() <= if self == Self::F16 { f16::MAX.to_f32() } else { bf16::MAX.to_f32() }
    }

    pub(super) fn encode(self, values: &[f32]) -> Cow<'_, [u8]> {
        match self {
            Self::Bf16 => values.iter().flat_map(|&it| bf16::from_f32(it).to_le_bytes()).collect(),
            Self::F16 => values.iter().flat_map(|&it| f16::from_f32(it).to_le_bytes()).collect(),
            Self::F32 => Cow::Borrowed(bytemuck::cast_slice(values)),
        }
    }
}
