//! What must hold between fleets, and between a fleet and its workload.

use std::collections::BTreeMap;

use super::{Caller, Catalog};
use crate::{config::FleetSettings, control::fleet::Retire, model::Problems};

/// `defined` names the workloads of the file, those with a problem of their own too.
pub(super) fn check(
    catalog: &Catalog,
    fleets: &BTreeMap<String, FleetSettings>,
    defined: &[String],
    problems: &mut Problems,
) {
    for (name, fleet) in fleets {
        let mut problem = |text: String| problems.nest(&format!("fleets.{name}"), text.into());
        match catalog.workloads.get(&fleet.workload) {
            None if defined.contains(&fleet.workload) => {}
            None => problem(catalog.unknown_workload(&fleet.workload, Caller::Operator).to_string()),
            Some(spec) if fleet.rules.retire == Retire::Idle && !spec.settings.traits.tells_busy_workers => problem(
                "retire: idle needs the names of busy workers, which this workload cannot tell: set retire to \
                 stopped, or on kind table set workerColumn"
                    .to_owned(),
            ),
            Some(_) => {}
        }
        for (other, earlier) in fleets.iter().take_while(|(other, _)| *other != name) {
            if earlier.scale_set.eq_ignore_ascii_case(&fleet.scale_set) {
                problem(format!("scaleSet: the fleet {other} drives it too: keep one"));
            } else if earlier.workload == fleet.workload {
                problem(format!("workload: the fleet {other} serves it too, so each would get all its VMs: keep one"));
            }
        }
    }
}
