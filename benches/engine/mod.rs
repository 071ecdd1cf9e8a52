//! Many push triggers on one replica with the default pool.
//!
//! `PARTS=polls,idle,growth` chooses some parts, and `KINDS=table,celery,sidekiq` some kinds of `polls`.
//! `TRIGGERS=20,200` replaces the two sizes.

mod growth;
mod idle;
mod polls;

use std::{env, time::Duration};

use crate::run_parts;

/// The HPA's period.
const SYNC: Duration = Duration::from_secs(15);

pub fn run() {
    run_parts(&[("polls", polls::run), ("idle", idle::run), ("growth", growth::run)]);
}

/// The smaller and the larger number of triggers.
fn sizes() -> [u32; 2] {
    let Ok(text) = env::var("TRIGGERS") else { return [200, 2000] };
    let sizes = text.split_once(',').and_then(|(few, many)| Some([few.parse().ok()?, many.parse().ok()?]));
    sizes.expect("TRIGGERS must be two numbers, as in 20,200")
}

fn yes_or_no(yes: bool) -> &'static str {
    if yes { "Yes" } else { "No" }
}
