//! Times the engine's matrix products against rten-gemm's, on the layers of SmolLM2-135M.
//!
//! `cargo run --release --example against_rten`

use std::time::Instant;

use kr1_engine::{Config, Model, Options, Policy, Sequence, Tuning};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::Matrix;

const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 1024, "hidden_size": 576,
    "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9,
    "num_key_value_heads": 3}"#;
/// The inputs and outputs of a layer's four products.
const SHAPES: [(usize, usize); 4] = [(576, 960), (576, 576), (576, 3072), (1536, 576)];
const LAYERS: usize = 30;
const TRIALS: usize = 3;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut model = Model::random(Config::parse(CONFIG)?, &Options::new(Tuning::Frozen))?;
    let library = GemmExecutor::<f32>::new();
    let numbers = vec![0.5; 764 * 3072];
    let matrix =
        |rows: usize, cols: usize| Matrix::from_data([rows, cols], &numbers[..rows * cols]);
    let shapes = SHAPES.iter().cycle().take(SHAPES.len() * LAYERS);
    let weights: Vec<_> = shapes.map(|&(k, n)| (k, n, library.prepack_b(matrix(k, n)))).collect();
    let mut output = numbers.clone();

    for rows in [764, 64, 16] {
        let (mut ours, mut theirs) = (0.0f64, 0.0f64);
        for _ in 0..TRIALS {
            model.take_profile();
            model.score(
                &[Sequence { prompt: &vec![1; rows], answer: &[] }],
                1.0,
                Policy::Current,
            )?;
            let products = model.take_profile().into_iter().find(|kernel| kernel.flops > 0.0);
            let products = products.ok_or("no product was timed")?;
            ours = ours.max(products.flops / products.seconds / 1e9);

            // Inside the pool, as the engine runs, so that its threads stay awake.
            let seconds = rayon::scope(|_| {
                let start = Instant::now();
                for (k, n, weight) in &weights {
                    let (x, w) =
                        (GemmInputA::Unpacked(matrix(rows, *k)), GemmInputB::Packed(weight));
                    library.gemm(&mut output[..rows * n], x, w, GemmOptions::default())?;
                }
                Ok::<_, rten_gemm::GemmError>(start.elapsed().as_secs_f64())
            })?;
            theirs = theirs.max(products.flops / seconds / 1e9);
        }
        println!("{rows:>3} rows: {ours:.0} GFLOP/s, against {theirs:.0} for rten-gemm");
    }
    Ok(())
}
