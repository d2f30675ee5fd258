//! Compiles the kernels with NVRTC for the GPU at hand, and keeps the result in the user's cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use super::nvrtc::Nvrtc;
use crate::Result;

/// The attention kernels for heads up to a size, each with that size at the end of its name.
macro_rules! attention_for {
    ($size:literal) => {
        concat!(
            "#define SIZED_KERNEL(name, ...) KERNEL(name##_",
            $size,
            ", __VA_ARGS__)\n",
            "namespace heads_",
            $size,
            " {\nconstexpr int HEAD = ",
            $size,
            ";\n",
            include_str!("kernels/tiles.cu"),
            include_str!("kernels/attention.cu"),
            "}\n#undef SIZED_KERNEL\n",
        )
    };
}

/// The sizes that [`SOURCE`] has attention kernels for.
pub(super) const HEAD_SIZES: [usize; 3] = [64, 128, 256];

const SOURCE: &str = concat!(
    include_str!("kernels/primitives.cu"),
    include_str!("kernels/common.cu"),
    include_str!("kernels/moving.cu"),
    include_str!("kernels/rowwise.cu"),
    include_str!("kernels/attention_plan.cu"),
    attention_for!(64),
    attention_for!(128),
    attention_for!(256),
    include_str!("kernels/vocabulary.cu"),
    include_str!("kernels/update.cu"),
);

pub(super) static KERNEL_NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let declared_by =
        |start| SOURCE.lines().filter_map(move |it| it.strip_prefix(start)?.split(',').next());
    let sized =
        declared_by("SIZED_KERNEL(").flat_map(|name| HEAD_SIZES.map(|it| format!("{name}_{it}")));
    let others = declared_by("KERNEL(").chain(declared_by("WIDE_KERNEL("));
    others.map(str::to_owned).chain(sized).collect()
});

/// Machine code for a compute capability. Unlike PTX, it loads on a driver older than NVRTC.
pub(super) fn machine_code(
    capability: i32,
    nvrtc: &Nvrtc,
    cache: Option<&Path>,
) -> Result<Vec<u8>> {
    let name = format!("sm_{capability}-{:016x}.cubin", hash((SOURCE, nvrtc.version)));
    let path = cache.map(|folder| folder.join(name));
    if let Some(code) = path.as_deref().and_then(read_cached) {
        return Ok(code);
    }
    let code = nvrtc.compile(SOURCE, capability)?;
    // A cache that cannot be written costs only time.
    if let Some(path) = path {
        let _ = write_cached(&path, &code);
    }
    Ok(code)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The driver takes code without its length, so a file that is cut short or half written must not
/// reach it. Each ends in a checksum.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(path).ok()?;
    let (code, checksum) = bytes.split_last_chunk()?;
    (hash(code) == u64::from_le_bytes(*checksum)).then(|| code.to_vec())
}

fn write_cached(path: &Path, code: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = std::fs::File::create(path)?;
    file.write_all(code)?;
    file.write_all(&hash(code).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_file_that_is_cut_short_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let (path, code) = (folder.path().join("kernels/code.cubin"), vec![7; 100]);
        write_cached(&path, &code).unwrap();
        assert_eq!(read_cached(&path), Some(code));
        std::fs::write(&path, &std::fs::read(&path).unwrap()[..60]).unwrap();
        assert_eq!(read_cached(&path), None);
    }
}
