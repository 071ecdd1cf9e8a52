use tokio::time::advance;

use super::*;
use crate::config::{Keys, Sources};

const CALLER: Caller<'static> = Caller::Trigger { namespace: "team", name: "workers" };

fn catalog(more: &str) -> Catalog {
    let yaml = format!(
        "{{inlineHosts: [db], connections: {{main: {{url: 'postgres://db/jobs', allowTables: '*'}}}}, {more}}}"
    );
    Catalog::load(&Sources { yaml: Some(yaml.into()), ..Sources::default() }).unwrap()
}

fn service() -> Service {
    Service::new(catalog(""), Tuning::DEFAULT)
}

fn call(service: &Service, extra: (&str, &str)) -> Arc<Workload> {
    service.trigger(Keys::normalize([("kind", "table"), ("connectionName", "main"), extra]), CALLER).unwrap().workload
}

#[tokio::test(start_paused = true)]
async fn an_idle_workload_expires_and_one_in_use_stays() {
    let service = service();
    let (held, idle) = (call(&service, ("table", "a")), Arc::downgrade(&call(&service, ("table", "b"))));
    advance(Duration::from_secs(299)).await;
    service.registry.lock().expire(Tuning::DEFAULT.idle);
    assert!(idle.upgrade().is_some());

    call(&service, ("table", "a"));
    advance(Duration::from_secs(2)).await;
    service.registry.lock().expire(Tuning::DEFAULT.idle);
    assert!(idle.upgrade().is_none());
    assert!(Arc::ptr_eq(&held, &call(&service, ("table", "a"))));
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_the_same_queue_takes_the_name_at_once() {
    let service = service();
    call(&service, ("maxWorkers", "1"));
    let edited = call(&service, ("maxWorkers", "2"));
    assert_eq!(&*edited.feed.name(), "team/workers");
    assert_eq!(service.registry.lock().listed().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_second_trigger_keeps_its_number_until_the_first_misses_a_poll() {
    let service = service();
    let mut names = Vec::new();
    for poll in 0..6 {
        let tables = if poll < 3 { &["a", "b"][..] } else { &["b"] };
        names.push(tables.iter().map(|table| call(&service, ("table", table)).feed.name()).last().unwrap());
        advance(Duration::from_secs(30)).await;
    }
    let names: Vec<_> = names.iter().map(|name| name.trim_start_matches("team/workers")).collect();
    assert_eq!(names, ["~2", "~2", "~2", "~2", "", ""]);
}

#[tokio::test(start_paused = true)]
async fn a_reload_replaces_only_what_has_changed() {
    let workloads = |most| {
        format!(
            "workloads: {{same: {{kind: table, connectionName: main}}, edited: {{kind: table, connectionName: main, maxWorkers: {most}}}}}"
        )
    };
    let service = Service::new(catalog(&workloads(1)), Tuning::DEFAULT);
    let all = || {
        [
            service.find("same").unwrap().workload,
            service.find("edited").unwrap().workload,
            call(&service, ("table", "a")),
        ]
    };
    let before = all();
    service.reload(catalog(&workloads(2)));
    let kept: Vec<_> = before.iter().zip(all()).map(|(old, new)| Arc::ptr_eq(old, &new)).collect();
    assert_eq!(kept, [true, false, true]);
}
