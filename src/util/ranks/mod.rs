//! Training as one of the processes that `mpirun` or `srun` started.

#[cfg(feature = "mpi")]
mod mpi;

use kr1_engine::Ranks;

use crate::Result;

/// Where Open MPI, MPICH and Slurm say how many processes they started.
const COUNT_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Runs `work` together with the other processes of the job, if there are any.
pub(crate) fn join(work: impl FnOnce(&Ranks) -> Result<()>) -> Result<()> {
    match COUNT_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok()) {
        None | Some(..=1) => work(&Ranks::default()),
        #[cfg(feature = "mpi")]
        Some(count) => mpi::join(count, work),
        #[cfg(not(feature = "mpi"))]
        Some(count) => Err(crate::Error::Input(format!(
            "{count} processes were started, and this kr1 was built without MPI; install it again \
             with `--features mpi`, or start one process"
        ))),
    }
}
