use proptest::prelude::*;

use super::*;
use crate::model::seeded;

const IDLE: Rules = Rules { min_workers: 0, idle_seconds: 60.0, retire: Retire::Idle };
const STATES: [State; 9] = [
    State::Running,
    State::Running,
    State::Running,
    State::Starting,
    State::Stopping,
    State::Stopped,
    State::Failed { powered: true },
    State::Failed { powered: false },
    State::Deleting,
];

fn set(states: &[State]) -> Set {
    let vm = |(id, state): (usize, &State)| Vm {
        id: id.to_string(),
        key: id.to_string(),
        host: format!("vm{id}"),
        state: *state,
        protected: false,
    };
    let listed = Set { vms: states.iter().enumerate().map(vm).collect(), ..Set::default() };
    Set { capacity: listed.kept(), ..listed }
}

/// One letter for each VM: its worker is busy, idle, unsure or silent.
fn heard(letters: &str) -> Reading {
    let names = |letter| letters.match_indices(letter).map(|(id, _)| format!("celery@VM{id}")).collect::<Vec<_>>();
    Reading {
        running: Some(names('b').len() as f64),
        busy_names: Some(names('b')),
        idle_names: Some(names('i')),
        unsure_names: names('u'),
        ..Reading::default()
    }
}

fn demand(reading: &Reading, workers: u32, ceiling: u32) -> Demand<'_> {
    Demand { reading, workers, ceiling, startup_seconds: 30.0 }
}

/// The ids that the last of these moments deletes.
fn deleted(set: &Set, workers: u32, moments: &[(f64, Option<&Reading>)]) -> Vec<String> {
    let (mut timers, mut ids) = (Timers::default(), Vec::new());
    for (now, reading) in moments {
        let plan = plan(IDLE, reading.map(|reading| demand(reading, workers, 100)), set, &timers, *now);
        (ids, timers) = (plan.delete.iter().map(|vm| vm.id.clone()).collect(), plan.timers);
    }
    ids
}

#[test]
fn a_vm_goes_once_it_has_been_spare_and_idle_throughout() {
    let (set, quiet, other) = (set(&[State::Running; 3]), heard("bii"), heard("ibi"));
    assert!(deleted(&set, 1, &[(0.0, Some(&quiet)), (59.0, Some(&quiet))]).is_empty());
    assert_eq!(deleted(&set, 1, &[(0.0, Some(&quiet)), (60.0, Some(&quiet))]), ["1", "2"]);
    assert_eq!(deleted(&set, 2, &[(0.0, Some(&quiet)), (60.0, Some(&quiet))]), ["1"]);
    assert_eq!(deleted(&set, 1, &[(0.0, Some(&quiet)), (30.0, Some(&other)), (60.0, Some(&quiet))]), ["2"]);
    assert!(deleted(&set, 1, &[(0.0, Some(&quiet)), (30.0, None), (60.0, Some(&quiet))]).is_empty());
}

#[test]
fn a_vm_with_a_reused_id_starts_its_own_wait() {
    let (mut set, quiet) = (set(&[State::Running]), heard("i"));
    let timers = plan(IDLE, Some(demand(&quiet, 0, 9)), &set, &Timers::default(), 0.0).timers;
    set.vms[0].key = "another".to_owned();
    assert!(plan(IDLE, Some(demand(&quiet, 0, 9)), &set, &timers, 99.0).delete.is_empty());
}

#[test]
fn a_silent_vm_gets_time_to_start_and_to_finish() {
    let (set, silent, busy) = (set(&[State::Running]), heard("s"), heard("b"));
    let silent_at = |now| (now, Some(&silent));
    assert!(deleted(&set, 0, &[silent_at(0.0), silent_at(89.0)]).is_empty());
    assert_eq!(deleted(&set, 0, &[silent_at(0.0), silent_at(90.0)]), ["0"]);
    assert!(deleted(&set, 0, &[(0.0, Some(&busy)), silent_at(1.0), silent_at(3599.0)]).is_empty());
    assert_eq!(deleted(&set, 0, &[(0.0, Some(&busy)), silent_at(3600.0), silent_at(3690.0)]), ["0"]);
}

#[test]
fn a_job_that_could_be_on_any_vm_keeps_them_all() {
    let set = set(&[State::Running; 2]);
    let on = |worker: &str| Reading { idle_names: None, busy_names: Some(vec![worker.to_owned()]), ..heard("b") };
    let (known, unknown) = (on("vm0:17"), on("worker-a81f"));
    assert_eq!(deleted(&set, 1, &[(0.0, Some(&known)), (60.0, Some(&known))]), ["1"]);
    assert!(deleted(&set, 1, &[(0.0, Some(&unknown)), (999.0, Some(&unknown))]).is_empty());
}

