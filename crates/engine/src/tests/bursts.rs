//! Decoding in bursts, as a GPU does it.

use std::sync::Arc;

use super::{LORA, assert_close, assert_refused, fixture, kinds, runtime};
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::reference::Reference;
use crate::backend::{Backend, Burst, Table};
use crate::decoder::WeightSource;
use crate::passes::Runtime;
use crate::{Completion, Config, Job, Options, Policy, Request, Sampling, Sequence};

fn adapted<B: Backend>(backend: &Arc<B>, kind: &str, activation_bytes: usize) -> Runtime<B> {
    let options = Options { activation_bytes: Some(activation_bytes), ..Options::new(LORA) };
    let mut model = runtime(backend, kind, &options);
    model.load_parameters(&fixture(kind).join("lora/adapter.safetensors")).unwrap();
    model
}

/// They share starts, end at different steps, outgrow windows, and cross Phi-3's limit of LongRoPE.
fn jobs() -> Vec<Job> {
    let job = |seed: u32| {
        let sampling = Sampling {
            top_k: seed.is_multiple_of(3).then_some(20),
            top_p: if seed.is_multiple_of(4) { 0.8 } else { 1.0 },
            stop_tokens: (0..seed % 3 * 12).collect(),
            ..Sampling::new([1.0, 0.0, 1.4][seed as usize / 3], 3 + 5 * seed as usize)
        };
        let prompt = (0..1 + seed / 2 * 5).map(|at| 30 + at * 7 % 90).collect();
        Job { seed: seed.into(), ..Job::new(prompt, sampling) }
    };
    (0..9).map(job).collect()
}

fn assert_some_stop_early(answers: &[Completion]) {
    assert!(answers.iter().any(|it| it.stopped) && answers.iter().any(|it| it.tokens.len() > 16));
}

#[test]
fn bursts_give_the_tokens_that_single_steps_give() {
    let (cpu, reference) =
        (Arc::new(Cpu::fastest(Some(1)).unwrap()), Arc::new(Reference::new(false)));
    for kind in kinds() {
        let expected = adapted(&cpu, kind, 1 << 24).complete(jobs()).unwrap();
        assert_some_stop_early(&expected);
        // In the smaller memory, jobs wait for others to end.
        let nodes = adapted(&reference, kind, 1 << 24).budget.sampling_nodes();
        for bytes in [1 << 24, (1 << 24) / nodes * 170] {
            let mut model = adapted(&reference, kind, bytes);
            for (found, expected) in model.complete(jobs()).unwrap().iter().zip(&expected) {
                assert_eq!(
                    (&found.tokens, found.stopped),
                    (&expected.tokens, expected.stopped),
                    "{kind}"
                );
                assert_close(&found.log_probs, &expected.log_probs, 1e-3, kind);
            }
            let Job { prompt, sampling, seed, .. } = &jobs()[7];
            let alone = model.sample(&[Request { prompt, seed: *seed }], sampling).unwrap();
            assert_eq!(alone[0].tokens, expected[7].tokens, "{kind}");
        }
    }
}

#[test]
#[ignore = "needs a GPU or the shim; .ci/gpu runs it"]
fn gpu_bursts_give_the_log_probabilities_of_whole_texts() {
    let (gpu, reference) = (Arc::new(Cuda::open(0).unwrap()), Arc::new(Reference::new(true)));
    for kind in kinds() {
        let answers = adapted(&gpu, kind, 1 << 24).complete(jobs()).unwrap();
        assert_some_stop_early(&answers);
        let mut scorer = adapted(&reference, kind, 1 << 24);
        for (job, answer) in jobs().iter().zip(&answers) {
            let sequence = Sequence { prompt: &job.prompt, answer: &answer.tokens };
            let temperature = job.sampling.scoring_temperature();
            let expected = scorer.score(&[sequence], temperature, Policy::Current).unwrap();
            assert_close(&answer.log_probs, &expected[0], 0.03, kind);
        }
    }
}

/// What the shim has been asked for by this thread: `Counts` in `shim/stream.h`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct Counts {
    waits: usize,
    allocations: usize,
    replays: usize,
    launches_in_graph: usize,
    unaligned_products: usize,
}

