//! A fleet's card on the status page of `drive`.

use maud::{Markup, html};

use super::badge;
use crate::{control::Condition, engine::publish::FleetReport};

pub(super) fn card(name: &str, fleet: &FleetReport) -> Markup {
    let state = match fleet.wanted {
        _ if fleet.vms.is_empty() => Condition::Failed,
        None => Condition::Stale,
        Some(0) => Condition::Idle,
        Some(_) => Condition::Ok,
    };
    html! {
        section class=(state.name()) {
            div.heading { h2 { "Fleet " (name) } (badge(state.name())) span.faint { "VMs for " (fleet.workload) } }
            dl {
                @for (state, count) in fleet.wanted.map(|wanted| ("wanted", wanted)).iter().chain(&fleet.vms) {
                    div { dt { (state) } dd { (count) } }
                }
            }
            @for problem in fleet.problems.iter().take(20) { p.warning { (problem) } }
        }
    }
}
