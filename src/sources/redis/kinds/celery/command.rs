//! `celery worker`, as Celery 4 and 5 spell it.

use crate::sources::queue::command::{Arguments, CommandLine, Queues, UNKNOWN, Worker, count};

const FLAGS: &str = "-C --no-color -q --quiet --skip-checks -D --detach --disable-prefetch -E --task-events --events \
                     --purge --discard --without-gossip --without-mingle --without-heartbeat -B --beat";

pub fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let arguments = Arguments::parse(line.after(&["celery"])?, FLAGS, "");
    arguments.words.iter().find(|word| !word.starts_with(UNKNOWN)).filter(|command| **command == "worker")?;
    if arguments.last("-B --beat").is_some() {
        return Some(Err("each copy would run the scheduler too: move --beat to a Deployment of its own"));
    }
    let listed = |names, variable| {
        arguments.last(names).or(line.variable(&[variable])).into_iter().flat_map(|list| list.split(','))
    };
    let excluded: Vec<_> = listed("-X --exclude-queues", "CELERY_WORKER_EXCLUDE_QUEUES").map(str::to_owned).collect();
    let named =
        listed("-Q --queues", "CELERY_WORKER_QUEUES").filter(|name| !excluded.iter().any(|other| other == name));
    let unnamed = if excluded.is_empty() { Queues::Default("celery") } else { Queues::AllBut(excluded.clone()) };
    let concurrency = match (arguments.last("-P --pool"), arguments.last("--autoscale")) {
        (Some("solo"), _) => Some("1"),
        (_, Some(range)) => range.split(',').next(),
        _ => arguments.last("-c --concurrency").or(line.variable(&["CELERY_WORKER_CONCURRENCY"])),
    };
    let mut worker = Worker::new(Queues::or(named, arguments.or_default(unnamed)), concurrency.and_then(count));
    worker.keys.extend(arguments.last("-n --hostname").and_then(pattern).map(|pattern| ("workerPattern", pattern)));
    let interval = arguments.last("--heartbeat-interval").filter(|seconds| count(seconds).is_some());
    worker.keys.extend(interval.map(|seconds| ("heartbeatSeconds", seconds.to_owned())));
    Some(Ok(worker.on(arguments.last("-b --broker").or(line.variable(&["CELERY_BROKER_URL"])))))
}

/// `None` where the name ends in the pod's own, by which jobweir finds the pool anyway.
fn pattern(name: &str) -> Option<String> {
    let pods = ["%h", "%n", "%d"];
    let name = pods.iter().fold(name.replace("%%", "%").replace(UNKNOWN, "*"), |name, pod| name.replace(pod, "*"));
    let (node, host) = name.split_once('@').unwrap_or(("celery", &name));
    (!["", "*"].contains(&host)).then(|| format!("{node}@{host}"))
}
