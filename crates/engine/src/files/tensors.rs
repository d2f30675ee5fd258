//! Reading safetensors files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use safetensors::SafeTensors;

use super::dtype::Dtype;
use super::folder::weight_files;
use crate::types::HostValues;
use crate::{Error, Result};

/// A tensor's name and shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
}

struct Stored {
    file: PathBuf,
    start: u64,
    dtype: safetensors::Dtype,
    shape: Vec<usize>,
}

/// The tensors of one or more files, read one at a time so that no file is held in memory.
///
/// Of a model that also reads images, or its adapter, only the text part is seen, under the names
/// that it would have alone.
pub struct TensorFiles {
    origin: PathBuf,
    tensors: BTreeMap<String, Stored>,
}

impl TensorFiles {
    /// A model folder's weights, sharded or not.
    pub fn of_model(folder: &Path) -> Result<Self> {
        Self::open(folder, weight_files(folder)?)
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        Self::open(path, vec![path.to_owned()])
    }

    fn open(origin: &Path, paths: Vec<PathBuf>) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for path in paths {
            let file = File::open(&path).map_err(Error::reading(&path))?;
            // SAFETY: the map is only read, and is dropped as soon as the header is parsed.
            let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(Error::reading(&path))?;
            let (header_len, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| {
                Error::reading(&path)(format!("it is damaged or incomplete ({cause})"))
            })?;
            for (name, info) in header.tensors() {
                let stored = Stored {
                    file: path.clone(),
                    start: (size_of::<u64>() + header_len + info.data_offsets.0) as u64,
                    dtype: info.dtype,
                    shape: info.shape.clone(),
                };
                tensors.extend(name_in_text_part(&name).map(|name| (name, stored)));
            }
        }
        let origin = origin.to_owned();
        Ok(Self { origin, tensors })
    }

    /// Whether every matrix is bf16, and so takes two bytes a number in memory.
    pub(crate) fn is_bf16(&self) -> bool {
        self.tensors
            .values()
            .all(|tensor| tensor.shape.len() < 2 || tensor.dtype == Dtype::Bf16.in_files())
    }

    /// In the order of their names.
    pub fn entries(&self) -> Vec<Entry> {
        let entry =
            |(name, it): (&String, &Stored)| Entry { name: name.clone(), shape: it.shape.clone() };
        self.tensors.iter().map(entry).collect()
    }

    pub fn holds(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn dtype(&self, name: &str) -> Result<Dtype> {
        let stored = self.tensors.get(name).ok_or_else(|| self.fault(name, "is missing"))?.dtype;
        let known =
            [Dtype::Bf16, Dtype::F16, Dtype::F32].into_iter().find(|it| it.in_files() == stored);
        known.ok_or_else(|| {
            self.fault(name, &format!("is {stored:?}; only BF16, F16 and F32 are supported"))
        })
    }

    /// A tensor's numbers, row by row. It is an error if it has another shape.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        Ok(self.read(name, shape)?.into_f32())
    }

    /// An error that says `what` of a tensor, and names its file.
    pub fn fault(&self, name: &str, what: &str) -> Error {
        Error::reading(&self.origin)(format!("the tensor {} {what}", name.escape_debug()))
    }

    pub(crate) fn read(&self, name: &str, shape: &[usize]) -> Result<HostValues> {
        self.read_part(name, shape, 0..shape.iter().product())
    }

    /// A span of a tensor's numbers, counted row by row.
    pub(crate) fn read_part(
        &self,
        name: &str,
        shape: &[usize],
        part: Range<usize>,
    ) -> Result<HostValues> {
        let dtype = self.dtype(name)?;
        let stored = &self.tensors[name];
        if stored.shape != shape {
            return Err(
                self.fault(name, &format!("has the shape {:?}, not {shape:?}", stored.shape))
            );
        }
        match dtype {
            Dtype::Bf16 => Ok(HostValues::Bf16(stored.numbers(part)?)),
            Dtype::F32 => Ok(HostValues::F32(stored.numbers(part)?)),
            Dtype::F16 => {
                let widen = |bits| half::f16::from_bits(bits).to_f32();
                Ok(HostValues::F32(stored.numbers(part)?.into_iter().map(widen).collect()))
            }
        }
    }
}

/// `None` for a tensor that only images go through.
fn name_in_text_part(name: &str) -> Option<String> {
    if name.split('.').any(|part| ["vision_tower", "multi_modal_projector"].contains(&part)) {
        return None;
    }
    // As published, and as Transformers has named its modules since 4.52.
    let published = name.replacen("language_model.model.", "model.", 1);
    Some(published.replacen("language_model.", "", 1))
}

impl Stored {
    fn numbers<T: bytemuck::Pod>(&self, part: Range<usize>) -> Result<Vec<T>> {
        let mut numbers = vec![T::zeroed(); part.len()];
        let mut read = || {
            let mut file = File::open(&self.file)?;
            file.seek(SeekFrom::Start(self.start + (part.start * size_of::<T>()) as u64))?;
            file.read_exact(bytemuck::cast_slice_mut(&mut numbers))
        };
        read().map_err(Error::reading(&self.file))?;
        Ok(numbers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_part_has_the_same_names_however_it_was_saved() {
        for (saved, seen) in [
            ("model.norm.weight", Some("model.norm.weight")),
            ("language_model.model.norm.weight", Some("model.norm.weight")),
            ("model.language_model.norm.weight", Some("model.norm.weight")),
            ("language_model.lm_head.weight", Some("lm_head.weight")),
            ("base_model.model.language_model.model.layers", Some("base_model.model.model.layers")),
            ("base_model.model.model.language_model.layers", Some("base_model.model.model.layers")),
            ("model.vision_tower.ln_pre.weight", None),
            ("multi_modal_projector.norm.weight", None),
        ] {
            assert_eq!(name_in_text_part(saved).as_deref(), seen, "{saved}");
        }
    }
}
