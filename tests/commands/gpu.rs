//! The CUDA back end, through the stand-in for NVIDIA's driver that `.ci/gpu` builds.

use std::fs;

use serde_json::Value;

use crate::ranks::{Job, distance};
use crate::support::{Outcome, Project};

/// Runs `kr1` with the stand-in, and with the NVRTC that `python3` has.
fn on_gpu<'a>(project: &'a Project, variables: &[(&str, &str)]) -> Job<'a> {
    let shim = std::env::var("CUDA_SHIM").expect("CUDA_SHIM names the stand-in's folder");
    let cache = [("LD_LIBRARY_PATH", &*shim), ("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))];
    Job::new(project).with(&cache).with(variables)
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn every_kernel_passes_the_doctor() {
    let out = on_gpu(&Project::new(), &[]).ok("doctor --device cuda --json").out;
    let found: Value = serde_json::from_str(&out).unwrap();
    let checks = found["checks"].as_array().unwrap();
    assert!(checks.len() == 13 && checks.iter().all(|it| it["passed"] == true), "{out}");
    assert!(checks[0]["device"].as_str().unwrap().contains("sm_90"));
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn kernels_compile_for_sm_80_and_sm_120_and_are_reused() {
    let project = Project::new();
    let run = |capability: &str| {
        let cache = project.path(capability);
        let variables =
            [("SHIM_CAPABILITY", capability), ("XDG_CACHE_HOME", cache.to_str().unwrap())];
        let eval = "eval --config tiny.toml --data rows.jsonl --limit 1";
        let notes = on_gpu(&project, &variables).ok(eval).notes;
        assert!(notes.contains(&format!("Using the Emulated GPU 0 (sm_{capability}")), "{notes}");
        let file = fs::read_dir(cache.join("kr1/kernels")).unwrap().next().unwrap().unwrap();
        (file.path(), file.metadata().unwrap().modified().unwrap(), fs::read(file.path()).unwrap())
    };
    let first = run("80");
    assert!(run("80") == first);
    assert!(run("120").2 != first.2);
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn the_benchmark_times_each_kernel_and_gives_the_same_weights_twice() {
    let project = Project::new();
    let bench = || {
        let flags = "--model model --device cuda --warm-steps 0 --steps 1 --json";
        let out = on_gpu(&project, &[]).ok(&format!("bench long {flags}")).out;
        serde_json::from_str::<Value>(&out).unwrap()
    };
    let timing = bench();
    let profile = timing["profile"].as_array().unwrap();
    for kernel in ["forward products", "attention_64", "attention_key_gradient_64", "sample"] {
        assert!(profile.iter().any(|it| it["kernel"] == kernel), "{timing}");
    }
    let [rate, seconds, mib, share] =
        ["tokens_per_second", "step_seconds", "peak_device_mib", "matmul_share_of_peak"]
            .map(|key| timing[key].as_f64().unwrap());
    assert_eq!((rate * seconds).round(), 16.0 * 32.0);
    assert!(mib > 0.0 && share > 0.0, "{timing}");
    // Bursts of 8, 8 and 16 tokens.
    assert!(timing["graphs"] == 3.0 && timing["graph_seconds"].as_f64() > Some(0.0), "{timing}");
    assert_eq!(bench()["weights_checksum"], timing["weights_checksum"]);
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn an_old_nvrtc_of_the_system_does_not_hide_the_one_from_pip() {
    let project = Project::new();
    let shim = std::env::var("CUDA_SHIM").unwrap();
    let libraries = format!("{shim}:{shim}/old");
    let old = ("LD_LIBRARY_PATH", &*libraries);
    let eval = "eval --config tiny.toml --data rows.jsonl --limit 1";
    let notes = on_gpu(&project, &[old]).ok(eval).notes;
    assert!(notes.contains("Using the Emulated GPU") && notes.contains("NVRTC 13."), "{notes}");
    let notes = on_gpu(&project, &[old, ("PATH", "")]).ok(eval).notes;
    assert!(notes.contains("NVRTC 11.5 does not suit") && notes.contains("pip install"), "{notes}");
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn a_gpu_that_cannot_be_trusted_is_refused_with_its_cause() {
    let project = Project::new();
    for (variable, cause) in [
        (("SHIM_GPUS", "0"), "CUDA_VISIBLE_DEVICES"),
        (("SHIM_CUDA", "11"), "driver is too old"),
        (("SHIM_CAPABILITY", "75"), "Ampere"),
        (("SHIM_POOLS", "0"), "no memory pools"),
        (("SHIM_CAPABILITY", "990"), "cannot compile for sm_990"),
        (("PATH", ""), "pip install 'nvidia-cublas==13.*' 'nvidia-cuda-nvrtc==13.*'"),
        (("SHIM_SKIP", "attention_key_gradient_128"), "failed its self-test (attention"),
        (("SHIM_SKIP", "next_step"), "failed its self-test (replayed decoding"),
    ] {
        let (job, eval) =
            (on_gpu(&project, &[variable]), "eval --config tiny.toml --data rows.jsonl");
        let refused = job.run(&format!("{eval} --device cuda"));
        assert!(refused.code == Some(1) && refused.notes.contains(cause), "{}", refused.notes);
        let notes = job.ok(&format!("{eval} --limit 1")).notes;
        assert!(notes.contains("Using the CPU") && notes.contains(cause), "{notes}");
    }
    let doctor = on_gpu(&project, &[("SHIM_SKIP", "adamw")]).run("doctor --device cuda");
    assert!(doctor.code == Some(1) && doctor.out.contains("FAILED"), "{}", doctor.out);
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn a_step_matches_the_cpus_on_one_gpu_on_two_and_in_little_memory() {
    let project = Project::new();
    project.train("--out start --full --steps 1");
    let flags = "train --config tiny.toml --data rows.jsonl --model start --steps 1 \
                 --set warmup.when=never --method sft-rag --set train.questions=12";
    project.ok(&format!("{flags} --out cpu"));
    let notes = on_gpu(&project, &[]).ok(&format!("{flags} --out one")).notes;
    assert!(notes.contains("Using the Emulated GPU 0"), "{notes}");
    on_gpu(&project, &[("SHIM_GPUS", "2")]).ranks(2).ok(&format!("{flags} --out two"));
    on_gpu(&project, &[]).ok(&format!("{flags} --out cramped --activation-gib 0.0003"));
    let moments = |run| format!("{run}/checkpoints/step-1/optimizer.safetensors");
    for run in ["one", "two", "cramped"] {
        let distance = distance(&project, &moments(run), &moments("cpu"));
        assert!(distance > 0.0 && distance < 0.03, "{run}: {distance}");
    }
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn reinforcement_stays_within_the_memory_that_it_planned() {
    let project = Project::new();
    project.train("--out start --full --steps 1");
    let flags = "train --config tiny.toml --data rows.jsonl --model start --steps 2 --device cuda \
                 --set warmup.when=never --set objective.kl_weight=0.04 --set train.questions=12";
    // 32 MiB go to cuBLAS.
    let with_mib = |mib| on_gpu(&project, &[("SHIM_FREE_MIB", mib)]);
    let Outcome { code, notes, .. } = with_mib("37").run(&format!("{flags} --out none"));
    assert!(code == Some(2) && notes.contains("this job needs"), "{notes}");
    // The least that is accepted, which makes for several micro-batches.
    with_mib("38").ok(&format!("{flags} --out run"));
    for line in project.lines("run/metrics.jsonl") {
        let [gap, norm] = ["sampler_gap", "grad_norm"].map(|key| line[key].as_f64().unwrap());
        assert!(gap < 0.1 && norm > 0.0, "{line}");
    }
}

#[test]
#[ignore = "needs NVRTC and the shim; .ci/gpu runs it"]
fn ranks_that_found_different_devices_do_not_start() {
    let project = Project::new();
    let train = "train --config tiny.toml --data rows.jsonl --out run";
    let second = format!("env SHIM_GPUS=0 {} {train}", env!("CARGO_BIN_EXE_kr1"));
    let outcome = on_gpu(&project, &[]).ranks(1).run(&format!("{train} : -n 1 {second}"));
    assert!(
        outcome.code == Some(1) && outcome.notes.contains("rank 1 has no GPU"),
        "{}",
        outcome.notes
    );
}
