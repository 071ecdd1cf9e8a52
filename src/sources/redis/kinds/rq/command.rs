//! `rq worker` and `rq worker-pool`, and the same through django-rq and Flask-RQ.

use crate::sources::queue::command::{Arguments, CommandLine, Queues, Worker, count};

const FLAGS: &str = "-b --burst --disable-job-desc-logging -v --verbose -q --quiet -d --disable-default-exception-handler \
                     -s --with-scheduler --traceback --no-color --force-color --skip-checks";

pub fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let of_rq = |command: &str| line.after(&["rq", "rq.cli"])?.split_first().filter(|(first, _)| *first == command);
    let find = |own, django| of_rq(own).map(|(_, rest)| rest).or(line.after(&[django]));
    let pool = find("worker-pool", "rqworker-pool");
    // Django's -v takes a level, and RQ's only option of two letters would pass for two flags.
    let is_django = line.after(&["manage.py", "django-admin"]).is_some();
    let words = pool.or(find("worker", "rqworker"))?.iter().map(|word| match word.as_str() {
        "-ds" => "--dequeue-strategy".to_owned(),
        "-v" if is_django => "--verbosity".to_owned(),
        _ => word.clone(),
    });
    let words: Vec<_> = words.collect();
    let arguments = Arguments::parse(&words, FLAGS, "");
    let has_file = arguments.last("-c --config").or(line.variable(&["RQ_CONFIG"])).is_some();
    let queues =
        Queues::or(arguments.words.iter().copied(), if has_file { Queues::InFile } else { Queues::Default("default") });
    let workers = pool.and(arguments.last("-n --num-workers")).map_or(Some(1), count);
    Some(Ok(Worker::new(queues, workers).on(arguments.last("-u --url").or(line.variable(&["RQ_REDIS_URL"])))))
}