#[test]
fn a_capacity_that_failed_is_asked_for_again() {
    let (failed, reading) = (Set { capacity: 4, failed: true, ..set(&[State::Running]) }, heard("b"));
    let grow = |set| plan(IDLE, Some(demand(&reading, 4, 9)), set, &Timers::default(), 0.0).grow;
    assert_eq!(grow(&failed), Some(Growth { by: 0, capacity: 4 }));
    assert_eq!(grow(&Set { failed: false, ..failed.clone() }), None);
}

#[derive(Clone, Debug)]
struct Case {
    rules: Rules,
    set: Set,
    letters: String,
    reading: Reading,
    workers: u32,
    ceiling: u32,
}

impl Case {
    /// Every VM has waited for as long as it could need to.
    fn plan_for<'a>(&'a self, set: &'a Set, fresh: bool) -> Plan<'a> {
        let spare_since = set.vms.iter().map(|vm| (vm.key.clone(), 0.0)).collect();
        let demand = fresh.then(|| demand(&self.reading, self.workers, self.ceiling));
        plan(self.rules, demand, set, &Timers { spare_since, ..Timers::default() }, 1e6)
    }
}

prop_compose! {
    fn cases()(
        vms in prop::collection::vec((prop::sample::select(&STATES[..]), "[biius]", prop::bool::weighted(0.1)), 0..14),
        (unlisted, failed) in (-2..4i32, prop::bool::weighted(0.2)),
        (min_workers, workers, ceiling) in (0..3u32, 0..16u32, 0..16u32),
        (ready, prefetched, stopped) in (prop::bool::weighted(0.2), prop::bool::weighted(0.2), any::<bool>()),
    ) -> Case {
        let mut set = set(&vms.iter().map(|vm| vm.0).collect::<Vec<_>>());
        set.vms.iter_mut().zip(&vms).for_each(|(vm, drawn)| vm.protected = drawn.2);
        (set.capacity, set.failed) = (set.capacity.saturating_add_signed(unlisted), failed);
        let letters: String = vms.into_iter().map(|vm| vm.1).collect();
        let reading = Reading { ready: ready.into(), prefetched: Some(prefetched.into()), ..heard(&letters) };
        let rules = Rules { min_workers, retire: if stopped { Retire::Stopped } else { Retire::Idle }, ..IDLE };
        Case { rules, set, letters, reading, workers, ceiling }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_vm_that_holds_a_job_is_deleted(case in cases(), fresh: bool) {
        let plan = case.plan_for(&case.set, fresh);
        for vm in &plan.delete {
            prop_assert!(!vm.protected);
            if vm.state != State::Stopped {
                prop_assert!(fresh && b"is".contains(&case.letters.as_bytes()[vm.id.parse::<usize>().unwrap()]));
            }
            if !matches!(vm.state, State::Stopped | State::Failed { powered: false }) {
                prop_assert!(case.rules.retire == Retire::Idle && case.reading.waiting() == 0.0);
            }
        }
        prop_assert!(fresh || plan.grow.is_none());
    }

    #[test]
    fn a_shrink_leaves_the_vms_that_are_wanted(case in cases()) {
        let mut set = case.set.clone();
        set.vms.retain(|vm| !matches!(vm.state, State::Failed { .. }));
        let plan = case.plan_for(&set, true);
        let going = plan.delete.iter().filter(|vm| vm.state == State::Running).count() as u32;
        let wanted = case.workers.max(case.rules.min_workers).min(case.ceiling);
        prop_assert!(going == 0 || set.count(|vm| vm.state == State::Running) - going >= wanted);
    }

    #[test]
    fn growth_never_passes_the_ceiling_and_never_lowers_the_capacity(case in cases()) {
        if let Some(growth) = case.plan_for(&case.set, true).grow {
            prop_assert!(growth.capacity + case.set.count(|vm| vm.state == State::Deleting) <= case.ceiling);
            prop_assert!(growth.capacity >= case.set.capacity.max(case.set.kept()));
        }
    }

    #[test]
    fn vms_that_are_starting_are_not_asked_for_twice(case in cases(), listed in 0..16u32) {
        if let Some(growth) = case.plan_for(&case.set, true).grow {
            let mut states: Vec<_> = case.set.vms.iter().map(|vm| vm.state).collect();
            states.extend((0..listed.min(growth.capacity - case.set.kept())).map(|_| State::Starting));
            let after = Set { capacity: growth.capacity, ..set(&states) };
            prop_assert_eq!(case.plan_for(&after, true).grow, None);
        }
    }

    #[test]
    fn a_healthy_fleet_grows_to_what_is_wanted(running in 0..9usize, workers in 0..16u32, ceiling in 0..16u32) {
        let (set, reading) = (set(&vec![State::Running; running]), heard(""));
        let grow = plan(IDLE, Some(demand(&reading, workers, ceiling)), &set, &Timers::default(), 0.0).grow;
        prop_assert_eq!(grow.map_or(set.capacity, |growth| growth.capacity), workers.min(ceiling).max(set.capacity));
    }
}
