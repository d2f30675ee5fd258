//! MPI as the engine's [`Group`].

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kr1_engine::{Group, Ranks};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::util::console;
use crate::{Error, Result};

/// Numbers in one message. MPI counts in 32 bits, and each message needs a copy.
const MESSAGE_LEN: usize = 1 << 22;

#[derive(Debug)]
struct World {
    place: (usize, usize),
    local_place: (usize, usize),
}

fn place_in(communicator: &SimpleCommunicator) -> (usize, usize) {
    (communicator.rank() as usize, communicator.size() as usize)
}

impl Group for World {
    fn place(&self) -> (usize, usize) {
        self.place
    }

    fn local_place(&self) -> (usize, usize) {
        self.local_place
    }

    fn sum(&self, values: &mut [f32]) {
        for sums in values.chunks_mut(MESSAGE_LEN) {
            let own = sums.to_vec();
            SimpleCommunicator::world().all_reduce_into(&own, sums, SystemOperation::sum());
        }
    }

    fn gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let (world, mut lens) = (SimpleCommunicator::world(), vec![0; self.place.1]);
        world.all_gather_into(&(bytes.len() as i32), &mut lens);
        let starts: Vec<i32> = (0..lens.len()).map(|rank| lens[..rank].iter().sum()).collect();
        let mut all = vec![0; lens.iter().sum::<i32>() as usize];
        world.all_gather_varcount_into(bytes, &mut PartitionMut::new(&mut all, &*lens, &*starts));
        let part = |(&start, &len)| all[start as usize..][..len as usize].to_vec();
        starts.iter().zip(&lens).map(part).collect()
    }
}

/// Returns only if this rank succeeds. Otherwise it ends the job, whose ranks may be waiting for it.
pub(super) fn join(count: usize, work: impl FnOnce(&Ranks) -> Result<()>) -> Result<()> {
    let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
        .ok_or_else(|| Error::Failed("MPI was already started".to_owned()))?;
    // Dropping it waits for the other ranks.
    let universe = ManuallyDrop::new(universe);
    let world = universe.world();
    let (place, local_place) = (place_in(&world), place_in(&world.split_shared(world.rank())));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        if place.1 != count {
            return Err(Error::Failed(format!(
                "{count} processes were started and MPI sees {}; use the mpirun of the MPI that \
                 kr1 was built with, or `srun --mpi=pmix`",
                place.1
            )));
        }
        if threading < Threading::Serialized {
            return Err(Error::Failed("this MPI lacks MPI_THREAD_SERIALIZED".to_owned()));
        }
        console::set_quiet(place.0 != 0);
        work(&Ranks::new(Arc::new(World { place, local_place })))
    }));
    console::set_quiet(false);
    match outcome {
        Ok(Ok(())) => {
            drop(ManuallyDrop::into_inner(universe));
            Ok(())
        }
        Ok(Err(error)) => {
            console::note(&format!("error on rank {}: {error}", place.0));
            world.abort(error.exit_code().into())
        }
        Err(_panic) => world.abort(1),
    }
}