/// Those of sampling four answers of this length, and the launches in its last graph.
fn counts_of_sampling(model: &mut Runtime<Cuda>, tokens: usize) -> Counts {
    let counts = || {
        let mut counts = Counts::default();
        // SAFETY: the shim is loaded already, and declares the function so.
        unsafe {
            let shim = libloading::Library::new("libcuda.so").unwrap();
            shim.get::<unsafe extern "C" fn(*mut Counts)>("shimCounts").unwrap()(&raw mut counts);
        }
        counts
    };
    // Long enough for attention to be split into parts, which takes one more launch.
    let prompt: Vec<u32> = (0..70).collect();
    let requests = [0, 1, 2, 3].map(|seed| Request { prompt: &prompt, seed });
    let before = counts();
    model.sample(&requests, &Sampling { top_p: 0.9, ..Sampling::new(1.0, tokens) }).unwrap();
    let after = counts();
    Counts {
        waits: after.waits - before.waits,
        allocations: after.allocations - before.allocations,
        replays: after.replays - before.replays,
        unaligned_products: after.unaligned_products - before.unaligned_products,
        ..after
    }
}

#[test]
#[ignore = "needs the shim; .ci/gpu runs it"]
fn gpu_decoding_takes_few_launches_and_waits_and_allocates_nothing_in_a_step() {
    // The embedding and its scale, the head's two copies, norm and product, sampling, and the counter.
    const OUTSIDE_LAYERS: usize = 8;
    let gpu = Arc::new(Cuda::open(0).unwrap());
    for kind in kinds() {
        let mut model = adapted(&gpu, kind, 1 << 24);
        let (layers, counts) = (model.workspace.config.layers, counts_of_sampling(&mut model, 8));
        println!("{kind}: {layers} layers, {counts:?}");
        assert!(counts.replays == 7, "{kind}: {counts:?}");
        // Two fixtures have a bias on all four projections, and each costs a launch.
        let per_layer = if model.workspace.config.mlp_bias { 16 + 4 } else { 16 };
        assert!(
            counts.launches_in_graph <= per_layer * layers + OUTSIDE_LAYERS,
            "{kind}: {counts:?}"
        );
    }
    let mut model = adapted(&gpu, "qwen2", 1 << 24);
    // The first call takes the memory that the others reuse.
    let [_, long, two, eight] = [128, 128, 2, 8].map(|it| counts_of_sampling(&mut model, it));
    println!("128 tokens: {long:?}");
    assert!(long.waits <= 128 / 8, "{long:?}");
    assert_eq!((eight.waits, eight.allocations), (two.waits, two.allocations));
}

#[test]
#[ignore = "needs the shim; .ci/gpu runs it"]
fn gpu_forward_products_are_aligned_at_any_vocabulary_and_rank() {
    let gpu = Arc::new(Cuda::open(0).unwrap());
    let unaligned = |intermediate: usize| {
        let file = serde_json::json!({"model_type": "granite", "vocab_size": 275, "hidden_size": 16,
            "intermediate_size": intermediate, "num_hidden_layers": 2, "num_attention_heads": 2});
        let config = Config::parse(&file.to_string()).unwrap();
        let options = Options { activation_bytes: Some(1 << 24), ..Options::new(LORA) };
        let model = Runtime::new(Arc::clone(&gpu), config, &WeightSource::Random, &options);
        counts_of_sampling(&mut model.unwrap(), 8).unaligned_products
    };
    assert!(unaligned(24) == 0 && unaligned(21) > 0);
}

#[test]
#[ignore = "needs the shim; .ci/gpu runs it"]
fn gpu_recording_refuses_an_allocation_a_wait_and_a_copy_to_the_host() {
    let faults: [fn(&Cuda, &Table<Cuda>); 3] = [
        |gpu, _| drop(gpu.zeros(1)),
        |gpu, _| _ = gpu.available_bytes(),
        |gpu, table| drop(gpu.download(table.rows(&(0..1)))),
    ];
    let sampling = Sampling::new(1.0, 3);
    let burst = Burst {
        tokens: vec![0],
        samplings: vec![&sampling],
        uniforms: vec![0.5; 3],
        real_tokens: 4,
    };
    for fault in faults {
        let gpu = Cuda::open(0).unwrap();
        let [mut logits, other] = [(); 2].map(|()| Table::new(&gpu, 1, 4).unwrap());
        assert!(gpu.decode_burst(&burst, logits.rows_mut(&(0..1)), |_, _| ()).is_ok());
        let sampled =
            gpu.decode_burst(&burst, logits.rows_mut(&(0..1)), |_, _| fault(&gpu, &other));
        assert_refused(sampled, "recording a step of decoding");
    }
}
