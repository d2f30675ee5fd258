//! Writing safetensors files. The library's writer is not used: it needs every tensor in memory at
//! once, only its owner can read the file that it makes, and a crash leaves a file of a random name.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::dtype::Dtype;
use super::tensors::Entry;
use crate::{Error, Result};

/// Writes a safetensors file, asking for each entry's values in turn. A number that `dtype` cannot
/// hold is refused. After a failure, an earlier file is still in place.
pub fn write_tensors(
    path: &Path,
    entries: &[Entry],
    dtype: Dtype,
    mut values: impl FnMut(&Entry) -> Result<Vec<f32>>,
) -> Result<()> {
    let checked = entries.iter().map(|entry| {
        let values = values(entry)?;
        assert_eq!(values.len(), entry.shape.iter().product::<usize>(), "{}", entry.name);
        match values.iter().find(|&&value| !dtype.holds(value)) {
            None => Ok(values),
            Some(value) => Err(Error::Model(format!(
                "the tensor {} holds {value}, which is not a finite number in {}",
                entry.name,
                dtype.torch_name()
            ))),
        }
    });
    write(path, entries, dtype, checked)
}

/// Writes f32 tensors as they are, finite or not.
pub(crate) fn write_checkpoint(path: &Path, entries: &[Entry], values: &[&[f32]]) -> Result<()> {
    write(path, entries, Dtype::F32, values.iter().map(Ok))
}

fn write(
    path: &Path,
    entries: &[Entry],
    dtype: Dtype,
    tensors: impl Iterator<Item = Result<impl AsRef<[f32]>>>,
) -> Result<()> {
    let failed = |cause| Error::Failed(format!("cannot write {}: {cause}", path.display()));
    let entries: Vec<_> = entries.iter().map(|it| (it.name.clone(), it.shape.clone())).collect();
    let partial = path.with_added_extension("partial");
    let write_and_rename = || {
        let mut file = File::create(&partial).map_err(failed)?;
        let header = safetensors_header(&entries, dtype.in_files()).map_err(failed)?;
        file.write_all(&header).map_err(failed)?;
        for values in tensors {
            file.write_all(&dtype.encode(values?.as_ref())).map_err(failed)?;
        }
        drop(file);
        std::fs::rename(&partial, path).map_err(failed)
    };
    write_and_rename().inspect_err(|_| _ = std::fs::remove_file(&partial))
}

/// What stands before the data of tensors with these names and shapes, in this order.
#[doc(hidden)]
fn safetensors_header(
    entries: &[(String, Vec<usize>)],
    dtype: safetensors::Dtype,
) -> std::io::Result<Vec<u8>> {
    let mut end = 0;
    let described = entries.iter().map(|(name, shape)| {
        let start = end;
        end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        (name.clone(), TensorInfo { dtype, shape: shape.clone(), data_offsets: (start, end) })
    });
    let framework = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let metadata =
        Metadata::new(Some(framework), described.collect()).map_err(std::io::Error::other)?;
    let mut text = serde_json::to_vec(&metadata)?;
    // Keeps the tensors aligned.
    text.resize(text.len().next_multiple_of(size_of::<u64>()), b' ');
    Ok([&(text.len() as u64).to_le_bytes(), &text[..]].concat())
}
