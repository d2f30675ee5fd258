//! Randomness keyed by what it is for, so that no result depends on the order of the work.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

/// A generator that depends only on its purpose and its keys (a seed, a step, a row).
pub(crate) fn keyed(purpose: &str, keys: &[u64]) -> ChaCha8Rng {
    let mut hash = Sha256::new_with_prefix(purpose);
    for key in keys {
        hash.update(key.to_le_bytes());
    }
    ChaCha8Rng::from_seed(hash.finalize().into())
}
