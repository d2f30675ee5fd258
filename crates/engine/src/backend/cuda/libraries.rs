//! Finds NVIDIA's libraries at run time. cudarc panics on a missing one, so each is checked here
//! before its first call.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;

use crate::{Error, Result};

/// The oldest major version of CUDA that is supported, and the newest that is looked for.
pub(super) const OLDEST_CUDA: i32 = 12;
const NEWEST_CUDA: i32 = 13;

/// Where pip, conda and the toolkit put libraries without telling the system's loader.
static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let python =
        Command::new("python3").args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let paths =
        python.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    let sites = paths.lines().map(PathBuf::from).filter(|site| site.is_absolute());
    let wheels = sites.flat_map(|site| entries(site.join("nvidia"))).map(|wheel| wheel.join("lib"));
    let under = |variable, folder| Some(PathBuf::from(std::env::var_os(variable)?).join(folder));
    let others = [under("CONDA_PREFIX", "lib"), under("CUDA_HOME", "lib64")];
    wheels.chain(others.into_iter().flatten()).chain(["/usr/local/cuda/lib64".into()]).collect()
});

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Opens a library from one of [`FOLDERS`], after the companion that it will ask for by name.
fn open_elsewhere(file: &str, companion: Option<&str>) -> Option<Library> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers need nothing from the caller.
    let open = |path: PathBuf| unsafe { Library::new(path) }.ok();
    FOLDERS.iter().filter(|folder| folder.join(file).exists()).find_map(|folder| {
        let is_companion = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            companion.is_some_and(|companion| name.starts_with(companion))
        };
        let companions = entries(folder.clone()).into_iter().filter(is_companion);
        companions.filter_map(open).for_each(std::mem::forget);
        open(folder.join(file))
    })
}

/// How to get cuBLAS and NVRTC for a driver of this major version of CUDA.
pub(super) fn cure(cuda: i32) -> String {
    let wheels = match cuda {
        OLDEST_CUDA => "nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12",
        _ => "'nvidia-cublas==13.*' 'nvidia-cuda-nvrtc==13.*'",
    };
    format!(
        "run `python3 -m pip install {wheels}`, or put a CUDA {cuda} toolkit's lib64 on LD_LIBRARY_PATH"
    )
}

/// Makes sure that cudarc will find NVRTC and cuBLAS. Once a library is open, the loader gives it
/// to whoever asks for its name.
pub(super) fn require_toolkit(cuda: i32) -> Result<()> {
    let libraries: [(_, _, _, unsafe fn() -> bool); 2] = [
        ("NVRTC", "libnvrtc", "libnvrtc-builtins", cudarc::nvrtc::sys::is_culib_present),
        ("cuBLAS", "libcublas", "libcublasLt", cudarc::cublas::sys::is_culib_present),
    ];
    for (name, stem, companion, is_present) in libraries {
        let open = |major| {
            open_elsewhere(&format!("{stem}.so.{major}"), Some(&format!("{companion}.so.{major}")))
        };
        // SAFETY: the check only opens and closes the library.
        if !unsafe { is_present() } {
            let library = (OLDEST_CUDA..=cuda.min(NEWEST_CUDA)).rev().find_map(open);
            let missing = || Error::Failed(format!("{name} was not found; {}", cure(cuda)));
            std::mem::forget(library.ok_or_else(missing)?);
        }
    }
    Ok(())
}

pub(super) fn nccl(cuda: i32) -> Result<Library> {
    const FILE: &str = "libnccl.so.2";
    // SAFETY: NCCL's initialisers need nothing from the caller.
    let library = unsafe { Library::new(FILE) }.ok().or_else(|| open_elsewhere(FILE, None));
    let wheel = format!("nvidia-nccl-cu{}", cuda.min(NEWEST_CUDA));
    library.ok_or_else(|| {
        Error::Failed(format!("NCCL was not found; run `python3 -m pip install {wheel}`"))
    })
}
