//! One entry to every parser of ours, for `scripts/fuzz`. Any panic is a finding.
//!
//! An input's first line names the parser. A test runs the seeds in `fuzz/seeds`, where findings are kept too.

use crate::{
    cli::migrate,
    config::{Endpoint, Keys, Sources, external_triggers, read_text},
    control::{Admission, Forecast, Inputs, Line, decide},
    engine::{
        catalog::{Caller, Catalog},
        service::{Service, Tuning},
    },
    model::{Rate, Reading},
    sources::redis,
};

/// Stands for `$P` in an input, where the fuzzer cannot take it apart.
const PASSWORD: &str = "zqhunter2qz";

pub fn run(input: &[u8]) {
    let Some(end) = input.iter().position(|byte| *byte == b'\n') else { return };
    let (parser, bytes) = (&input[..end], &input[end + 1..]);
    let Ok(text) = read_text(bytes, 16) else { return };
    match parser {
        b"metadata" => metadata(&text),
        b"rate" => assert!(text.parse::<Rate>().map_or(true, |rate| rate.per_second().is_normal())),
        b"connection" => connection(&text),
        b"payload" => redis::parse_as_every_payload(bytes),
        b"manifest" => drop((
            crate::config::load_yaml(&text).map(|documents| external_triggers(&documents)),
            migrate::File::parse(&text),
        )),
        // A config may name files and variables, and the fuzzer must not open those.
        b"config" if !["File", "Env", "\\"].iter().any(|word| text.contains(word)) => drop(load(&text)),
        _ => {}
    }
}

fn load(yaml: &str) -> Option<Service> {
    Some(Service::new(Catalog::load(&Sources { yaml: Some(yaml.into()), ..Sources::default() }).ok()?, Tuning::DEFAULT))
}

/// Whatever is accepted must also give a usable decision. Nothing here connects.
fn metadata(text: &str) {
    let config =
        "{inlineHosts: [db], connections: {sql: {url: 'postgres://db', allowSql: true}, cache: {url: 'redis://db'}}}";
    let metadata = Keys::normalize(text.lines().filter_map(|line| line.split_once('=')));
    let service = load(config).expect("the config is valid");
    let Ok(trigger) = service.trigger(metadata, Caller::Trigger { namespace: "team", name: "workers" }) else { return };
    let policy = &trigger.policy;
    for jobs in [0.0, 7.0, 1e15] {
        let reading = Reading { ready: jobs, running: Some(jobs), ready_workers: Some(3), ..Reading::default() };
        let inputs = Inputs::of(&reading);
        let decision = decide(policy, inputs);
        assert!(
            decision
                .metric(policy, reading.ready_workers)
                .is_some_and(|metric| metric.value.is_finite() && metric.value >= 0.0)
        );
        assert!(decision.desired_workers <= policy.max_workers.get());
        assert!(!decision.reason(policy, inputs).is_empty() && !decision.steps(policy, inputs).is_empty());
        let line = Line::new(policy, inputs, Some(3));
        assert!(!Forecast::new(&line, inputs.estimate, policy.deadline, 0.0).summary().contains("NaN"));
        assert!(policy.deadline.is_none_or(|deadline| Admission::decide(deadline, &line, 1.0).admits() || jobs > 0.0));
    }
}

/// The text goes around a password, which must then show neither in an error nor as a host.
fn connection(text: &str) {
    let _ = text.parse::<Endpoint>();
    let Some((middle, tail)) = text.split_once("$P") else { return };
    let line = |text: &str| text.replace(['@', '\'', '\\'], "");
    let (middle, tail) = (line(middle), line(tail));
    for text in [
        format!("postgres://user:{middle}{PASSWORD}{tail}@db/jobs"),
        format!("redis://user:{middle}{PASSWORD}{tail}@db/0"),
        format!("host=db password='{middle}{PASSWORD}{tail}'"),
        format!("Server=db;Password='{middle}{PASSWORD}{tail}'"),
        format!("jdbc:postgresql://db/jobs?password={}", (middle.clone() + PASSWORD + &tail).replace('&', "")),
        format!("cache:6380,ssl=true,password={}", (middle.clone() + PASSWORD + &tail).replace(',', "")),
    ] {
        let shown = text.parse().map_or_else(|problem| problem, |endpoint: Endpoint| format!("{endpoint:?}"));
        assert!(!shown.contains(PASSWORD), "{text} shows {shown}");
    }
}

#[test]
fn every_seed_passes() {
    let seeds: Vec<_> = std::fs::read_dir("fuzz/seeds").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(seeds.len() >= 20);
    for seed in seeds {
        println!("{}", seed.display());
        run(&std::fs::read(seed).unwrap());
    }
}
