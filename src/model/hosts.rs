//! Which pod or VM a worker runs on, by its name.

/// The longest host that stands in the worker's name as a whole word: `celery@web-1` is `web-1`, not `web-10`.
pub fn host_of<'a>(worker: &str, hosts: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let stands_in = |name: &&str| {
        worker.match_indices(*name).any(|(at, _)| {
            !worker[..at].ends_with(char::is_alphanumeric)
                && !worker[at + name.len()..].starts_with(char::is_alphanumeric)
        })
    };
    hosts.filter(|name| !name.is_empty()).filter(stands_in).max_by_key(|name| name.len())
}
