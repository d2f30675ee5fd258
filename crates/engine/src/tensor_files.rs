//! Reading and writing safetensors files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use crate::backend::HostValues;
use crate::{Error, Result};

/// The weights of a model that is not sharded.
pub const WEIGHTS_FILE: &str = "model.safetensors";
/// The list of a sharded model's files.
pub const WEIGHTS_INDEX_FILE: &str = "model.safetensors.index.json";

/// The files that a [`WEIGHTS_INDEX_FILE`] names. A name that leaves its folder is refused.
pub fn shard_names(index: &Path) -> Result<Vec<String>> {
    #[derive(serde::Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let text = std::fs::read(index).map_err(Error::reading(index))?;
    let parsed: Index = serde_json::from_slice(&text).map_err(Error::reading(index))?;
    let names: BTreeSet<String> = parsed.weight_map.into_values().collect();
    match names.iter().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        Some(name) => Err(Error::reading(index)(format!("{name:?} is outside the model's folder"))),
        None => Ok(names.into_iter().collect()),
    }
}

/// The path of a model's file, refused if it is a link out of the model's folder. A snapshot in
/// Hugging Face's cache may link into the cache's `blobs`.
pub fn model_file(folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    let target = path.canonicalize().map_err(Error::reading(&path))?;
    // Through ".", since an empty path means the working folder but has no canonical form.
    let folder = folder.join(".").canonicalize().map_err(Error::reading(folder))?;
    let snapshots = folder.ancestors().find(|it| it.ends_with("snapshots"));
    // The blobs of the model, and those that the cache's models share.
    let owners = snapshots.into_iter().flat_map(|it| it.ancestors().skip(1).take(2));
    let mut allowed = owners.map(|owner| owner.join("blobs")).chain([folder.clone()]);
    match allowed.any(|place| target.starts_with(place)) {
        true => Ok(path),
        false => Err(Error::reading(&path)(
            "it leads outside the model's folder; put a copy of the file or a hard link there",
        )),
    }
}

struct Stored {
    file: PathBuf,
    start: u64,
    dtype: Dtype,
    shape: Vec<usize>,
}

/// The tensors of one or more files, read one at a time so that no file is held in memory.
pub(crate) struct TensorFiles {
    origin: PathBuf,
    tensors: HashMap<String, Stored>,
}

impl TensorFiles {
    pub fn of_model(folder: &Path) -> Result<Self> {
        let index = folder.join(WEIGHTS_INDEX_FILE);
        let names = if folder.join(WEIGHTS_FILE).exists() {
            vec![WEIGHTS_FILE.to_owned()]
        } else if index.exists() {
            shard_names(&model_file(folder, WEIGHTS_INDEX_FILE)?)?
        } else {
            return Err(Error::Model(format!(
                "{} holds neither {WEIGHTS_FILE} nor {WEIGHTS_INDEX_FILE}; save the model with \
                 Transformers' save_pretrained",
                folder.display()
            )));
        };
        let paths = names.iter().map(|name| model_file(folder, name));
        Self::open(folder, paths.collect::<Result<_>>()?)
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        Self::open(path, vec![path.to_owned()])
    }

    fn open(origin: &Path, paths: Vec<PathBuf>) -> Result<Self> {
        let mut tensors = HashMap::new();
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
                tensors.insert(name, stored);
            }
        }
        let origin = origin.to_owned();
        Ok(Self { origin, tensors })
    }

    /// Whether every matrix is bf16, and so takes two bytes a number in memory.
    pub fn is_bf16(&self) -> bool {
        self.tensors.values().all(|tensor| tensor.shape.len() < 2 || tensor.dtype == Dtype::BF16)
    }

    pub fn read(&self, name: &str, shape: &[usize]) -> Result<HostValues> {
        self.read_part(name, shape, 0..shape.iter().product())
    }

    /// A span of a tensor's numbers, counted row by row.
    pub fn read_part(&self, name: &str, shape: &[usize], part: Range<usize>) -> Result<HostValues> {
        let fault =
            |what: String| Error::reading(&self.origin)(format!("the tensor {name} {what}"));
        let stored = self.tensors.get(name).ok_or_else(|| fault("is missing".to_owned()))?;
        if stored.shape != shape {
            return Err(fault(format!("has the shape {:?}, not {shape:?}", stored.shape)));
        }
        match stored.dtype {
            Dtype::BF16 => Ok(HostValues::Bf16(stored.numbers(part)?)),
            Dtype::F32 => Ok(HostValues::F32(stored.numbers(part)?)),
            Dtype::F16 => {
                let widen = |bits| half::f16::from_bits(bits).to_f32();
                Ok(HostValues::F32(stored.numbers(part)?.into_iter().map(widen).collect()))
            }
            other => Err(fault(format!("is {other:?}; only BF16, F16 and F32 are supported"))),
        }
    }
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

/// Writes f32 tensors, each a name, a shape and its values. The library's writer makes a file that
/// only its owner can read, by way of one whose random name no later run would know.
pub(crate) fn write<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (String, Vec<usize>, &'a [f32])>,
) -> Result<()> {
    let (entries, values): (Vec<_>, Vec<&[f32]>) =
        tensors.map(|(name, shape, values)| ((name, shape), values)).unzip();
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|mut file| {
        file.write_all(&safetensors_header(&entries, Dtype::F32)?)?;
        values.into_iter().try_for_each(|values| file.write_all(bytemuck::cast_slice(values)))
    });
    written.and_then(|()| std::fs::rename(&partial, path)).map_err(|cause| {
        let _ = std::fs::remove_file(&partial);
        Error::Failed(format!("cannot write {}: {cause}", path.display()))
    })
}

/// What stands before the data of tensors with these names and shapes, in this order.
#[doc(hidden)]
pub fn safetensors_header(
    entries: &[(String, Vec<usize>)],
    dtype: Dtype,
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
