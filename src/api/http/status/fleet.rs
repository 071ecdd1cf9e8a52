//! A fleet's card on the status page of `drive`.

use maud::{Markup, html};

use super::Standing;
use crate::engine::publish::FleetReport;

pub(super) fn card(name: &str, fleet: &FleetReport) -> Markup {
    let standing = match fleet.wanted {
        _ if fleet.vms.is_empty() => Standing::Unreadable,
        None => Standing::Stale,
        Some(0) => Standing::Idle,
        Some(_) => Standing::Active,
    };
    html! {
        section class=(standing.word()) { div {
            h2 { "Fleet " (name) }
            span.standing { (standing.word()) }
            span.source { "VMs for " (fleet.workload) }
            dl {
                @for (state, count) in fleet.wanted.map(|wanted| ("wanted", wanted)).iter().chain(&fleet.vms) {
                    div { dt { (state) } dd { (count) } }
                }
            }
            @for problem in fleet.problems.iter().take(20) { p.warning { (problem) } }
        } }
    }
}
